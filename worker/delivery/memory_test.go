package delivery

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/handlers"
	"subfleet/message"
)

func TestDriversOfSubscribersThatCannotDeliverBufferLittle(t *testing.T) {
	inWorld(t, func(t *testing.T, healthy *world) {
		memory, body := NewMemory(96<<20), bytes.Repeat([]byte("x"), 300_000)
		share := func(o *Options) { o.Memory = memory }
		var runs []*run
		for range 10 {
			w := newWorld(t)
			w.answer = until(time.Hour, unavailable)
			w.publish(100, 100)
			for _, r := range w.log {
				r.Body = body
			}
			runs = append(runs, w.start(`{}`, share))
			time.Sleep(time.Second)
		}
		healthy.publish(1, 1)
		runs = append(runs, healthy.start(`{}`, share))
		time.Sleep(time.Second)
		assert.Equal(t, 64<<10, runs[0].feed.BufferShare())
		assert.Equal(t, 8<<20, runs[10].feed.BufferShare())
		for _, r := range runs {
			r.cut()
			r.Close()
		}
	})
}

func TestBuffersThatFilledWhileTheHandlerWorkedAreGivenBack(t *testing.T) {
	inWorld(t, func(t *testing.T, _ *world) {
		memory, dies := NewMemory(96<<20), time.Now().Add(time.Second)
		var runs []*run
		for range 10 {
			w := newWorld(t).withParking()
			w.answer = func(*message.Decoded) handlers.Result {
				time.Sleep(300 * time.Millisecond)
				return map[bool]handlers.Result{true: done, false: unavailable}[time.Now().Before(dies)]
			}
			// The messages are small, so nearly all that a driver has fetched stays in its buffer.
			w.publish(1500, 1500)
			runs = append(runs, w.start(`{}`, func(o *Options) { o.Memory = memory }))
		}
		time.Sleep(time.Minute)
		kept := 0
		for _, r := range runs {
			if r.cut(); r.err == nil {
				kept++
			}
			r.Close()
		}
		assert.LessOrEqual(t, kept*8<<20, 32<<20, "a third of the memory at most stays with them")
		assert.Zero(t, memory.Used())
	})
}
