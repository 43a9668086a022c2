package bus

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/db"
)

// The statuses of a queue that Go code acts on. The view bus_subscriptions also
// gives "expired", which gets no new copies and is not called back, and
// "abandoned", whose subscriber was deleted.
const (
	Live = "live"
	// Suspended belongs to a client that lacks the right to subscribe.
	Suspended = "suspended"
)

const (
	// pullBytes is where a pull stops adding messages.
	pullBytes = 16 << 20
	// purgeBatch keeps each transaction of a purge short.
	purgeBatch    = 5000
	sweepInterval = 10 * time.Second
)

// Queues reads and removes copies.
type Queues struct{ queries *db.Queries }

// NewQueues works on subfleet's database.
func NewQueues(pool *pgxpool.Pool) *Queues { return &Queues{db.New(pool)} }

// OfClient returns the queues that a client may read.
func (q *Queues) OfClient(ctx context.Context, client string) ([]db.BusSubscription, error) {
	if CheckClientID(client) != nil {
		return nil, unknownClient(client)
	}
	queues, err := q.queries.ListBusQueuesOfClient(ctx, client)
	if err != nil || len(queues) > 0 {
		return slices.DeleteFunc(queues, func(queue db.BusSubscription) bool { return queue.Status == Suspended }), err
	}
	logins, err := q.queries.GetBusLogin(ctx, client)
	if err == nil && len(logins) == 0 {
		err = unknownClient(client)
	}
	return nil, err
}

// List returns the first copies, without tags, bodies and attachments.
func (q *Queues) List(ctx context.Context, queues []db.BusSubscription, most int32) ([]Copy, error) {
	return q.first(ctx, queues, db.FirstBusCopiesParams{Most: most})
}

// Pull returns the first copies, and leaves them where they are.
func (q *Queues) Pull(ctx context.Context, queues []db.BusSubscription, most int32) ([]Copy, error) {
	return q.first(ctx, queues, db.FirstBusCopiesParams{Most: most, MostBytes: pullBytes})
}

// At returns the copy at an index, or nil.
func (q *Queues) At(ctx context.Context, queue db.BusSubscription, index int64) (*Copy, error) {
	rows, err := q.queries.GetBusCopyAt(ctx, db.GetBusCopyAtParams{QueueID: queue.ID, Place: index})
	if len(rows) == 0 {
		return nil, err
	}
	return new(NewCopy(&rows[0], queue.Topic)), nil
}

func (q *Queues) first(ctx context.Context, queues []db.BusSubscription, wanted db.FirstBusCopiesParams) ([]Copy, error) {
	topics := make(map[int32]string, len(queues))
	for _, queue := range queues {
		if queue.Depth > 0 {
			wanted.Queues, topics[queue.ID] = append(wanted.Queues, queue.ID), queue.Topic
		}
	}
	if len(topics) == 0 {
		return nil, nil
	}
	rows, err := q.queries.FirstBusCopies(ctx, wanted)
	copies := make([]Copy, len(rows))
	for i := range rows {
		copies[i] = NewCopy(&rows[i], topics[rows[i].QueueID])
	}
	return copies, err
}

// Owner says why its caller may not act as a client, or returns nil.
type Owner func(ctx context.Context, client string) error

// Get returns a copy in a client's queue, or nil.
func (q *Queues) Get(ctx context.Context, id ID, owner Owner) (*Copy, error) {
	return q.find(ctx, id, owner, true)
}

func (q *Queues) find(ctx context.Context, id ID, owner Owner, withPayload bool) (*Copy, error) {
	queues, err := q.queries.GetBusQueue(ctx, id.Queue)
	if err != nil || len(queues) == 0 || queues[0].ClientID == nil {
		return nil, err
	}
	queue := queues[0]
	if err := owner(ctx, *queue.ClientID); err != nil {
		return nil, err
	}
	if queue.Status == Suspended {
		return nil, lacksRight(*queue.ClientID, Subscribe, queue.Topic)
	}
	rows, err := q.queries.FindBusCopy(ctx, db.FindBusCopyParams{QueueID: id.Queue, MessageID: id.Message, WithPayload: withPayload})
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	if found := NewCopy(&rows[0], queue.Topic); found.ID == id {
		return &found, nil
	}
	return nil, nil
}

// Delete removes a copy from a client's queue, and says whether it was there.
func (q *Queues) Delete(ctx context.Context, id ID, owner Owner) (bool, error) {
	found, err := q.find(ctx, id, owner, false)
	if found == nil {
		return false, err
	}
	removed, err := q.queries.RemoveBusCopies(ctx, db.RemoveBusCopiesParams{
		Queues: []int32{id.Queue}, Priorities: []int32{found.Priority}, Messages: []int64{id.Message},
	})
	return removed > 0, err
}

// Purge removes copies from the head of a queue, until it is empty or most are gone.
func (q *Queues) Purge(ctx context.Context, queue int32, most int64) (total int64, err error) {
	for total < most {
		rows, err := q.queries.FirstBusCopies(ctx, db.FirstBusCopiesParams{Queues: []int32{queue}, Most: int32(min(most-total, purgeBatch))})
		if err != nil || len(rows) == 0 {
			return total, err
		}
		var copies db.RemoveBusCopiesParams
		for _, row := range rows {
			copies.Queues, copies.Priorities = append(copies.Queues, queue), append(copies.Priorities, row.Priority)
			copies.Messages = append(copies.Messages, row.MessageID)
		}
		removed, err := q.queries.RemoveBusCopies(ctx, copies)
		if total += int64(removed); err != nil {
			return total, err
		}
	}
	return total, nil
}

// Sweep folds the counts of copies, and empties and removes dropped queues, until ctx ends.
func (q *Queues) Sweep(ctx context.Context, log *slog.Logger) {
	ticks := time.NewTicker(sweepInterval)
	defer ticks.Stop()
	for {
		if err := q.sweep(ctx); err != nil && ctx.Err() == nil {
			log.Debug("the bus was not swept", "error", err)
		}
		select {
		case <-ticks.C:
		case <-ctx.Done():
			return
		}
	}
}

func (q *Queues) sweep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := q.queries.FoldBusBlocks(ctx); err != nil {
		return err
	}
	dropped, err := q.queries.ListDroppedBusQueues(ctx)
	if err != nil || len(dropped) == 0 {
		return err
	}
	for _, queue := range dropped {
		if _, err := q.Purge(ctx, queue, DefaultMaxMessages); err != nil {
			return err
		}
	}
	return q.queries.DeleteDroppedBusQueues(ctx)
}
