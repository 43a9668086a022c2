package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"subfleet/api/wire"
	"subfleet/drivers"
	"subfleet/internal/setting"
	"subfleet/message"
	"subfleet/spec"
	"subfleet/worker/trial"
)

// TryLimits are how long each part of a try may take.
type TryLimits struct {
	// Broker, beyond any time to listen, is for a broker that does not answer a peek.
	Broker time.Duration
	// Reading is how long a peek goes on after its first message.
	Reading time.Duration
	// Trying is for all the messages together, and Sending takes its place when calls are made.
	Trying, Sending time.Duration
}

// usualTryLimits let a peek answer within a second, with fewer messages if need be.
var usualTryLimits = TryLimits{Broker: 8 * time.Second, Reading: 800 * time.Millisecond, Trying: 10 * time.Second, Sending: time.Minute}

const (
	// tryMemory bounds the sum of delivery.maxMessageBytes of the tries that decode at once.
	tryMemory = 128 << 20
	// Results go to the API node in batches of about this many bytes.
	tryBatchBytes = 256 << 10
)

// trier answers try and peek.
type trier struct {
	*Worker
	limits   TryLimits
	decoding *semaphore.Weighted
}

func (w *Worker) newTrier() *trier {
	return &trier{w, cmp.Or(w.TryLimits, usualTryLimits), semaphore.NewWeighted(tryMemory)}
}

func (w *trier) answer(ctx context.Context, q wire.TryQuestion, send func(wire.TryProgress) error) error {
	var hidden secrets
	err := w.try(ctx, q, &hidden, send)
	if err == nil {
		return nil
	}
	failure := &wire.Error{Status: http.StatusBadGateway, Message: hidden.scrub(err.Error())}
	problems, invalid := errors.AsType[setting.Problems](err)
	switch {
	case invalid:
		failure.Status, failure.Problems = http.StatusBadRequest, problems
	case errors.Is(err, drivers.ErrBadPosition):
		failure.Status, failure.Problems = http.StatusBadRequest, setting.Problems{{Path: "peek.position", Cause: failure.Message}}
	case errors.Is(err, drivers.ErrCannotPeek):
		failure.Status = http.StatusConflict
		failure.Message += "; `subfleet tail` shows the messages of a running subscriber"
	}
	return send(wire.TryProgress{Failure: failure})
}

func (w *trier) try(ctx context.Context, q wire.TryQuestion, hidden *secrets, send func(wire.TryProgress) error) error {
	shown, unmasked, err := q.Draft.Load(spec.Secrets{Keys: w.Keys, File: w.readSecret})
	if err != nil {
		return err
	}
	hidden.add(cmp.Or(unmasked, shown).Secrets)
	if shown.Confinement, err = w.readConfinement(ctx, q.Draft.ID); err != nil {
		return err
	}
	sub := w.subscription(shown, q.Draft.ID, 0, int32(q.Draft.Replicas), w.Log.With("subscriber", q.Draft.ID, "try", true))

	var progress wire.TryProgress
	var messages []message.Message
	for _, sample := range q.Messages {
		messages = append(messages, sample.Message())
	}
	if q.Draft.Peek {
		found, err := w.peek(ctx, shown, sub, q)
		if err != nil {
			return fmt.Errorf("peeking at %s: %w", shown.Factory.Title, err)
		}
		messages, progress.Peek = found.Messages, &wire.Peeked{Live: found.Live, Note: hidden.scrub(strings.Join(found.Remarks, "; "))}
	}

	left := w.limits.Trying
	if q.Draft.Send {
		left = w.limits.Sending
	}
	opening, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	env := w.handlerEnv(shown, sub)
	env.Subscriber = q.Draft.Name()
	t, err := trial.Open(opening, q.Draft, shown, unmasked, env)
	if err != nil {
		return err
	}
	defer t.Close(opening)
	size := 0
	for _, msg := range messages {
		before, began := t.Shown(), time.Now()
		progress.Results = append(progress.Results, w.tryOne(ctx, t, msg, int64(shown.Delivery.MaxMessageBytes), left))
		// Passing results on does not count: for large ones it takes longer than making them.
		left -= time.Since(began)
		if size += msg.Size() + t.Shown() - before; size > tryBatchBytes {
			if err := send(progress); err != nil {
				return err
			}
			progress, size = wire.TryProgress{}, 0
		}
	}
	return send(progress)
}

func (w *trier) tryOne(ctx context.Context, t *trial.Trial, msg message.Message, mayGrowTo int64, limit time.Duration) wire.TryResult {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// It fails only once ctx has ended, and then nothing is decoded.
	if weight := min(mayGrowTo, tryMemory); w.decoding.Acquire(ctx, weight) == nil {
		defer w.decoding.Release(weight)
	}
	return t.Try(ctx, msg)
}

func (w *trier) peek(ctx context.Context, plan *spec.Plan, sub drivers.Subscription, q wire.TryQuestion) (*drivers.Peek, error) {
	peeker, can := plan.Broker.(drivers.Peeker)
	if !can {
		return nil, drivers.ErrCannotPeek
	}
	ctx, cancel := context.WithTimeout(ctx, w.limits.Broker+q.Wait)
	defer cancel()
	found := &drivers.Peek{From: drivers.Position(q.Position), Limit: q.Limit, MaxBytes: wire.MaxPeekBytes, Wait: q.Wait, Patience: w.limits.Reading}
	if _, seeks := plan.Broker.(drivers.Seeker); seeks && found.From == "" && q.Draft.Seek != nil {
		found.From = drivers.Position(*q.Draft.Seek)
		found.Remark("a seek is yet to move the subscriber to %s, so its next messages are those from there on", found.From)
		if found.From == drivers.Latest {
			return found, nil
		}
	}
	sub.BufferBytes = wire.MaxPeekBytes
	if err := callDriver(sub.Log, func() error { return peeker.Peek(ctx, sub.ForPeek(), found) }); err != nil {
		return nil, err
	}
	switch {
	case len(found.Messages) > 0:
	case found.Live:
		found.Remark("nothing was published in %s; a longer wait may hear more", q.Wait)
	case found.From == "":
		found.Remark("no message waits for this subscriber; the position latest shows the newest that the broker keeps")
	default:
		found.Remark("the broker has no message at or after this position")
	}
	return found, nil
}
