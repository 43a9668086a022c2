// Package des serves DesEventBroker's methods, and its windowed data source.
// Each stands for an ordinary subscriber.
package des

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/go-chi/chi/v5"

	"subfleet/api/busapi"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/bus"
	"subfleet/internal/setting"
)

// Prefix is the path of the routes.
const Prefix = "/des"

// These begin the ids of the subscribers.
const subscriptionKind, sourceKind = "des", "des-source"

type object = catalog.Object

// Route adds the routes.
func Route(mux chi.Router, gate *busapi.Gate) {
	put := func(ctx context.Context, actor, id string, config object) error {
		document, err := json.Marshal(object{"id": id, "config": config})
		if err != nil {
			return err
		}
		return gate.Catalog.PutSubscriber(ctx, actor, document)
	}
	mux.Post(Prefix+"/subscribe", method(gate, func(ctx context.Context, actor string, s *subscription) error {
		return put(ctx, actor, catalog.DerivedID(subscriptionKind, s.EventTypeName), s.config())
	}))
	mux.Post(Prefix+"/unsubscribe", method(gate, func(ctx context.Context, actor string, u *unsubscription) error {
		return gate.Catalog.RemoveSubscriber(ctx, actor, catalog.DerivedID(subscriptionKind, u.EventTypeName))
	}))
	mux.Post(Prefix+"/deploy", method(gate, func(ctx context.Context, actor string, d *dataSource) error {
		return put(ctx, actor, catalog.DerivedID(sourceKind, d.MessageType), d.config())
	}))
	mux.Post(Prefix+"/undeploy", method(gate, func(ctx context.Context, actor string, u *undeployment) error {
		return gate.Catalog.RemoveSubscriber(ctx, actor, catalog.DerivedID(sourceKind, u.MessageType))
	}))
}

func method[Request any](gate *busapi.Gate, run func(ctx context.Context, actor string, request *Request) error) http.HandlerFunc {
	return gate.Handler(busapi.Route{Handle: func(ctx context.Context, r *busapi.Request) error {
		if !r.Admin && !gate.Open {
			return bus.Refuse(bus.Forbidden, "this creates or deletes a subscriber, and so needs an admin's credentials")
		}
		body, err := r.JSON()
		if err != nil {
			return err
		}
		request := new(Request)
		if problems, atFault := errors.AsType[setting.Problems](setting.Decode(body, request)); atFault {
			failure := rest.Errorf(http.StatusBadRequest, "the request is not valid: %s", problems)
			failure.Problems = problems
			return failure
		}
		if err := run(ctx, r.Actor, request); err != nil {
			return err
		}
		return busapi.Answer(r.Writer, http.StatusOK, struct{}{})
	}})
}
