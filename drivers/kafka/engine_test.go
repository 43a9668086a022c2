package kafka

import (
	"context"
	"slices"
	"sync"

	"github.com/stretchr/testify/assert"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
)

// drained is how many messages of a partition the engine finishes in a drain.
const drained = 5

// engine receives without finishing anything until it is told to.
type engine struct {
	*drivertest.Reader
	s    *scene
	halt func()

	mu       sync.Mutex
	held     map[int32][]message.Message
	revoked  []int32
	finished []string
}

func startEngine(s *scene, replica, replicas int) *engine {
	e := &engine{s: s, held: map[int32][]message.Message{}}
	w := s.replica(replica, replicas)
	w.Subscription.Events = e
	reader := w.Subscribe()
	e.mu.Lock()
	e.Reader = reader
	e.mu.Unlock()

	ctx, cancel := context.WithCancel(context.Background())
	var receiving sync.WaitGroup
	e.halt = func() { cancel(); receiving.Wait() }
	s.T.Cleanup(e.halt)
	receiving.Go(func() {
		for into := make([]message.Message, 1); ; {
			if _, err := reader.Consumer.Receive(ctx, into); err != nil {
				return
			}
			e.mu.Lock()
			if number := into[0].Receipt.Partition; !slices.Contains(e.revoked, number) {
				e.held[number] = append(e.held[number], into[0])
			}
			e.mu.Unlock()
		}
	})
	return e
}

func (e *engine) Gap(_ int64, cause string) { e.s.T.Error(cause) }

func (*engine) Assign(int32, string) {}

func (e *engine) Revoke(numbers []int32, drain bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, number := range numbers {
		assert.NotContains(e.s.T, e.revoked, number, "a number was used again")
		if drain {
			e.finish(number, drained)
		}
		e.revoked = append(e.revoked, number)
		delete(e.held, number)
	}
}

func (e *engine) finish(number int32, most int) {
	for _, msg := range e.held[number][:min(most, len(e.held[number]))] {
		assert.NoError(e.s.T, e.Consumer.Settle(context.Background(), drivers.Acks{Prefix: []message.Receipt{msg.Receipt}}))
		e.finished = append(e.finished, msg.ID)
	}
	delete(e.held, number)
}

func (e *engine) finishAll() {
	e.ExpectLag(0)
	e.halt()
	e.mu.Lock()
	defer e.mu.Unlock()
	for number, messages := range e.held {
		e.finish(number, len(messages))
	}
}

func (e *engine) finishedIDs() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.finished)
}

func (e *engine) expect(want int, of func([]message.Message) int) {
	e.s.T.Helper()
	e.s.Eventually(func(t *assert.CollectT) {
		e.mu.Lock()
		defer e.mu.Unlock()
		count := 0
		for _, messages := range e.held {
			count += of(messages)
		}
		assert.Equal(t, want, count)
	})
}

func (e *engine) expectHeld(want int) {
	e.s.T.Helper()
	e.expect(want, func(messages []message.Message) int { return len(messages) })
}

func (e *engine) expectPartitions(want int) {
	e.s.T.Helper()
	e.expect(want, func([]message.Message) int { return 1 })
}

func (e *engine) stop(why drivers.Departure) {
	e.s.T.Helper()
	e.halt()
	e.Close(why)
}
