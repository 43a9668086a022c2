package catalog

import (
	"context"
	"maps"
	"slices"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// passOverUnchanged spares most subscribers of a large file their checking and their
// locks. It returns their full ids. The catalog's lock keeps their documents still.
func (r *importRun) passOverUnchanged(ctx context.Context) (map[string]bool, error) {
	given := make(map[string]*spec.Subscriber, len(r.file.Subscribers))
	for _, entry := range r.file.Subscribers {
		given[entry.Value.ID] = entry.Value
	}
	existing, err := parseRows(r.q.ReadSubscribers(ctx, slices.Collect(maps.Keys(given))))
	unchanged := make(map[string]bool, len(existing))
	for _, former := range existing {
		r.checkStartOnCreation(given[former.ID], former)
		if r.leavesAlone(given[former.ID], former) {
			unchanged[former.ID], r.configs[former.ID] = true, former.row.Config
			r.unchanged++
		}
	}
	return unchanged, err
}

// checkStartOnCreation warns if the file's author seems to expect it to start or stop a subscriber that exists.
func (r *importRun) checkStartOnCreation(given *spec.Subscriber, former stored) {
	if given.Desired != nil || given.StartOnCreation == former.StartOnCreation || given.StartOnCreation == (former.row.Started || former.paused()) {
		return
	}
	stays, desired := "started", "stopped"
	if given.StartOnCreation {
		stays, desired = desired, stays
	}
	r.ineffective = append(r.ineffective, wire.Warning{
		Subscriber: spec.NameIn(r.namespace, former.ID),
		Message:    "it stays " + stays + ", since startOnCreation counts only when it is created; to change that from a file, write desired: " + desired,
	})
}

// lockAffected locks the subscribers that the file may change, that reference a
// touched configuration, or that may be pruned.
func (r *importRun) lockAffected(ctx context.Context, unchanged map[string]bool) ([]stored, error) {
	ids, err := r.q.ListDependents(ctx, slices.Collect(maps.Keys(r.touched)))
	if err != nil {
		return nil, err
	}
	if r.options.Prune {
		inSet, err := r.q.ListSubscriberIDs(ctx, db.ListSubscriberIDsParams{Namespace: r.namespace, ImportSet: r.options.Set})
		if err != nil {
			return nil, err
		}
		ids = append(ids, inSet...)
	}
	for _, entry := range r.file.Subscribers {
		ids = append(ids, entry.Value.ID)
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return unchanged[id] })
	if r.options.DryRun {
		return parseRows(r.q.ReadSubscribers(ctx, ids))
	}
	return r.lockSubscribers(ctx, ids)
}

func (r *importRun) planSubscribers(ctx context.Context) error {
	unchanged, err := r.passOverUnchanged(ctx)
	if err != nil {
		return err
	}
	affected, err := r.lockAffected(ctx, unchanged)
	if err != nil {
		return err
	}
	if err := r.readReferenced(ctx, r.foreignReferences(affected)); err != nil {
		return err
	}
	if len(unchanged) < len(r.file.Subscribers) {
		if err := r.readPause(ctx); err != nil {
			return err
		}
	}
	left := make(map[string]stored, len(affected))
	for _, former := range affected {
		left[former.ID] = former
	}
	for _, entry := range r.file.Subscribers {
		if len(r.problems) >= spec.MaxProblems {
			return nil
		}
		if unchanged[entry.Value.ID] {
			continue
		}
		if err := r.planSubscriber(entry, left[entry.Value.ID]); err != nil {
			return err
		}
		delete(left, entry.Value.ID)
	}
	if len(r.problems) > 0 {
		return nil
	}
	return r.planAbsentFromFile(slices.DeleteFunc(affected, func(former stored) bool {
		_, outside := left[former.ID]
		return !outside || r.callbacks[former.ID]
	}))
}

