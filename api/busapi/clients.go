package busapi

import (
	"context"
	"fmt"
	"net/http"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/bus"
	"subfleet/spec"
)

const clientPath = busPath + "/clients/{client}"

// ClientID is the client in a path.
type ClientID struct {
	Client string `path:"client" doc:"The client's id."`
}

type rightOnTopic struct {
	ClientID
	TopicID
	Right string `path:"right" enum:"publish,subscribe,call,expose"`
}

type oneClient struct {
	ETag string `header:"ETag" doc:"For If-Match."`
	Body bus.Client
}

func (s *server) routeClients() {
	rest.Register(s.router, forViewers(operation("GET "+busPath+"/clients", "listBusClients", "List the clients")),
		func(ctx context.Context, _ *struct{}) (*rest.Body[[]bus.Client], error) {
			clients, err := s.catalog.BusClients(ctx)
			for i := range clients {
				clients[i].Address = rest.DetailFor(ctx).URL(clients[i].Address)
			}
			return &rest.Body[[]bus.Client]{Body: clients}, err
		})
	rest.Register(s.router, forViewers(operation("GET "+clientPath, "getBusClient", "Read a client")),
		func(ctx context.Context, in *ClientID) (*oneClient, error) {
			client, err := s.catalog.BusClient(ctx, in.Client)
			tag := fmt.Sprintf(`"%d"`, client.Revision())
			client.Address = rest.DetailFor(ctx).URL(client.Address)
			return &oneClient{ETag: tag, Body: client}, err
		})
	put := creating(operation("PUT "+clientPath, "putBusClient", "Create a client, or replace it with its rights and subscriptions"))
	put.Errors = append(put.Errors, http.StatusPreconditionFailed)
	rest.Register(s.router, takingDocument[bus.Client](s, put),
		func(ctx context.Context, in *struct {
			ClientID
			rest.Guard
			DiscardLimit
			RawBody []byte
		},
		) (*putAnswer, error) {
			return answerPut(s.catalog.PutBusClient(ctx, auth.CallerOf(ctx).Name, in.Client, in.RawBody, in.Revisions(), in.Most))
		})
	remove := operation("DELETE "+clientPath, "deleteBusClient", "Delete a client, with its queues and callbacks")
	remove.Errors = []int{http.StatusPreconditionFailed}
	rest.Register(s.router, remove, func(ctx context.Context, in *struct {
		ClientID
		rest.Guard
		DiscardLimit
	},
	) (*struct{}, error) {
		return nil, s.catalog.DeleteBusClient(ctx, auth.CallerOf(ctx).Name, in.Client, in.Revisions(), in.Most)
	})
}

func (s *server) changeClient(ctx context.Context, id string, change func(*bus.Client) error) (*struct{}, error) {
	return nil, s.catalog.EditBus(ctx, auth.CallerOf(ctx).Name, func(e *catalog.BusEdit) error { return e.ChangeClient(ctx, id, false, change) })
}

func (s *server) routeClientParts() {
	const rightPath, subscriptionPath = clientPath + "/rights/{right}/{topic}", clientPath + "/subscriptions/{topic}"
	changeRight := func(change func(*bus.Rights, string, ...string)) func(context.Context, *rightOnTopic) (*struct{}, error) {
		return func(ctx context.Context, in *rightOnTopic) (*struct{}, error) {
			return s.changeClient(ctx, in.Client, func(c *bus.Client) error {
				change(&c.Rights, in.Topic, in.Right)
				return nil
			})
		}
	}
	rest.Register(s.router, operation("PUT "+rightPath, "grantBusRight", "Give a client a right on a topic"), changeRight((*bus.Rights).Grant))
	rest.Register(s.router, operation("DELETE "+rightPath, "withdrawBusRight", "Withdraw a right"), changeRight((*bus.Rights).Withdraw))
	rest.Register(s.router, takingDocument[bus.Subscription](s, operation("PUT "+subscriptionPath, "putBusSubscription",
		"Subscribe a client to a topic, and give it the right to")), s.putSubscription)
	unsubscribe := operation("DELETE "+subscriptionPath, "deleteBusSubscription", "Remove a subscription, and discard its queue")
	unsubscribe.Errors = []int{http.StatusPreconditionFailed}
	rest.Register(s.router, unsubscribe, s.deleteSubscription)
	rest.Register(s.router, operation("DELETE "+clientPath+"/password", "deleteBusPassword", "Remove a client's password"),
		func(ctx context.Context, in *ClientID) (*struct{}, error) {
			return s.changeClient(ctx, in.Client, func(c *bus.Client) error {
				c.PasswordHash = ""
				return nil
			})
		})
}

func (s *server) deleteSubscription(ctx context.Context, in *struct {
	ClientID
	TopicID
	DiscardLimit
},
) (*struct{}, error) {
	return nil, s.catalog.EditBus(ctx, auth.CallerOf(ctx).Name, func(e *catalog.BusEdit) error {
		if err := e.ChangeClient(ctx, in.Client, false, func(c *bus.Client) error { return c.Unsubscribe(in.Topic) }); err != nil {
			return err
		}
		return e.LimitDiscards(in.Most)
	})
}

func (s *server) putSubscription(ctx context.Context, in *struct {
	ClientID
	TopicID
	RawBody []byte
},
) (*struct{}, error) {
	subscription, err := spec.ParseBusObject[bus.Subscription](in.RawBody, "topic", in.Topic)
	if err != nil {
		return nil, rest.Errorf(http.StatusBadRequest, "the subscription is not valid: %s", err)
	}
	return s.changeClient(ctx, in.Client, func(c *bus.Client) error {
		c.Rights.Grant(in.Topic, bus.Subscribe)
		if existing := c.Subscription(in.Topic); existing != nil {
			*existing = *subscription
		} else {
			c.Subscriptions = append(c.Subscriptions, *subscription)
		}
		return nil
	})
}
