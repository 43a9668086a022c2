package bus

import (
	"context"
	"fmt"

	"subfleet/bus"
	"subfleet/db"
	"subfleet/drivers"
)

// Find implements drivers.Finder.
func (c *config) Find(ctx context.Context, sub drivers.Subscription, text string) (drivers.Finding, error) {
	id, _ := bus.ParseID(text)
	if id.Message == 0 {
		return drivers.Absent.Because("the id of a message on the bus is a GUID"), nil
	}
	queues, err := c.queues(ctx, sub)
	if err != nil {
		return drivers.Finding{}, fmt.Errorf("reading the bus's queues: %w", err)
	}
	for _, queue := range queues {
		copies, err := db.New(sub.Database).FindBusCopy(ctx, db.FindBusCopyParams{QueueID: queue.ID, MessageID: id.Message})
		if err != nil {
			return drivers.Finding{}, fmt.Errorf("reading the bus's queues: %w", err)
		}
		if len(copies) > 0 && bus.NewCopy(&copies[0], queue.Topic).ID.OfMessage() == id.OfMessage() {
			return drivers.Unacknowledged.Because("it waits in the subscriber's queue for the topic %q", queue.Topic), nil
		}
	}
	return drivers.Untold.Because("it is in none of the subscriber's queues; the bus keeps no record of finished messages"), nil
}
