package worker

import (
	"context"
	"time"

	"subfleet/db"
)

// pulseInterval is how exactly the history dates the loss of a worker that no other outlived.
const pulseInterval = 2 * time.Second

// writePulse tells the database when the next pulse is due, if this worker lives.
func (t *term) writePulse(ctx context.Context) error {
	t.nextPulse = time.Now().Add(pulseInterval)
	return t.queries.WritePulse(ctx, db.WritePulseParams{WorkerID: t.registration.ID, Seconds: (pulseInterval + tickInterval).Seconds()})
}
