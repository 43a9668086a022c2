package delivery

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"subfleet/drivers"
	"subfleet/internal/wait"
	"subfleet/message"
	"subfleet/message/expression"
)

const (
	// maxUnacked bounds the finished messages that wait behind a stuck one on a
	// broker that takes only cumulative acknowledgements: 14 MB of entries.
	maxUnacked = 250_000
	// maxFolded replaces it where they take no memory, and the stuck one will soon be parked.
	maxFolded = 1_000_000
	// A feed's receive buffer grows from minReceive to maxReceive with its load.
	minReceive, maxReceive = 2, 256
)

// Source describes where a feed's messages come from.
type Source struct {
	// Store keeps dead letters durably, all or none. It is repeated until it
	// succeeds, and must not keep the letters.
	Store func(ctx context.Context, letters []DeadLetter) error
	// OnGap hears of messages that the broker lost.
	OnGap func(count int64, cause string)
	// ByPartition orders messages that have no key by their partition.
	ByPartition bool
	// Lossy means that a message left to the broker is lost.
	Lossy bool
	// Redrive means that the messages are dead letters already.
	Redrive bool
	// Corrected means that an operator wrote the bodies. The filter then refuses
	// a message and does not drop it, or its dead letter would go undelivered.
	Corrected bool
	// OnFiltered may be nil. It is called under the engine's lock.
	OnFiltered func(message.Receipt)
	// Parking is nil for a feed that neither parks nor reads parked messages.
	Parking ParkingStore
	// Lane names the lane of a feed that is not ByPartition.
	Lane string
	// Observer may be nil.
	Observer Observer
}

// Observer hears what a feed receives, and what its broker is told to forget.
// The two calls come from different goroutines, and must keep no slice.
type Observer interface {
	Received([]message.Message)
	Settled(drivers.Acks)
}

// Feed carries one Consumer's messages into the engine, and their
// acknowledgements back. Call Run, then optionally Drain, then Close.
type Feed struct {
	Source
	engine *Engine
	// ctx ends with Close, and failed also with the first error of Settle.
	ctx, failed context.Context
	cancel      context.CancelFunc
	fail        context.CancelCauseFunc

	// Only Run's goroutine uses these.
	input       expression.Input
	spares      spares
	idPrefix    string
	unnamed     int64
	typicalSize int
	// barrier means that the message prepared last must be handled alone.
	barrier bool

	// reportedSize is a copy of typicalSize that the engine's lock guards.
	reportedSize int

	// settling makes calls of Settle take turns, and guards acks and detached.
	// It is taken before the engine's lock.
	settling sync.Mutex
	acks     drivers.Acks
	detached bool

	consumer drivers.Consumer
	// brokerWindow is how much of the engine's window the broker fills
	// unacknowledged, or 0 if that is not known.
	brokerWindow int
	// brokerLimit is the broker's own window, or 0 if that is not known.
	brokerLimit int
	// folds means that nobody needs the receipt of each finished message.
	folds bool
	// interrupt makes Run return the given error.
	interrupt context.CancelCauseFunc
	// parking is nil without Source.Parking. owner is set only on the feed that
	// holds what a parking has read back.
	parking, owner *parking
	// lastSequence is that of the newest item.
	lastSequence int64
	// lost means that it admits nothing more.
	lost bool
	// tookLargeShare means that it took in messages while the handler was delivering.
	tookLargeShare bool
	logs           map[int32]*ackLog
	held           tally
	traffic        traffic
	// accounted is how much of held.bytes the worker's Memory knows of.
	accounted     int
	unacked       int
	newlyFinished int
	settleAlarm   alarm
	lastAhead     time.Time
	lastSettling  time.Time
	// full means that Run waits for a signal on roomy.
	full  bool
	roomy wait.Signal
	// draining counts the drains in progress.
	draining           int
	pendingDeadLetters []*item
	storingDeadLetters bool
	// storeError and decodeError say what the feed is waiting for.
	storeError, decodeError error
}

