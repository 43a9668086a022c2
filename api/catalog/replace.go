package catalog

import (
	"encoding/json"
	"slices"

	"github.com/sourcegraph/conc/iter"

	"subfleet/api/wire"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// When an edit reaches the workers; see the query EditSubscribers.
const (
	effectNow      = "now"
	effectRoll     = "roll"
	effectBack     = "back"
	effectCosmetic = "cosmetic"
)

// replacement is what it takes to replace a stored subscriber.
type replacement struct {
	deduced *spec.Deduced
	former  stored
	effect  string
	change  wire.Change
	// before and after are for the audit log.
	before, after json.RawMessage
}

// planReplacement returns nil if deduced does not differ from former, unless force
// asks for a restart. deduced was accepted with the config of former.
func planReplacement(deduced *spec.Deduced, former stored, force bool) *replacement {
	written, merged := deduced.Differences(former.Subscriber), deduced.ConfigChanges()
	if len(written)+len(merged) == 0 && !force {
		return nil
	}
	r := &replacement{deduced: deduced, former: former, effect: effectNow}
	switch {
	case force, !deduced.PlacedAs(former.Subscriber):
	case replicasAfterEdit(deduced, former) != former.row.Replicas && (len(merged) > 0 || former.row.HeldConfig != nil):
	case len(merged) == 0:
		r.effect = effectCosmetic
	case runsAlready(deduced, former.row.HeldConfig):
		r.effect = effectBack
	case len(written) == 0 && former.row.Started:
		r.effect = effectRoll
	}
	restart := former.row.Started && (r.effect == effectNow || r.effect == effectRoll)
	r.change = wire.Change{Kind: KindSubscriber, ID: deduced.ID, Restart: restart, Starts: restart}
	if len(written) == 0 && !force {
		r.change.Action, r.change.Differences = wire.Inherit, merged
		r.before, r.after = deduced.MaskedAround(former.Subscriber)
	} else {
		r.change.Action, r.change.Differences = wire.Update, spec.WithInherited(written, merged)
		r.before, r.after = former.Masked(nil), deduced.Masked(nil)
	}
	return r
}

func runsAlready(deduced *spec.Deduced, heldConfig json.RawMessage) bool {
	if heldConfig == nil {
		return false
	}
	differences, err := deduced.ConfigDifferences(heldConfig)
	return err == nil && len(differences) == 0
}

// editSubscriber replaces former if deduced differs from it. With force it does
// so anyway, and restarts it.
func (e *edit) editSubscriber(deduced *spec.Deduced, former stored, force bool) (changed bool, err error) {
	r := planReplacement(deduced, former, force)
	if r == nil {
		return false, nil
	}
	return true, e.replace(r, deduced.JSON())
}

// replace keeps the stored document if document is nil.
func (e *edit) replace(r *replacement, document json.RawMessage) error {
	e.record(r.change, r.before, r.after)
	deduced, replicas := r.deduced, replicasAfterEdit(r.deduced, r.former)
	e.growth.Replicas += int64(replicas - r.former.row.Replicas)
	d := &e.edited
	d.Ids, d.Documents = append(d.Ids, deduced.ID), append(d.Documents, document)
	d.Configs, d.Needs = append(d.Configs, deduced.Config), append(d.Needs, toJSON(deduced.Needs))
	d.Replicas, d.Effects = append(d.Replicas, replicas), append(d.Effects, r.effect)
	if !slices.Equal(deduced.References, r.former.References) {
		e.unreferenced = append(e.unreferenced, deduced.ID)
		e.reference(deduced)
	}
	return e.checkTotalSize(deduced)
}

// inheritingAtOnce bounds the work that is done before the limits on size and problems are checked.
const inheritingAtOnce = 256

// reinherit deduces subscribers anew, on all cores, since a configuration of theirs changed.
func (e *edit) reinherit(dependents []stored) (problems setting.Problems, err error) {
	type outcome struct {
		deduced     *spec.Deduced
		replacement *replacement
		problems    setting.Problems
	}
	for group := range slices.Chunk(dependents, inheritingAtOnce) {
		outcomes := iter.Map(group, func(former *stored) (o outcome) {
			if o.deduced, o.problems = former.Accept(e.acceptOptions(former.row.Config, false)); o.deduced != nil {
				o.replacement = planReplacement(o.deduced, *former, false)
			}
			return o
		})
		for i, o := range outcomes {
			if problems.Nest("subscribers["+group[i].ID+"]", o.problems); len(problems) >= spec.MaxProblems {
				return problems, nil
			}
			if o.deduced != nil {
				e.configs[o.deduced.ID] = o.deduced.Config
			}
			if o.replacement == nil {
				continue
			}
			var document json.RawMessage
			if o.replacement.change.Action == wire.Update {
				document = o.deduced.JSON()
			}
			if err := e.replace(o.replacement, document); err != nil {
				return nil, err
			}
		}
	}
	return problems, nil
}
