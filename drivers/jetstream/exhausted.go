package jetstream

import (
	"fmt"

	"github.com/nats-io/nats.go"

	"subfleet/drivers"
)

// exhaustedAdvisory precedes the names of the stream and the consumer in the
// subject on which the server announces each message that it gives up.
const exhaustedAdvisory = "$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES."

// deliveryLimitWarning is empty where no takeover spends a delivery.
func (d *durable) deliveryLimitWarning() string {
	if d.info.Config.MaxDeliver <= 0 || d.sole() && d.canReset() {
		return ""
	}
	return fmt.Sprintf("the consumer %q drops a message after %d deliveries (max_deliver), and each stop, move or crash may spend one",
		d.name, d.info.Config.MaxDeliver)
}

// Warning implements drivers.Warner.
func (c *consumer) Warning() string { return c.warning }

// countExhausted has the first replica count the messages that max_deliver ends, until Close.
func (c *consumer) countExhausted() {
	d := c.durable
	if !c.limitsDeliveries || d.sub.Replica > 0 {
		return
	}
	var err error
	c.advisories, err = d.conn.Subscribe(exhaustedAdvisory+d.topic.Stream+"."+d.name, func(*nats.Msg) {
		defer drivers.Recover(d.sub.Log, c.fail)
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.closed {
			d.sub.Events.Gap(1, fmt.Sprintf("the consumer %q gave a message up after its last delivery; raise its max_deliver, or set it to -1", d.name))
		}
	})
	if err != nil {
		c.fail(err)
	}
}
