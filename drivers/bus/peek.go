package bus

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"subfleet/db"
	"subfleet/drivers"
)

// Peek implements drivers.Peeker. Reading a copy does not change it.
func (c *config) Peek(ctx context.Context, sub drivers.Subscription, peek *drivers.Peek) error {
	if peek.From != "" && peek.From != drivers.Earliest && peek.From != drivers.Latest {
		return drivers.BadPosition("the bus keeps no log, so only earliest and latest name a place in its queues")
	}
	queues, err := c.queues(ctx, sub)
	if err != nil {
		return fmt.Errorf("reading the bus's queues: %w", err)
	}
	queues = slices.DeleteFunc(queues, func(queue db.BusSubscription) bool { return !slices.Contains(c.Topic.Topics, queue.Topic) })
	if len(queues) == 0 {
		return fmt.Errorf("%w yet, since the bus keeps them only for a saved subscriber; save it with startOnCreation false, and its queues fill while it consumes nothing",
			drivers.ErrCannotPeek)
	}
	reader := &consumer{settings: c.Topic, sub: sub, topics: map[int32]string{}}
	for _, queue := range queues {
		reader.topics[queue.ID] = queue.Topic
	}
	if peek.From == drivers.Latest {
		err = reader.peekEnds(ctx, queues, peek)
	} else {
		err = reader.peekHeads(ctx, peek)
	}
	if err != nil {
		return fmt.Errorf("reading from the bus: %w", err)
	}
	return nil
}

func (c *consumer) peekHeads(ctx context.Context, peek *drivers.Peek) error {
	rows, err := db.New(c.sub.Database).FirstBusCopies(ctx, db.FirstBusCopiesParams{
		Queues: slices.Collect(maps.Keys(c.topics)), Held: []int64{}, Most: int32(peek.Limit), MostBytes: int64(peek.MaxBytes) + 1,
	})
	for i := range rows {
		peek.Add(c.message(&rows[i]))
	}
	return err
}

func (c *consumer) peekEnds(ctx context.Context, queues []db.BusSubscription, peek *drivers.Peek) error {
	for _, queue := range queues {
		for place := max(queue.Depth-int64(peek.Limit), 0); place < queue.Depth && !peek.OutOfTime(); place++ {
			rows, err := db.New(c.sub.Database).GetBusCopyAt(ctx, db.GetBusCopyAtParams{QueueID: queue.ID, Place: place})
			if err != nil {
				return err
			}
			for i := range rows {
				peek.Merge(queue.Topic, c.message(&rows[i]))
			}
		}
	}
	return nil
}