// readPause finds a pause that still holds subscribers, of the namespace or of the import's set.
func (r *importRun) readPause(ctx context.Context) error {
	sets, err := r.q.ListPausedSets(ctx, r.namespace)
	for _, set := range []string{r.options.Set, ""} {
		if slices.Contains(sets, set) {
			r.pauses.Ending = pauseOf(set)
		}
	}
	return err
}

func (r *importRun) duringPause() bool { return r.pauses.Ending != nil }

// foreignReferences are the configurations of other namespaces that the import needs:
// those shared with this one, and those of the subscribers that its shared ones reach.
func (r *importRun) foreignReferences(affected []stored) (fullIDs []string) {
	for _, entry := range r.file.Subscribers {
		fullIDs = append(fullIDs, entry.Value.References...)
	}
	for _, former := range affected {
		fullIDs = append(fullIDs, former.References...)
	}
	fullIDs = slices.DeleteFunc(fullIDs, func(fullID string) bool { return spec.NamespaceOf(fullID) == r.namespace })
	slices.Sort(fullIDs)
	return slices.Compact(fullIDs)
}

// drifted reports whether a subscriber is not in the state that its file desires. An
// import does not end a pause, so one that is paused counts as started.
func drifted(given *spec.Subscriber, former stored) bool {
	return given.Desired != nil && *given.Desired != (former.row.Started || former.paused())
}

// leavesAlone reports whether the import has nothing to do for a subscriber. One
// that is stopped may no longer fit its namespace, and so is checked.
func (r *importRun) leavesAlone(given *spec.Subscriber, former stored) bool {
	return (r.confinement == nil || former.row.Started) && !drifted(given, former) &&
		(r.options.Set == "" || r.options.Set == orEmpty(former.row.ImportSet)) &&
		!slices.ContainsFunc(given.References, func(fullID string) bool { return r.touched[fullID] }) && given.SameAs(former.Subscriber, r.keys)
}

func (r *importRun) planSubscriber(entry spec.Entry[*spec.Subscriber], former stored) error {
	deduced, problems := r.accept(entry.Value, former.row.Config, false)
	if r.problems = append(r.problems, entry.Locate(problems)...); deduced == nil {
		return nil
	}
	if former.Subscriber == nil {
		r.given = append(r.given, entry.Value.JSON())
		return r.planCreation(deduced)
	}
	drift := drifted(entry.Value, former)
	if drift && !*deduced.Desired {
		r.stop(former, wire.Stop)
		former.row.Started = false
	}
	changed, err := r.editSubscriber(deduced, former, false)
	if changed {
		r.given = append(r.given, entry.Value.JSON())
	}
	if drift && *deduced.Desired && r.duringPause() {
		r.pauseInstead(former.ID)
	} else if drift && *deduced.Desired {
		r.start(former, wire.Start)
	}
	if r.recordMembership(KindSubscriber, former.ID, former.row.ImportSet, changed || drift) {
		r.adoptedSubscribers = append(r.adoptedSubscribers, former.ID)
	}
	return err
}

func (r *importRun) planCreation(deduced *spec.Deduced) error {
	if !deduced.StartOnCreation || !r.duringPause() {
		return r.createSubscriber(deduced)
	}
	deduced.StartOnCreation = false
	err := r.createSubscriber(deduced)
	r.pauseInstead(deduced.ID)
	return err
}

// planAbsentFromFile deals with the subscribers that the file concerns but does not hold.
func (r *importRun) planAbsentFromFile(absent []stored) error {
	var inheriting []stored
	for _, former := range absent {
		// Another namespace may have a set of the same name.
		if spec.NamespaceOf(former.ID) == r.namespace && r.pruned(former.row.ImportSet) {
			r.deleteSubscriber(former)
			continue
		}
		for _, id := range former.References {
			if _, remains := r.configurations[id]; !remains {
				return stillReferenced(id, []string{former.ID})
			}
		}
		inheriting = append(inheriting, former)
	}
	var problems setting.Problems
	err := r.reinherit(inheriting, &problems)
	r.problems = append(r.problems, problems...)
	return err
}
