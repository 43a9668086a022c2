package traffic

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// Note is the body of a message. Number counts from 0 for each key.
type Note struct {
	Key    int `json:"key"`
	Number int `json:"n"`
}

// Ledger is an HTTP handler that checks what it is given against what was sent.
type Ledger struct {
	// URL is where it serves.
	URL string

	t    servers.T
	keys int

	mu     sync.Mutex
	answer func(Note) int
	// sent and confirmed count messages, which go to the keys in turn.
	sent, confirmed int
	seen            map[Note]struct{}
	// next is, for each key, the number after its highest success.
	next   []int
	inCall []int
	tally  Tally
	// lastNew is when the last first success was.
	lastNew time.Time
}

// Tally is what a Ledger has counted.
type Tally struct {
	Calls, Delivered, Repeated int
	// Missing counts confirmed messages that have not succeeded.
	Missing int
	// OutOfOrder counts first successes that came after a later one of their key.
	OutOfOrder int
	// Overlaps counts calls that began while their key had one in flight.
	Overlaps int
	// MostInFlight is the most keys that were in calls at once.
	MostInFlight, inFlight int
	// LongestPause is the longest time between first successes since Mark.
	LongestPause time.Duration
}

// NewLedger serves, until the test ends, a handler that accepts everything.
func NewLedger(t servers.T, keys int) *Ledger {
	l := &Ledger{t: t, keys: keys, seen: map[Note]struct{}{}, next: make([]int, keys), inCall: make([]int, keys), lastNew: time.Now()}
	l.Answer(nil)
	server := httptest.NewServer(l)
	t.Cleanup(server.Close)
	l.URL = server.URL
	return l
}

// Answer sets the status for each message; nil accepts all. It may sleep. A
// batch gets the first status other than 200, and then counts for nothing.
func (l *Ledger) Answer(answer func(Note) int) {
	if answer == nil {
		answer = func(Note) int { return http.StatusOK }
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.answer = answer
}

func readNotes(request *http.Request) ([]Note, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(request.Header.Get("Content-Type"), "batch") {
		notes := make([]Note, 1)
		return notes, json.Unmarshal(body, &notes[0])
	}
	var events []struct{ Data Note }
	err = json.Unmarshal(body, &events)
	notes := make([]Note, len(events))
	for i, event := range events {
		notes[i] = event.Data
	}
	return notes, err
}

func (l *Ledger) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	notes, err := readNotes(request)
	if err != nil {
		// A worker was killed in the middle of its request.
		http.Error(response, err.Error(), http.StatusInternalServerError)
		return
	}
	// A cluster's probes write messages that are not the ledger's.
	notes = slices.DeleteFunc(notes, func(note Note) bool { return note.Key < 0 })
	keys := map[int]bool{}
	l.mu.Lock()
	answer := l.answer
	l.tally.Calls++
	for _, note := range notes {
		if !keys[note.Key] {
			keys[note.Key] = true
			l.tally.Overlaps += min(1, l.inCall[note.Key])
			l.inCall[note.Key]++
		}
	}
	l.tally.inFlight += len(keys)
	l.tally.MostInFlight = max(l.tally.MostInFlight, l.tally.inFlight)
	l.mu.Unlock()

	status := http.StatusOK
	for i := 0; i < len(notes) && status == http.StatusOK; i++ {
		status = answer(notes[i])
	}

	l.mu.Lock()
	l.tally.inFlight -= len(keys)
	for key := range keys {
		l.inCall[key]--
	}
	for i := 0; i < len(notes) && status == http.StatusOK; i++ {
		l.succeed(notes[i])
	}
	l.mu.Unlock()
	response.WriteHeader(status)
}

func (l *Ledger) succeed(note Note) {
	if _, again := l.seen[note]; again {
		l.tally.Repeated++
		return
	}
	l.seen[note] = struct{}{}
	l.tally.Delivered++
	if note.Number < l.next[note.Key] {
		l.tally.OutOfOrder++
	}
	l.next[note.Key] = max(l.next[note.Key], note.Number+1)
	now := time.Now()
	l.tally.LongestPause, l.lastNew = max(l.tally.LongestPause, now.Sub(l.lastNew)), now
}

func (l *Ledger) note(i int) Note { return Note{Key: i % l.keys, Number: i / l.keys} }

