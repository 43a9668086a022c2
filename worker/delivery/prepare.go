package delivery

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"subfleet/handlers"
	"subfleet/internal/wait"
	"subfleet/message"
	"subfleet/message/decoders"
	"subfleet/spec"
)

// prepareAll decodes, filters and keys messages without the lock, and admits
// them. It returns items for reuse. While the decoder is unavailable it waits,
// since a later message cannot go ahead of one whose key is not known.
func (f *Feed) prepareAll(ctx context.Context, messages []message.Message, items []*item) ([]*item, error) {
	e := f.engine
	items = items[:0]
	for i, failures := 0, 0; i < len(messages); {
		it, err := f.prepareOrRefuse(ctx, &messages[i])
		if err != nil || failures > 0 {
			e.mu.Lock()
			f.decodeError = err
			e.mu.Unlock()
		}
		if err == nil {
			items = append(items, it)
			f.typicalSize = max(it.size, f.typicalSize-f.typicalSize/16)
			i, failures = i+1, 0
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
	it.Decoded = message.Decoded{Message: *msg, Payload: msg.Body, PayloadType: msg.ContentType}
	if it.ID == "" {
		f.unnamed++
		var buffer [40]byte
		it.ID = string(strconv.AppendInt(append(buffer[:0], f.idPrefix...), f.unnamed, 10))
	}
	it.size = itemOverhead + msg.Size()
	if e.Settings.Ordering == spec.OrderByKey && e.key == nil {
		it.keyHash = f.hashBrokerKey(msg)
	}
	if limit := int(e.Settings.MaxMessageBytes); len(it.Body) > limit {
		return it.refuse("message too large",
			fmt.Errorf("its body has %d bytes, and delivery.maxMessageBytes is %d", len(it.Body), limit)), nil
	}
	if e.Decoder != nil {
		payload, err := e.Decoder.Decode(ctx, it.Body)
		if err != nil && (errors.Is(err, decoders.ErrUnavailable) || ctx.Err() != nil) {
			return nil, err
		}
		if err != nil {
			return it.refuse("cannot be decoded", err), nil
		}
		it.Payload, it.PayloadType = payload, e.Decoder.PayloadType()
		it.size += len(payload)
		it.KnownJSON = payload != nil && it.PayloadType == decoders.JSONType
	}
	if e.filter != nil || e.key != nil {
		f.input.Reset(&it.Decoded)
	}
	if e.filter != nil {
		keep, err := e.filter.Bool(&f.input)
		if err != nil {
			return it.refuse("delivery.filter failed", err), nil
		}
		it.filtered = !keep
	}
	if e.key != nil && !it.filtered {
		var err error
		if it.key, err = e.key.Key(&f.input); err != nil {
			return it.refuse("delivery.key failed", err), nil
		}
		it.keyHash = hashKey(it.key)
	}
	if e.filter != nil && !it.filtered {
		it.detach()
	}
	return it, nil
}

// refuse marks an item for which no call can be made.
func (it *item) refuse(cause string, err error) *item {
	it.trouble = &trouble{
		undeliverable: true,
		last:          handlers.Result{Outcome: handlers.Rejected, Cause: cause, Detail: err.Error()},
	}
	return it
}
