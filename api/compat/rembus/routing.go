package rembus

import (
	"cmp"
	"context"
	"slices"

	"subfleet/api/busapi"
	"subfleet/api/catalog"
	"subfleet/bus"
	"subfleet/db"
)

// change is what one route does to the routing tables. A route that names no
// component gets an empty one.
type change func(ctx context.Context, e *catalog.BusEdit, topic, component string) error

func (b *broker) edit(admit func(*busapi.Request) error, apply change) func(context.Context, *busapi.Request) error {
	return func(ctx context.Context, r *busapi.Request) error {
		if err := admit(r); err != nil {
			return err
		}
		return b.Catalog.EditBus(ctx, r.Actor, func(e *catalog.BusEdit) error { return apply(ctx, e, r.Param("topic"), r.Param("cid")) })
	}
}

func requireAdmin(r *busapi.Request) error {
	if !r.Admin {
		return refuse("this needs an admin's credentials")
	}
	return nil
}

func requireComponent(r *busapi.Request) error {
	if !r.Admin && (r.Client == "" || r.Client != r.Param("cid")) {
		return refuse("this needs the component's or an admin's credentials")
	}
	return nil
}

// join declares the topic if need be, and changes a component that has the right.
func join(ctx context.Context, e *catalog.BusEdit, topic, component, right string, apply func(*bus.Client)) error {
	declared, err := e.Topic(ctx, topic)
	if err == nil && declared == nil {
		err = declareNew(ctx, e, topic)
	}
	if err != nil {
		return err
	}
	permitted, err := e.Queries().HasBusRight(ctx, db.HasBusRightParams{ClientID: component, Topic: topic, Action: right})
	if err != nil || !permitted {
		return cmp.Or(err, refuse("unauthorized"))
	}
	return e.ChangeClient(ctx, component, true, func(c *bus.Client) error {
		apply(c)
		return nil
	})
}

// declareNew makes a public topic, as Rembus does, unless that would open one that
// subscribers already use.
func declareNew(ctx context.Context, e *catalog.BusEdit, topic string) error {
	if used, err := e.Queries().SubscribersUseBusTopic(ctx, topic); err != nil || used {
		return cmp.Or(err, refuse("unauthorized"))
	}
	return e.PutTopic(ctx, bus.Topic{ID: topic, Public: true})
}

func subscribe(ctx context.Context, e *catalog.BusEdit, topic, component string) error {
	return join(ctx, e, topic, component, bus.Subscribe, func(c *bus.Client) {
		// One that exists keeps the expiry and the cap that an administrator gave it.
		if c.Subscription(topic) == nil {
			c.Subscriptions = append(c.Subscriptions, bus.Subscription{Topic: topic, Callback: bus.AsRembus})
		}
	})
}

func unsubscribe(ctx context.Context, e *catalog.BusEdit, topic, component string) error {
	return e.ChangeClient(ctx, component, false, func(c *bus.Client) error { return c.Unsubscribe(topic) })
}

func expose(ctx context.Context, e *catalog.BusEdit, topic, component string) error {
	return join(ctx, e, topic, component, bus.Expose, func(c *bus.Client) { c.Exposes = append(c.Exposes, topic) })
}

func unexpose(ctx context.Context, e *catalog.BusEdit, topic, component string) error {
	return e.ChangeClient(ctx, component, false, func(c *bus.Client) error {
		at := slices.Index(c.Exposes, topic)
		if at < 0 {
			return refuse("the component %q does not expose %q", component, topic)
		}
		c.Exposes = slices.Delete(c.Exposes, at, at+1)
		return nil
	})
}

func setPublic(ctx context.Context, e *catalog.BusEdit, id string, public bool) error {
	declared, err := e.Topic(ctx, id)
	if err != nil {
		return err
	}
	topic := *cmp.Or(declared, &bus.Topic{ID: id})
	topic.Public = public
	return e.PutTopic(ctx, topic)
}

func makePrivate(ctx context.Context, e *catalog.BusEdit, topic, _ string) error {
	return setPublic(ctx, e, topic, false)
}

func makePublic(ctx context.Context, e *catalog.BusEdit, topic, _ string) error {
	if err := setPublic(ctx, e, topic, true); err != nil {
		return err
	}
	components, err := e.Queries().ListBusTopicClients(ctx, topic)
	for _, component := range components {
		if err := unauthorize(ctx, e, topic, component); err != nil {
			return err
		}
	}
	return err
}

func authorize(ctx context.Context, e *catalog.BusEdit, topic, component string) error {
	if err := setPublic(ctx, e, topic, false); err != nil {
		return err
	}
	return e.ChangeClient(ctx, component, true, func(c *bus.Client) error {
		c.Rights.Grant(topic, bus.AllRights...)
		return nil
	})
}

func unauthorize(ctx context.Context, e *catalog.BusEdit, topic, component string) error {
	return e.ChangeClient(ctx, component, false, func(c *bus.Client) error {
		c.Rights.Withdraw(topic, bus.AllRights...)
		return nil
	})
}
