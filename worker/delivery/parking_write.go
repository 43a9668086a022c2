package delivery

import (
	"context"
	"slices"
	"time"

	"subfleet/message"
)

const (
	maxWriteMessages = 2048
	maxWriteBytes    = 8 << 20
	// writeDelay lets the changes of many messages share one transaction.
	writeDelay = 2 * time.Millisecond
)

// writer holds the changes that the store has yet to confirm.
type writer struct {
	writes    []*write
	lastWrite int64
	// storing counts the broker's items that wait for a write.
	storing int
}

// write is a transaction, with what must follow its commit.
type write struct {
	ParkingWrite
	// lanes goes with ParkingWrite.Lanes, and removed with Remove.
	lanes     []*lane
	laneIndex map[*lane]int
	removed   []*parkedKey
	// items are the broker's, to be acknowledged.
	items []*item
	bytes int
	// sealed means that it takes no more changes.
	sealed bool
}

// change returns the write that takes the next change, and counts that change.
func (p *parking) change(l *lane, messages, bytes int) *write {
	if n := len(p.writes); n == 0 || p.writes[n-1].sealed || p.writes[n-1].full() {
		p.lastWrite++
		p.writes = append(p.writes, &write{ParkingWrite: ParkingWrite{Number: p.lastWrite}, laneIndex: map[*lane]int{}})
		p.wakeBy(time.Now().Add(writeDelay))
	}
	w := p.writes[len(p.writes)-1]
	i, known := w.laneIndex[l]
	if !known {
		i, w.laneIndex[l] = len(w.lanes), len(w.lanes)
		w.lanes, w.Lanes = append(w.lanes, l), append(w.Lanes, LaneChange{LaneID: l.LaneID})
	}
	w.Lanes[i].Messages += messages
	w.Lanes[i].Bytes += bytes
	w.Lanes[i].BlockedKeys = l.blockedKeys
	p.count(l, messages, bytes)
	return w
}

func (w *write) full() bool { return len(w.Put) >= maxWriteMessages || w.bytes >= maxWriteBytes }

func (w *write) put(stored Parked) {
	w.Put = append(w.Put, stored)
	w.bytes += stored.Size
}

func (p *parking) seal() {
	if n := len(p.writes); n > 0 {
		p.writes[n-1].sealed = true
	}
}

// hasWritten reports whether the store has every change of these lanes.
func (p *parking) hasWritten(lanes []*lane) bool {
	return !slices.ContainsFunc(p.writes, func(w *write) bool {
		return slices.ContainsFunc(w.lanes, func(l *lane) bool { return slices.Contains(lanes, l) })
	})
}

// storedSize is what a message counts for against delivery.maxParkedBytes.
func storedSize(it *item) int { return itemOverhead + it.Message.Size() }

func (k *parkedKey) address(place int64) Address {
	return Address{Lane: k.lane.ID, KeyHash: uint64(k.hash), Place: place}
}

func (p *parking) record(it *item, at Address) Parked {
	stored := Parked{Address: at, Message: it.Message, Key: p.feed.keyName(it), Size: storedSize(it), Received: it.received}
	if t := it.trouble; t != nil {
		stored.Cause, stored.Detail, stored.Attempts, stored.Unavailable = t.last.Cause, t.last.Detail, t.attempts, t.unavailable
		stored.AttemptLog, stored.Blocking, stored.RetryAt = slices.Clone(t.attemptLog), t.blamed, t.retryAt
	}
	return stored
}

// keyFor returns the parked key of an item of the broker, which must be stored next.
func (p *parking) keyFor(it *item) *parkedKey {
	if k := p.engine.parkedKeyOf(it); k != nil {
		return k
	}
	l := it.log.lane
	return l.addKey(p.hashOf(it, l.placeOf(it)))
}

// put stores an item of the broker, which is in no queue, at the end of its key.
func (p *parking) put(k *parkedKey, it *item) {
	stored := p.record(it, k.address(k.lane.placeOf(it)))
	if k.stored == 0 {
		k.due, k.slow = rankOf(stored.RetryAt), it.trouble.slow()
		k.setBlocked(stored.Blocking)
	}
	k.stored++
	k.unread++
	w := p.change(k.lane, 1, stored.Size)
	w.put(stored)
	w.items = append(w.items, it)

	it.busy = true
	it.log.storing++
	it.log.handled = max(it.log.handled, it.sequence)
	p.storing++
	delete(p.engine.troubled, it)
}

