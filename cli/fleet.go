package cli

import (
	"context"
	"slices"
	"time"

	"subfleet/api/wire"
)

type workersCommand struct{}

func (*workersCommand) Run(ctx context.Context, s *Session) error {
	return sendAndShow(ctx, s, get("workers"), func(t *table, workers []wire.Worker) {
		t.row("NAME", "STATUS", "REPLICAS", "TROUBLED", "VERSION", "STARTED")
		for _, worker := range workers {
			started := "-"
			if worker.StartedAt != nil {
				started = clock(*worker.StartedAt)
			}
			t.row(worker.Name, worker.Status, number(worker.Replicas), number(worker.Troubled), orDash(worker.Version), started)
		}
	})
}

type workerArgument struct {
	Worker string `arg:"" help:"The worker's name."`
}

type drainCommand struct {
	workerArgument
	Wait bool `help:"Return only once it runs nothing."`
}

func (c *drainCommand) Run(ctx context.Context, s *Session) error {
	if _, err := s.send(ctx, post("workers", c.Worker, "drain")); err != nil {
		return err
	}
	s.notef("Worker %s takes no more subscribers, and hands over those it has.", c.Worker)
	for pauses := progressPauses(); c.Wait; {
		workers, err := fetch[[]wire.Worker](ctx, s, get("workers"))
		if err != nil || !slices.ContainsFunc(workers, func(w wire.Worker) bool { return w.Name == c.Worker && w.Replicas > 0 }) {
			return err
		}
		time.Sleep(pauses.NextBackOff())
	}
	return nil
}

type undrainCommand struct{ workerArgument }

func (c *undrainCommand) Run(ctx context.Context, s *Session) error {
	if _, err := s.send(ctx, post("workers", c.Worker, "undrain")); err != nil {
		return err
	}
	s.notef("Worker %s takes subscribers again.", c.Worker)
	return nil
}

type auditCommand struct {
	Object string `arg:"" optional:"" help:"Such as subscribers/orders."`
	Actor  string `help:"Only this actor's changes."`
	Action string `help:"Only this action, such as update or stop."`
	period
	Limit int `default:"50" help:"The most entries to list; 0 lists all."`
}

func (c *auditCommand) Run(ctx context.Context, s *Session) error {
	search := c.narrow(get("audit")).with("object", c.Object).with("actor", c.Actor).with("action", c.Action)
	answer, err := s.sendPaged(ctx, search, c.Limit)
	if err != nil {
		return err
	}
	return show(s, answer, func(t *table, entries []wire.AuditEntry) {
		t.row("ID", "TIME", "ACTOR", "ACTION", "OBJECT")
		for _, entry := range entries {
			t.row(number(entry.ID), clock(entry.Time), entry.Actor, entry.Action, entry.Object)
		}
	})
}
