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
// must have given up on its node. And a quorum queue whose leader does not answer
// claims to be empty and unused, so that answer is doubted for a while. The doubt
// delays no message, since the first one ends it.

const (
	takeoverPoll = 50 * time.Millisecond
	// electionTime allows for a queue to choose a leader and take messages back.
	electionTime = time.Second
	// slowElectionTime allows for a busy cluster, or one that is slow to miss a leader.
	slowElectionTime = 10 * time.Second
	// nodeSetupTime is Erlang's net_setuptime. A leader that is chosen after a node
	// was dropped tries for so long to reach it, before it takes its messages back.
	nodeSetupTime = 7 * time.Second
	// leaderTimeout is how long RabbitMQ waits for a queue's leader to give its state.
	leaderTimeout = 250 * time.Millisecond
)

// lastConsumer is the part of a note that tells subfleet's own consumers from others.
type lastConsumer struct {
	// Node is the address of a consumer that was not seen to close.
	Node string `json:"node,omitempty"`
	// Lost means that its worker saw the connection fail.
	Lost bool `json:"lost,omitempty"`
	// Since is when it was last known to work, or else when the wait for it began.
	Since time.Time `json:"since,omitzero"`
	// DoubtUntil is how long the queue may lack a leader, after a node was silent.
	DoubtUntil time.Time `json:"doubtUntil,omitzero"`
	// Discounted counts the earlier consumers on failed nodes.
	Discounted int `json:"discounted,omitempty"`
}

// handover is what follows from the fate of the last consumer's node.
type handover struct {
	// failed means that the node may have failed.
	failed bool
	// held is how long after Since the consumer's messages are back at the latest.
	held time.Duration
	// leaderless is how long after Since a dead leader may be without a successor.
	leaderless time.Duration
}

func emptyAndUnused(state amqp.Queue) bool { return state.Consumers == 0 && state.Messages == 0 }

// awaitTurn returns the queue's state once no other consumer can hold its messages.
func (c *consumer) awaitTurn(ctx context.Context) (amqp.Queue, error) {
	const margin = time.Second
	giveUp := time.Now().Add(4*c.config.Connection.Heartbeat.Std() + margin)
	if deadline, ok := ctx.Deadline(); ok && deadline.Add(-margin).Before(giveUp) {
		giveUp = deadline.Add(-margin)
	}
	next := c.note
	if next.Since.IsZero() {
		next.Since = time.Now()
	}
	from := c.handoverFrom(ctx, next.lastConsumer)
	for ; ; time.Sleep(takeoverPoll) {
		state, took, err := c.timedState()
		next.observe(state, took, from)
		switch {
		case err != nil:
			return state, err
		case next.allows(state, from):
			if state.Consumers > 0 {
				c.sub.Log.Warn("taking the queue's other consumers for subfleet's own on a failed node", "consumers", state.Consumers)
			}
			next.lastConsumer = lastConsumer{Node: c.link.address, Discounted: state.Consumers}
			next.Waiting = 0
			c.saveNote(ctx, next)
			return state, nil
		case time.Now().Before(giveUp):
		case from.failed && state.Consumers <= next.Discounted+1:
			c.saveNote(ctx, next)
			return state, drivers.Errorf(codeConsume, "waiting for the cluster to give up on the node %s, whose consumer may hold messages "+
				"of the queue %q; that takes up to %s, which follows from brokerConnection.netTickTime", next.Node, state.Name, from.held)
		case emptyAndUnused(state):
			c.saveNote(ctx, next)
			return state, drivers.Errorf(codeConsume, "waiting for the leader of the queue %q to answer", state.Name)
		default:
			return state, drivers.Errorf(codeConsume, "the queue %q has %d other consumers, so order cannot be kept: stop them, or set delivery.ordering "+
				"to none; another fleet needs a queue of its own, as --fleet-name does not rename queues", state.Name, state.Consumers)
		}
	}
}

func (c *consumer) timedState() (state amqp.Queue, took time.Duration, err error) {
	err = c.link.try(func(channel *amqp.Channel) error {
		asked := time.Now()
		state, err = c.config.Topic.Queue.inspect(channel)
		took = time.Since(asked)
		return err
	})
	return state, took, err
}

func (c *consumer) handoverFrom(ctx context.Context, last lastConsumer) handover {
	if last.Node == "" {
		return handover{}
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
		return handover{failed: true, held: electionTime, leaderless: slowElectionTime}
	}
	// Either the other nodes miss this one, or it misses the consumer's heartbeats.
	settings := &c.config.Connection
	held := max(settings.NetTickTime.Std()*5/4+nodeSetupTime, 3*settings.Heartbeat.Std()) + electionTime
	return handover{failed: last.Lost || err != nil, held: held, leaderless: electionTime}
}

// observe takes a late answer for a frozen leader. The doubt outlasts such answers,
// which turn prompt while a successor is chosen. It has an end, since the broker
// may just be far away.
func (l *lastConsumer) observe(state amqp.Queue, took time.Duration, from handover) {
	if emptyAndUnused(state) && took >= leaderTimeout {
		left := max(from.held, slowElectionTime) - time.Since(l.Since)
		l.DoubtUntil = time.Now().Add(min(left, slowElectionTime))
	}
}

func (l *lastConsumer) allows(state amqp.Queue, from handover) bool {
	waited := time.Since(l.Since)
	switch {
	case emptyAndUnused(state):
		return time.Now().After(l.DoubtUntil) && (!from.failed || waited > from.leaderless)
	case from.failed && waited > from.held:
		return state.Consumers <= l.Discounted+1
	case l.Node != "" && state.Consumers > 0:
		// A node may have come back, so that the one counted is the last consumer.
		return state.Consumers <= l.Discounted && waited > from.held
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
		silence := c.link.socket.timed.silence()
		last.Lost, last.Since = true, time.Now().Add(-silence)
		if silence > 0 {
			last.DoubtUntil = time.Now().Add(slowElectionTime)
		}
	}
	return last
}