// NewFeed returns a feed to pass to a driver as its drivers.Events.
func (e *Engine) NewFeed(source Source) *Feed {
	f := e.newFeed(e.ctx, source)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.feeds[f] = struct{}{}
	if source.Parking != nil {
		f.parking = newParking(f)
	}
	return f
}

func (e *Engine) newFeed(ctx context.Context, source Source) *Feed {
	f := &Feed{
		Source:      source,
		engine:      e,
		idPrefix:    rand.Text()[:16] + "-",
		typicalSize: itemOverhead,
		logs:        map[int32]*ackLog{},
		roomy:       wait.NewSignal(),
	}
	f.ctx, f.cancel = context.WithCancel(ctx)
	f.failed, f.fail = context.WithCancelCause(f.ctx)
	return f
}

// Run receives messages until ctx ends, and then returns nil, or until the
// consumer fails. The engine goes on with what was received.
func (f *Feed) Run(ctx context.Context, consumer drivers.Consumer) error {
	receiving, interrupt := context.WithCancelCause(f.failed)
	defer interrupt(nil)
	defer context.AfterFunc(ctx, func() { interrupt(nil) })()
	f.attach(consumer, interrupt)

	messages := make([]message.Message, minReceive)
	var items []*item
	var err error
	for err == nil {
		var n int
		if n, err = f.awaitRoom(receiving); err != nil {
			break
		}
		if n, err = f.receive(receiving, consumer, messages[:min(n, len(messages))]); err != nil {
			break
		}
		if f.Observer != nil {
			f.Observer.Received(messages[:n])
		}
		if err = f.parking.awaitLanes(receiving); err != nil {
			break
		}
		items, err = f.prepareAll(receiving, messages[:n], items)
		clear(messages[:n])
		f.spares.share()
		if n == len(messages) && n < maxReceive {
			messages = make([]message.Message, min(4*n, maxReceive))
		}
	}
	switch {
	case f.failed.Err() != nil:
		return context.Cause(f.failed)
	case ctx.Err() != nil:
		return nil
	case receiving.Err() != nil:
		return context.Cause(receiving)
	}
	return err
}

// attach takes the lock.
func (f *Feed) attach(consumer drivers.Consumer, interrupt context.CancelCauseFunc) {
	f.engine.mu.Lock()
	defer f.engine.mu.Unlock()
	f.consumer, f.interrupt = consumer, interrupt
	committer, ok := consumer.(drivers.OffsetCommitter)
	f.folds = ok && committer.CommitsOffsets() && f.Observer == nil
	if windowed, ok := consumer.(drivers.Windowed); ok {
		f.brokerLimit = windowed.Window()
		f.brokerWindow = min(f.brokerLimit, f.engine.Window)
	}
	if f.parking != nil {
		f.parking.wakeBy(time.Now())
	}
}

// awaitRoom returns how many messages to receive next. It takes the lock.
func (f *Feed) awaitRoom(ctx context.Context) (int, error) {
	e := f.engine
	for ctx.Err() == nil {
		e.mu.Lock()
		room := f.room()
		if f.full = room == 0; f.full {
			e.dispatch(time.Now())
		}
		f.reportedSize = f.typicalSize
		fitting := 1 + e.allowance()/f.typicalSize/4
		e.mu.Unlock()
		if room > 0 {
			return min(room, fitting), nil
		}
		select {
		case <-f.roomy:
		case <-ctx.Done():
		}
	}
	return 0, ctx.Err()
}

// room is how many more messages the feed may hold, or 0 if too few to be
// worth a trip to the driver.
func (f *Feed) room() int {
	e := f.engine
	if f.held.bytes >= e.allowance() || f.unacked >= f.mostUnacked() {
		return 0
	}
	// Messages behind a retry or a parked key count only in bytes, so other keys go on.
	waiting := e.waiting.behindHeads()
	if p := f.parking; p != nil {
		// The broker may delete what it has taken back before, if that stays in the driver.
		if p.full() && !p.mayGetReturned() {
			return 0
		}
		waiting += p.behind.count + p.storing
	}
	room := e.Window - max(0, f.held.count-waiting)
	if room < e.Window/8 && e.ready.Len() > 0 {
		return 0
	}
	return max(0, room)
}

