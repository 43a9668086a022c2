package catalog

import (
	"context"
	"encoding/json"
	"slices"

	"subfleet/api/auth"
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
	// TakeOver allows changes to the objects of other sets.
	TakeOver bool
	// Plan is that of a dry run. If it is given, the import makes just those changes, or none.
	Plan string
	// DiscardMore lets the queues that Plan discards hold more messages than it showed.
	DiscardMore bool
}

// Import is ImportBundle for one file.
func (c *Catalog) Import(ctx context.Context, actor string, data []byte, options ImportOptions) (wire.Report, error) {
	return c.ImportBundle(ctx, actor, spec.BundleOf(data), options)
}

// ImportBundle makes the catalog hold what YAML or JSON files do: all or nothing.
func (c *Catalog) ImportBundle(ctx context.Context, actor string, bundle spec.Bundle, options ImportOptions) (report wire.Report, err error) {
	var problems setting.Problems
	if checkSet(options.Set, &problems); options.Prune && options.Set == "" {
		problems.Add("prune", "needs a set, since it removes only what that set imported")
	}
	if len(problems) > 0 {
		return report, invalid("the import", problems)
	}
	file, err := bundle.Parse()
	if err != nil {
		return report, invalid("the file", err)
	}
	file.PlaceIn(auth.NamespaceOf(ctx))
	if err := c.hashPasswords(ctx, file); err != nil {
		return report, err
	}
	take := alone
	if options.DryRun {
		take = reading
	}
	err = c.write(ctx, actor, take, func(e *edit) error {
		e.created.ImportSet = options.Set
		run := importRun{edit: e, file: file, options: options, problems: slices.Clone(file.Problems), touched: map[string]bool{}}
		for _, section := range []func(context.Context) error{run.planNamespaces, run.planConfigurations, run.planBus, run.planSubscribers} {
			if err := section(ctx); err != nil {
				return err
			}
		}
		if report, err = run.buildReport(); err != nil {
			return err
		}
		report.SecretsUncompared = blind(ctx)
		report.Warnings, err = e.warnings(ctx)
		report.Warnings = append(report.Warnings, run.ineffective...)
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
	touched   map[string]bool
	unchanged int
	// callbacks are the subscribers that the bus section has dealt with.
	callbacks map[string]bool
	// given are the documents that change something, with their secrets as the file has them.
	given []json.RawMessage
	// foreign names the objects of other sets that the import changes.
	foreign []string
	// ineffective warns of what the file changes to no effect.
	ineffective []wire.Warning
}

// recordMembership ends the planning of one of the file's objects, and reports whether it
// must be moved to the import's set.
func (r *importRun) recordMembership(kind, id string, formerSet *string, changed bool) (adopt bool) {
	adopt = r.options.Set != "" && r.options.Set != orEmpty(formerSet)
	if formerSet != nil && *formerSet != r.options.Set && (changed || adopt) {
		r.foreign = append(r.foreign, named(kind, id)+" of "+named("the set", *formerSet))
	}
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
	rows, err := r.q.ListConfigurations(ctx, r.namespace)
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
			unknown, err := r.checkSharedWith(ctx, r.configurations[id], r.file.Namespaces)
			if err != nil {
				return err
			}
			r.problems = append(r.problems, entry.Locate(unknown)...)
			r.touched[id], r.given = true, append(r.given, entry.Value.JSON())
		}
		if r.recordMembership(KindConfiguration, id, sets[id], changed) {
			r.adoptedConfigurations = append(r.adoptedConfigurations, id)
		}
		delete(sets, id)
	}
	for _, row := range rows {
		if r.pruned(sets[row.ID]) {
			r.touched[row.ID] = true
			r.deleteConfiguration(r.configurations[row.ID])
		}
	}
	return nil
}

// plan leaves out the values of differences. The audit rows hold those too, and alike for every role.
func (r *importRun) plan() (p plan) {
	changes := slices.Clone(r.changes)
	for i, change := range changes {
		changes[i].Differences, changes[i].Discards = nil, nil
		for _, queue := range change.Discards {
			changes[i].Discards = append(changes[i].Discards, wire.Discard{Topic: queue.Topic})
			if !r.options.DiscardMore || r.options.DryRun {
				p.losses = append(p.losses, queue.Messages)
			}
		}
		for _, difference := range change.Differences {
			changes[i].Differences = append(changes[i].Differences, spec.Difference{Path: difference.Path})
		}
	}
	p.fingerprint = r.keys.Fingerprint(string(toJSON([]any{r.options.Set, changes, r.audits.Befores, r.audits.Afters, r.given})))
	return p
}

func (r *importRun) buildReport() (wire.Report, error) {
	if len(r.problems) > 0 {
		spec.SortProblems(r.problems)
		return wire.Report{}, invalid("the file", r.problems)
	}
	// A dry run that names no set only asks whether the file is valid and what differs.
	if len(r.foreign) > 0 && !r.options.TakeOver && (!r.options.DryRun || r.options.Set != "") {
		return wire.Report{}, refuse(Conflict, "the import changes %s; import into that set, or ask for takeOver=true (--take-over on the command line)", listIDs(r.foreign))
	}
	var plan string
	if r.options.DryRun {
		plan = r.plan().String()
	}
	if r.options.Plan != "" {
		if err := r.plan().check("import", r.options.Plan); err != nil {
			return wire.Report{}, err
		}
	}
	var started []string
	for _, change := range r.changes {
		if change.Restart {
			started = append(started, change.ID)
		}
	}
	if len(started) > 0 && !r.options.Restart && !r.options.DryRun {
		return wire.Report{}, refuse(WrongState, "the import changes started subscribers (%s); stop them, or ask for restart=true (--restart on the command line)", listIDs(started))
	}
	return wire.Report{DryRun: r.options.DryRun, Changes: r.changes, Unchanged: r.unchanged, NeedsRestart: len(started) > 0, Plan: plan}, nil
}
