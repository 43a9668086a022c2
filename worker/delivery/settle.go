package delivery

import (
	"context"
	"fmt"
	"time"

	"subfleet/drivers"
)

const (
	// settleDelay is the longest that finished messages wait to be acknowledged together.
	settleDelay   = 10 * time.Millisecond
	settleTimeout = 30 * time.Second
)

// planSettling sets the time of the next acknowledgement. It is now if the
// broker may be waiting for one.
func (f *Feed) planSettling(now time.Time) {
	if f.newlyFinished == 0 {
		return
	}
	// A lull is a better moment than the timer's, which may be a message's too.
	lull := f.held.count == 0 && f.settleAlarm.wouldRingBy(now.Add(settleDelay/4))
	switch {
	case lull || f.brokerMayWait():
		f.settleBy(now)
	case now.Sub(f.lastSettling) > settleDelay:
		f.settleBy(onBeat(now.Add(settleDelay)))
	default:
		f.settleBy(now.Add(settleDelay))
	}
}

// onBeat moves a time back to a multiple of settleDelay. The timers of many quiet
// subscribers then wake the process once, and their acknowledgements share a write.
func onBeat(at time.Time) time.Time {
	return at.Add(-time.Duration(at.UnixNano() % int64(settleDelay)))
}

// brokerMayWait is true once a quarter of the window is finished or, where the
// broker's window is not known, once all is.
func (f *Feed) brokerMayWait() bool {
	if f.brokerWindow == 0 {
		return f.held.count == 0 || f.newlyFinished >= f.engine.Window/4
	}
	return f.newlyFinished >= f.brokerWindow/4
}

func (f *Feed) settleBy(at time.Time) {
	if !f.settleAlarm.wouldRingBy(at) {
		f.settleAlarm.set(at, func() { f.settle(false) })
	}
}

// settle acknowledges what has finished; with all, whatever the broker can
// take. It takes the lock. Close waits for it through f.settling.
func (f *Feed) settle(all bool) {
	f.settling.Lock()
	defer f.settling.Unlock()
	e := f.engine
	e.mu.Lock()
	consumer := f.consumer
	if consumer != nil {
		f.collectAcks(all, time.Now())
	}
	e.mu.Unlock()
	if consumer == nil || f.detached || len(f.acks.Prefix)+len(f.acks.Ahead) == 0 || f.failed.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(f.ctx, settleTimeout)
	defer cancel()
	defer drivers.Recover(e.Log, f.fail)
	if err := consumer.Settle(ctx, f.acks); err != nil {
		f.fail(fmt.Errorf("acknowledging messages: %w", err))
	} else if f.Observer != nil {
		f.Observer.Settled(f.acks)
	}
}

func (f *Feed) collectAcks(all bool, now time.Time) {
	f.settleAlarm.rang()
	f.newlyFinished, f.lastSettling = 0, now
	acks := drivers.Acks{Prefix: f.acks.Prefix[:0], Ahead: f.acks.Ahead[:0]}
	behind := 0
	for _, log := range f.logs {
		if !log.lost {
			acks.Prefix = log.popPrefix(acks.Prefix)
			behind += log.finished
		}
	}
	if behind > 0 && f.consumer.SettlesAhead() {
		// They use up the broker's window, and would repeat after a crash.
		all = all || behind >= f.engine.Window/4
		if all || now.Sub(f.lastAhead) >= settleDelay {
			f.lastAhead = now
			for _, log := range f.logs {
				if !log.lost {
					acks.Ahead = log.popAhead(acks.Ahead, all)
				}
			}
		}
		if len(acks.Ahead) < behind {
			f.settleBy(now.Add(settleDelay))
		}
	}
	f.acks = acks
	f.advance(now)
}