// putInFlight stores an item whose call has not returned. A copy takes its place
// with the broker, and the item goes on as if it had been read back.
func (p *parking) putInFlight(k *parkedKey, it *item, hangs bool) {
	twin := p.engine.spares.get()
	*twin = item{
		Decoded: copyInFlight(&it.Decoded), key: it.key, keyHash: it.keyHash, size: it.size, received: it.received,
		sequence: it.sequence, log: it.log, place: it.place, trouble: &trouble{},
	}
	if t := it.trouble; t != nil {
		twin.trouble = &trouble{attempts: t.attempts, last: t.last, unavailable: t.unavailable, attemptLog: t.attemptLog, blamed: t.blamed}
	}
	if hangs && it.prev == nil && !twin.trouble.blamed {
		twin.trouble.blamed, twin.trouble.last.Cause = true, "no answer yet"
	}
	it.log.entryOf(it).item = twin
	it.log.busy--
	p.put(k, twin)
	// What its call comes to must go into a later write.
	p.seal()
	p.adopt(k, it, k.lane.placeOf(it))
	it.log.busy++
}

// copyInFlight leaves out KnownJSON, which the handler may be writing.
func copyInFlight(m *message.Decoded) message.Decoded {
	return message.Decoded{
		Message: m.Message, Payload: m.Payload, PayloadType: m.PayloadType, DecodedKey: m.DecodedKey, OrderingKey: m.OrderingKey,
		PayloadMarks: m.PayloadMarks, KeyMarks: m.KeyMarks, Inflated: m.Inflated, Redriven: m.Redriven, Attempt: m.Attempt,
	}
}

// finished removes a stored message that needs nothing more.
func (p *parking) finished(it *item, now time.Time) {
	k := it.parkedKey
	if !it.log.lost {
		k.setBlocked(false)
		w := p.change(k.lane, -1, -storedSize(it))
		w.Remove, w.removed = append(w.Remove, k.address(it.parkedPlace)), append(w.removed, k)
	}
	k.due, k.page = rankOf(now), min(4*k.page, int32(p.engine.Window))
	p.unload(it, false)
}

// putBack leaves a stored message to the store, with the attempts made since it was read.
func (p *parking) putBack(it *item) {
	k, t := it.parkedKey, it.trouble
	k.unread++
	switch {
	case t == nil || it.log.lost:
	case t.unsaved:
		k.setBlocked(t.blamed)
		p.change(k.lane, 0, 0).put(p.record(it, k.address(it.parkedPlace)))
	case t.blamed && !k.blocked:
		// It failed under a key of its own, before an edit put it behind others.
		k.setBlocked(true)
		p.change(k.lane, 0, 0)
	}
	if t != nil && !k.marked {
		k.due, k.page = rankOf(t.retryAt), 1
		if t.last.Supersedable {
			k.page = int32(p.engine.Window)
		}
	}
	p.unload(it, t.slow())
}

// flush makes the writes that wait now. It lets go of the lock meanwhile.
func (p *parking) flush(ctx context.Context) error {
	p.seal()
	for range len(p.writes) {
		w := p.writes[0]
		p.engine.mu.Unlock()
		owned, err := p.store.Write(ctx, &w.ParkingWrite)
		p.engine.mu.Lock()
		if err != nil {
			return err
		}
		p.writes = slices.Delete(p.writes, 0, 1)
		for _, l := range w.lanes {
			if !slices.Contains(owned, l.LaneID) {
				p.laneTaken(l)
			}
		}
		p.afterWrite(w, time.Now())
	}
	return nil
}

// dropWrites gives up the writes of a closed feed.
func (p *parking) dropWrites() {
	for _, w := range p.writes {
		for _, it := range w.items {
			p.stopStoring(it, false)
		}
	}
	p.writes = nil
	p.advance(time.Now())
}

// afterWrite acts on a write, which has committed for every lane that is not lost.
func (p *parking) afterWrite(w *write, now time.Time) {
	for _, it := range w.items {
		p.stopStoring(it, !it.log.lost && !it.log.lane.log.lost)
	}
	for _, k := range w.removed {
		if k.stored--; k.stored == 0 && !k.lane.log.lost {
			p.returnToMemory(k, now)
		}
	}
	p.advance(now)
}

// stopStoring has an item acknowledged if it is stored, and else leaves it to the broker.
func (p *parking) stopStoring(it *item, stored bool) {
	it.log.storing--
	p.storing--
	if !stored {
		p.engine.drop(it)
		return
	}
	p.engine.announce(it, outcomeParked, time.Now())
	it.log.finish(it)
	p.engine.release(it)
}
