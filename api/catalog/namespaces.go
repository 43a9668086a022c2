package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"subfleet/api/auth"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/spec"
)

// KindNamespace is the kind of a namespace in changes.
const KindNamespace = "namespace"

// unnamed addresses an object of the request's namespace that brings its own id.
func unnamed(ctx context.Context) string { return spec.FullID(auth.NamespaceOf(ctx), "") }

func readNamespace(ctx context.Context, read func(context.Context, string) (db.Namespace, error), id string) (db.Namespace, *spec.Namespace, error) {
	row, err := read(ctx, id)
	if errors.Is(err, pgx.ErrNoRows) {
		err = notFound(KindNamespace, id)
	}
	if err != nil {
		return row, nil, err
	}
	namespace, err := spec.StoredNamespace(row.Document)
	return row, namespace, err
}

// findNamespaces reads all, or only one if that is named and exists.
func findNamespaces(ctx context.Context, q *db.Queries, only string) ([]*spec.Namespace, error) {
	if only != "" {
		_, namespace, err := readNamespace(ctx, q.ReadNamespace, only)
		if _, missing := errors.AsType[*Error](err); missing {
			return nil, nil
		}
		return []*spec.Namespace{namespace}, err
	}
	rows, err := q.ListNamespaces(ctx)
	namespaces := make([]*spec.Namespace, len(rows))
	for i, row := range rows {
		if namespaces[i], err = spec.StoredNamespace(row.Document); err != nil {
			return nil, err
		}
	}
	return namespaces, err
}

// Roles implements rest.Roles.
func (c *Catalog) Roles(ctx context.Context, caller auth.Caller, only string) (map[string]auth.Role, error) {
	namespaces, err := findNamespaces(ctx, db.New(c.pool), only)
	if err != nil {
		return nil, err
	}
	roles := map[string]auth.Role{}
	for _, namespace := range namespaces {
		if role := caller.RoleIn(namespace); role != "" {
			roles[namespace.ID] = role
		}
	}
	return roles, nil
}

// Namespaces lists those in which the caller has a role.
func (c *Catalog) Namespaces(ctx context.Context) ([]wire.Namespace, error) {
	q, caller := db.New(c.pool), auth.CallerOf(ctx)
	namespaces, err := findNamespaces(ctx, q, "")
	if err != nil {
		return nil, err
	}
	if caller.Has(auth.Viewer) {
		namespaces = slices.Insert(namespaces, 0, &spec.Namespace{ID: spec.DefaultNamespace})
	}
	return withUsage(ctx, q, slices.DeleteFunc(namespaces, func(n *spec.Namespace) bool { return caller.RoleIn(n) == "" })...)
}

// Namespace reads one, with its revision.
func (c *Catalog) Namespace(ctx context.Context, id string) (_ wire.Namespace, revision int64, err error) {
	q, row, namespace := db.New(c.pool), db.Namespace{}, &spec.Namespace{ID: id}
	if id != spec.DefaultNamespace {
		if row, namespace, err = readNamespace(ctx, q.ReadNamespace, id); err != nil {
			return wire.Namespace{}, 0, err
		}
	}
	shown, err := withUsage(ctx, q, namespace)
	return shown[0], row.Revision, err
}

func withUsage(ctx context.Context, q *db.Queries, namespaces ...*spec.Namespace) ([]wire.Namespace, error) {
	ids := make([]string, len(namespaces))
	for i, namespace := range namespaces {
		ids[i] = namespace.ID
	}
	rows, err := q.CountNamespaceUsage(ctx, ids)
	usage := map[string]wire.Usage{}
	for _, row := range rows {
		usage[row.ID] = wire.Usage{Subscribers: row.Subscribers, Replicas: row.Replicas}
	}
	shown := make([]wire.Namespace, len(namespaces))
	for i, namespace := range namespaces {
		shown[i] = wire.Namespace{Namespace: *namespace, Usage: usage[namespace.ID]}
	}
	return shown, err
}

