package redis

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
	"subfleet/internal/setting"
	"subfleet/message"
)

// PubSubConfig is the brokerConfig of redis-pubsub.
type PubSubConfig struct {
	Connection Connection `json:"brokerConnection" doc:"How to reach Redis."`
	Channels   Channels   `json:"subscribeTopic" doc:"What to subscribe to."`
}

// Channels is the subscribeTopic of redis-pubsub.
type Channels struct {
	Names    []string `json:"channels" doc:"Channels, by name."`
	Patterns []string `json:"patterns" doc:"Glob patterns, such as orders.*. A message comes once for each channel or pattern that it matches."`
}

// Check implements setting.Checker.
func (c *Channels) Check() (problems setting.Problems) {
	if len(c.Names)+len(c.Patterns) == 0 {
		problems.Add("channels", "give at least one channel, or patterns")
	}
	checkNames(&problems, "channels", c.Names)
	checkNames(&problems, "patterns", c.Patterns)
	return problems
}

func checkNames(problems *setting.Problems, field string, names []string) {
	seen := map[string]bool{}
	for i, name := range names {
		if name == "" || seen[name] {
			problems.Add(fmt.Sprintf("%s[%d]", field, i), "is empty, or is listed twice")
		}
		seen[name] = true
	}
}

// Traits implements drivers.Config.
func (c *PubSubConfig) Traits() drivers.Traits {
	return drivers.Traits{Lossy: "Redis Pub/Sub keeps no message and repeats none"}
}

// Probe implements drivers.Config. Listening takes nothing from other listeners.
func (c *PubSubConfig) Probe(ctx context.Context, sub drivers.Subscription) (string, error) {
	listener, err := c.Subscribe(ctx, sub)
	if err != nil {
		return "", err
	}
	return "new messages", listener.Close(ctx, drivers.Leaving)
}

const (
	// pingsPerPatience is how many pings a server has left unanswered when it is given up.
	pingsPerPatience = 3
	listenerPatience = 15 * time.Second
	// leastInbox is generous, because a burst cannot be fetched again.
	leastInbox = 8192
)

// listener has a connection to itself, since Redis drops one that is read too slowly.
type listener struct {
	*drivers.Inbox
	server *server
	node   *node
	pubsub *redis.PubSub
	// patience is how long the server may be silent.
	patience time.Duration
	log      *slog.Logger
	stop     context.CancelFunc
	running  sync.WaitGroup
	// unsubscribed means that the server has confirmed the end of every subscription.
	unsubscribed atomic.Bool
}

// Subscribe implements drivers.Config.
func (c *PubSubConfig) Subscribe(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
	// Replicas and all nodes of a cluster pass on every message, so any server will do.
	server, err := c.Connection.connect(ctx, sub.Env, anyNode)
	if err != nil {
		return nil, err
	}
	l := &listener{Inbox: drivers.NewInbox(max(sub.Window, leastInbox), sub.BufferBytes), server: server, patience: listenerPatience, log: sub.Log}
	if server.clustered {
		l.patience = clusterPatience
	}
	// The connection that greeted the server has done its work.
	server.firstNode().close()
	// A second connection would hide the gap since the first.
	var dialed atomic.Bool
	l.node = server.firstNode().dedicated(func(conn net.Conn) (net.Conn, error) {
		if dialed.Swap(true) {
			_ = conn.Close()
			return nil, net.ErrClosed
		}
		return conn, nil
	})
	l.pubsub = l.node.Subscribe(ctx)
	background, stop := context.WithCancel(context.Background())
	l.stop = stop
	if err := l.subscribe(ctx, background, c.Channels); err != nil {
		_ = l.Close(ctx, drivers.Leaving)
		return nil, drivers.Errorf(codeSubscribe, "subscribing to the channels: %w", err)
	}
	l.running.Go(func() {
		defer drivers.Recover(l.log, l.End)
		// A failure to send closes the connection, which the reader reports.
		every(background, l.patience/pingsPerPatience, func() { _ = l.pubsub.Ping(background) })
	})
	return l, nil
}

func (l *listener) subscribe(ctx, background context.Context, channels Channels) error {
	if len(channels.Names) > 0 {
		if err := l.pubsub.Subscribe(ctx, channels.Names...); err != nil {
			return err
		}
	}
	if len(channels.Patterns) > 0 {
		if err := l.pubsub.PSubscribe(ctx, channels.Patterns...); err != nil {
			return err
		}
	}
	outcome := make(chan error, 2)
	l.running.Go(func() {
		end := func(err error) {
			outcome <- err
			l.End(failure("reading the channels", l.node.explain(err)))
		}
		defer drivers.Recover(l.log, end)
		end(l.read(background, len(channels.Names)+len(channels.Patterns), sync.OnceFunc(func() { outcome <- nil })))
	})
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *listener) read(ctx context.Context, subscriptions int, subscribed func()) error {
	for confirmed := false; ; {
		// The pings see to it that a live server is never silent for this long.
		reply, err := l.pubsub.ReceiveTimeout(ctx, l.patience)
		if confirmed && redis.IsPermissionError(err) {
			// Only pings are sent by now, and a refusal is as good a sign of life.
			continue
		}
		if err != nil {
			return err
		}
		switch reply := reply.(type) {
		case *redis.Subscription:
			if l.unsubscribed.Store(reply.Count == 0); reply.Count == subscriptions {
				confirmed = true
				subscribed()
			}
		case *redis.Message:
			msg := message.Message{Topic: reply.Channel, Body: []byte(reply.Payload)}
			if l.Offer(msg) {
				continue
			}
			// Nobody makes room before Subscribe returns. A refusal then reaches Receive.
			subscribed()
			if !l.Put(msg) {
				return drivers.ErrClosed
			}
		}
	}
}

// every calls act at each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, act func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			act()
		}
	}
}

func (l *listener) Settle(context.Context, drivers.Acks) error { return nil }

// Window implements drivers.Windowed: the server waits for nothing.
func (l *listener) Window() int { return math.MaxInt }

// SettlesAhead is true so that the engine need not remember finished messages.
func (l *listener) SettlesAhead() bool { return true }

func (l *listener) Close(context.Context, drivers.Departure) error {
	l.Fail(drivers.ErrClosed)
	l.stop()
	_ = l.pubsub.Close()
	l.node.close()
	l.running.Wait()
	l.server.Close()
	return nil
}
