package busapi

import (
	"context"
	"fmt"
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/bus"
	"subfleet/spec"
)

const (
	busPath       = wire.Prefix + "/bus"
	busTopicPath  = busPath + "/topics/{topic}"
	busClientPath = busPath + "/clients/{client}"
	busTag        = "Bus"
)

// BusTopicID is the topic in a path.
type BusTopicID struct {
	Topic string `path:"topic" doc:"The topic's id."`
}

// BusClientID is the client in a path.
type BusClientID struct {
	Client string `path:"client" doc:"The client's id."`
}

type busRight struct {
	BusClientID
	BusTopicID
	Right string `path:"right" enum:"publish,subscribe,call,expose"`
}

type oneBusClient struct {
	ETag string `header:"ETag" doc:"For If-Match."`
	Body bus.Client
}

// busStored answers a PUT: 201 if it created something, and otherwise 204.
type busStored struct{ Status int }

func answerStored(created bool, err error) (*busStored, error) {
	if created {
		return &busStored{http.StatusCreated}, err
	}
	return &busStored{http.StatusNoContent}, err
}

func schemaOf[T any](s *server) *huma.Schema {
	return s.router.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}

func busOperation(route, id, summary string) rest.Operation {
	return rest.Operation{Route: route, ID: id, Tag: busTag, Summary: summary}
}

func takingDocument[T any](s *server, op rest.Operation) rest.Operation {
	op.Takes = rest.JSON(schemaOf[T](s))
	return op
}

func creating(op rest.Operation) rest.Operation {
	op.MayCreate = true
	return op
}

func forUsers(op rest.Operation) rest.Operation {
	op.Role = auth.User
	return op
}

func (s *server) routeBusAdministration() {
	s.routeBusTopics()
	s.routeBusClients()
	s.routeBusClientParts()
	s.routeBusQueues()
}

func (s *server) routeBusTopics() {
	rest.Register(s.router, forUsers(busOperation("GET "+busPath+"/topics", "listBusTopics", "List the declared topics")),
		func(ctx context.Context, _ *struct{}) (*rest.Body[[]bus.Topic], error) {
			topics, err := s.catalog.BusTopics(ctx)
			return &rest.Body[[]bus.Topic]{Body: topics}, err
		})
	rest.Register(s.router, forUsers(busOperation("GET "+busTopicPath, "getBusTopic", "Read a declared topic")),
		func(ctx context.Context, in *BusTopicID) (*rest.Body[bus.Topic], error) {
			topic, err := s.catalog.BusTopic(ctx, in.Topic)
			return &rest.Body[bus.Topic]{Body: topic}, err
		})
	rest.Register(s.router, takingDocument[bus.Topic](s, creating(busOperation("PUT "+busTopicPath, "putBusTopic", "Declare a topic, or replace it"))),
		func(ctx context.Context, in *struct {
			BusTopicID
			RawBody []byte
		},
		) (*busStored, error) {
			return answerStored(s.catalog.PutBusTopic(ctx, auth.CallerOf(ctx).Name, in.Topic, in.RawBody))
		})
	remove := busOperation("DELETE "+busTopicPath, "deleteBusTopic", "Delete a topic that nobody uses")
	remove.Errors = []int{http.StatusMethodNotAllowed}
	rest.Register(s.router, remove, func(ctx context.Context, in *BusTopicID) (*struct{}, error) {
		return nil, s.catalog.DeleteBusTopic(ctx, auth.CallerOf(ctx).Name, in.Topic)
	})
}

