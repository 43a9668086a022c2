package bus

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/db"
	"subfleet/drivers"
	"subfleet/internal/wait"
)

// Channel carries the ids of queues that have new copies, with commas between
// them. An empty notification stands for any queue.
const Channel = "subfleet_bus"

const (
	// announcePause limits a publisher to 100 notifications a second.
	announcePause = 10 * time.Millisecond
	// mostAnnounced ids of 11 bytes fit in a notification's 8,000.
	mostAnnounced = 700
)

// announcer wakes the workers. It does so after the commit and apart from it,
// since transactions that notify take turns at waiting for the disk. Workers
// also look by themselves now and then, so a lost notification only delays.
type announcer struct {
	queries *db.Queries
	due     wait.Signal

	mu      sync.Mutex
	pending map[int32]struct{}
}

func newAnnouncer(pool *pgxpool.Pool) *announcer {
	return &announcer{queries: db.New(pool), due: wait.NewSignal(), pending: map[int32]struct{}{}}
}

func (a *announcer) add(queues []int32) {
	if len(queues) == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, id := range queues {
		a.pending[id] = struct{}{}
	}
	a.due.Send()
}

func (a *announcer) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-a.due:
		case <-ctx.Done():
		}
		a.announce(context.WithoutCancel(ctx))
		time.Sleep(announcePause)
	}
}

func (a *announcer) announce(ctx context.Context) {
	// A panic costs one notification.
	defer drivers.Recover(slog.Default(), func(error) {})
	a.mu.Lock()
	ids := make([]string, 0, len(a.pending))
	for id := range a.pending {
		ids = append(ids, strconv.Itoa(int(id)))
	}
	clear(a.pending)
	a.mu.Unlock()
	if len(ids) == 0 {
		return
	}
	if len(ids) > mostAnnounced {
		ids = nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_ = a.queries.AnnounceBusQueues(ctx, strings.Join(ids, ","))
}
