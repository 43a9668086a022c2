// Package auth tells who is calling the API and with which role, from a JWT
// that an OIDC issuer or a key of the operator's own has signed.
package auth

import (
	"cmp"
	"context"
	"slices"

	"subfleet/spec"
)

// Role is what a caller may do, whatever the token's own names for roles are.
type Role string

// Viewer may read state, diff and validate. User may also start and stop. Admin may do everything.
const (
	Viewer Role = "VIEWER"
	User   Role = "USER"
	Admin  Role = "ADMIN"
)

// Roles lists the roles, each with all the rights of those before it.
var Roles = []Role{Viewer, User, Admin}

// Caller is whoever made a request.
type Caller struct {
	Name string `json:"name" doc:"The actor that the audit log records."`
	// Role is the one in Namespace. A valid token may have none.
	Role Role `json:"role,omitempty" enum:"VIEWER,USER,ADMIN" doc:"Its role in the whole fleet, if it has one."`
	// Namespaces is set for the routes that belong to no namespace in particular.
	Namespaces map[string]Role `json:"namespaces,omitempty" doc:"Its role in each namespace in which it has one, apart from default."`
	// Namespace is that of the request. Empty, it is the default one.
	Namespace string `json:"-"`
	// Groups are all the values of the token's roles claim.
	Groups []string `json:"-"`
}

// Anonymous is every caller of a node that runs without authentication.
var Anonymous = Caller{Name: "anonymous", Role: Admin}

// Has reports whether the caller has the rights of role.
func (c Caller) Has(role Role) bool {
	return slices.Index(Roles, c.Role) >= max(0, slices.Index(Roles, role))
}

// RoleIn is the highest role that the caller has in a namespace: the fleet's, one
// such as payments:ADMIN, or that of a group.
func (c Caller) RoleIn(namespace *spec.Namespace) Role {
	groups := map[Role][]string{Viewer: namespace.Groups.Viewer, User: namespace.Groups.User, Admin: namespace.Groups.Admin}
	for _, role := range slices.Backward(Roles) {
		if c.Has(role) || slices.ContainsFunc(c.Groups, func(group string) bool {
			return group == namespace.ID+":"+string(role) || slices.Contains(groups[role], group)
		}) {
			return role
		}
	}
	return ""
}

// NamespaceOf returns the namespace that a request was authorised for.
func NamespaceOf(ctx context.Context) string {
	return cmp.Or(CallerOf(ctx).Namespace, spec.DefaultNamespace)
}

type callerKey struct{}

// WithCaller returns a context that carries the caller.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns the caller that ctx carries, or one with no rights.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}
