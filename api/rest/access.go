package rest

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-chi/chi/v5"

	"subfleet/api/auth"
	"subfleet/api/wire"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// Roles returns the caller's role in each namespace in which it has one, or in only
// one namespace if that is named.
type Roles func(ctx context.Context, caller auth.Caller, only string) (map[string]auth.Role, error)

// Scope is where a caller must have an operation's role.
type Scope int

const (
	// InPath is the namespace {ns} of the path or, if it has none, the whole fleet.
	InPath Scope = iota
	// InFleet is the whole fleet, also if the path names a namespace.
	InFleet
	// Anywhere is met by any role, in any namespace.
	Anywhere
)

// authorize returns the caller, with its role in the request's namespace.
func (r *Router) authorize(request *http.Request, op Operation) (auth.Caller, *wire.Error) {
	ctx, cancel := context.WithTimeout(request.Context(), r.timeout)
	defer cancel()
	caller, err := r.verifier.Authenticate(ctx, request.Header.Get("Authorization"))
	if errors.Is(err, auth.ErrIssuerUnavailable) {
		return caller, Errorf(http.StatusServiceUnavailable, "%s", err)
	} else if err != nil {
		return caller, Errorf(http.StatusUnauthorized, "%s", err)
	}
	namespace := chi.URLParam(request, "ns")
	switch {
	case op.Scope == Anywhere:
		if caller.Namespaces, err = r.roles(ctx, caller, ""); err != nil {
			return caller, r.Explain(request, err)
		}
		if len(caller.Namespaces) > 0 {
			return caller, nil
		}
	case op.Scope == InPath && op.namesNamespace() && namespace != spec.DefaultNamespace:
		return r.authorizeIn(ctx, request, caller, namespace, op.Role)
	}
	if !caller.Has(op.Role) {
		return caller, r.forbidden(spec.DefaultNamespace, op.Role)
	}
	return caller, nil
}

// authorizeIn tells that a namespace does not exist only to those who would have the role there.
func (r *Router) authorizeIn(ctx context.Context, request *http.Request, caller auth.Caller, namespace string, role auth.Role) (auth.Caller, *wire.Error) {
	var roles map[string]auth.Role
	if spec.ValidNamespace(namespace) {
		var err error
		if roles, err = r.roles(ctx, caller, namespace); err != nil {
			return caller, r.Explain(request, err)
		}
	}
	if caller.Role = caller.RoleIn(&spec.Namespace{ID: namespace}); len(roles) == 0 && caller.Has(role) {
		return caller, Errorf(http.StatusNotFound, "there is no namespace %q", setting.Shorten(namespace))
	}
	if caller.Role, caller.Namespace = roles[namespace], namespace; !caller.Has(role) {
		return caller, r.forbidden(namespace, role)
	}
	return caller, nil
}

func (r *Router) forbidden(namespace string, role auth.Role) *wire.Error {
	if namespace == spec.DefaultNamespace {
		return Errorf(http.StatusForbidden, "this needs %s", r.verifier.Requirement(role))
	}
	return Errorf(http.StatusForbidden, "this needs %s", r.verifier.RequirementIn(setting.Shorten(namespace), role))
}

// Require is for an operation whose parameters can call for more than its own role.
func (r *Router) Require(ctx context.Context, role auth.Role) error {
	if auth.CallerOf(ctx).Has(role) {
		return nil
	}
	return r.forbidden(auth.NamespaceOf(ctx), role)
}
