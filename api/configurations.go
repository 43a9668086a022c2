package api

import (
	"context"
	"encoding/json"
	"net/http"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
)

const (
	configurationsPath = Prefix + "/configurations"
	configurationPath  = configurationsPath + "/{id}"
)

// ConfigurationID is the id in a configuration's path.
type ConfigurationID struct {
	ID string `path:"id" doc:"The configuration's id."`
}

func (n *Node) routeConfigurations() {
	const tag = "Configurations"
	rest.Register(n.router, rest.Operation{
		Route: "POST " + configurationsPath, ID: "createConfiguration", Tag: tag, Status: http.StatusCreated,
		Takes: one(configurationSchema), Errors: []int{http.StatusConflict},
		Summary: "Create a configuration",
	}, n.createConfiguration)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + configurationsPath, ID: "listConfigurations", Tag: tag, Role: auth.User, Patterns: true,
		Returns: many(configurationSchema),
		Summary: "List configurations",
	}, n.listConfigurations)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + configurationPath, ID: "getConfiguration", Tag: tag, Role: auth.User,
		Returns: one(configurationSchema),
		Summary: "Read a configuration, as written",
	}, n.getConfiguration)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + configurationPath + "/subscribers", ID: "listSubscribersOfConfiguration", Tag: tag, Role: auth.User,
		Returns: many(subscriberReadSchema),
		Summary: "List the subscribers that reference a configuration, as written",
	}, n.listSubscribersOfConfiguration)
	rest.Register(n.router, rest.Operation{
		Route: "PUT " + configurationPath, ID: "updateConfiguration", Tag: tag, Slow: true,
		Takes: one(configurationSchema), Errors: guardedErrors,
		Summary: "Replace a configuration",
	}, n.updateConfiguration)
	rest.Register(n.router, rest.Operation{
		Route: "DELETE " + configurationPath, ID: "deleteConfiguration", Tag: tag, Errors: guardedErrors,
		Summary: "Delete a configuration that no subscriber references",
	}, n.deleteConfiguration)
}

// guardedErrors are those of a write that depends on the object's state and revision.
var guardedErrors = []int{http.StatusMethodNotAllowed, http.StatusPreconditionFailed}

type creation struct {
	Write
	RawBody []byte
}

func (n *Node) createConfiguration(ctx context.Context, in *creation) (*created, error) {
	id, err := n.catalog.CreateConfiguration(ctx, actor(ctx), in.RawBody)
	return n.createdAt(ctx, configurationsPath, id), err
}

func (n *Node) listConfigurations(ctx context.Context, in *Search) (*documentList, error) {
	page, err := n.catalog.Configurations(ctx, in.filter())
	return n.showConfigurations(ctx, page), err
}

func (n *Node) showConfigurations(ctx context.Context, page catalog.Page[catalog.Configuration]) *documentList {
	documents := convert(page.Items, func(found catalog.Configuration) json.RawMessage { return found.Document })
	return n.newDocumentList(ctx, documents, page.Next, page.Total)
}

func (n *Node) getConfiguration(ctx context.Context, in *ConfigurationID) (*oneDocument, error) {
	found, err := n.catalog.Configuration(ctx, in.ID)
	return newOneDocument(found.Document, found.Revision), err
}

func (n *Node) listSubscribersOfConfiguration(ctx context.Context, in *ConfigurationID) (*documentList, error) {
	if _, err := n.catalog.Configuration(ctx, in.ID); err != nil {
		return nil, err
	}
	return n.findSubscribers(ctx, catalog.Filter{Configuration: in.ID}, catalog.AsWritten)
}

func (n *Node) updateConfiguration(ctx context.Context, in *struct {
	ConfigurationID
	Edit
	RawBody []byte
},
) (*struct{}, error) {
	return nil, n.catalog.UpdateConfiguration(ctx, actor(ctx), in.ID, in.RawBody, in.options())
}

func (n *Node) deleteConfiguration(ctx context.Context, in *struct {
	ConfigurationID
	Write
	Guard
},
) (*struct{}, error) {
	return nil, n.catalog.DeleteConfiguration(ctx, actor(ctx), in.ID, in.precondition())
}
