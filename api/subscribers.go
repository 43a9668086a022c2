package api

import (
	"context"
	"encoding/json"
	"net/http"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/spec"
)

const (
	subscribersPath = Prefix + "/subscribers"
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

func (n *Node) routeSubscribers() {
	const tag = "Subscribers"
	rest.Register(n.router, rest.Operation{
		Route: "POST " + subscribersPath, ID: "createSubscriber", Tag: tag, Status: http.StatusCreated,
		Takes: one(subscriberSchema), Errors: []int{http.StatusConflict},
		Summary: "Create a subscriber",
	}, n.createSubscriber)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + subscribersPath, ID: "listSubscribers", Tag: tag, Role: auth.User, Patterns: true,
		Returns: many(subscriberReadSchema),
		Summary: "List subscribers, with their state",
	}, n.listSubscribers)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + subscriberPath, ID: "getSubscriber", Tag: tag, Role: auth.User,
		Returns: one(subscriberReadSchema),
		Summary: "Read a subscriber, with its state",
	}, n.getSubscriber)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + subscriberPath + "/configurations", ID: "listConfigurationsOfSubscriber", Tag: tag, Role: auth.User,
		Returns: many(configurationSchema),
		Summary: "List the configurations that a subscriber references",
	}, n.listConfigurationsOfSubscriber)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + subscriberPath + "/origins", ID: "listOrigins", Tag: tag, Role: auth.User,
		Summary: "Tell where each of a subscriber's settings comes from",
	}, n.listOrigins)
	rest.Register(n.router, rest.Operation{
		Route: "PUT " + subscriberPath, ID: "updateSubscriber", Tag: tag,
		Takes: one(subscriberSchema), Errors: guardedErrors,
		Summary: "Replace a subscriber",
	}, n.updateSubscriber)
	rest.Register(n.router, rest.Operation{
		Route: "DELETE " + subscriberPath, ID: "deleteSubscriber", Tag: tag, Slow: true, Errors: guardedErrors,
		Summary: "Delete a stopped subscriber",
	}, n.deleteSubscriber)
}

func (n *Node) createSubscriber(ctx context.Context, in *creation) (*created, error) {
	id, err := n.catalog.CreateSubscriber(ctx, actor(ctx), in.RawBody)
	return n.createdAt(ctx, subscribersPath, id), err
}

func (n *Node) listSubscribers(ctx context.Context, in *struct {
	Search
	Resolution
	Code  int    `query:"state.code" enum:"1,2,3" doc:"1 stopped, 2 started. 3, deleted, matches none."`
	Phase string `query:"state.phase" enum:"pending,starting,running,retrying,stalled,stopping,stopped,failed"`
},
) (*documentList, error) {
	filter := in.filter()
	filter.StateCode, filter.Phase = in.Code, in.Phase
	return n.findSubscribers(ctx, filter, in.form())
}

func (n *Node) findSubscribers(ctx context.Context, filter catalog.Filter, form catalog.Form) (*documentList, error) {
	page, err := n.catalog.Subscribers(ctx, filter, form)
	if err != nil {
		return nil, err
	}
	documents := make([]json.RawMessage, len(page.Items))
	for i, found := range page.Items {
		if documents[i], err = documentFor(auth.CallerOf(ctx), found); err != nil {
			return nil, err
		}
	}
	return n.newDocumentList(ctx, documents, page.Next, page.Total), nil
}

func (n *Node) getSubscriber(ctx context.Context, in *struct {
	SubscriberID
	Resolution
},
) (*oneDocument, error) {
	return n.findSubscriber(ctx, in.ID, in.form())
}

func (n *Node) findSubscriber(ctx context.Context, id string, form catalog.Form) (*oneDocument, error) {
	found, err := n.catalog.Subscriber(ctx, id, form)
	if err != nil {
		return nil, err
	}
	document, err := documentFor(auth.CallerOf(ctx), found)
	return newOneDocument(document, found.Revision), err
}

func (n *Node) listConfigurationsOfSubscriber(ctx context.Context, in *SubscriberID) (*documentList, error) {
	found, err := n.catalog.ConfigurationsOf(ctx, in.ID)
	return n.showConfigurations(ctx, catalog.Page[catalog.Configuration]{Items: found, Total: len(found)}), err
}

func (n *Node) listOrigins(ctx context.Context, in *SubscriberID) (*rest.Body[[]spec.Origin], error) {
	origins, err := n.catalog.Origins(ctx, in.ID)
	return &rest.Body[[]spec.Origin]{Body: origins}, err
}

func (n *Node) updateSubscriber(ctx context.Context, in *struct {
	SubscriberID
	Edit
	RawBody []byte
},
) (*struct{}, error) {
	return nil, n.catalog.UpdateSubscriber(ctx, actor(ctx), in.ID, in.RawBody, in.options())
}

func (n *Node) deleteSubscriber(ctx context.Context, in *struct {
	SubscriberID
	Write
	Guard
	Purge bool `query:"purge" doc:"Also delete its dead letters, its history and its position at the broker."`
},
) (*struct{}, error) {
	return nil, n.catalog.DeleteSubscriber(ctx, actor(ctx), in.ID, catalog.DeleteOptions{IfMatch: in.precondition(), Purge: in.Purge})
}
