package nats

import "subfleet/drivers"

// Legs implements drivers.Relayer.
func (c *Config) Legs() []drivers.Leg { return []drivers.Leg{c.Subscribe} }

// Held implements drivers.Runner.
func (c *consumer) Held() (messages, bytes int) { return c.inbox.Held() }

// Shares implements drivers.Runner.
func (c *consumer) Shares() bool { return c.group != "" }
