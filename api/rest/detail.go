package rest

import (
	"context"

	"subfleet/api/auth"
	"subfleet/spec"
)

// DetailFor says how much of URLs the caller sees: all, if it may edit them.
func DetailFor(ctx context.Context) spec.Detail {
	if auth.CallerOf(ctx).Has(auth.Admin) {
		return spec.WholeURLs
	}
	return spec.HostsOnly
}
