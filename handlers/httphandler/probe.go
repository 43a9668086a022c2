package httphandler

import (
	"context"
	"fmt"
	"time"

	"subfleet/handlers"
)

// probeTimeout leaves a worker's check the time to try the broker too.
const probeTimeout = 5 * time.Second

// Probe implements handlers.Prober. It connects, with TLS where the URL has it, and
// sends no request, since any request may have an effect.
func (c *Config) Probe(ctx context.Context, env handlers.Env) error {
	to, err := newDestination(c, env)
	if err != nil {
		return err
	}
	defer to.close()
	connection, err := to.route.dial(ctx, time.Now().Add(probeTimeout))
	if err != nil {
		return fmt.Errorf("connecting to %s: %w", to.route.target.Host, err)
	}
	connection.close()
	return nil
}
