package delivery

import (
	"context"
	"errors"
	"strconv"

	"subfleet/handlers"
	"subfleet/internal/wait"
	"subfleet/message"
	"subfleet/message/prepare"
	"subfleet/spec"
)

// prepareAll decodes, filters and keys messages without the lock, and admits
// them. It returns items for reuse. While the decoder is unavailable it waits,
// since a later message cannot go ahead of one whose key is not known.
func (f *Feed) prepareAll(ctx context.Context, messages []message.Message, items []*item) ([]*item, error) {
	e := f.engine
	items = items[:0]
	for i, failures, grown := 0, 0, 0; i < len(messages); {
		// Room was found for the messages as they came, and decoding may make
		// each a thousand times larger.
		if grown > 0 && grown >= e.Memory.Allowance()/2 {
			f.admit(items)
			items, grown = items[:0], 0
			if _, err := f.awaitRoom(ctx); err != nil {
				return items, err
			}
		}
		it, err := f.prepareOrRefuse(ctx, &messages[i])
		if err != nil || failures > 0 {
			e.mu.Lock()
			f.decodeError = err
			e.mu.Unlock()
		}
		if err == nil {
			// Once it is admitted, the item may be finished and used again.
			f.typicalSize = max(it.size, f.typicalSize-f.typicalSize/16)
			i, failures, grown = i+1, 0, grown+it.DecodedSize()
			if !f.barrier {
				items = append(items, it)
			} else if items, err = items[:0], f.admitAlone(ctx, items, it); err != nil {
				return items, err
			}
			continue
		}
		f.admit(items)
		items = items[:0]
		failures++
		if !wait.Sleep(ctx, e.probePause(failures)) {
			return items, ctx.Err()
		}
	}
	f.admit(items)
	return items, nil
}

func (f *Feed) prepare(ctx context.Context, msg *message.Message) (*item, error) {
	e := f.engine
	it := f.spares.get()
	it.Decoded = message.Decoded{Message: *msg}
	if it.ID == "" {
		f.unnamed++
		var buffer [40]byte
		it.ID = string(strconv.AppendInt(append(buffer[:0], f.idPrefix...), f.unnamed, 10))
	}
	result, err := e.Steps.Apply(ctx, &it.Decoded, &f.input)
	if err != nil {
		return nil, err
	}
	if result.Filtered && f.Corrected {
		result = prepare.Result{Refusal: &prepare.Refusal{Cause: "filtered", Err: errors.New("delivery.filter drops the corrected body")}}
	}
	it.size = itemOverhead + msg.Size() + it.DecodedSize() + len(result.Key)
	it.filtered, it.key = result.Filtered, result.Key
	switch {
	case e.Steps.Key != nil && result.Refusal == nil:
		it.keyHash = hashKey(it.key)
	case e.Steps.Key == nil && e.Settings.Ordering == spec.OrderByKey:
		it.keyHash = f.hashBrokerKey(msg)
	}
	if result.Refusal != nil {
		return it.refuse(result.Refusal.Cause, result.Refusal.Err), nil
	}
	if e.Steps.Filter != nil && !it.filtered {
		it.detach()
	}
	return it, f.askKeyer(ctx, it)
}

// refuse marks an item for which no call can be made.
func (it *item) refuse(cause string, err error) *item {
	it.trouble = &trouble{
		undeliverable: true,
		last:          handlers.Result{Outcome: handlers.Rejected, Cause: cause, Detail: err.Error()},
	}
	return it
}
