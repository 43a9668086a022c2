// Package auth tells who is calling the API and with which role, from a JWT
// that an OIDC issuer or a key of the operator's own has signed.
package auth

import "context"

// Role is what a caller may do, whatever the token's own names for roles are.
type Role string

// User may read state, start and stop. Admin may do everything.
const (
	User  Role = "USER"
	Admin Role = "ADMIN"
)

// Caller is whoever made a request.
type Caller struct {
	Name string `json:"name" doc:"The actor that the audit log records."`
	// Role is empty for a valid token that has neither role.
	Role Role `json:"role" enum:"USER,ADMIN"`
}

// Anonymous is every caller of a node that runs without authentication.
var Anonymous = Caller{Name: "anonymous", Role: Admin}

// Has reports whether the caller has the rights of role.
func (c Caller) Has(role Role) bool {
	return c.Role == Admin || c.Role == User && role == User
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
