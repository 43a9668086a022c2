package catalog

import (
	"encoding/json"
	"slices"

	"subfleet/api/wire"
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
	if r.effect == effectRoll {
		e.rolling++
	}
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
