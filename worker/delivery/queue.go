package delivery

import (
	"container/heap"
	"math"
	"sync"
	"time"

	"subfleet/spec"
)

// queue holds one key's items, in the broker's order.
type queue struct {
	key        keyHash
	head, tail *item
	// tally counts its items and their payload bytes.
	tally
	// heap is the one that it is in, if any, at position.
	heap     *queueHeap
	position int
	// busy counts the items at its front that are busy.
	busy int
	// broken means that an item failed in the batch now being concluded.
	broken bool
	// behind is the parked key that its items wait for, if any.
	behind *parkedKey
}

type tally struct{ count, bytes int }

func (t *tally) add(count, bytes int) {
	t.count += count
	t.bytes += bytes
}

var spareQueues = sync.Pool{New: func() any { return new(queue) }}

// enqueue puts an item at the end of its key's queue.
func (e *Engine) enqueue(it *item, now time.Time) {
	var q *queue
	if e.ordered() {
		q = e.queues[it.keyHash]
	}
	if q == nil {
		q = spareQueues.Get().(*queue)
		q.key = it.keyHash
		if e.ordered() {
			e.queues[it.keyHash] = q
		}
	}
	q.push(it)
	if q.head == it {
		e.schedule(q, now)
	} else if q.head.trouble != nil {
		it.detach()
	}
}

func (e *Engine) ordered() bool { return e.Settings.Ordering != spec.OrderNone }

func (q *queue) push(it *item) {
	if it.queue, it.prev = q, q.tail; it.prev == nil {
		q.head = it
	} else {
		it.prev.next = it
	}
	q.tail = it
	q.resize(1, len(it.Payload))
}

// remove takes an item out of its queue, which must then be scheduled again if
// the item was its head.
func (q *queue) remove(it *item) {
	if it.prev == nil {
		q.head = it.next
	} else {
		it.prev.next = it.next
	}
	if it.next == nil {
		q.tail = it.prev
	} else {
		it.next.prev = it.prev
	}
	it.queue, it.prev, it.next = nil, nil, nil
	q.resize(-1, -len(it.Payload))
}

// detach reaches the items that were there before the head failed. Later ones are detached as they come.
func (q *queue) detach() {
	for it := q.head; it != nil; it = it.next {
		it.detach()
	}
}

func (q *queue) resize(count, bytes int) {
	q.add(count, bytes)
	if q.heap != nil {
		q.heap.add(count, bytes)
	}
}

// schedule decides what a queue does next. It must be in no heap and not busy.
func (e *Engine) schedule(q *queue, now time.Time) {
	if q.behind != nil {
		q.behind.lane.log.feed.owner.scheduleBehind(q)
		return
	}
	if q.head == nil {
		if e.queues[q.key] == q {
			delete(e.queues, q.key)
		}
		*q = queue{}
		spareQueues.Put(q)
		return
	}
	t := q.head.trouble
	switch {
	case t == nil:
		e.ready.insert(q, q.head.sequence)
	case t.givenUp || (t.undeliverable || e.expired(q.head, now)) && e.giveUp(q.head):
		e.queueDeadLetter(q)
	case t.undeliverable:
		e.awaitingProbe.insert(q, math.MaxInt64)
	case t.awaitsProbe && e.probing():
		e.sequence++
		e.awaitingProbe.insert(q, e.sequence)
	case t.retryAt.After(now):
		q.detach()
		e.waiting.insert(q, rankOf(t.retryAt))
		e.wakeAt(t.retryAt)
	default:
		e.ready.insert(q, q.head.sequence)
	}
}

var origin = time.Now()

// rankOf turns a time into a rank that follows the monotonic clock.
func rankOf(at time.Time) int64 { return int64(at.Sub(origin)) }

// reschedule is schedule for a queue in any state, after its head changed.
func (e *Engine) reschedule(q *queue, now time.Time) {
	if q.heap != nil {
		q.heap.extract(q)
	}
	if q.busy == 0 {
		e.schedule(q, now)
	}
}

// queueHeap holds queues, the lowest rank first, and tallies their items.
type queueHeap struct {
	queues []ranked
	tally
}

// ranked keeps the rank beside the pointer, so that comparing misses no cache.
type ranked struct {
	rank int64
	*queue
}

func (h *queueHeap) insert(q *queue, rank int64) {
	q.heap = h
	h.add(q.count, q.bytes)
	h.Push(q)
	h.queues[q.position].rank = rank
	heap.Fix(h, q.position)
}

func (h *queueHeap) extract(q *queue) {
	heap.Remove(h, q.position)
	h.add(-q.count, -q.bytes)
	q.heap = nil
}

func (h *queueHeap) first() *queue {
	if len(h.queues) == 0 {
		return nil
	}
	return h.queues[0].queue
}

// behindHeads counts the items that wait behind the head of their queue.
func (h *queueHeap) behindHeads() int { return h.count - len(h.queues) }

func (h *queueHeap) Len() int           { return len(h.queues) }
func (h *queueHeap) Less(i, j int) bool { return h.queues[i].rank < h.queues[j].rank }

func (h *queueHeap) Swap(i, j int) {
	h.queues[i], h.queues[j] = h.queues[j], h.queues[i]
	h.queues[i].position, h.queues[j].position = i, j
}

func (h *queueHeap) Push(value any) {
	q := value.(*queue)
	q.position = len(h.queues)
	h.queues = append(h.queues, ranked{queue: q})
}

func (h *queueHeap) Pop() any {
	last := len(h.queues) - 1
	q := h.queues[last].queue
	h.queues[last] = ranked{}
	h.queues = h.queues[:last]
	return q
}
