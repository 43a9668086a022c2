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

// edit gathers the writes of one transaction, so that each kind is one statement.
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
		starts:  db.SetSubscribersStartedParams{Started: true},
		changes: []wire.Change{}, audits: db.AuditChangesParams{Actor: db.CleanText(actor)},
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

func (e *edit) runFollowUps(ctx context.Context) error {
	for _, statement := range e.followUps {
		if err := statement(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (e *edit) record(change wire.Change, before, after json.RawMessage) {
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

// flush writes in the order that the foreign keys ask for.
func (e *edit) flush(ctx context.Context) error {
	// One subscriber alone has nobody to be tried out on.
	if first := slices.Index(e.edited.Effects, effectRoll); first >= 0 && !slices.Contains(e.edited.Effects[first+1:], effectRoll) {
		e.edited.Effects[first] = effectNow
	}
	set, written := e.created.ImportSet, slices.Concat(e.deletedSubscribers, e.created.Ids, e.edited.Ids, e.starts.Ids, e.stops.Ids, e.pauses.Ids)
	for _, statement := range []struct {
		rows int
		run  func() error
	}{
		// Each statement's trigger locks claims, so all are taken first, in the order that workers keep too.
		{len(written), func() error { return e.q.LockClaims(ctx, written) }},
		{len(e.putConfigurations.Ids) + len(e.created.Ids) + len(e.edited.Ids), func() error { return e.q.NameActor(ctx, e.audits.Actor) }},
		{len(e.putConfigurations.Ids), func() error { return e.q.PutConfigurations(ctx, e.putConfigurations) }},
		{len(e.deletedSubscribers), func() error { return e.q.DeleteSubscribers(ctx, e.deletedSubscribers) }},
		{len(e.created.Ids), func() error { return e.insertSubscribers(ctx) }},
		{len(e.edited.Ids), func() error { return e.q.EditSubscribers(ctx, e.edited) }},
		{len(e.starts.Ids), func() error { return e.q.SetSubscribersStarted(ctx, e.starts) }},
		{len(e.stops.Ids), func() error { return e.q.SetSubscribersStarted(ctx, e.stops) }},
		{len(e.pauses.Ids), func() error { return e.q.SetSubscribersStarted(ctx, e.pauses) }},
		{len(e.unreferenced), func() error { return e.q.DeleteReferences(ctx, e.unreferenced) }},
		{len(e.references.SubscriberIds), func() error { return e.q.InsertReferences(ctx, e.references) }},
		{len(e.deletedConfigurations), func() error { return e.q.DeleteConfigurations(ctx, e.deletedConfigurations) }},
		{len(e.adoptedConfigurations), func() error {
			return e.q.AdoptConfigurations(ctx, db.AdoptConfigurationsParams{ImportSet: set, Ids: e.adoptedConfigurations})
		}},
		{len(e.adoptedSubscribers), func() error {
			return e.q.AdoptSubscribers(ctx, db.AdoptSubscribersParams{ImportSet: set, Ids: e.adoptedSubscribers})
		}},
		{len(e.followUps), func() error { return e.runFollowUps(ctx) }},
		{len(e.audits.Actions), func() error { return e.q.AuditChanges(ctx, e.audits) }},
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

// insertSubscribers can clash only for a single one: an import holds the lock alone.
func (e *edit) insertSubscribers(ctx context.Context) error {
	inserted, err := e.q.InsertSubscribers(ctx, e.created)
	if err == nil && inserted < int64(len(e.created.Ids)) {
		return refuse(Conflict, "%s exists already", named(KindSubscriber, e.created.Ids[0]))
	}
	return err
}
