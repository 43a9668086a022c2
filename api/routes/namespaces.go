package routes

import (
	"context"
	"encoding/json"
	"net/http"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/api/wire"
)

const (
	namespacesPath = wire.Prefix + "/namespaces"
	namespacePath  = namespacesPath + "/{ns}"
)

// NamespaceID is the id in a namespace's own path.
type NamespaceID struct {
	ID string `path:"ns" doc:"The namespace's id."`
}

func (s *server) routeNamespaces() {
	const tag = "Namespaces"
	rest.Register(s.router, rest.Operation{
		Route: "GET " + namespacesPath, ID: "listNamespaces", Tag: tag, Role: auth.Viewer, Scope: rest.Anywhere,
		Summary: "List the namespaces in which the caller has a role",
	}, s.listNamespaces)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + namespacePath, ID: "getNamespace", Tag: tag, Role: auth.Viewer, Returns: one("Namespace"),
		Summary: "Read a namespace, with what it holds",
	}, s.getNamespace)
	rest.Register(s.router, rest.Operation{
		Route: "PUT " + namespacePath, ID: "putNamespace", Tag: tag, Scope: rest.InFleet, Slow: true, MayCreate: true,
		Takes: one("NamespaceEntry"), Errors: []int{http.StatusPreconditionFailed},
		Summary: "Create or replace a namespace, as an ADMIN of the whole fleet",
	}, s.putNamespace)
	rest.Register(s.router, rest.Operation{
		Route: "DELETE " + namespacePath, ID: "deleteNamespace", Tag: tag, Scope: rest.InFleet, Slow: true,
		Errors:  append([]int{http.StatusConflict}, guardedErrors...),
		Summary: "Delete an empty namespace, as an ADMIN of the whole fleet",
	}, s.deleteNamespace)
}

func (s *server) listNamespaces(ctx context.Context, _ *struct{}) (*rest.Body[[]wire.Namespace], error) {
	namespaces, err := s.catalog.Namespaces(ctx)
	return &rest.Body[[]wire.Namespace]{Body: namespaces}, err
}

func (s *server) getNamespace(ctx context.Context, _ *NamespaceID) (*oneDocument, error) {
	namespace, revision, err := s.catalog.Namespace(ctx, auth.NamespaceOf(ctx))
	if err != nil {
		return nil, err
	}
	document, err := json.Marshal(namespace)
	return newOneDocument(document, revision), err
}

type putAnswer struct{ Status int }

func (s *server) putNamespace(ctx context.Context, in *struct {
	NamespaceID
	rest.Guard
	RawBody []byte
},
) (*putAnswer, error) {
	created, err := s.catalog.PutNamespace(ctx, actor(ctx), in.ID, in.RawBody, in.Revisions())
	if created {
		return &putAnswer{http.StatusCreated}, err
	}
	return &putAnswer{http.StatusNoContent}, err
}

func (s *server) deleteNamespace(ctx context.Context, in *struct {
	NamespaceID
	rest.Guard
},
) (*struct{}, error) {
	return nil, s.catalog.DeleteNamespace(ctx, actor(ctx), in.ID, in.Revisions())
}
