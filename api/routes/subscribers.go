package routes

import (
	"context"
	"encoding/json"
	"net/http"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/spec"
)

const (
	subscribersPath = wire.Prefix + "/subscribers"
	subscriberPath  = subscribersPath + "/{id}"
)

// Resolution chooses the form in which subscribers are shown.
type Resolution struct {
	Resolved bool `query:"resolved" default:"true" doc:"False shows it as written, and not merged with its configurations."`
}

func (r Resolution) form() catalog.Form {
	if r.Resolved {
		return catalog.Deduced
	}
	return catalog.AsWritten
}

func (s *server) routeSubscribers() {
	const tag = "Subscribers"
	rest.Register(s.router, rest.Operation{
		Route: "POST " + subscribersPath, ID: "createSubscriber", Tag: tag, Status: http.StatusCreated,
		Takes: one(subscriberSchema), Errors: []int{http.StatusConflict},
		Summary: "Create a subscriber",
	}, s.createSubscriber)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + subscribersPath, ID: "listSubscribers", Tag: tag, Role: auth.Viewer, Patterns: true,
		Returns: many(subscriberReadSchema),
		Summary: "List subscribers, with their state",
	}, s.listSubscribers)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + subscriberPath, ID: "getSubscriber", Tag: tag, Role: auth.Viewer,
		Returns: one(subscriberReadSchema),
		Summary: "Read a subscriber, with its state",
	}, s.getSubscriber)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + subscriberPath + "/configurations", ID: "listConfigurationsOfSubscriber", Tag: tag, Role: auth.Viewer,
		Returns: many(configurationSchema),
		Summary: "List the configurations that a subscriber references",
	}, s.listConfigurationsOfSubscriber)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + subscriberPath + "/origins", ID: "listOrigins", Tag: tag, Role: auth.Viewer,
		Summary: "Tell where each of a subscriber's settings comes from",
	}, s.listOrigins)
	rest.Register(s.router, rest.Operation{
		Route: "PUT " + subscriberPath, ID: "updateSubscriber", Tag: tag,
		Takes: one(subscriberSchema), Errors: guardedErrors,
		Summary: "Replace a subscriber",
	}, s.updateSubscriber)
	rest.Register(s.router, rest.Operation{
		Route: "DELETE " + subscriberPath, ID: "deleteSubscriber", Tag: tag, Slow: true, Status: http.StatusNoContent, Previews: true,
		Errors:  append([]int{http.StatusConflict}, guardedErrors...),
		Summary: "Delete a stopped subscriber",
	}, s.deleteSubscriber)
}

func (s *server) createSubscriber(ctx context.Context, in *creation) (*created, error) {
	id, err := s.catalog.CreateSubscriber(ctx, actor(ctx), in.RawBody)
	return s.createdAt(ctx, subscribersPath, id), err
}

func (s *server) listSubscribers(ctx context.Context, in *struct {
	Search
	Resolution
	Code  int         `query:"state.code" enum:"1,2,3" doc:"1 stopped, 2 started. 3, deleted, matches none."`
	Phase phaseFilter `query:"state.phase"`
},
) (*documentList, error) {
	filter := in.filter()
	filter.StateCode, filter.Phase = in.Code, string(in.Phase)
	return s.findSubscribers(ctx, filter, in.form())
}

func (s *server) findSubscribers(ctx context.Context, filter catalog.Filter, form catalog.Form) (*documentList, error) {
	page, err := s.catalog.Subscribers(ctx, filter, form)
	if err != nil {
		return nil, err
	}
	documents := make([]json.RawMessage, len(page.Items))
	for i, found := range page.Items {
		if documents[i], err = showSubscriber(ctx, found); err != nil {
			return nil, err
		}
	}
	return s.newDocumentList(ctx, documents, page.Next, page.Total), nil
}

func (s *server) getSubscriber(ctx context.Context, in *struct {
	SubscriberID
	Resolution
},
) (*oneDocument, error) {
	return s.findSubscriber(ctx, in.ID, in.form())
}

func (s *server) findSubscriber(ctx context.Context, id string, form catalog.Form) (*oneDocument, error) {
	found, err := s.catalog.Subscriber(ctx, id, form)
	if err != nil {
		return nil, err
	}
	document, err := showSubscriber(ctx, found)
	return newOneDocument(document, found.Revision), err
}

func (s *server) listConfigurationsOfSubscriber(ctx context.Context, in *SubscriberID) (*documentList, error) {
	found, err := s.catalog.ConfigurationsOf(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	return s.showConfigurations(ctx, catalog.Page[catalog.Configuration]{Items: found, Total: len(found)})
}

func (s *server) listOrigins(ctx context.Context, in *SubscriberID) (*rest.Body[[]spec.Origin], error) {
	origins, err := s.catalog.Origins(ctx, in.ID)
	for i := range origins {
		if origins[i], err = rest.DetailFor(ctx).Origin(origins[i]); err != nil {
			return nil, err
		}
	}
	return &rest.Body[[]spec.Origin]{Body: origins}, err
}

func (s *server) updateSubscriber(ctx context.Context, in *struct {
	SubscriberID
	Edit
	RawBody []byte
},
) (*struct{}, error) {
	return nil, s.catalog.UpdateSubscriber(ctx, actor(ctx), in.ID, in.RawBody, in.options())
}

type deleteAnswer struct {
	Status int
	Body   *wire.DeletePreview
}

func (s *server) deleteSubscriber(ctx context.Context, in *struct {
	SubscriberID
	Write
	rest.Guard
	Preview
	Purge bool `query:"purge" doc:"Also delete its dead letters, its history and its position at the broker, even if it was deleted before."`
},
) (*deleteAnswer, error) {
	options := catalog.DeleteOptions{IfMatch: in.Revisions(), Purge: in.Purge, Plan: in.Plan}
	if !in.DryRun {
		return &deleteAnswer{Status: http.StatusNoContent}, s.catalog.DeleteSubscriber(ctx, actor(ctx), in.ID, options)
	}
	preview, err := s.catalog.PreviewDelete(ctx, in.ID, options)
	return &deleteAnswer{Status: http.StatusOK, Body: &preview}, err
}
