package catalog

import (
	"context"
	"slices"

	"subfleet/api/wire"
	"subfleet/bus"
	"subfleet/db"
	"subfleet/spec"
)

// The kinds of the bus's objects.
const (
	KindBusTopic  = "bus/topic"
	KindBusClient = "bus/client"
)

// BusEdit plans changes of the bus's topics and clients, and of the subscribers
// that carry out their callbacks. It changes each object once at most.
type BusEdit struct {
	e *edit
	// topics are those read so far, as they will be; nil is one that is not declared.
	topics map[string]*bus.Topic
	// callbacks are the subscribers that it has dealt with.
	callbacks map[string]bool
}

func (e *edit) lockBus(ctx context.Context) (*BusEdit, error) {
	return &BusEdit{e: e, topics: map[string]*bus.Topic{}, callbacks: map[string]bool{}}, e.q.LockBusRouting(ctx)
}

// EditBus commits what plan asks for, with its audit rows. plan may run again.
func (c *Catalog) EditBus(ctx context.Context, actor string, plan func(*BusEdit) error) error {
	return c.write(ctx, actor, shared, func(e *edit) error {
		b, err := e.lockBus(ctx)
		if err != nil {
			return err
		}
		return plan(b)
	})
}

// Queries are those of the edit's transaction. They do not see what is planned.
func (b *BusEdit) Queries() *db.Queries { return b.e.q }

// Audit records an action that changes no topic or client.
func (b *BusEdit) Audit(action, object string) {
	b.e.audit(action, object, nil, nil)
}

func showTopic(row db.BusTopic) bus.Topic {
	return bus.Topic{ID: row.ID, Name: row.Name, Description: row.Description, Public: row.Public}
}

// BusTopics lists the declared topics.
func (c *Catalog) BusTopics(ctx context.Context) ([]bus.Topic, error) {
	rows, err := db.New(c.pool).ListBusTopics(ctx)
	topics := make([]bus.Topic, len(rows))
	for i, row := range rows {
		topics[i] = showTopic(row)
	}
	return topics, err
}

// BusTopic reads a declared topic.
func (c *Catalog) BusTopic(ctx context.Context, id string) (bus.Topic, error) {
	rows, err := db.New(c.pool).FindBusTopics(ctx, []string{id})
	if err != nil {
		return bus.Topic{}, err
	}
	if len(rows) == 0 {
		return bus.Topic{}, notFound("declared topic", id)
	}
	return showTopic(rows[0]), nil
}

// PutBusTopic creates or replaces a topic from the JSON in body.
func (c *Catalog) PutBusTopic(ctx context.Context, actor, id string, body []byte, ifMatch Precondition) (created bool, err error) {
	topic, err := spec.ParseBusObject[bus.Topic](body, "id", id)
	if err != nil {
		return false, invalid("the topic", err)
	}
	err = c.EditBus(ctx, actor, func(b *BusEdit) error {
		former, err := b.Topic(ctx, id)
		if created = former == nil; err != nil {
			return err
		}
		if err := ifMatch.check("the topic", id, former.Revision()); err != nil {
			return err
		}
		return b.PutTopic(ctx, *topic)
	})
	return created, err
}

// DeleteBusTopic removes a topic that no client uses.
func (c *Catalog) DeleteBusTopic(ctx context.Context, actor, id string, ifMatch Precondition) error {
	return c.EditBus(ctx, actor, func(b *BusEdit) error {
		former, err := b.Topic(ctx, id)
		if err != nil {
			return err
		}
		if former == nil {
			return notFound("declared topic", id)
		}
		if err := ifMatch.check("the topic", id, former.Revision()); err != nil {
			return err
		}
		return b.deleteTopic(ctx, *former, nil)
	})
}

func (b *BusEdit) readTopics(ctx context.Context, ids ...string) error {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		_, known := b.topics[id]
		return known || bus.CheckTopicID(id) != nil
	})
	if len(ids) == 0 {
		return nil
	}
	rows, err := b.e.q.FindBusTopics(ctx, ids)
	for _, id := range ids {
		b.topics[id] = nil
	}
	for _, row := range rows {
		b.topics[row.ID] = new(showTopic(row))
	}
	return err
}

// Topics lists the stored topics, and spares Topic its queries.
func (b *BusEdit) Topics(ctx context.Context) ([]db.BusTopic, error) {
	rows, err := b.e.q.ListBusTopics(ctx)
	for _, row := range rows {
		if _, known := b.topics[row.ID]; !known {
			b.topics[row.ID] = new(showTopic(row))
		}
	}
	return rows, err
}

// Topic returns a topic as it will be, or nil if it is not declared.
func (b *BusEdit) Topic(ctx context.Context, id string) (*bus.Topic, error) {
	err := b.readTopics(ctx, id)
	return b.topics[id], err
}

// PutTopic creates or replaces a topic.
func (b *BusEdit) PutTopic(ctx context.Context, topic bus.Topic) error {
	if err := invalid("the topic", topic.Check().Err()); err != nil {
		return err
	}
	former, err := b.Topic(ctx, topic.ID)
	switch {
	case err != nil, former != nil && *former == topic:
		return err
	case former == nil:
		b.e.record(wire.Change{Kind: KindBusTopic, ID: topic.ID, Action: wire.Create}, nil, toJSON(topic))
	default:
		change := wire.Change{Kind: KindBusTopic, ID: topic.ID, Action: wire.Update, Differences: spec.TypedDifferences(*former, topic)}
		b.e.record(change, toJSON(former), toJSON(topic))
	}
	b.topics[topic.ID] = &topic
	b.e.later(func(ctx context.Context) error { return b.e.q.PutBusTopic(ctx, db.PutBusTopicParams(topic)) })
	return nil
}

// deleteTopic overlooks the clients that the edit has dealt with.
func (b *BusEdit) deleteTopic(ctx context.Context, former bus.Topic, planned map[string]bool) error {
	clients, err := b.e.q.ListBusTopicClients(ctx, former.ID)
	if err != nil {
		return err
	}
	if clients = slices.DeleteFunc(clients, func(id string) bool { return planned[id] }); len(clients) > 0 {
		return refuse(WrongState, "%s is used by clients (%s); edit or delete them first", named("the topic", former.ID), listIDs(clients))
	}
	b.e.record(wire.Change{Kind: KindBusTopic, ID: former.ID, Action: wire.Delete}, toJSON(former), nil)
	b.e.later(func(ctx context.Context) error { return b.e.q.DeleteBusTopic(ctx, former.ID) })
	return nil
}
