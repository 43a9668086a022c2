package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"subfleet/api/wire"
	"subfleet/spec"
)

type objectArguments struct {
	What []string `arg:"" help:"subscriber (the default) or configuration; then its id."`
}

func (o objectArguments) object() (kind, id string, err error) {
	kind, ids := splitKind(o.What)
	if len(ids) != 1 || kind != subscribers && kind != configurations {
		return "", "", failf(exitInvalid, "name one subscriber, or the word configuration and one id")
	}
	return kind, ids[0], nil
}

type revisionsCommand struct {
	objectArguments
	From int64 `env:"-" placeholder:"N" help:"Show what changed since this revision. Left out, the one before --to."`
	To   int64 `env:"-" placeholder:"N" help:"Show what changed up to this revision. Left out, the present one."`
}

func (c *revisionsCommand) Run(ctx context.Context, s *Session) error {
	kind, id, err := c.object()
	if err != nil {
		return err
	}
	list := get(kind, id, "revisions")
	if c.From == 0 && c.To == 0 {
		return sendAndShow(ctx, s, list, revisionTable)
	}
	if c.To == 0 {
		revisions, err := fetch[[]wire.Revision](ctx, s, list)
		if err != nil || len(revisions) == 0 {
			return err
		}
		c.To = revisions[0].Revision
	}
	read := get(kind, id, "revisions", number(c.To))
	if c.From != 0 {
		read = read.with("from", number(c.From))
	}
	return sendAndShow(ctx, s, read, func(t *table, revision wire.Revision) {
		t.row(fmt.Sprintf("revision %d, by %s at %s", revision.Revision, orDash(revision.Actor), clock(revision.Time)))
		differenceRows(t, revision.Differences)
	})
}

func revisionTable(t *table, revisions []wire.Revision) {
	t.row("REVISION", "TIME", "ACTOR", "CHANGED")
	for _, revision := range revisions {
		t.row(number(revision.Revision), clock(revision.Time), orDash(revision.Actor), changedPaths(revision.Differences))
	}
}

func changedPaths(differences []spec.Difference) string {
	paths := make([]string, len(differences))
	for i, difference := range differences {
		paths[i] = difference.Path
	}
	return orDash(shorten(strings.Join(paths, ", "), 100))
}

type rollbackCommand struct {
	objectArguments
	To      int64 `env:"-" placeholder:"N" help:"The revision to go back to. Left out, the one before the present one."`
	Restart bool  `help:"Allow changes to started subscribers."`
	DryRun  bool  `env:"-" help:"Only list the changes, and who would restart."`
	planFlag
	waitFlags
}

func (c *rollbackCommand) Run(ctx context.Context, s *Session) error {
	kind, id, err := c.object()
	if err != nil {
		return err
	}
	r := c.tie(post(kind, id, "rollback")).withFlag("restart", c.Restart).withFlag("dryRun", c.DryRun)
	if r.body, err = json.Marshal(wire.RollbackRequest{Revision: c.To}); err != nil {
		return err
	}
	c.Wait = c.Wait && !c.DryRun
	return c.sendAndAwait(ctx, s, r)
}
