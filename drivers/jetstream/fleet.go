package jetstream

import (
	"context"
	"fmt"
	"maps"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
)

// fleetKey in the metadata of our own durable is the id of the fleet that last read it.
const fleetKey = "subfleet.fleet"

// readerName is what each of a fleet's readers of the durable announces.
func (d *durable) readerName(fleet string) string {
	return fleet + "." + d.topic.Stream + "." + d.name
}

// refuseOtherFleet fails while another fleet reads our own durable. Taking it over
// would end that fleet's requests, and it would come back and end ours.
func (d *durable) refuseOtherFleet(ctx context.Context) error {
	if d.info == nil || d.adopted() {
		return nil
	}
	fleet := d.info.Config.Metadata[fleetKey]
	if fleet == d.sub.Fleet.ID || natsconn.CheckSubject(fleet, false) != nil {
		return nil
	}
	// A reader whose buffer is full has no request waiting.
	if d.info.NumWaiting > 0 || d.conn.Present(ctx, d.readerName(fleet)) {
		return fmt.Errorf("the consumer %q of the stream %q is being read: %w", d.name, d.topic.Stream, drivers.ErrOtherFleet)
	}
	return nil
}

// markAsOurs follows a restore, or an upgrade from a release that left no mark.
func (d *durable) markAsOurs(ctx context.Context) error {
	if d.adopted() || d.sub.Replica > 0 || d.info.Config.Metadata[fleetKey] == d.sub.Fleet.ID {
		return nil
	}
	config := d.info.Config
	config.Metadata = maps.Clone(config.Metadata)
	config.Metadata[fleetKey] = d.sub.Fleet.ID
	ctx, cancel := context.WithTimeout(ctx, changeWithin)
	defer cancel()
	if _, err := d.stream.UpdateConsumer(ctx, config); err != nil {
		return fmt.Errorf("marking the consumer %q as this fleet's: %w", d.name, err)
	}
	return nil
}