func (s *server) routeBusClients() {
	rest.Register(s.router, forUsers(busOperation("GET "+busPath+"/clients", "listBusClients", "List the clients")),
		func(ctx context.Context, _ *struct{}) (*rest.Body[[]bus.Client], error) {
			clients, err := s.catalog.BusClients(ctx)
			return &rest.Body[[]bus.Client]{Body: clients}, err
		})
	rest.Register(s.router, forUsers(busOperation("GET "+busClientPath, "getBusClient", "Read a client")),
		func(ctx context.Context, in *BusClientID) (*oneBusClient, error) {
			client, err := s.catalog.BusClient(ctx, in.Client)
			return &oneBusClient{ETag: fmt.Sprintf(`"%d"`, client.Revision()), Body: client}, err
		})
	put := creating(busOperation("PUT "+busClientPath, "putBusClient", "Create a client, or replace it with its rights and subscriptions"))
	put.Errors = append(put.Errors, http.StatusPreconditionFailed)
	rest.Register(s.router, takingDocument[bus.Client](s, put),
		func(ctx context.Context, in *struct {
			BusClientID
			rest.Guard
			RawBody []byte
		},
		) (*busStored, error) {
			return answerStored(s.catalog.PutBusClient(ctx, auth.CallerOf(ctx).Name, in.Client, in.RawBody, in.Revisions()))
		})
	remove := busOperation("DELETE "+busClientPath, "deleteBusClient", "Delete a client, with its queues and callbacks")
	remove.Errors = []int{http.StatusPreconditionFailed}
	rest.Register(s.router, remove, func(ctx context.Context, in *struct {
		BusClientID
		rest.Guard
	},
	) (*struct{}, error) {
		return nil, s.catalog.DeleteBusClient(ctx, auth.CallerOf(ctx).Name, in.Client, in.Revisions())
	})
}

func (s *server) changeBusClient(ctx context.Context, id string, change func(*bus.Client) error) (*struct{}, error) {
	return nil, s.catalog.EditBus(ctx, auth.CallerOf(ctx).Name, func(e *catalog.BusEdit) error { return e.ChangeClient(ctx, id, false, change) })
}

func (s *server) routeBusClientParts() {
	const rightPath, subscriptionPath = busClientPath + "/rights/{right}/{topic}", busClientPath + "/subscriptions/{topic}"
	changeRight := func(change func(*bus.Rights, string, ...string)) func(context.Context, *busRight) (*struct{}, error) {
		return func(ctx context.Context, in *busRight) (*struct{}, error) {
			return s.changeBusClient(ctx, in.Client, func(c *bus.Client) error {
				change(&c.Rights, in.Topic, in.Right)
				return nil
			})
		}
	}
	rest.Register(s.router, busOperation("PUT "+rightPath, "grantBusRight", "Give a client a right on a topic"), changeRight((*bus.Rights).Grant))
	rest.Register(s.router, busOperation("DELETE "+rightPath, "withdrawBusRight", "Withdraw a right"), changeRight((*bus.Rights).Withdraw))
	rest.Register(s.router, takingDocument[bus.Subscription](s, busOperation("PUT "+subscriptionPath, "putBusSubscription",
		"Subscribe a client to a topic, and give it the right to")), s.putBusSubscription)
	rest.Register(s.router, busOperation("DELETE "+subscriptionPath, "deleteBusSubscription", "Remove a subscription, and discard its queue"),
		func(ctx context.Context, in *struct {
			BusClientID
			BusTopicID
		},
		) (*struct{}, error) {
			return s.changeBusClient(ctx, in.Client, func(c *bus.Client) error { return c.Unsubscribe(in.Topic) })
		})
	rest.Register(s.router, busOperation("DELETE "+busClientPath+"/password", "deleteBusPassword", "Remove a client's password"),
		func(ctx context.Context, in *BusClientID) (*struct{}, error) {
			return s.changeBusClient(ctx, in.Client, func(c *bus.Client) error {
				c.PasswordHash = ""
				return nil
			})
		})
}

func (s *server) putBusSubscription(ctx context.Context, in *struct {
	BusClientID
	BusTopicID
	RawBody []byte
},
) (*struct{}, error) {
	subscription, err := spec.ParseBusObject[bus.Subscription](in.RawBody, "topic", in.Topic)
	if err != nil {
		return nil, rest.Errorf(http.StatusBadRequest, "the subscription is not valid: %s", err)
	}
	return s.changeBusClient(ctx, in.Client, func(c *bus.Client) error {
		c.Rights.Grant(in.Topic, bus.Subscribe)
		if existing := c.Subscription(in.Topic); existing != nil {
			*existing = *subscription
		} else {
			c.Subscriptions = append(c.Subscriptions, *subscription)
		}
		return nil
	})
}
