package delivery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/internal/setting"
	"subfleet/internal/wait"
	"subfleet/message"
	"subfleet/spec"
)

// world is a broker's log, a handler and a dead-letter store that share one
// ledger, so that every promise is checked at the moment it could break. The
// real brokers have their own tests; this one lets a test choose every outcome.
type world struct {
	t testing.TB
	// ahead says whether the broker acknowledges messages singly.
	ahead bool
	// commitsOffsets means that a broker that does not is content with the last receipt of a partition.
	commitsOffsets bool
	// window is the one that the broker states, or 0.
	window int
	// enforcesWindow makes the broker deliver no more than that unacknowledged.
	enforcesWindow bool
	// answer is the handler. It may sleep.
	answer func(m *message.Decoded) handlers.Result
	// whole, if set, may answer for a whole call instead.
	whole      func(call *handlers.Call) bool
	storeError func() error
	// parked is nil for a subscriber without parking.
	parked *parkedTable
	// byPartition makes the broker assign its two partitions, as Kafka does.
	byPartition bool
	// deliveryLimit, if set, is how often the broker takes a message back before it deletes it.
	deliveryLimit int32
	// filteredEvery, if set, says that the filter drops the messages whose numbers it divides.
	filteredEvery int

	mu        sync.Mutex
	log       []*record
	arrived   wait.Signal
	calls     int
	inCall    map[string]bool
	mostCalls int
	active    int
	settlings int
	letters   []DeadLetter
	unordered bool
}

type record struct {
	message.Message
	// succeeded counts the calls that the engine may take as its success.
	succeeded, attempts   int
	dead, acked, unwanted bool
	// parked counts its rows in the parking store.
	parked     int
	deliveries int32
	// lastSuccess is the number of the last call in which it succeeded.
	lastSuccess int
}

func newWorld(t testing.TB) *world {
	return &world{
		t: t, arrived: wait.NewSignal(), inCall: map[string]bool{},
		answer:     func(*message.Decoded) handlers.Result { return done },
		storeError: func() error { return nil },
	}
}

var (
	done        = handlers.Result{Outcome: handlers.Done}
	failed      = handlers.Result{Outcome: handlers.Failed, Cause: "HTTP 500"}
	rejected    = handlers.Result{Outcome: handlers.Rejected, Cause: "HTTP 422", Detail: "no such customer"}
	unavailable = handlers.Result{Outcome: handlers.Unavailable, Cause: "HTTP 503"}
)

// publish adds n messages over the given number of keys. Message i has the id i.
func (w *world) publish(n, keys int) { w.publishKeyed(n, func(i int) int { return i % keys }) }

func (w *world) publishKeyed(n int, keyOf func(i int) int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for range n {
		i := len(w.log)
		key := keyOf(i)
		w.log = append(w.log, &record{Message: message.Message{
			ID: strconv.Itoa(i), Topic: "orders", Key: fmt.Appendf(nil, "k%d", key), Body: fmt.Appendf(nil, `{"n":%d}`, i),
			Receipt:  message.Receipt{Offset: int64(i), Partition: int32(key % 2)},
			Position: message.Position{Offset: int64(i), Partition: int32(key % 2), Known: true},
		}, unwanted: w.filteredEvery > 0 && i%w.filteredEvery == 0})
	}
	w.arrived.Send()
}

func (w *world) count(matches func(*record) bool) (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.log {
		if matches(r) {
			n++
		}
	}
	return n
}

func (w *world) acked() int     { return w.count(func(r *record) bool { return r.acked }) }
func (w *world) succeeded() int { return w.count(func(r *record) bool { return r.succeeded > 0 }) }
func (w *world) repeated() int  { return w.count(func(r *record) bool { return r.succeeded > 1 }) }
func (w *world) dead() int      { return w.count(func(r *record) bool { return r.dead }) }

func (w *world) inParking() int { return w.count(func(r *record) bool { return r.parked > 0 }) }

func (w *world) mostCallsSoFar() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.mostCalls
}

func (w *world) callCount() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.calls
}

