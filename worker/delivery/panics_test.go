package delivery

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/message"
	"subfleet/message/decoders"
)

func TestAPanicInTheHandlerFailsOnlyItsMessage(t *testing.T) {
	for _, batch := range []string{``, `"batch": {"maxWait": "1s"},`} {
		inWorld(t, func(t *testing.T, w *world) {
			w.publish(100, 10)
			r := w.start(`{`+batch+`"retry": {"maxAttempts": 2}}`, func(o *Options) { o.Handler = panickyHandler{w} })
			defer r.crash()
			time.Sleep(time.Hour)
			assert.Equal(t, 99, w.succeeded())
			require.Len(t, w.letters, 1)
			assert.Equal(t, "the handler panicked", w.letters[0].Cause)
		})
	}
}

type panickyHandler struct{ *world }

func (h panickyHandler) Handle(ctx context.Context, call *handlers.Call) {
	for _, m := range call.Messages {
		if m.ID == "61" {
			panic("a bug")
		}
	}
	h.world.Handle(ctx, call)
}

type panickyDecoder struct{ lateDecoder }

func (d panickyDecoder) Decode(ctx context.Context, in decoders.Input) (decoders.Output, error) {
	if bytes.Contains(in.Data, []byte("61")) {
		panic("a bug")
	}
	return d.lateDecoder.Decode(ctx, in)
}

func TestAPanicInTheDecoderFailsOnlyItsMessage(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.publish(100, 10)
		r := w.start(`{}`, func(o *Options) { o.Steps.Decoder = panickyDecoder{} })
		defer r.crash()
		time.Sleep(time.Minute)
		assert.Equal(t, 99, w.succeeded())
		require.Len(t, w.letters, 1)
		assert.Equal(t, "61", w.letters[0].ID)
	})
}

type panickyConnection struct {
	*connection
	inReceive bool
}

func (c *panickyConnection) Receive(ctx context.Context, into []message.Message) (int, error) {
	if c.inReceive {
		panic("a bug")
	}
	return c.connection.Receive(ctx, into)
}

func (*panickyConnection) Settle(context.Context, drivers.Acks) error { panic("a bug") }

func TestAPanicInTheDriverFailsOnlyItsConnection(t *testing.T) {
	for _, inReceive := range []bool{true, false} {
		inWorld(t, func(t *testing.T, w *world) {
			r := w.start(`{}`)
			defer r.crash()
			r.cut()
			w.publish(10, 10)
			feed := r.NewFeed(Source{Store: w.store})
			assert.ErrorIs(t, feed.Run(t.Context(), &panickyConnection{w.newConnection(), inReceive}), drivers.ErrPanic)
			feed.Close()
			r.connect()
			time.Sleep(time.Second)
			assert.Equal(t, 10, w.acked())
		})
	}
}
