package redis

import (
	"context"
	"net"

	"github.com/redis/go-redis/v9"
)

// node is a client for one Redis process. It closes itself when that process
// stops being a master, which ends the commands that wait for a frozen one.
type node struct {
	*redis.Client
	options    redis.Options
	mastership *mastership
	unwatch    func() bool
}

func newNode(options redis.Options, mastership *mastership) *node {
	n := &node{options: options, mastership: mastership}
	// Closing the client would not end a dial or a TLS handshake.
	options.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(mastership.ctx, cancel)()
		return n.options.Dialer(ctx, network, address)
	}
	n.Client = redis.NewClient(&options)
	n.unwatch = n.closeWhenDone(mastership.ctx)
	return n
}

// closeWhenDone ends the node's commands with ctx. The library obeys only a
// context's deadline, and not its cancellation.
func (n *node) closeWhenDone(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = n.Close() })
}

// dedicated returns another client for the same process, with one connection of
// its own that wrap may replace or refuse.
func (n *node) dedicated(wrap func(net.Conn) (net.Conn, error)) *node {
	options := n.options
	options.PoolSize, options.ReadTimeout, options.WriteBufferSize = 1, blockFor+commandTimeout, smallBufferSize
	options.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := n.options.Dialer(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return wrap(conn)
	}
	return newNode(options, n.mastership)
}

// explain replaces the error of a command that a failover has ended.
func (n *node) explain(err error) error {
	if cause := context.Cause(n.mastership.ctx); err != nil && cause != nil {
		return cause
	}
	return err
}

func (n *node) close() {
	n.unwatch()
	_ = n.Close()
}
