package drivers_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"subfleet/drivers"
	"subfleet/message"
)

func TestInboxIsABoundedQueue(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	rapid.Check(t, func(t *rapid.T) {
		maxMessages, maxBytes := rapid.IntRange(1, 20).Draw(t, "messages"), rapid.IntRange(1, 200).Draw(t, "bytes")
		inbox := drivers.NewInbox(maxMessages, maxBytes)
		model, bytes, serial := []message.Message{}, 0, int64(0)
		t.Repeat(map[string]func(*rapid.T){
			"offer": func(t *rapid.T) {
				for range rapid.IntRange(1, 6).Draw(t, "count") {
					serial++
					msg := message.Message{Body: make([]byte, rapid.IntRange(0, 30).Draw(t, "size")), Receipt: message.Receipt{Offset: serial}}
					fits := len(model) < maxMessages && bytes < maxBytes
					require.Equal(t, fits, inbox.Offer(msg))
					if fits {
						model, bytes = append(model, msg), bytes+len(msg.Body)
					}
				}
			},
			"receive": func(t *rapid.T) {
				into := make([]message.Message, rapid.IntRange(1, 5).Draw(t, "room"))
				n, err := inbox.Receive(ended, into)
				require.Equal(t, len(model) == 0, err != nil)
				require.Equal(t, model[:min(len(into), len(model))], into[:n])
				for _, msg := range model[:n] {
					bytes -= len(msg.Body)
				}
				model = model[n:]
			},
		})
	})
}

func TestPutWaitsForRoomOrTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inbox, put := drivers.NewInbox(1, 100), make(chan bool, 3)
		go func() {
			for range 3 {
				put <- inbox.Put(message.Message{})
			}
		}()
		synctest.Wait()
		require.Len(t, put, 1)
		_, err := inbox.Receive(t.Context(), make([]message.Message, 1))
		require.NoError(t, err)
		synctest.Wait()
		inbox.Fail(drivers.ErrClosed)
		assert.Equal(t, []bool{true, true, false}, []bool{<-put, <-put, <-put})
	})
}

func TestEndKeepsAndFailDiscards(t *testing.T) {
	inbox, lost, into := drivers.NewInbox(5, 100), errors.New("lost"), make([]message.Message, 1)
	inbox.Put(message.Message{})
	inbox.Put(message.Message{})
	inbox.End(lost)
	_, err := inbox.Receive(t.Context(), into)
	require.NoError(t, err)
	inbox.Fail(drivers.ErrClosed)
	_, err = inbox.Receive(t.Context(), into)
	assert.Equal(t, lost, err)
}
