package delivery

import (
	"container/heap"
	"context"
	"slices"
	"time"

	"subfleet/handlers"
)

// reader holds the parked keys that wait to be read.
type reader struct {
	// Slow keys wait apart, since only so many may be tried at once.
	quickKeys, slowKeys keyHeap
	// keysLoaded counts the keys that are in the engine or being read, and
	// slowLoaded the slow ones among them.
	keysLoaded, slowLoaded int
	// sawSkips means that an operator has marked a key at some time.
	sawSkips bool
}

// queueForReading has a key read when it is due, if that is what it needs.
func (p *parking) queueForReading(k *parkedKey) {
	if k.queued || k.loaded > 0 || k.unread == 0 || k.lane.log.retired {
		return
	}
	k.queued = true
	if k.slow {
		heap.Push(&p.slowKeys, k)
	} else {
		heap.Push(&p.quickKeys, k)
	}
}

// forgetReads keeps the keys of a retired lane from being read.
func (p *parking) forgetReads(l *lane) {
	if len(l.keys) == 0 {
		return
	}
	for _, keys := range []*keyHeap{&p.quickKeys, &p.slowKeys} {
		*keys = slices.DeleteFunc(*keys, func(k *parkedKey) bool { return k.lane == l })
		heap.Init(keys)
	}
}

// nextDue returns the heap whose first key may be read now, if there is one.
// If only time is lacking, it sets the alarm.
func (p *parking) nextDue(now time.Time) *keyHeap {
	e := p.engine
	if p.keysLoaded >= e.Window || p.readBack.held.bytes >= e.allowance() || e.halted() {
		return nil
	}
	keys := &p.quickKeys
	// Calls that hang must leave room for those of other keys.
	if len(p.slowKeys) > 0 && p.slowLoaded < e.slowShare() && (len(*keys) == 0 || p.slowKeys[0].due < p.quickKeys[0].due) {
		keys = &p.slowKeys
	}
	if len(*keys) == 0 {
		return nil
	}
	if due := (*keys)[0].due; due > rankOf(now) {
		p.wakeBy(now.Add(time.Duration(due - rankOf(now))))
		return nil
	}
	return keys
}

// chooseKeys takes the keys that are due, as far as there is room.
func (p *parking) chooseKeys(now time.Time) (chosen []*parkedKey) {
	for keys := p.nextDue(now); keys != nil; keys = p.nextDue(now) {
		k := heap.Pop(keys).(*parkedKey)
		// Being read counts as one loaded message, until afterReading.
		p.addLoaded(k, 1)
		k.marked = false
		chosen = append(chosen, k)
	}
	return chosen
}

func (p *parking) afterReading(keys []*parkedKey) {
	for _, k := range keys {
		k.queued = false
		p.addLoaded(k, -1)
		p.queueForReading(k)
	}
}

func (p *parking) addLoaded(k *parkedKey, change int32) {
	if k.loaded == 0 || k.loaded+change == 0 {
		p.keysLoaded += int(change)
		if k.slow {
			p.slowLoaded += int(change)
		}
	}
	k.loaded += change
}

// read brings the first messages of the keys into the engine. It lets go of the lock meanwhile.
func (p *parking) read(ctx context.Context, keys []*parkedKey) error {
	e := p.engine
	keys = slices.DeleteFunc(slices.Clone(keys), func(k *parkedKey) bool { return k.lane.log.retired })
	if len(keys) == 0 {
		return nil
	}
	// Half of the room is left for keys that are due later.
	share := int32(max(1, (2*e.Window-p.readBack.held.count)/2/len(keys)))
	mostBytes := max(1, (e.allowance()-p.readBack.held.bytes)/2)
	pages, byAddress := make([]KeyPage, len(keys)), make(map[Address]*parkedKey, len(keys))
	for i, k := range keys {
		pages[i] = KeyPage{Lane: k.lane.LaneID, KeyHash: uint64(k.hash), Count: int(min(k.page, k.unread, share))}
		byAddress[k.address(0)] = k
	}
	e.mu.Unlock()
	stored, err := p.store.Read(ctx, pages, mostBytes)
	items, undecoded := p.prepareStored(ctx, stored, mostBytes)
	e.mu.Lock()
	if err != nil {
		return err
	}
	now := time.Now()
	if len(stored) == 0 || stored[0].Lane != keys[0].lane.ID {
		p.laneTaken(keys[0].lane)
	}
	if p.readBack.decodeError = undecoded; undecoded != nil {
		for _, k := range keys {
			k.due = rankOf(now.Add(time.Second))
		}
	}
	for _, l := range p.lanes {
		l.log.popAhead(nil, true)
	}
	for i, it := range items {
		if k := byAddress[Address{Lane: stored[i].Lane, KeyHash: stored[i].KeyHash}]; !k.lane.log.retired {
			p.load(k, it, &stored[i], now)
		}
	}
	p.advance(now)
	return nil
}

