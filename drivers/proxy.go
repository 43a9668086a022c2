package drivers

import (
	"context"
)

type checkOnlyKey struct{}

// CheckOnly makes Env.Dial apply the rules on destinations and, if they pass,
// return no connection and no error. It is for an address behind a proxy.
func CheckOnly(ctx context.Context) context.Context {
	return context.WithValue(ctx, checkOnlyKey{}, true)
}

// IsCheckOnly reports whether ctx comes from CheckOnly.
func IsCheckOnly(ctx context.Context) bool {
	return ctx.Value(checkOnlyKey{}) != nil
}
