package rabbitmq

import (
	"context"
	"errors"
	"net"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
)

// Order needs the former owner's messages back in the queue before a new owner
// consumes. A quorum queue ignores "exclusive", so the new owner waits until the
// queue counts no consumer. But RabbitMQ goes on counting a consumer whose node
// has failed for as long as that node is away, though its messages have returned.
// AMQP cannot ask about nodes, so such a consumer is discounted once the cluster
// must have given up on its node.

const (
	takeoverPoll = 50 * time.Millisecond
	// electionTime allows for a queue to choose a leader and take messages back.
	electionTime = time.Second
)

// lastConsumer is the part of a note that tells subfleet's own consumers from others.
type lastConsumer struct {
	// Node is the address of a consumer that was not seen to close.
	Node string `json:"node,omitempty"`
	// Lost means that its worker saw the connection fail.
	Lost bool `json:"lost,omitempty"`
	// Since is when it was last known to work, or else when the wait for it began.
	Since time.Time `json:"since,omitzero"`
	// Discounted counts the earlier consumers on failed nodes.
	Discounted int `json:"discounted,omitempty"`
}

// awaitTurn returns the queue's state once no other consumer can hold its messages.
func (c *consumer) awaitTurn(ctx context.Context) (amqp.Queue, error) {
	const margin = time.Second
	giveUp := time.Now().Add(4*c.config.Connection.Heartbeat.Std() + margin)
	if deadline, ok := ctx.Deadline(); ok && deadline.Add(-margin).Before(giveUp) {
		giveUp = deadline.Add(-margin)
	}
	next := c.note
	if next.Node != "" && next.Since.IsZero() {
		next.Since = time.Now()
	}
	wait, failed := c.timeToGiveUpOn(ctx, next.lastConsumer)
	for ; ; time.Sleep(takeoverPoll) {
		state, err := c.config.Topic.Queue.state(c.link)
		switch {
		case err != nil:
			return state, err
		case next.allows(state, failed, wait):
			if state.Consumers > 0 {
				c.sub.Log.Warn("taking the queue's other consumers for subfleet's own on a failed node", "consumers", state.Consumers)
			}
			next.lastConsumer = lastConsumer{Node: c.link.address, Discounted: state.Consumers}
			next.Waiting = 0
			c.saveNote(ctx, next)
			return state, nil
		case time.Now().Before(giveUp):
		case failed && state.Consumers <= next.Discounted+1:
			c.saveNote(ctx, next)
			return state, drivers.Errorf(codeConsume, "waiting for the cluster to give up on the node %s, whose consumer may hold messages "+
				"of the queue %q; that takes up to %s, which follows from brokerConnection.netTickTime", next.Node, state.Name, wait)
		default:
			return state, drivers.Errorf(codeConsume, "the queue %q has %d other consumers, so order cannot be kept: stop them, or set delivery.ordering "+
				"to none; another fleet needs a queue of its own, as --fleet-name does not rename queues", state.Name, state.Consumers)
		}
	}
}

// timeToGiveUpOn says whether the last consumer's node may have failed, and how
// long after Since its messages are back in the queue at the latest.
func (c *consumer) timeToGiveUpOn(ctx context.Context, last lastConsumer) (wait time.Duration, failed bool) {
	if last.Node == "" {
		return 0, false
	}
	var err error
	if last.Node != c.link.address {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		var conn net.Conn
		if conn, err = c.sub.Dial(ctx, "tcp", last.Node); err == nil {
			_ = conn.Close()
		}
	}
	if last.Lost && errors.Is(err, syscall.ECONNREFUSED) {
		// The node's process has ended, which the other nodes notice at once.
		return electionTime, true
	}
	// Either the other nodes miss this one, or it misses the consumer's heartbeats.
	settings := &c.config.Connection
	return max(settings.NetTickTime.Std()*5/4, 3*settings.Heartbeat.Std()) + electionTime, last.Lost || err != nil
}

func (l *lastConsumer) allows(state amqp.Queue, failed bool, wait time.Duration) bool {
	switch {
	case failed && state.Consumers == 0 && state.Messages == 0:
		// A quorum queue without a leader claims to be empty and unused.
		return time.Since(l.Since) > electionTime
	case failed && time.Since(l.Since) > wait:
		return state.Consumers <= l.Discounted+1
	case l.Node != "" && state.Consumers > 0:
		// A node may have come back, so that the one counted is the last consumer.
		return state.Consumers <= l.Discounted && time.Since(l.Since) > wait
	}
	return state.Consumers <= l.Discounted
}

// afterClose is what the next owner must know about this consumer.
func (c *consumer) afterClose(confirmed bool) lastConsumer {
	last := c.note.lastConsumer
	switch {
	case confirmed:
		last.Node = ""
	case last.Node != "":
		last.Lost, last.Since = true, time.Now().Add(-c.link.socket.timed.silence())
	}
	return last
}