// checkLimits refuses only growth, so that a namespace over a lowered limit can
// still be edited. Its lock keeps other edits from growing it meanwhile.
func (e *edit) checkLimits(ctx context.Context) error {
	if e.confinement == nil || e.growth.Subscribers <= 0 && e.growth.Replicas <= 0 {
		return nil
	}
	found, err := withUsage(ctx, e.q, e.confinement.Namespace)
	if err != nil {
		return err
	}
	check := func(what string, limit *int64, used, growth int64) error {
		if limit != nil && growth > 0 && used+growth > *limit {
			return refuse(Conflict, "this would give %s %d %s, and its limit is %d; a fleet ADMIN can raise limits.%[3]s",
				named(KindNamespace, e.namespace), used+growth, what, *limit)
		}
		return nil
	}
	limits, usage := found[0].Limits, found[0].Usage
	return cmp.Or(
		check("subscribers", limits.Subscribers, usage.Subscribers, e.growth.Subscribers),
		check("replicas", limits.Replicas, usage.Replicas, e.growth.Replicas),
	)
}

// PutNamespace creates or replaces one from the JSON in body.
func (c *Catalog) PutNamespace(ctx context.Context, actor, id string, body []byte, ifMatch Precondition) (created bool, err error) {
	given, err := spec.ParseNamespace(body, id)
	if err != nil {
		return false, invalid("the namespace", err)
	}
	err = c.write(ctx, actor, alone, func(e *edit) error {
		row, err := e.q.ReadNamespace(ctx, id)
		if created = errors.Is(err, pgx.ErrNoRows); err != nil && !created {
			return err
		}
		if err := ifMatch.check(KindNamespace, id, row.Revision); err != nil {
			return err
		}
		_, err = e.putNamespace(ctx, given)
		return err
	})
	return created, err
}

func (e *edit) putNamespace(ctx context.Context, given *spec.Namespace) (changed bool, err error) {
	former, err := findNamespaces(ctx, e.q, given.ID)
	if err != nil {
		return false, err
	}
	change := wire.Change{Kind: KindNamespace, ID: given.ID, Action: wire.Create}
	var before json.RawMessage
	var needs []spec.Need
	if len(former) > 0 {
		if change.Differences = spec.TypedDifferences(former[0], given); len(change.Differences) == 0 {
			return false, nil
		}
		change.Action, before = wire.Update, toJSON(former[0])
		needs = concernedNeeds(former[0], given)
		if change.Reaches, err = e.startedThatNeed(ctx, given.ID, needs); err != nil {
			return false, err
		}
	}
	e.record(change, before, toJSON(given))
	e.later(func(ctx context.Context) error {
		return e.q.PutNamespace(ctx, db.PutNamespaceParams{ID: given.ID, Document: toJSON(given)})
	})
	// This comes second, since a restart takes the new workerSelector from the row.
	e.later(func(ctx context.Context) error { return e.restartThoseThatNeed(ctx, given.ID, needs) })
	return true, nil
}

// concernedNeeds select the subscribers that must restart for a change of what is
// allowed to reach them, since a worker reads that as it starts one.
func concernedNeeds(before, after *spec.Namespace) (needs []spec.Need) {
	former, next := before.Allow, after.Allow
	if !slices.Equal(former.Destinations, next.Destinations) || !maps.Equal(before.WorkerSelector, after.WorkerSelector) {
		return []spec.Need{spec.NeedNamespaces}
	}
	if !slices.Equal(former.BusTopics, next.BusTopics) {
		needs = append(needs, spec.NeedFactory+"bus")
	}
	removed := func(prefix string, former, next []string) {
		for _, name := range former {
			if !slices.Contains(next, name) {
				needs = append(needs, prefix+name)
			}
		}
	}
	removed(spec.NeedProgram, former.Programs, next.Programs)
	removed(spec.NeedPool, former.SQLPools, next.SQLPools)
	return needs
}

func (e *edit) startedThatNeed(ctx context.Context, namespace string, needs []spec.Need) (started []string, err error) {
	ids, err := e.q.ListSubscribersThatNeed(ctx, db.ListSubscribersThatNeedParams{Namespace: namespace, Needs: needs})
	if err != nil {
		return nil, err
	}
	rows, err := e.q.ReadSubscribers(ctx, ids)
	for _, row := range rows {
		if row.Started {
			started = append(started, spec.NameIn(namespace, row.ID))
		}
	}
	slices.Sort(started)
	return started, err
}

// restartThoseThatNeed takes the stopped ones too, since one may be starting just now.
func (e *edit) restartThoseThatNeed(ctx context.Context, namespace string, needs []spec.Need) error {
	ids, err := e.q.ListSubscribersThatNeed(ctx, db.ListSubscribersThatNeedParams{Namespace: namespace, Needs: needs})
	if err != nil || len(ids) == 0 {
		return err
	}
	if _, err := e.q.LockSubscribers(ctx, ids); err != nil {
		return err
	}
	if err := e.q.LockClaims(ctx, ids); err != nil {
		return err
	}
	return e.q.RestartSubscribers(ctx, ids)
}

