package delivery

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/message/decoders"
)

// swellingDecoder makes a large payload of every small body.
type swellingDecoder struct {
	payload []byte
	decoded *atomic.Int64
}

func (d swellingDecoder) Decode(context.Context, decoders.Input) (decoders.Output, error) {
	d.decoded.Add(1)
	return decoders.Output{Data: d.payload}, nil
}

func (swellingDecoder) Close() {}

func TestDecodingWaitsForRoomInTheWorkersMemory(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.publish(40, 40)
		w.answer = slowly(time.Second)
		decoder, memory := swellingDecoder{make([]byte, 1<<20), new(atomic.Int64)}, NewMemory(4<<20)
		r := w.start(`{}`, func(o *Options) { o.Steps.Decoder, o.Memory = decoder, memory })
		defer r.crash()
		time.Sleep(time.Second / 2)
		assert.LessOrEqual(t, decoder.decoded.Load(), int64(4))
		assert.GreaterOrEqual(t, memory.Used(), decoder.decoded.Load()<<20)
		time.Sleep(time.Minute)
		assert.Equal(t, 40, w.succeeded())
	})
}