// prepareStored makes items of the first messages, as far as the decoder and
// the memory allow. It runs without the lock.
func (p *parking) prepareStored(ctx context.Context, stored []Parked, mostBytes int) (items []*item, err error) {
	defer p.readBack.spares.share()
	for i := 0; i < len(stored) && mostBytes > 0; i++ {
		it, err := p.readBack.prepareOrRefuse(ctx, &stored[i].Message)
		if err != nil {
			return items, err
		}
		items, mostBytes = append(items, it), mostBytes-it.DecodedSize()
	}
	return items, nil
}

// load hands a stored message to the engine, with the attempts made so far.
func (p *parking) load(k *parkedKey, it *item, stored *Parked, now time.Time) {
	e := p.engine
	e.sequence++
	// Its key is the stored one, whatever an expression gives this time.
	it.sequence, it.received, it.keyHash = e.sequence, stored.Received, k.hash
	p.adopt(k, it, stored.Place)
	if it.filtered {
		e.finishFiltered(it, now)
		return
	}
	if stored.Cause != "" || stored.Skip || it.trouble != nil {
		e.restoreTrouble(it, stored)
	}
	e.enqueue(it, now)
	p.wakeBy(now.Add(sweepInterval))
}

// noLaterThanExpiry brings a stored retry time forward, if an edit has since
// set or shortened delivery.retry.giveUpAfter.
func (e *Engine) noLaterThanExpiry(retryAt, received time.Time) time.Time {
	if expiry, expires := e.expiryOf(received); expires && expiry.Before(retryAt) {
		return expiry
	}
	return retryAt
}

func (e *Engine) restoreTrouble(it *item, stored *Parked) {
	if it.trouble == nil {
		it.trouble = &trouble{
			last: handlers.Result{Cause: stored.Cause, Detail: stored.Detail}, retryAt: e.noLaterThanExpiry(stored.RetryAt, stored.Received),
			unavailable: stored.Unavailable, awaitsProbe: stored.Unavailable > 0, blamed: stored.Blocking,
		}
	}
	t := it.trouble
	t.attempts, t.attemptLog, t.waits = stored.Attempts, stored.AttemptLog, len(stored.AttemptLog)
	t.skipped, t.givenUp = stored.Skip, stored.Skip
	// Nothing is known of the handler's health before this engine began.
	t.unavailableAt = e.began
	if n := len(t.attemptLog); n > 0 {
		t.unavailableAt = later(e.began, t.attemptLog[n-1].Time)
		t.lastCall, _ = time.ParseDuration(t.attemptLog[n-1].Duration)
	}
	e.troubled[it] = struct{}{}
}

// adopt makes an item the engine's copy of a stored message.
func (p *parking) adopt(k *parkedKey, it *item, place int64) {
	p.engine.feeds[p.readBack] = struct{}{}
	it.parkedKey, it.parkedPlace = k, place
	k.lane.log.append(it)
	p.readBack.held.add(1, it.size)
	k.unread--
	p.addLoaded(k, 1)
}

// unload undoes adopt. slow says how the key's last call went.
func (p *parking) unload(it *item, slow bool) {
	k := it.parkedKey
	it.log.forget(it)
	p.engine.release(it)
	if p.addLoaded(k, -1); k.loaded == 0 {
		k.slow = slow
		p.queueForReading(k)
		p.wakeBy(time.Now().Add(writeDelay))
	}
}

// readRequests finds the keys that an operator wants retried now or skipped.
// It lets go of the lock meanwhile.
func (p *parking) readRequests(ctx context.Context) error {
	var asked []*lane
	for _, l := range p.lanes {
		if l.open && l.requests > l.requestsRead {
			asked = append(asked, l)
		}
	}
	for _, l := range asked {
		requests := l.requests
		p.engine.mu.Unlock()
		keys, err := p.store.Keys(ctx, l.LaneID)
		p.engine.mu.Lock()
		if err != nil {
			return err
		}
		for _, key := range keys {
			if k := l.keys[keyHash(key.Hash)]; k != nil {
				k.due, k.marked = min(k.due, rankOf(key.RetryAt)), key.Skips
				p.sawSkips = p.sawSkips || key.Skips
			}
		}
		l.requestsRead = requests
		heap.Init(&p.quickKeys)
		heap.Init(&p.slowKeys)
		p.wakeBy(time.Now())
	}
	return nil
}

// keyHeap holds parked keys, the one that is due first at the front.
type keyHeap []*parkedKey

func (h keyHeap) Len() int           { return len(h) }
func (h keyHeap) Less(i, j int) bool { return h[i].due < h[j].due }
func (h keyHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *keyHeap) Push(value any)    { *h = append(*h, value.(*parkedKey)) }

func (h *keyHeap) Pop() any {
	last := len(*h) - 1
	k := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return k
}
