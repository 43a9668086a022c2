package drivers

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// nextEndpointAfter is how long an endpoint is tried alone.
const nextEndpointAfter = 300 * time.Millisecond

// ConnectFirst returns the first connection that succeeds, and closes any other.
// Unlike ConnectAny it tries the next endpoint while a slow one is still being
// tried, so a frozen node costs a moment. It suits only connections that claim no
// identity at the broker. connect must return once its context ends.
func ConnectFirst[C any](ctx context.Context, env Env, endpoints []Endpoint, connect func(context.Context, Endpoint) (C, error), discard func(C)) (C, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var first C
	var win sync.Once
	var connected bool
	var attempts sync.WaitGroup
	failures := make([]error, len(endpoints))
	for i, endpoint := range endpoints {
		ended := make(chan struct{})
		attempts.Go(func() {
			defer close(ended)
			defer Recover(env.Log, func(err error) { failures[i] = err })
			conn, err := ConnectAny(ctx, []Endpoint{endpoint}, connect)
			if failures[i] = err; err != nil {
				return
			}
			won := false
			win.Do(func() { first, connected, won = conn, true, true })
			if cancel(); !won {
				discard(conn)
			}
		})
		select {
		case <-ended:
		case <-time.After(nextEndpointAfter):
		}
		if ctx.Err() != nil {
			break
		}
	}
	attempts.Wait()
	if connected {
		return first, nil
	}
	err := failures[0]
	for _, failure := range failures[1:] {
		if failure != nil {
			err = fmt.Errorf("%w; %w", err, failure)
		}
	}
	return first, err
}
