package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"subfleet/internal/wait"
	"subfleet/spec"
)

var errNoPlace = errors.New("the handler is unavailable")

// askKeyer lets the handler key an item, or make it a barrier. It runs without the lock.
func (f *Feed) askKeyer(ctx context.Context, it *item) error {
	e := f.engine
	if e.Keyer == nil || it.filtered || e.Settings.Ordering != spec.OrderByKey {
		return nil
	}
	place, err := e.Keyer.Place(ctx, &it.Decoded)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoPlace, err)
	}
	if place.Key != "" && e.Steps.Key == nil {
		it.key, it.keyHash, it.formerKeys = place.Key, hashKey(place.Key), place.FormerKeys
		it.size += len(place.Key)
	}
	f.barrier = place.Barrier
	return nil
}

// joinFormerKey keeps an item from passing messages that were keyed in another way.
// Its own key comes first: what waits there came after those.
func (e *Engine) joinFormerKey(it *item) {
	own := it.keyHash
	for _, former := range it.formerKeys {
		if hash := hashKey(former); e.hasUnfinished(it.log.lane, hash) && !e.hasUnfinished(it.log.lane, own) {
			it.key, it.keyHash = former, hash
			return
		}
	}
}

func (e *Engine) hasUnfinished(l *lane, key keyHash) bool {
	return e.queues[key] != nil || l != nil && l.keys[key] != nil
}

// admitAlone admits the earlier items and then the barrier, and each time waits
// until all is finished. It takes the lock.
func (f *Feed) admitAlone(ctx context.Context, earlier []*item, barrier *item) error {
	f.barrier, barrier.barrier = false, true
	for _, items := range [][]*item{earlier, {barrier}} {
		f.admit(items)
		// Barriers are rare, so polling costs less than a signal at every finish.
		for polls := 1; !f.allFinished(); polls++ {
			if !wait.Sleep(ctx, backoff(time.Millisecond, 100*time.Millisecond, polls)) {
				return ctx.Err()
			}
		}
	}
	return nil
}

// allFinished reports whether nothing that came before is left. It takes the lock.
func (f *Feed) allFinished() bool {
	e := f.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	// The calls of a former connection may still be in flight.
	return f.held.count == 0 && (f.parking == nil || f.parking.stored.count == 0 && len(f.parking.writes) == 0) && (f.Redrive || e.callers.inFlight == 0)
}
