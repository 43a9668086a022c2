package catalog

import (
	"context"
	"errors"
	"maps"
	"slices"

	"subfleet/bus"
	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/spec"
)

func (c *Catalog) hashPasswords(ctx context.Context, file *spec.File) error {
	for _, entry := range file.BusClients {
		if client := entry.Value; blind(ctx) {
			// The stored password then stays, so no answer says whether this one is right.
			client.Password, client.PasswordHash, client.SealedPassword = "", "", ""
		}
		file.Problems = append(file.Problems, entry.Locate(spec.OpenPassword(entry.Value, c.keys))...)
		if err := c.hashPassword(ctx, entry.Value); err != nil {
			return err
		}
	}
	return nil
}

// planBus runs after the configurations, which callbacks may reference.
func (r *importRun) planBus(ctx context.Context) error {
	if r.namespace != spec.DefaultNamespace {
		return nil
	}
	for _, entry := range r.file.Subscribers {
		r.problems = append(r.problems, entry.Locate(checkNotCallback(entry.Value.ID))...)
	}
	b, err := r.lockBus(ctx)
	if err != nil {
		return err
	}
	r.callbacks = b.callbacks
	pruned, err := r.planTopics(ctx, b)
	if err != nil {
		return err
	}
	planned, err := r.planClients(ctx, b)
	if err != nil {
		return err
	}
	for _, topic := range pruned {
		if err := b.deleteTopic(ctx, topic, planned); err != nil {
			return err
		}
	}
	return nil
}

// joinSet does for a topic or client what recordMembership does, given the number of changes
// that there were before it was planned, and returns the ids to move to the set.
func (r *importRun) joinSet(joining []string, kind, id string, formerSet *string, changesBefore int) []string {
	if r.recordMembership(kind, id, formerSet, len(r.changes) > changesBefore) {
		return append(joining, id)
	}
	return joining
}

func (r *importRun) planTopics(ctx context.Context, b *BusEdit) (pruned []bus.Topic, err error) {
	rows, err := b.Topics(ctx)
	if err != nil {
		return nil, err
	}
	sets := map[string]*string{}
	for _, row := range rows {
		sets[row.ID] = row.ImportSet
	}
	var joining []string
	for _, entry := range r.file.BusTopics {
		id, before := entry.Value.ID, len(r.changes)
		if err := b.PutTopic(ctx, *entry.Value); err != nil {
			return nil, err
		}
		joining = r.joinSet(joining, KindBusTopic, id, sets[id], before)
		delete(sets, id)
	}
	b.e.later(func(ctx context.Context) error {
		return r.q.AssignBusTopics(ctx, db.AssignBusTopicsParams{ImportSet: r.options.Set, Ids: joining})
	})
	for _, row := range rows {
		if r.pruned(sets[row.ID]) {
			pruned, b.topics[row.ID] = append(pruned, showTopic(row)), nil
		}
	}
	return pruned, nil
}

// planClients returns the clients that it has replaced or deleted.
func (r *importRun) planClients(ctx context.Context, b *BusEdit) (planned map[string]bool, err error) {
	if len(r.file.BusClients) == 0 && !r.options.Prune {
		return nil, nil
	}
	clients, err := readClients(ctx, r.q, "")
	if err != nil {
		return nil, err
	}
	left, planned := map[string]storedClient{}, map[string]bool{}
	for _, client := range clients {
		left[client.ID] = client
	}
	var joining []string
	for _, entry := range r.file.BusClients {
		id, before := entry.Value.ID, len(r.changes)
		var former *bus.Client
		if client, exists := left[id]; exists {
			former = &client.Client
		}
		if former != nil && blind(ctx) && spec.HostsOnly.URL(entry.Value.Address) == spec.HostsOnly.URL(former.Address) {
			entry.Value.Address = former.Address
		}
		err := b.putClient(ctx, keepingPassword(*entry.Value, former), former)
		if problems, atFault := errors.AsType[setting.Problems](err); atFault {
			r.problems = append(r.problems, entry.Locate(problems)...)
		} else if err != nil {
			return nil, err
		}
		joining, planned[id] = r.joinSet(joining, KindBusClient, id, left[id].set, before), true
		delete(left, id)
	}
	b.e.later(func(ctx context.Context) error {
		return r.q.AssignBusClients(ctx, db.AssignBusClientsParams{ImportSet: r.options.Set, Ids: joining})
	})
	for _, id := range slices.Sorted(maps.Keys(left)) {
		if r.pruned(left[id].set) {
			planned[id] = true
			if err := b.deleteClient(ctx, left[id].Client); err != nil {
				return nil, err
			}
		}
	}
	return planned, nil
}

func (e *edit) exportBus(ctx context.Context, set string) (section spec.BusSection, err error) {
	if _, err := e.lockBus(ctx); err != nil {
		return section, err
	}
	topics, err := e.q.ListBusTopics(ctx)
	if err != nil {
		return section, err
	}
	for _, row := range topics {
		if set == "" || set == orEmpty(row.ImportSet) {
			section.Topics = append(section.Topics, showTopic(row))
		}
	}
	clients, err := readClients(ctx, e.q, "")
	for _, client := range clients {
		if set == "" || set == orEmpty(client.set) {
			section.Clients = append(section.Clients, client.Client)
		}
	}
	return section, err
}