func (w *world) Handle(ctx context.Context, call *handlers.Call) {
	keys := map[string]bool{}
	w.mu.Lock()
	w.calls++
	w.active++
	w.mostCalls = max(w.mostCalls, w.active)
	for _, m := range call.Messages {
		key := string(m.Key)
		assert.False(w.t, !w.unordered && w.inCall[key] && !keys[key], "two calls at once for key %s", key)
		keys[key], w.inCall[key] = true, true
		w.log[m.Position.Offset].attempts++
	}
	w.mu.Unlock()

	if w.whole == nil || !w.whole(call) {
		for i, m := range call.Messages {
			call.Results[i] = w.answer(m)
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.active--
	broken := map[string]bool{}
	for i, m := range call.Messages {
		key := string(m.Key)
		delete(w.inCall, key)
		switch outcome := call.Results[i].Outcome; {
		case outcome == handlers.Done && (w.unordered || !broken[key]):
			w.succeed(w.log[m.Position.Offset], call.Messages[:i])
		case outcome != handlers.Done && outcome != handlers.Rejected:
			broken[key] = true
		}
	}
}

// succeed checks that no earlier message of the key is still to be handled.
// Those of the same call were rejected, and are about to be dead letters.
func (w *world) succeed(r *record, sameCall []*message.Decoded) {
	r.lastSuccess = w.calls
	if r.succeeded++; r.succeeded > 1 || w.unordered {
		return
	}
	for _, earlier := range slices.Backward(w.log[:r.Position.Offset]) {
		if string(earlier.Key) != string(r.Key) || earlier.unwanted {
			continue
		}
		inCall := slices.ContainsFunc(sameCall, func(m *message.Decoded) bool { return m.ID == earlier.ID })
		assert.True(w.t, earlier.succeeded > 0 || earlier.dead || inCall, "message %s succeeded before %s", r.ID, earlier.ID)
		return
	}
}

func (*world) Close(context.Context) error { return nil }

func (w *world) store(_ context.Context, letters []DeadLetter) error {
	if err := w.storeError(); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, letter := range letters {
		r := w.log[letter.Position.Offset]
		r.dead, letter.Message = true, &r.Message
		w.letters = append(w.letters, letter)
	}
	return nil
}

// connection delivers what was unacknowledged when it reached it.
type connection struct {
	*world
	next int
	// numbers holds the number under which each partition is assigned.
	numbers [2]int32
	// delivered holds the messages that it has delivered under those numbers.
	delivered map[*record]int32
	unsettled int
}

func (w *world) newConnection() *connection {
	return &connection{world: w, numbers: [2]int32{0, 1}, delivered: map[*record]int32{}}
}

func (c *connection) Receive(ctx context.Context, into []message.Message) (int, error) {
	for {
		n := 0
		c.mu.Lock()
		for ; c.next < len(c.log) && n < len(into) && (!c.enforcesWindow || c.unsettled < c.window); c.next++ {
			r := c.log[c.next]
			number := c.numbers[r.Position.Partition]
			if under, sent := c.delivered[r]; r.acked || sent && under == number {
				continue
			}
			into[n] = r.Message
			into[n].Receipt.Partition, c.delivered[r] = number, number
			if c.deliveryLimit > 0 {
				assert.LessOrEqual(c.t, r.deliveries, c.deliveryLimit, "the broker deleted message %s", r.ID)
				into[n].Receipt.Returns = r.deliveries
			}
			r.deliveries++
			c.unsettled++
			n++
		}
		c.mu.Unlock()
		if n > 0 {
			return n, nil
		}
		select {
		case <-c.arrived:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (c *connection) Settle(_ context.Context, acks drivers.Acks) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settlings++
	assert.True(c.t, c.ahead || len(acks.Ahead) == 0, "acknowledged ahead on a broker that cannot")
	if c.CommitsOffsets() {
		acks.Prefix = c.coveredBy(acks.Prefix)
	}
	for _, receipt := range slices.Concat(acks.Prefix, acks.Ahead) {
		r := c.log[receipt.Offset]
		assert.False(c.t, r.acked, "message %s was acknowledged twice", r.ID)
		assert.True(c.t, r.succeeded > 0 || r.dead || r.unwanted || r.parked > 0, "message %s was acknowledged unfinished", r.ID)
		r.acked = true
		c.unsettled--
	}
	if c.enforcesWindow {
		c.arrived.Send()
	}
	checked := map[int32]bool{}
	for _, last := range slices.Backward(acks.Prefix) {
		if checked[last.Partition] {
			continue
		}
		checked[last.Partition] = true
		for _, r := range c.log[:last.Offset] {
			assert.True(c.t, r.acked || r.Position.Partition != c.log[last.Offset].Position.Partition, "the prefix passed message %s", r.ID)
		}
	}
	return nil
}

// coveredBy adds the receipts that a commit of these offsets also acknowledges.
func (c *connection) coveredBy(prefix []message.Receipt) (all []message.Receipt) {
	ends := map[int32]int64{}
	for _, receipt := range prefix {
		assert.False(c.t, c.log[receipt.Offset].acked, "offset %d was committed twice", receipt.Offset)
		ends[c.log[receipt.Offset].Position.Partition] = receipt.Offset + 1
	}
	for offset, r := range c.log {
		if !r.acked && int64(offset) < ends[r.Position.Partition] {
			all = append(all, message.Receipt{Partition: r.Position.Partition, Offset: int64(offset)})
		}
	}
	return all
}

func (c *connection) CommitsOffsets() bool                         { return c.commitsOffsets && !c.ahead }
func (c *connection) Window() int                                  { return c.window }
func (c *connection) SettlesAhead() bool                           { return c.ahead }
func (*connection) Close(context.Context, drivers.Departure) error { return nil }

func settingsOf(t testing.TB, document string) spec.Delivery {
	settings := spec.Delivery{}
	require.NoError(t, setting.Decode([]byte(document), &settings))
	if settings.Concurrency == 0 {
		settings.Concurrency = spec.DefaultConcurrency
	}
	return settings
}

// run is an engine with one feed from the world.
type run struct {
	*Engine
	world      *world
	feed       *Feed
	connection *connection
	// err is what Run returned.
	err     error
	stop    context.CancelFunc
	stopped chan struct{}
}

func (w *world) start(document string, adjust ...func(*Options)) *run {
	settings := settingsOf(w.t, document)
	w.unordered = settings.Ordering == spec.OrderNone
	steps, err := settings.Steps()
	require.NoError(w.t, err)
	options := Options{
		Settings: settings, Steps: steps, Replicas: 1, Window: Window(settings), Handler: w, Memory: NewMemory(128 << 20),
		Allowed: func(time.Time) bool { return true }, OnStop: func(handlers.Stop) {}, OnCall: func(time.Duration) {},
		Log: slog.New(slog.DiscardHandler),
	}
	for _, change := range adjust {
		change(&options)
	}
	r := &run{Engine: New(context.Background(), options), world: w}
	r.connect()
	return r
}

func (r *run) connect() {
	w := r.world
	source := Source{Store: w.store, ByPartition: w.byPartition}
	if w.parked != nil {
		source.Parking = parkedStore{w.parked, string(r.Settings.Ordering) + r.Settings.Key}
	}
	feed, connection, stopped := r.NewFeed(source), w.newConnection(), make(chan struct{})
	if w.byPartition {
		feed.Assign(0, "orders/0")
		feed.Assign(1, "orders/1")
	}
	ctx, stop := context.WithCancel(context.Background())
	r.feed, r.connection, r.stop, r.stopped = feed, connection, stop, stopped
	go func() {
		defer close(stopped)
		if r.err = feed.Run(ctx, connection); !errors.Is(r.err, errLaneTaken) && !errors.Is(r.err, ErrGiveBack) {
			assert.NoError(w.t, r.err)
		}
	}()
}

// rebalance takes the second partition away, and assigns it again.
func (r *run) rebalance(drain bool) {
	c := r.connection
	r.feed.Revoke([]int32{c.numbers[1]}, drain)
	r.feed.Assign(c.numbers[1]+1, "orders/1")
	c.mu.Lock()
	defer c.mu.Unlock()
	c.numbers[1]++
	c.next = 0
	c.arrived.Send()
}

func (r *run) stopReceiving() {
	r.stop()
	<-r.stopped
}

// cut loses the broker connection.
func (r *run) cut() {
	r.stopReceiving()
	r.feed.Close()
}

// crash ends the run without a drain.
func (r *run) crash() {
	r.cut()
	r.Close()
	assert.Zero(r.world.t, r.Memory.Used(), "memory is still accounted for")
}

func (r *run) drain(extent Extent) {
	r.stopReceiving()
	r.feed.Drain(extent)
	r.crash()
}
