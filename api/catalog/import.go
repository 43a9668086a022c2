package catalog

import (
	"cmp"
	"context"
	"slices"

	"subfleet/api/wire"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// ImportOptions qualify an import.
type ImportOptions struct {
	// DryRun reports the changes without making them, also those that would
	// need Restart.
	DryRun bool
	// Set makes the file's objects part of the set with this name.
	Set string
	// Prune deletes the objects of Set that the file no longer holds.
	Prune bool
	// Restart allows started subscribers to be restarted, or pruned.
	Restart bool
}

// Import makes the catalog hold what a YAML or JSON file does: all or nothing.
func (c *Catalog) Import(ctx context.Context, actor string, data []byte, options ImportOptions) (report wire.Report, err error) {
	var problems setting.Problems
	if checkSet(options.Set, &problems); options.Prune && options.Set == "" {
		problems.Add("prune", "needs a set, since it removes only what that set imported")
	}
	if len(problems) > 0 {
		return report, invalid("the import", problems)
	}
	file, err := spec.ParseFile(data)
	if err != nil {
		return report, invalid("the file", err)
	}
	if err := c.hashPasswords(ctx, file); err != nil {
		return report, err
	}
	take := alone
	if options.DryRun {
		take = shared
	}
	err = c.write(ctx, actor, take, func(e *edit) error {
		e.dryRun, e.created.ImportSet = options.DryRun, options.Set
		run := importRun{edit: e, file: file, options: options, problems: slices.Clone(file.Problems)}
		for _, section := range []func(context.Context) error{run.planConfigurations, run.planBus, run.planSubscribers} {
			if err := section(ctx); err != nil {
				return err
			}
		}
		if report, err = run.buildReport(); err != nil {
			return err
		}
		report.Warnings, err = e.warnings(ctx)
		return err
	})
	return report, err
}

// importRun plans one import, a section of the file at a time.
type importRun struct {
	*edit
	file     *spec.File
	options  ImportOptions
	problems setting.Problems
	// touched are the configurations that change or go.
	touched   []string
	unchanged int
	// callbacks are the subscribers that the bus section has dealt with.
	callbacks map[string]bool
}

// recordMembership ends the planning of one of the file's objects, and reports whether it
// must be moved to the import's set.
func (r *importRun) recordMembership(kind, id string, formerSet *string, changed bool) (adopt bool) {
	adopt = r.options.Set != "" && r.options.Set != orEmpty(formerSet)
	switch {
	case changed:
	case adopt:
		before, after := toJSON(formerSet), toJSON(r.options.Set)
		r.record(wire.Change{Kind: kind, ID: id, Action: wire.Adopt, Differences: []spec.Difference{{Path: "set", Before: before, After: after}}},
			toJSON(map[string]*string{"set": formerSet}), toJSON(map[string]string{"set": r.options.Set}))
	default:
		r.unchanged++
	}
	return adopt
}

func (r *importRun) pruned(set *string) bool { return r.options.Prune && orEmpty(set) == r.options.Set }

func (r *importRun) planConfigurations(ctx context.Context) error {
	rows, err := r.q.ListConfigurations(ctx)
	if err != nil {
		return err
	}
	if r.configurations, err = parseConfigurations(rows); err != nil {
		return err
	}
	sets := map[string]*string{}
	for _, row := range rows {
		sets[row.ID] = row.ImportSet
	}
	for _, entry := range r.file.Configurations {
		id := entry.Value.ID
		changed, problems := r.putConfiguration(entry.Value, r.configurations[id])
		r.problems = append(r.problems, entry.Locate(problems)...)
		if changed {
			r.touched = append(r.touched, id)
		}
		if r.recordMembership(KindConfiguration, id, sets[id], changed) {
			r.adoptedConfigurations = append(r.adoptedConfigurations, id)
		}
		delete(sets, id)
	}
	for _, row := range rows {
		if r.pruned(sets[row.ID]) {
			r.touched = append(r.touched, row.ID)
			r.deleteConfiguration(r.configurations[row.ID])
		}
	}
	return nil
}

// lockAffected locks the subscribers that the file holds, that reference a
// touched configuration, or that may be pruned.
func (r *importRun) lockAffected(ctx context.Context) ([]stored, error) {
	ids, err := r.q.ListDependents(ctx, r.touched)
	if err != nil {
		return nil, err
	}
	if r.options.Prune {
		inSet, err := r.q.ListSubscriberIDs(ctx, r.options.Set)
		if err != nil {
			return nil, err
		}
		ids = append(ids, inSet...)
	}
	for _, entry := range r.file.Subscribers {
		ids = append(ids, entry.Value.ID)
	}
	if r.dryRun {
		return parseRows(r.q.ReadSubscribers(ctx, ids))
	}
	return r.lockSubscribers(ctx, ids)
}

func (r *importRun) planSubscribers(ctx context.Context) error {
	affected, err := r.lockAffected(ctx)
	if err != nil {
		return err
	}
	left := make(map[string]stored, len(affected))
	for _, former := range affected {
		left[former.ID] = former
	}
	for _, entry := range r.file.Subscribers {
		if len(r.problems) >= spec.MaxProblems {
			return nil
		}
		if err := r.planSubscriber(entry, left[entry.Value.ID]); err != nil {
			return err
		}
		delete(left, entry.Value.ID)
	}
	if len(r.problems) > 0 {
		return nil
	}
	for _, former := range affected {
		if _, outside := left[former.ID]; outside && !r.callbacks[former.ID] && len(r.problems) < spec.MaxProblems {
			if err := r.planAbsentFromFile(former); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *importRun) planSubscriber(entry spec.Entry[*spec.Subscriber], former stored) error {
	deduced, problems := r.accept(entry.Value, former.row.Config, false)
	if r.problems = append(r.problems, entry.Locate(problems)...); deduced == nil {
		return nil
	}
	if former.Subscriber == nil {
		return r.createSubscriber(deduced)
	}
	changed, err := r.editSubscriber(deduced, former, false)
	if r.recordMembership(KindSubscriber, former.ID, former.row.ImportSet, changed) {
		r.adoptedSubscribers = append(r.adoptedSubscribers, former.ID)
	}
	return err
}

// planAbsentFromFile deals with a subscriber that the file concerns but does not hold.
func (r *importRun) planAbsentFromFile(former stored) error {
	if r.pruned(former.row.ImportSet) {
		r.deleteSubscriber(former)
		return nil
	}
	for _, id := range former.References {
		if _, remains := r.configurations[id]; !remains {
			return stillReferenced(id, []string{former.ID})
		}
	}
	problems, err := r.reinherit(former)
	r.problems = append(r.problems, problems...)
	return err
}

func (r *importRun) buildReport() (wire.Report, error) {
	if len(r.problems) > 0 {
		slices.SortStableFunc(r.problems, func(a, b setting.Problem) int { return cmp.Compare(a.Line, b.Line) })
		return wire.Report{}, invalid("the file", r.problems)
	}
	var started []string
	for _, change := range r.changes {
		if change.Restart {
			started = append(started, change.ID)
		}
	}
	if len(started) > 0 && !r.options.Restart && !r.dryRun {
		return wire.Report{}, refuse(WrongState, "the import changes started subscribers (%s); stop them, or ask for restart=true (--restart on the command line)", listIDs(started))
	}
	return wire.Report{DryRun: r.dryRun, Changes: r.changes, Unchanged: r.unchanged, NeedsRestart: len(started) > 0}, nil
}
