package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"subfleet/api/wire"
	"subfleet/spec"
)

type workersCommand struct{}

func (*workersCommand) Run(ctx context.Context, s *Session) error {
	return sendAndShow(ctx, s, get("workers"), func(t *table, workers []wire.Worker) {
		t.row("NAME", "STATUS", "REPLICAS", "TROUBLED", "LOAD", "CPU", "VERSION", "STARTED", "LABELS")
		for _, worker := range workers {
			started := "-"
			if worker.StartedAt != nil {
				started = clock(*worker.StartedAt)
			}
			t.row(worker.Name, worker.Status, number(worker.Replicas), number(worker.Troubled), number(worker.Load), number(worker.CPU)+"%",
				orDash(worker.Version), started, orDash(strings.Join(spec.Labels(worker.Labels).Needs(""), ",")))
		}
	})
}

type workerArgument struct {
	Worker string `arg:"" help:"The worker's name."`
}

type drainCommand struct {
	workerArgument
	DryRun bool `xor:"mode" env:"-" help:"Only list the subscribers that would move, and those that would stop."`
	planFlag
	Wait bool `xor:"mode" help:"Return only once it runs nothing."`
}

func (c *drainCommand) Run(ctx context.Context, s *Session) error {
	dryRun := post("workers", c.Worker, "drain").withFlag("dryRun", true)
	if c.DryRun {
		return sendAndShow(ctx, s, dryRun, drainTable)
	}
	preview, err := fetch[wire.DrainPreview](ctx, s, dryRun)
	if err != nil {
		return err
	}
	if _, err := s.send(ctx, c.tie(post("workers", c.Worker, "drain"))); err != nil {
		return err
	}
	s.notef("Worker %s takes no more subscribers, and hands over those it has.", c.Worker)
	for _, stranded := range preview.Stopping {
		s.notef("Subscriber %s stops: %s.", stranded.ID, whyStranded(stranded))
	}
	for pauses := progressPauses(); c.Wait; {
		workers, err := fetch[[]wire.Worker](ctx, s, get("workers"))
		if err != nil || !slices.ContainsFunc(workers, func(w wire.Worker) bool { return w.Name == c.Worker && w.Replicas > 0 }) {
			return err
		}
		time.Sleep(pauses.NextBackOff())
	}
	return nil
}

func drainTable(t *table, preview wire.DrainPreview) {
	t.row("SUBSCRIBER", "WOULD")
	for _, stranded := range preview.Stopping {
		t.row(stranded.ID, "stop: "+whyStranded(stranded))
	}
	for _, id := range preview.Moving {
		t.row(id, "move")
	}
	t.row()
	t.field("Plan", preview.Plan)
}

func whyStranded(stranded wire.Stranded) string {
	if len(stranded.Missing) == 0 {
		return "no other worker is active"
	}
	return "another worker would need " + strings.Join(stranded.Missing, ", ")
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
	Object string `arg:"" optional:"" help:"Such as subscribers/orders, or a bare id."`
	Search string `env:"-" placeholder:"WORDS" help:"Only entries that have each word in their object, actor or action."`
	Actor  string `help:"Only this actor's changes."`
	Action string `help:"Only this action, such as update or stop."`
	period
	Limit int `default:"50" help:"The most entries to list; 0 lists all."`
}

func (c *auditCommand) Run(ctx context.Context, s *Session) error {
	search := c.narrow(get("audit")).with("object", c.Object).with("actor", c.Actor).with("action", c.Action).with("search", c.Search)
	answer, err := s.sendPaged(ctx, search, c.Limit)
	if err != nil {
		return err
	}
	return show(s, answer, func(t *table, entries []wire.AuditEntry) {
		t.row("ID", "TIME", "ACTOR", "ACTION", "OBJECT", "CHANGED")
		for _, entry := range entries {
			t.row(number(entry.ID), clock(entry.Time), entry.Actor, entry.Action, entry.Object, changedPaths(entry.Differences))
		}
	})
}