func (f *Feed) mostUnacked() int {
	if p := f.parking; f.folds && p != nil && p.limit > 0 && !p.full() && p.err == nil {
		return maxFolded
	}
	return maxUnacked
}

// admit hands prepared items to the engine. It takes the lock.
func (f *Feed) admit(items []*item) {
	e := f.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	if f.held.count == 0 {
		e.lastProgress = now
	}
	f.traffic.count(len(items), now)
	var log *ackLog
	var partition int32
	var bytes int
	for _, it := range items {
		if log == nil || it.Receipt.Partition != partition {
			partition = it.Receipt.Partition
			log = f.logOf(partition)
		}
		if log.retired || f.lost {
			continue
		}
		e.sequence++
		it.sequence, it.received, it.Redriven = e.sequence, now, f.Redrive
		f.lastSequence = it.sequence
		if it.Receipt.Returns > 0 && f.parking != nil {
			f.parking.lastReturned = it.sequence
		}
		log.append(it)
		f.held.add(1, it.size)
		bytes += it.size
		if it.filtered {
			e.finishFiltered(it, now)
			continue
		}
		if it.trouble != nil {
			e.troubled[it] = struct{}{}
		}
		e.joinFormerKey(it)
		f.route(it, now)
	}
	f.tookLargeShare = f.tookLargeShare || e.outage.delivering.Load()
	if f.parking != nil {
		f.parking.watch(now)
	}
	e.Memory.received.Add(int64(bytes))
	f.advance(now)
	e.dispatch(now)
}

// route puts an item behind the others of its key, in memory or parked.
func (f *Feed) route(it *item, now time.Time) {
	p := f.parking
	if p != nil {
		p.notice(it)
	}
	if k := f.engine.parkedKeyOf(it); k != nil {
		p.waitBehind(k, it)
		p.wakeBy(now.Add(writeDelay))
	} else {
		f.engine.enqueue(it, now)
	}
}

func (f *Feed) logOf(partition int32) *ackLog {
	log := f.logs[partition]
	if log == nil {
		log = newAckLog(f)
		f.logs[partition] = log
		if f.parking != nil {
			log.lane = f.parking.sole
		}
	}
	return log
}

// advance does what follows from items having come or gone.
func (f *Feed) advance(now time.Time) {
	e := f.engine
	e.spares.share()
	// Small changes wait, to keep callers off a counter that all subscribers share.
	if change := f.held.bytes - f.accounted; change != 0 && (f.held.count == 0 || max(change, -change) >= minFeedBytes/4) {
		e.Memory.used.Add(int64(change))
		f.accounted = f.held.bytes
	}
	if f.ctx.Err() != nil {
		if f.held.count == 0 && f.consumer == nil {
			delete(e.feeds, f)
		}
		return
	}
	if f.held.count == 0 {
		f.parking.stopWatching()
	}
	if f.full && f.room() > 0 {
		f.full = false
		f.roomy.Send()
	}
	f.planSettling(now)
}

// Gap implements drivers.Events.
func (f *Feed) Gap(count int64, cause string) {
	f.engine.mu.Lock()
	f.engine.counters.Gaps += max(1, count)
	f.engine.mu.Unlock()
	f.OnGap(count, cause)
}

// Close leaves all that is unacknowledged to the broker. Once it returns, the
// feed no longer uses its Consumer. Calls in flight go on, and hold their keys.
func (f *Feed) Close() {
	f.cancel()
	f.settling.Lock()
	defer f.settling.Unlock()
	e := f.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	f.loseAll(now)
	if f.parking != nil {
		f.parking.close(now)
	}
	f.consumer, f.storeError, f.decodeError = nil, nil, nil
	f.settleAlarm.stop()
	f.advance(now)
	e.dispatch(now)
}