// Send publishes the next n messages. Each call to the broker holds a key at
// most once, so that sending again after a fault cannot reorder a key.
func (l *Ledger) Send(ctx context.Context, stream *Stream, n int) error {
	for ; n > 0; n -= l.keys {
		messages := make([]message.Message, min(n, l.keys))
		l.mu.Lock()
		for i := range messages {
			note := l.note(l.sent)
			l.sent++
			messages[i] = message.Message{Key: []byte(strconv.Itoa(note.Key)), Body: fmt.Appendf(nil, `{"key":%d,"n":%d}`, note.Key, note.Number)}
		}
		l.mu.Unlock()
		if err := stream.Publish(ctx, messages...); err != nil {
			return err
		}
		l.mu.Lock()
		l.confirmed = l.sent
		l.mu.Unlock()
	}
	return nil
}

// MustSend is Send for the test's own goroutine.
func (l *Ledger) MustSend(stream *Stream, n int) {
	l.t.Helper()
	if err := l.Send(context.Background(), stream, n); err != nil {
		l.t.Fatalf("%v", err)
	}
}

// SendSteadily publishes about that many messages a second until stop is called.
func (l *Ledger) SendSteadily(stream *Stream, perSecond int) (stop func()) {
	const interval = 20 * time.Millisecond
	stopping, stopped := make(chan struct{}), make(chan error, 1)
	go func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-stopping:
				stopped <- nil
				return
			case <-ticker.C:
			}
			if err := l.Send(context.Background(), stream, max(1, perSecond/int(time.Second/interval))); err != nil {
				stopped <- err
				return
			}
		}
	}()
	stop = sync.OnceFunc(func() {
		close(stopping)
		if err := <-stopped; err != nil {
			l.t.Fatalf("%v", err)
		}
	})
	l.t.Cleanup(stop)
	return stop
}

// Tally returns the counts so far.
func (l *Ledger) Tally() Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	tally := l.tally
	tally.Missing = l.confirmed - len(l.seen)
	for i := l.confirmed; i < l.sent; i++ {
		if _, seen := l.seen[l.note(i)]; seen {
			tally.Missing++
		}
	}
	return tally
}

// Mark starts the measurement of LongestPause afresh.
func (l *Ledger) Mark() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tally.LongestPause, l.lastNew = 0, time.Now()
}

// AwaitDelivered waits until that many different messages have succeeded.
func (l *Ledger) AwaitDelivered(n int) {
	l.t.Helper()
	fleet.Eventually(l.t, fmt.Sprintf("%d deliveries", n), func() bool { return l.Tally().Delivered >= n })
}

// AwaitEveryKey waits until each key has had a success with a message that was
// sent after this call began. Something else must be sending.
// It returns when the broker confirmed the last of them.
func (l *Ledger) AwaitEveryKey() (confirmed time.Time) {
	l.t.Helper()
	l.mu.Lock()
	first := l.sent
	l.mu.Unlock()
	fleet.Eventually(l.t, "the broker's confirmation", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.confirmed >= first+l.keys
	})
	confirmed = time.Now()
	for i := first; i < first+l.keys; i++ {
		fleet.Eventually(l.t, fmt.Sprintf("the delivery of %+v", l.note(i)), func() bool {
			l.mu.Lock()
			defer l.mu.Unlock()
			_, seen := l.seen[l.note(i)]
			return seen
		})
	}
	return confirmed
}

// Check waits for every confirmed message, for as long as new ones come within
// patience, and returns an error if one is lost or out of order.
func (l *Ledger) Check(patience time.Duration) (Tally, error) {
	tally := l.Tally()
	for since := time.Now(); tally.Missing > 0 && time.Since(since) < patience; time.Sleep(5 * time.Millisecond) {
		before := tally.Delivered
		if tally = l.Tally(); tally.Delivered > before {
			since = time.Now()
		}
	}
	if tally.Missing > 0 || tally.OutOfOrder > 0 {
		return tally, fmt.Errorf("%d messages are missing, and %d came out of key order; %d were delivered", tally.Missing, tally.OutOfOrder, tally.Delivered)
	}
	return tally, nil
}

// AwaitAll is Check for a test that expects it to pass.
func (l *Ledger) AwaitAll() Tally {
	l.t.Helper()
	tally, err := l.Check(fleet.Patience)
	if err != nil {
		l.t.Fatalf("%v", err)
	}
	return tally
}
