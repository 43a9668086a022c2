package publish

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/handlers/shaping"
	"subfleet/message/expression"
)

type handler struct {
	target atomic.Pointer[destination]
	env    handlers.Env
	kept   atomic.Pointer[lease]
}

// batch is the messages of a call that are still to be published.
type batch struct {
	call     *handlers.Call
	outgoing []drivers.Outgoing
	// waiting holds their indexes, in order.
	waiting []int
	// held marks the queues in which a message must be tried again. Their later
	// messages stay Interrupted.
	held map[uint64]bool
}

func (h *handler) Handle(ctx context.Context, call *handlers.Call) {
	began := time.Now()
	b := h.mapAll(call, began)
	if len(b.waiting) == 0 {
		return
	}
	ctx, cancel := context.WithDeadline(ctx, call.Deadline)
	defer cancel()
	conn, err := h.acquire(ctx)
	if err != nil {
		for _, i := range b.waiting {
			call.Results[i] = unavailable(ctx, "no connection", err)
		}
		return
	}
	defer h.keep(conn)
	// A broker can turn one message away and take the next, as a full RabbitMQ queue
	// does. So a key's next message goes only when its last is confirmed.
	together := h.env.Unordered || conn.keepsOrder() && !h.env.RetriesRejected
	// A round that starts later might time out only because of those before it.
	lastStart := began.Add(call.Deadline.Sub(began) / 2)
	for more := true; more; more = len(b.waiting) > 0 && time.Now().Before(lastStart) {
		h.publish(ctx, conn.connection, b, b.nextRound(together))
	}
}

func (h *handler) mapAll(call *handlers.Call, now time.Time) *batch {
	b := &batch{call: call, outgoing: make([]drivers.Outgoing, len(call.Messages)), held: map[uint64]bool{}}
	call.SetAll(handlers.Interruption)
	var in expression.Input
	for i, msg := range call.Messages {
		if b.held[call.Queue(i)] {
			continue
		}
		var err error
		if b.outgoing[i], err = h.target.Load().mapping.apply(msg, &in, now); err != nil {
			call.Results[i], b.held[call.Queue(i)] = shaping.Rejection(Kind.Name, err), h.env.RetriesRejected
		} else {
			b.waiting = append(b.waiting, i)
		}
	}
	// What waits comes before the rejected message of its queue, and may go.
	clear(b.held)
	return b
}

// nextRound takes all the waiting messages, or the first of each queue.
func (b *batch) nextRound(all bool) (round []int) {
	if all {
		round, b.waiting = b.waiting, nil
		return round
	}
	taken, later := map[uint64]bool{}, b.waiting[:0]
	for _, i := range b.waiting {
		switch queue := b.call.Queue(i); {
		case b.held[queue]:
		case taken[queue]:
			later = append(later, i)
		default:
			taken[queue], round = true, append(round, i)
		}
	}
	b.waiting = later
	return round
}

func (h *handler) publish(ctx context.Context, conn *connection, b *batch, round []int) {
	if len(round) == 0 {
		return
	}
	outgoing, errs := b.outgoing, make([]error, len(round))
	if len(round) < len(b.outgoing) {
		outgoing = make([]drivers.Outgoing, len(round))
		for n, i := range round {
			outgoing[n] = b.outgoing[i]
		}
	}
	conn.publisher.Publish(ctx, outgoing, errs)
	for n, i := range round {
		switch err := errs[n]; {
		case err == nil:
			b.call.Results[i] = handlers.Result{Outcome: handlers.Done}
		case errors.Is(err, drivers.ErrRefused):
			b.call.Results[i] = handlers.Result{Outcome: handlers.Rejected, Cause: "refused by the broker", Detail: err.Error()}
			b.held[b.call.Queue(i)] = h.env.RetriesRejected
		default:
			b.call.Results[i] = unavailable(ctx, "not confirmed", err)
			b.waiting = nil
			conn.broken.Store(true)
		}
	}
}

func unavailable(ctx context.Context, cause string, err error) handlers.Result {
	if errors.Is(ctx.Err(), context.Canceled) {
		return handlers.Interruption
	}
	return handlers.Result{Outcome: handlers.Unavailable, Cause: cause, Detail: err.Error()}
}
