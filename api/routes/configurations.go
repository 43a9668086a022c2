package routes

import (
	"context"
	"encoding/json"
	"net/http"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
)

const (
	configurationsPath = wire.Prefix + "/configurations"
	configurationPath  = configurationsPath + "/{id}"
)

func (s *server) routeConfigurations() {
	const tag = "Configurations"
	rest.Register(s.router, rest.Operation{
		Route: "POST " + configurationsPath, ID: "createConfiguration", Tag: tag, Status: http.StatusCreated,
		Takes: one(configurationSchema), Errors: []int{http.StatusConflict},
		Summary: "Create a configuration",
	}, s.createConfiguration)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + configurationsPath, ID: "listConfigurations", Tag: tag, Role: auth.Viewer, Patterns: true,
		Returns: many(configurationSchema),
		Summary: "List configurations",
	}, s.listConfigurations)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + configurationPath, ID: "getConfiguration", Tag: tag, Role: auth.Viewer,
		Returns: one(configurationSchema),
		Summary: "Read a configuration, as written",
	}, s.getConfiguration)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + configurationPath + "/subscribers", ID: "listSubscribersOfConfiguration", Tag: tag, Role: auth.Viewer,
		Returns: many(subscriberReadSchema),
		Summary: "List the subscribers that reference a configuration, as written",
	}, s.listSubscribersOfConfiguration)
	rest.Register(s.router, rest.Operation{
		Route: "PUT " + configurationPath, ID: "updateConfiguration", Tag: tag, Slow: true,
		Takes: one(configurationSchema), Errors: guardedErrors,
		Summary: "Replace a configuration",
	}, s.updateConfiguration)
	rest.Register(s.router, rest.Operation{
		Route: "DELETE " + configurationPath, ID: "deleteConfiguration", Tag: tag, Errors: guardedErrors,
		Summary: "Delete a configuration that no subscriber references",
	}, s.deleteConfiguration)
}

// guardedErrors are those of a write that depends on the object's state and revision.
var guardedErrors = []int{http.StatusMethodNotAllowed, http.StatusPreconditionFailed}

type creation struct {
	Write
	RawBody []byte
}

func (s *server) createConfiguration(ctx context.Context, in *creation) (*created, error) {
	id, err := s.catalog.CreateConfiguration(ctx, actor(ctx), in.RawBody)
	return s.createdAt(ctx, configurationsPath, id), err
}

func (s *server) listConfigurations(ctx context.Context, in *Search) (*documentList, error) {
	page, err := s.catalog.Configurations(ctx, in.filter())
	if err != nil {
		return nil, err
	}
	return s.showConfigurations(ctx, page)
}

func (s *server) showConfigurations(ctx context.Context, page catalog.Page[catalog.Configuration]) (_ *documentList, err error) {
	documents := make([]json.RawMessage, len(page.Items))
	for i, found := range page.Items {
		if documents[i], err = rest.DetailFor(ctx).Configuration(found.Document); err != nil {
			return nil, err
		}
	}
	return s.newDocumentList(ctx, documents, page.Next, page.Total), nil
}

func (s *server) getConfiguration(ctx context.Context, in *ConfigurationID) (*oneDocument, error) {
	found, err := s.catalog.Configuration(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	document, err := rest.DetailFor(ctx).Configuration(found.Document)
	return newOneDocument(document, found.Revision), err
}

func (s *server) listSubscribersOfConfiguration(ctx context.Context, in *ConfigurationID) (*documentList, error) {
	if _, err := s.catalog.Configuration(ctx, in.ID); err != nil {
		return nil, err
	}
	return s.findSubscribers(ctx, catalog.Filter{Configuration: in.ID}, catalog.AsWritten)
}

func (s *server) updateConfiguration(ctx context.Context, in *struct {
	ConfigurationID
	Edit
	RawBody []byte
},
) (*struct{}, error) {
	return nil, s.catalog.UpdateConfiguration(ctx, actor(ctx), in.ID, in.RawBody, in.options())
}

func (s *server) deleteConfiguration(ctx context.Context, in *struct {
	ConfigurationID
	Write
	rest.Guard
},
) (*struct{}, error) {
	return nil, s.catalog.DeleteConfiguration(ctx, actor(ctx), in.ID, in.Revisions())
}
