package jetstream

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"subfleet/drivers"
)

const (
	askAgainAfter = 500 * time.Millisecond
	// askFor outlasts an election, which takes up to 9 s.
	askFor = 15 * time.Second
	// changeWithin bounds a request that changes something, and so cannot be sent twice.
	changeWithin = 5 * time.Second
)

// ask is for a request that changes nothing.
func ask[T any](ctx context.Context, d *durable, question func(context.Context) (T, error)) (T, error) {
	if !d.conn.Clustered() {
		return question(ctx)
	}
	return askCluster(ctx, d.sub.Log, question)
}

// askCluster repeats a question until it is answered. One that is asked during an
// election is dropped without a word, even if a leader comes a moment later. The
// earlier ones stay open, since their answer may merely be slow.
func askCluster[T any](ctx context.Context, log *slog.Logger, question func(context.Context) (T, error)) (T, error) {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithTimeout(ctx, askFor)
	defer cancel()
	type answer struct {
		value T
		err   error
	}
	answers := make(chan answer)
	askOnce := func() {
		var given answer
		defer func() {
			select {
			case answers <- given:
			case <-ctx.Done():
			}
		}()
		defer drivers.Recover(log, func(err error) { given.err = err })
		given.value, given.err = question(ctx)
	}
	asking.Go(askOnce)
	var last answer
	for again := time.Tick(askAgainAfter); ; {
		select {
		case last = <-answers:
			if !leaderless(last.err) {
				return last.value, last.err
			}
		case <-again:
			asking.Go(askOnce)
		case <-ctx.Done():
			return last.value, errors.Join(last.err, ctx.Err())
		}
	}
}

func leaderless(err error) bool {
	const unavailable, streamOffline, consumerOffline = 10008, 10118, 10119
	reply, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains([]jetstream.ErrorCode{unavailable, streamOffline, consumerOffline}, reply.ErrorCode)
}
