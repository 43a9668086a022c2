package catalog

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/spec"
)

// revisions are those that are kept of one object, newest first.
type revisions []db.DocumentRevision

func readRevisions(ctx context.Context, q *db.Queries, kind, id string) (revisions, error) {
	kept, err := q.ListRevisions(ctx, db.ListRevisionsParams{Kind: kind, ObjectID: id})
	if err == nil && len(kept) == 0 {
		err = notFound(kind, id)
	}
	return kept, err
}

func (r revisions) find(number int64) (db.DocumentRevision, error) {
	if i := slices.IndexFunc(r, func(row db.DocumentRevision) bool { return row.Number == number }); i >= 0 {
		return r[i], nil
	}
	return db.DocumentRevision{}, refuse(NotFound, "%s has no revision %d; those from %d to %d are kept",
		named(r[0].Kind, r[0].ObjectID), number, r[len(r)-1].Number, r[0].Number)
}

// showRevision compares row with former, which may be the same.
func showRevision(row, former db.DocumentRevision) (wire.Revision, error) {
	shown := wire.Revision{Revision: row.Number, Time: row.CreatedAt, Actor: row.Actor}
	if row.Kind == KindSubscriber {
		after, afterErr := spec.StoredSubscriber(row.Document)
		before, beforeErr := spec.StoredSubscriber(former.Document)
		if err := errors.Join(afterErr, beforeErr); err != nil {
			return shown, err
		}
		shown.Document, shown.Differences = after.Masked(nil), after.Differences(before)
		return shown, nil
	}
	after, afterErr := spec.StoredConfiguration(row.Document)
	before, beforeErr := spec.StoredConfiguration(former.Document)
	if err := errors.Join(afterErr, beforeErr); err != nil {
		return shown, err
	}
	shown.Document, shown.Differences = after.Masked(), after.Differences(before)
	return shown, nil
}

// Revisions lists those of a subscriber or configuration, newest first, each
// compared with the one before.
func (c *Catalog) Revisions(ctx context.Context, kind, id string) ([]wire.Revision, error) {
	kept, err := readRevisions(ctx, db.New(c.pool), kind, id)
	shown := make([]wire.Revision, len(kept))
	for i, row := range kept {
		if shown[i], err = showRevision(row, kept[min(i+1, len(kept)-1)]); err != nil {
			return nil, err
		}
	}
	return shown, err
}

// Revision reads one, compared with the revision from or, for 0, with the one before.
func (c *Catalog) Revision(ctx context.Context, kind, id string, number, from int64) (wire.Revision, error) {
	kept, err := readRevisions(ctx, db.New(c.pool), kind, id)
	if err != nil {
		return wire.Revision{}, err
	}
	row, err := kept.find(number)
	if err != nil {
		return wire.Revision{}, err
	}
	if from == 0 {
		from = max(number-1, kept[len(kept)-1].Number)
	}
	former, err := kept.find(from)
	if err != nil {
		return wire.Revision{}, err
	}
	return showRevision(row, former)
}

// RollbackOptions qualify a rollback.
type RollbackOptions struct {
	UpdateOptions
	// DryRun reports the changes without making them, also those that would need Restart.
	DryRun bool
	// Plan is that of a dry run. If it is given, the rollback makes just those changes, or none.
	Plan string
}

// Rollback edits an object to what it was at a revision or, for 0, before its
// last edit. That makes a new revision.
func (c *Catalog) Rollback(ctx context.Context, actor, kind, id string, number int64, options RollbackOptions) (report wire.Report, err error) {
	// The lock keeps an edit from coming between the choice of the revision and its use.
	take := alone
	if options.DryRun {
		take, options.Restart = reading, true
	}
	err = c.write(ctx, actor, take, func(e *edit) error {
		kept, err := readRevisions(ctx, e.q, kind, id)
		if err != nil {
			return err
		}
		if number == 0 && len(kept) == 1 {
			return refuse(WrongState, "%s has no earlier revision", named(kind, id))
		}
		target, err := kept.find(cmp.Or(number, kept[0].Number-1))
		if err != nil {
			return err
		}
		e.undoing = true
		if err := e.restore(ctx, target, options.UpdateOptions); err != nil {
			return err
		}
		p := plan{fingerprint: e.keys.Fingerprint(string(toJSON([]any{target.Number, kept[0].Number, e.changes})))}
		if err := p.check("rollback", options.Plan); err != nil {
			return err
		}
		report = wire.Report{Changes: e.changes}
		if options.DryRun {
			report.DryRun, report.Plan = true, p.String()
			report.NeedsRestart = slices.ContainsFunc(e.changes, func(change wire.Change) bool { return change.Restart })
		}
		return nil
	})
	return report, err
}

func (e *edit) restore(ctx context.Context, target db.DocumentRevision, options UpdateOptions) error {
	if target.Kind == KindConfiguration {
		return e.updateConfiguration(ctx, target.ObjectID, target.Document, options)
	}
	former, err := e.lockForUpdate(ctx, target.ObjectID, options)
	if err != nil {
		return err
	}
	return e.updateSubscriber(ctx, former, target.Document, false)
}

// resealRevisions passes over one whose key is gone: nothing can go back to it anyway.
func resealRevisions(ctx context.Context, q *db.Queries, resealer *spec.Resealer) error {
	for after := (db.ListRevisionsAfterParams{}); ; {
		rows, err := q.ListRevisionsAfter(ctx, after)
		if err != nil || len(rows) == 0 {
			return err
		}
		var r db.ResealRevisionsParams
		for _, row := range rows {
			reseal := resealer.Config
			if row.Kind == KindSubscriber {
				reseal = resealer.Subscriber
			}
			if document, changed, _ := reseal(row.Document); changed {
				r.Kinds, r.ObjectIds = append(r.Kinds, row.Kind), append(r.ObjectIds, row.ObjectID)
				r.Numbers, r.Documents = append(r.Numbers, row.Number), append(r.Documents, document)
			}
			after = db.ListRevisionsAfterParams{ObjectID: row.ObjectID, Kind: row.Kind, Number: row.Number}
		}
		if err := q.ResealRevisions(ctx, r); err != nil {
			return err
		}
	}
}