// planNamespaces neither prunes a namespace nor makes it part of a set.
func (r *importRun) planNamespaces(ctx context.Context) error {
	for _, entry := range r.file.Namespaces {
		if changed, err := r.putNamespace(ctx, entry.Value); err != nil {
			return err
		} else if !changed {
			r.unchanged++
		}
	}
	return nil
}

func (e *edit) exportNamespaces(ctx context.Context) (documents []json.RawMessage, err error) {
	rows, err := e.q.ListNamespaces(ctx)
	for _, row := range rows {
		documents = append(documents, row.Document)
	}
	return documents, err
}

var errNamespaceBusy = refuse(Conflict, "workers are still stopping its subscribers, or removing their positions; try again when they are done")

// DeleteNamespace removes one that holds nothing. The history of its deleted
// subscribers goes with it, so that a later namespace of that name finds none.
func (c *Catalog) DeleteNamespace(ctx context.Context, actor, id string, ifMatch Precondition) error {
	if id == spec.DefaultNamespace {
		return refuse(WrongState, "the namespace default cannot be deleted")
	}
	return c.writeOnceStopped(ctx, actor, alone, func(e *edit) error {
		row, _, err := readNamespace(ctx, e.q.ReadNamespace, id)
		if err != nil {
			return err
		}
		if err := ifMatch.check(KindNamespace, id, row.Revision); err != nil {
			return err
		}
		if err := e.requireNothingShared(ctx, id); err != nil {
			return err
		}
		deleted, err := e.requireEmpty(ctx, id)
		for _, fullID := range deleted {
			e.later(func(ctx context.Context) error { return e.dropLeftovers(ctx, fullID) })
		}
		e.record(wire.Change{Kind: KindNamespace, ID: id, Action: wire.Delete}, row.Document, nil)
		e.later(func(ctx context.Context) error { return e.q.DeleteNamespace(ctx, id) })
		return err
	})
}

// requireNothingShared keeps a later namespace of the same name from inheriting secrets.
func (e *edit) requireNothingShared(ctx context.Context, namespace string) error {
	rows, err := e.q.ListConfigurations(ctx, spec.DefaultNamespace)
	if err != nil {
		return err
	}
	configurations, err := parseConfigurations(rows)
	if err != nil {
		return err
	}
	maps.DeleteFunc(configurations, func(_ string, c *spec.Configuration) bool { return !c.VisibleIn(namespace) })
	if len(configurations) > 0 {
		return refuse(WrongState, "%s is still in the sharedWith of configurations (%s); take it out first",
			named(KindNamespace, namespace), listIDs(slices.Sorted(maps.Keys(configurations))))
	}
	return nil
}

// requireEmpty returns the full ids of the namespace's deleted subscribers.
func (e *edit) requireEmpty(ctx context.Context, namespace string) (deleted []string, err error) {
	holds := func(what string, fullIDs []string, remedy string) error {
		return refuse(WrongState, "%s still holds %s (%s); %s them first", named(KindNamespace, namespace), what, listIDs(fullIDs), remedy)
	}
	if subscribers, err := e.q.ListSubscriberIDs(ctx, db.ListSubscriberIDsParams{Namespace: namespace}); err != nil {
		return nil, err
	} else if len(subscribers) > 0 {
		return nil, holds("subscribers", subscribers, "delete")
	}
	if configurations, err := e.q.ListConfigurations(ctx, namespace); err != nil {
		return nil, err
	} else if len(configurations) > 0 {
		fullIDs := make([]string, len(configurations))
		for i, row := range configurations {
			fullIDs[i] = row.ID
		}
		return nil, holds("configurations", fullIDs, "delete")
	}
	if busy, err := e.q.NamespaceIsBusy(ctx, namespace); err != nil {
		return nil, err
	} else if busy {
		return nil, errNamespaceBusy
	}
	rows, err := e.q.ListDeletedSubscribersOfNamespace(ctx, namespace)
	var withMessages []string
	for _, row := range rows {
		if deleted = append(deleted, row.ID); row.HasMessages {
			withMessages = append(withMessages, row.ID)
		}
	}
	if len(withMessages) > 0 {
		return nil, holds("the dead letters or parked messages of deleted subscribers", withMessages, "purge")
	}
	return deleted, err
}
