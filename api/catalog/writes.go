package catalog

import (
	"context"
	"slices"

	"subfleet/db"
)

// writes are the rows that an edit has yet to write, so that each kind is one statement.
type writes struct {
	putConfigurations     db.PutConfigurationsParams
	created               db.InsertSubscribersParams
	edited                db.EditSubscribersParams
	unreferenced          []string
	references            db.InsertReferencesParams
	deletedSubscribers    []string
	deletedConfigurations []string
	adoptedConfigurations []string
	adoptedSubscribers    []string
	// starts and stops hold the subscribers that are started and stopped, and
	// pauses those whose start waits for a resume.
	starts, stops, pauses db.SetSubscribersStartedParams
	audits                db.AuditChangesParams
	// followUps run after the subscribers and configurations are written.
	followUps []func(context.Context) error
}

func noWrites(actor string) writes {
	return writes{starts: db.SetSubscribersStartedParams{Started: true}, audits: db.AuditChangesParams{Actor: actor}}
}

// takeWrites hands over what the edit has gathered so far.
func (e *edit) takeWrites(ctx context.Context) (_ *writes, err error) {
	taken := e.writes
	e.writes = noWrites(taken.audits.Actor)
	// One subscriber alone has nobody to be tried out on.
	if e.rolling == 1 {
		taken.edited.Effects[slices.Index(taken.edited.Effects, effectRoll)] = effectNow
	} else if e.rolling > 1 && e.rollout == 0 {
		e.rollout, err = e.q.NextRollout(ctx)
	}
	taken.edited.Rollout = e.rollout
	return &taken, err
}

// flush writes in the order that the foreign keys ask for.
func (w *writes) flush(ctx context.Context, q *db.Queries) error {
	set, written := w.created.ImportSet, slices.Concat(w.deletedSubscribers, w.created.Ids, w.editedAtOnce(), w.starts.Ids, w.stops.Ids, w.pauses.Ids)
	for _, statement := range []struct {
		rows int
		run  func() error
	}{
		// Each statement's trigger locks claims, so all are taken first, in the order that workers keep too.
		{len(written), func() error { return q.LockClaims(ctx, written) }},
		{len(w.putConfigurations.Ids) + len(w.created.Ids) + len(w.edited.Ids), func() error { return q.NameActor(ctx, w.audits.Actor) }},
		{len(w.putConfigurations.Ids), func() error { return q.PutConfigurations(ctx, w.putConfigurations) }},
		{len(w.deletedSubscribers), func() error { return q.DeleteSubscribers(ctx, w.deletedSubscribers) }},
		{len(w.created.Ids), func() error { return w.insertSubscribers(ctx, q) }},
		{len(w.edited.Ids), func() error { return q.EditSubscribers(ctx, w.edited) }},
		{len(w.starts.Ids), func() error { return q.SetSubscribersStarted(ctx, w.starts) }},
		{len(w.stops.Ids), func() error { return q.SetSubscribersStarted(ctx, w.stops) }},
		{len(w.pauses.Ids), func() error { return q.SetSubscribersStarted(ctx, w.pauses) }},
		{len(w.unreferenced), func() error { return q.DeleteReferences(ctx, w.unreferenced) }},
		{len(w.references.SubscriberIds), func() error { return q.InsertReferences(ctx, w.references) }},
		{len(w.deletedConfigurations), func() error { return q.DeleteConfigurations(ctx, w.deletedConfigurations) }},
		{len(w.adoptedConfigurations), func() error {
			return q.AdoptConfigurations(ctx, db.AdoptConfigurationsParams{ImportSet: set, Ids: w.adoptedConfigurations})
		}},
		{len(w.adoptedSubscribers), func() error {
			return q.AdoptSubscribers(ctx, db.AdoptSubscribersParams{ImportSet: set, Ids: w.adoptedSubscribers})
		}},
		{len(w.followUps), func() error { return w.runFollowUps(ctx) }},
		{len(w.audits.Actions), func() error { return q.AuditChanges(ctx, w.audits) }},
	} {
		if statement.rows == 0 {
			continue
		}
		if err := statement.run(); err != nil {
			return err
		}
	}
	return nil
}

// editedAtOnce leaves out those that roll, whose claims stay as they are, and free for workers to take.
func (w *writes) editedAtOnce() (ids []string) {
	for i, id := range w.edited.Ids {
		if w.edited.Effects[i] != effectRoll {
			ids = append(ids, id)
		}
	}
	return ids
}

// insertSubscribers can clash only for a single one: an import holds the lock alone.
func (w *writes) insertSubscribers(ctx context.Context, q *db.Queries) error {
	inserted, err := q.InsertSubscribers(ctx, w.created)
	if err == nil && inserted < int64(len(w.created.Ids)) {
		return refuse(Conflict, "%s exists already", named(KindSubscriber, w.created.Ids[0]))
	}
	return err
}

func (w *writes) runFollowUps(ctx context.Context) error {
	for _, statement := range w.followUps {
		if err := statement(ctx); err != nil {
			return err
		}
	}
	return nil
}
