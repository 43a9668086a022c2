package worker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"subfleet/drivers"
)

const lagTimeout = 5 * time.Second

// lagWatch asks a consumer for its backlog, one question at a time, and for its warning.
type lagWatch struct {
	ctx    context.Context
	cancel context.CancelFunc
	lagger drivers.Lagger
	holder drivers.Holder
	warner drivers.Warner
	log    *slog.Logger
	// asking is held while the broker is asked, and for good after close.
	asking sync.Mutex
}

func newLagWatch(ctx context.Context, consumer drivers.Consumer, log *slog.Logger) *lagWatch {
	watch := &lagWatch{log: log}
	watch.ctx, watch.cancel = context.WithCancel(ctx)
	watch.lagger, _ = consumer.(drivers.Lagger)
	watch.holder, _ = consumer.(drivers.Holder)
	watch.warner, _ = consumer.(drivers.Warner)
	return watch
}

// ask calls answer later, with what the broker says.
func (l *lagWatch) ask(answer func(lag int64, known bool)) {
	if l.lagger == nil || !l.asking.TryLock() {
		return
	}
	go func() {
		defer l.asking.Unlock()
		// Without an answer the lag is unknown, which needs no new connection.
		defer drivers.Recover(l.log, func(error) {})
		ctx, cancel := context.WithTimeout(l.ctx, lagTimeout)
		defer cancel()
		if lag, err := l.lagger.Lag(ctx); l.ctx.Err() == nil {
			answer(lag, err == nil)
		}
	}()
}

// recent returns the lag if the consumer knows it without asking. l may be nil.
func (l *lagWatch) recent() (lag int64, known bool) {
	if l == nil || l.ctx.Err() != nil {
		return 0, false
	}
	if lagger, ok := l.lagger.(drivers.RecentLagger); ok {
		defer drivers.Recover(l.log, func(error) {})
		lag, known = lagger.RecentLag()
	}
	return lag, known
}

// buffered is what waits in the consumer itself.
func (l *lagWatch) buffered() (messages int) {
	if l.holder != nil {
		defer drivers.Recover(l.log, func(error) {})
		messages, _ = l.holder.Held()
	}
	return messages
}

// warning returns the consumer's, if it has one.
func (l *lagWatch) warning() string {
	if l.warner == nil {
		return ""
	}
	defer drivers.Recover(l.log, func(error) {})
	return l.warner.Warning()
}

func (l *lagWatch) close() {
	l.cancel()
	l.asking.Lock()
}
