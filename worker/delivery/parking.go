package delivery

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"subfleet/internal/wait"
)

// parking moves the keys that must wait out of a feed's memory and into a
// ParkingStore, and reads them back when their time comes.
//
// Order rests on four rules:
//
//   - A feed admits nothing until it knows which keys its lanes hold.
//   - While a key has stored messages, its new ones wait behind them, and are
//     stored in that order. They return to the engine only when the removal of
//     the last stored one is committed.
//   - A message is acknowledged only after the write that stores it has
//     committed. A crash between the two repeats it, behind itself.
//   - One goroutine makes all calls of the store in turn, and reads a key only
//     after writing all that has happened to it.
//
// parking_sweep.go decides what to park, parking_write.go stores it, and
// parking_read.go brings it back.
type parking struct {
	engine *Engine
	store  ParkingStore
	// feed is the broker's. readBack has no consumer, and holds the stored
	// messages that are in the engine.
	feed, readBack *Feed

	lanes map[string]*lane
	// sole serves all of a feed that is not shared by partition.
	sole *lane
	// unopened counts the lanes whose keys are not known yet.
	unopened   atomic.Int32
	laneOpened wait.Signal
	// strays holds when each lane that nobody works on was first seen.
	strays map[string]time.Time

	// stored counts the messages of the open lanes, which may take limit bytes.
	stored tally
	limit  int
	// behind holds the queues of the broker's messages that wait behind stored ones.
	behind queueHeap

	sweeper
	writer
	reader

	alarm alarm
	// onlyWatching means that the alarm is set for nothing but a look at new messages.
	onlyWatching bool
	// working means that the goroutine that calls the store is running.
	working bool
	err     error
}

// lane is the part of a subscriber's parked messages that one replica works on
// at a time.
type lane struct {
	LaneID
	name string
	// log lists its messages that are in the engine. A drain retires it, and
	// closing the lane loses it.
	log  *ackLog
	open bool
	// stray means that no messages of the broker come to it.
	stray bool

	keys        map[keyHash]*parkedKey
	stored      tally
	blockedKeys int
	// placeBase is the highest place that it held when it was opened.
	placeBase int64
	// requests is the store's count of operators' requests, of which
	// requestsRead have been acted on.
	requests, requestsRead int64
}

// parkedKey is a key that has stored messages. It is small, since a lane may
// have hundreds of thousands.
type parkedKey struct {
	lane *lane
	hash keyHash
	// stored counts its messages from the start of the write that adds one to
	// the end of the write that removes it. Of those, loaded are in the engine,
	// and unread are yet to come there.
	stored, loaded, unread int32
	// page is how many to read next. It grows while they succeed.
	page int32
	// due is the rank of the time from which it may be read.
	due int64
	// behind holds the broker's messages that came after the stored ones.
	behind *queue
	// queued means that it waits to be read, or is being read.
	queued bool
	// slow means that its last call failed, and took long to do so.
	slow    bool
	blocked bool
	// marked means that an operator has changed messages that may be loaded.
	marked bool
}

var errLaneTaken = errors.New("another replica has taken over parked messages of this one")

func newParking(f *Feed) *parking {
	e := f.engine
	p := &parking{
		engine: e, store: f.Parking, feed: f, readBack: e.newFeed(f.ctx, Source{Store: f.Store, ByPartition: f.ByPartition}),
		lanes: map[string]*lane{}, laneOpened: wait.NewSignal(),
	}
	p.readBack.owner = p
	p.divideLimit()
	e.hangs.watched = e.Settings.MaxParkedBytes > 0
	p.renewCredit(time.Now())
	if !f.ByPartition {
		p.sole = p.addLane(f.Lane, false)
	}
	return p
}

func (p *parking) full() bool { return p.limit > 0 && p.stored.bytes >= p.limit }

func (p *parking) addLane(name string, stray bool) *lane {
	l := &lane{name: name, log: newAckLog(p.readBack), stray: stray}
	p.lanes[name] = l
	if !stray {
		p.unopened.Add(1)
	}
	return l
}

// Assign implements drivers.Events.
func (f *Feed) Assign(partition int32, name string) {
	f.engine.mu.Lock()
	defer f.engine.mu.Unlock()
	p, now := f.parking, time.Now()
	if p == nil || f.ctx.Err() != nil {
		return
	}
	if former := p.lanes[name]; former != nil {
		p.closeLane(former, now)
	}
	f.logOf(partition).lane = p.addLane(name, false)
	p.wakeBy(now)
}

