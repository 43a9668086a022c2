package catalog

import (
	"context"
	"encoding/json"
	"slices"

	"subfleet/api/auth"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// maxEditBytes stops a large configuration from being multiplied by a large
// number of subscribers until memory runs out.
const maxEditBytes = 256 << 20

// edit plans the writes of one transaction.
type edit struct {
	q         *db.Queries
	keys      *spec.Keyring
	namespace string
	// confinement is nil in the default namespace, and for an edit that is unlocked.
	confinement *spec.Confinement
	// growth is what the edit adds to the namespace.
	growth wire.Usage

	// configurations are those read so far, as they will be after the edit.
	configurations map[string]*spec.Configuration
	// configs are the deduced configs of the subscribers that it accepted, and nil for those it deletes.
	configs     map[string]json.RawMessage
	changes     []wire.Change
	configBytes int

	// rolling counts the subscribers that are left to a rolling edit, and rollout is its number.
	rolling int
	rollout int64
	// preview means that nothing is to be written.
	preview bool
	// undoing makes the first change a rollback. An object's own change comes before those that it causes.
	undoing bool
	writes
}

// blind reports whether the caller must learn nothing about secrets.
func blind(ctx context.Context) bool {
	caller := auth.CallerOf(ctx)
	return caller.Has(auth.Viewer) && !caller.Has(auth.Admin)
}

func newEdit(ctx context.Context, q *db.Queries, keys *spec.Keyring, actor string) *edit {
	if blind(ctx) {
		keys = keys.Blind()
	}
	return &edit{
		namespace: auth.NamespaceOf(ctx), q: q, keys: keys, configurations: map[string]*spec.Configuration{}, configs: map[string]json.RawMessage{},
		changes: []wire.Change{}, writes: noWrites(db.CleanText(actor)),
	}
}

func (e *edit) audit(action, object string, before, after json.RawMessage, differences ...spec.Difference) {
	var listed json.RawMessage
	if len(differences) > 0 {
		listed = toJSON(differences)
	}
	a := &e.audits
	a.Actions, a.Objects = append(a.Actions, action), append(a.Objects, object)
	a.Befores, a.Afters, a.Differences = append(a.Befores, before), append(a.Afters, after), append(a.Differences, listed)
}

func (e *edit) later(statement func(context.Context) error) {
	e.followUps = append(e.followUps, statement)
}

func (e *edit) record(change wire.Change, before, after json.RawMessage) {
	if e.undoing && len(e.changes) == 0 {
		change.Action = wire.Rollback
	}
	e.audit(string(change.Action), change.Kind+"s/"+change.ID, before, after, change.Differences...)
	if change.Kind == KindSubscriber || change.Kind == KindConfiguration {
		change.ID = spec.NameIn(e.namespace, change.ID)
	}
	e.changes = append(e.changes, change)
}

// readReferenced adds the configurations with these ids to those read so far.
func (e *edit) readReferenced(ctx context.Context, ids []string) error {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { _, known := e.configurations[id]; return known })
	if len(ids) == 0 {
		return nil
	}
	rows, err := e.q.ReadConfigurations(ctx, ids)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if e.configurations[row.ID], err = parseConfiguration(row); err != nil {
			return err
		}
	}
	return nil
}

// putConfiguration creates given, or replaces former with it if they differ.
func (e *edit) putConfiguration(given, former *spec.Configuration) (changed bool, problems setting.Problems) {
	accepted, problems := given.Accept(former, e.keys)
	if len(problems) > 0 {
		e.configurations[given.ID] = nil
		return false, problems
	}
	e.configurations[given.ID] = accepted
	change := wire.Change{Kind: KindConfiguration, ID: given.ID, Action: wire.Create}
	var before json.RawMessage
	if former != nil {
		if change.Differences = accepted.Differences(former); len(change.Differences) == 0 {
			return false, nil
		}
		change.Action, before = wire.Update, former.Masked()
	}
	put := &e.putConfigurations
	put.Ids, put.Documents = append(put.Ids, given.ID), append(put.Documents, accepted.JSON())
	e.record(change, before, accepted.Masked())
	return true, nil
}

func (e *edit) deleteConfiguration(former *spec.Configuration) {
	delete(e.configurations, former.ID)
	e.deletedConfigurations = append(e.deletedConfigurations, former.ID)
	e.record(wire.Change{Kind: KindConfiguration, ID: former.ID, Action: wire.Delete}, former.Masked(), nil)
}

func (e *edit) acceptOptions(formerConfig json.RawMessage, dropInherited bool) spec.AcceptOptions {
	return spec.AcceptOptions{
		Configurations: e.configurations, FormerConfig: formerConfig, DropInherited: dropInherited, Keys: e.keys, Confinement: e.confinement,
	}
}

func (e *edit) accept(given *spec.Subscriber, formerConfig json.RawMessage, dropInherited bool) (*spec.Deduced, setting.Problems) {
	deduced, problems := given.Accept(e.acceptOptions(formerConfig, dropInherited))
	if deduced != nil {
		e.configs[deduced.ID] = deduced.Config
	}
	return deduced, problems
}

func (e *edit) checkTotalSize(deduced *spec.Deduced) error {
	if e.configBytes += len(deduced.Config); e.configBytes > maxEditBytes {
		return refuse(Invalid, "the merged configs of the subscribers that this changes come to more than %s; change fewer at once",
			setting.ByteSize(maxEditBytes))
	}
	return nil
}

func (e *edit) createSubscriber(deduced *spec.Deduced) error {
	e.growth.Subscribers, e.growth.Replicas = e.growth.Subscribers+1, e.growth.Replicas+int64(deduced.Replicas)
	c := &e.created
	c.Ids, c.Documents = append(c.Ids, deduced.ID), append(c.Documents, deduced.JSON())
	c.Configs, c.Needs = append(c.Configs, deduced.Config), append(c.Needs, toJSON(deduced.Needs))
	c.Replicas, c.Started = append(c.Replicas, replicasOf(deduced)), append(c.Started, deduced.StartOnCreation)
	e.reference(deduced)
	e.record(wire.Change{Kind: KindSubscriber, ID: deduced.ID, Action: wire.Create, Starts: deduced.StartOnCreation}, nil, deduced.Masked(nil))
	return e.checkTotalSize(deduced)
}

func replicasOf(deduced *spec.Deduced) int32 {
	return int32(deduced.Replicas) // Validation bounds it.
}

func (e *edit) reference(deduced *spec.Deduced) {
	r := &e.references
	for _, id := range deduced.References {
		r.SubscriberIds, r.ConfigurationIds = append(r.SubscriberIds, deduced.ID), append(r.ConfigurationIds, id)
	}
}

func (e *edit) deleteSubscriber(former stored) {
	e.growth.Subscribers, e.growth.Replicas = e.growth.Subscribers-1, e.growth.Replicas-int64(former.row.Replicas)
	e.deletedSubscribers, e.configs[former.ID] = append(e.deletedSubscribers, former.ID), nil
	e.record(wire.Change{Kind: KindSubscriber, ID: former.ID, Action: wire.Delete, Restart: former.row.Started}, former.Masked(nil), nil)
}