// awaitLanes returns once every lane's keys are known. It runs without the lock.
func (p *parking) awaitLanes(ctx context.Context) error {
	for p != nil && p.unopened.Load() > 0 && p.engine.ordered() {
		select {
		case <-p.laneOpened:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// openLanes lets go of the lock while it asks the store.
func (p *parking) openLanes(ctx context.Context) error {
	var names []string
	asked := map[string]*lane{}
	for name, l := range p.lanes {
		if !l.open {
			names, asked[name] = append(names, name), l
		}
	}
	if len(names) == 0 {
		return nil
	}
	p.engine.mu.Unlock()
	opened, err := p.store.Open(ctx, names, p.rekey)
	p.engine.mu.Lock()
	// No write may hold changes of both a lane and its former opening.
	p.seal()
	for _, found := range opened {
		if l := asked[found.Name]; !l.log.lost {
			p.fill(l, found)
			p.stopAwaiting(l)
			l.open = true
		}
	}
	return err
}

func (p *parking) stopAwaiting(l *lane) {
	if !l.open && !l.stray {
		p.unopened.Add(-1)
		p.laneOpened.Send()
	}
}

func (p *parking) fill(l *lane, found OpenedLane) {
	l.LaneID, l.requests, l.requestsRead = found.LaneID, found.Requests, found.Requests
	l.keys = make(map[keyHash]*parkedKey, len(found.Keys))
	p.count(l, 0, found.Bytes)
	if found.SeveralKeys {
		p.severalKeys, p.severalKeysStored = true, true
	}
	for _, key := range found.Keys {
		k := l.addKey(keyHash(key.Hash))
		k.stored, k.unread, k.due = int32(key.Messages), int32(key.Messages), rankOf(p.engine.noLaterThanExpiry(key.RetryAt, key.Received))
		k.setBlocked(key.Blocking)
		l.placeBase = max(l.placeBase, key.LastPlace)
		p.count(l, key.Messages, 0)
		p.queueForReading(k)
	}
}

// rekey works out a stored message's key by the present settings. It runs without the lock.
func (p *parking) rekey(ctx context.Context, stored *Parked) error {
	it, err := p.readBack.prepareOrRefuse(ctx, &stored.Message)
	if err != nil {
		return err
	}
	stored.Key, stored.KeyHash = p.feed.keyName(it), uint64(p.hashOf(it, stored.Place))
	return nil
}

// hashOf names the parked key of an item. Without order, each message is a key of its own.
func (p *parking) hashOf(it *item, place int64) keyHash {
	if !p.engine.ordered() {
		return keyHash(place)
	}
	return it.keyHash
}

func (p *parking) count(l *lane, messages, bytes int) {
	l.stored.add(messages, bytes)
	p.stored.add(messages, bytes)
}

// closeLane forgets a lane. Its messages stay in the store for the next owner.
func (p *parking) closeLane(l *lane, now time.Time) {
	if l.log.lost {
		return
	}
	p.engine.lose(l.log, now)
	p.stopAwaiting(l)
	p.count(l, -l.stored.count, -l.stored.bytes)
	p.forgetReads(l)
	delete(p.lanes, l.name)
	p.readBack.advance(now)
}

// laneTaken acts on the news that someone else has opened a lane.
func (p *parking) laneTaken(l *lane) {
	if l.log.lost {
		return
	}
	if !l.stray {
		// Without the lane nobody knows which keys are parked, so no message may go on.
		p.feed.fail(errLaneTaken)
		p.feed.loseAll(time.Now())
	}
	p.closeLane(l, time.Now())
}

// strayAfter is how long a lane must be without an owner before it is adopted.
// A Kafka partition that merely moves has found its new owner by then.
const strayAfter = 10 * time.Second

// Tend tells the engine which lanes with messages are its replica's to look
// after, each with its count of operators' requests. It adopts those that stay
// without an owner, such as the lanes of a topic that an edit removed.
func (e *Engine) Tend(requests map[string]int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for f := range e.feeds {
		if f.parking != nil && f.consumer != nil && f.draining == 0 {
			f.parking.tend(requests, time.Now())
		}
	}
}

func (p *parking) tend(requests map[string]int64, now time.Time) {
	strays := map[string]time.Time{}
	for name, count := range requests {
		since, seen := p.strays[name]
		switch l := p.lanes[name]; {
		case l != nil && count > l.requests:
			l.requests = count
			p.wakeBy(now)
		case l != nil:
		case !seen:
			strays[name] = now
		case now.Sub(since) < strayAfter:
			strays[name] = since
		default:
			p.addLane(name, true)
			p.wakeBy(now)
		}
	}
	p.strays = strays
}

// placeOf returns where an item of the broker is stored. Keys are parked one
// after another, but places follow the broker's order across them, since an
// edit may join them into one.
func (l *lane) placeOf(it *item) int64 { return l.placeBase + it.sequence }

func (l *lane) addKey(hash keyHash) *parkedKey {
	k := &parkedKey{lane: l, hash: hash, page: 1}
	l.keys[hash] = k
	return k
}

func (k *parkedKey) setBlocked(blocked bool) {
	if k.blocked {
		k.lane.blockedKeys--
	}
	if k.blocked = blocked; blocked {
		k.lane.blockedKeys++
	}
}

// parkedKeyOf returns the parked key that an item of the broker must wait behind, if any.
func (e *Engine) parkedKeyOf(it *item) *parkedKey {
	l := it.log.lane
	if l == nil || len(l.keys) == 0 || !e.ordered() {
		return nil
	}
	return l.keys[it.keyHash]
}

// waitBehind puts an item of the broker at the end of a parked key.
func (p *parking) waitBehind(k *parkedKey, it *item) {
	if k.behind == nil {
		k.behind = &queue{key: k.hash, behind: k}
		p.behind.insert(k.behind, it.sequence)
	}
	k.behind.push(it)
	it.detach()
}

// scheduleBehind is Engine.schedule for a queue that waits behind a parked key.
func (p *parking) scheduleBehind(q *queue) {
	if q.head == nil {
		q.behind.behind = nil
		return
	}
	p.behind.insert(q, q.head.sequence)
}

// returnToMemory ends a parked key that has no stored message left.
func (p *parking) returnToMemory(k *parkedKey, now time.Time) {
	k.setBlocked(false)
	delete(k.lane.keys, k.hash)
	q := k.behind
	if q == nil {
		return
	}
	p.behind.extract(q)
	for it := q.head; it != nil; it = q.head {
		q.remove(it)
		p.engine.enqueue(it, now)
	}
}

// wakeBy has the parking look for work by that time.
func (p *parking) wakeBy(at time.Time) {
	p.onlyWatching = false
	if !p.alarm.wouldRingBy(at) && p.feed.ctx.Err() == nil {
		p.alarm.set(at, p.wake)
	}
}

// watch plans a look at messages that have just come, in case they get stuck.
func (p *parking) watch(now time.Time) {
	alone := p.onlyWatching || p.alarm.at.IsZero()
	p.wakeBy(onBeat(now.Add(crowdedParkAfter)))
	p.onlyWatching = alone && !p.mustStoreSeveralKeys()
}

// stopWatching spares a quiet subscriber that look, once its feed is empty.
func (p *parking) stopWatching() {
	if p != nil && p.onlyWatching {
		p.onlyWatching = false
		p.alarm.stop()
		p.alarm.rang()
	}
}

// wake takes the lock.
func (p *parking) wake() {
	e := p.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	p.alarm.rang()
	p.onlyWatching = false
	if p.feed.consumer == nil || p.feed.ctx.Err() != nil {
		return
	}
	now := time.Now()
	p.sweep(now)
	p.advance(now)
	if !p.working && p.hasWork(now) {
		p.working = true
		e.goroutines.Go(p.work)
	}
}

// advance does what follows from items having moved.
func (p *parking) advance(now time.Time) {
	p.feed.advance(now)
	p.readBack.advance(now)
	p.engine.dispatch(now)
}

func (p *parking) hasWork(now time.Time) bool {
	for _, l := range p.lanes {
		if !l.open || l.requests > l.requestsRead {
			return true
		}
	}
	return len(p.writes) > 0 || p.mustStoreSeveralKeys() || p.nextDue(now) != nil
}

// work calls the store while there is something to do. It takes the lock.
func (p *parking) work() {
	e, ctx := p.engine, p.feed.ctx
	e.mu.Lock()
	defer e.mu.Unlock()
	for failures := 0; ctx.Err() == nil && p.hasWork(time.Now()); {
		if p.err = p.workOnce(ctx); p.err == nil {
			failures = 0
			continue
		}
		failures++
		e.mu.Unlock()
		wait.Sleep(ctx, backoff(50*time.Millisecond, time.Second, failures))
		e.mu.Lock()
	}
	p.working, p.err = false, nil
	if ctx.Err() != nil {
		p.dropWrites()
	}
}

func (p *parking) workOnce(ctx context.Context) error {
	// The keys are chosen first, so that these writes hold all that happened to them.
	keys := p.chooseKeys(time.Now())
	defer p.afterReading(keys)
	if err := p.flush(ctx); err != nil {
		return err
	}
	if err := p.openLanes(ctx); err != nil {
		return err
	}
	if err := p.readRequests(ctx); err != nil {
		return err
	}
	if p.mustStoreSeveralKeys() {
		p.storeSeveralKeys(ctx)
	}
	return p.read(ctx, keys)
}

// close follows the end of the feed's context.
func (p *parking) close(now time.Time) {
	p.alarm.stop()
	for _, l := range p.lanes {
		p.closeLane(l, now)
	}
	if !p.working {
		p.dropWrites()
	}
}
