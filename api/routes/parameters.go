package routes

import (
	"context"
	"math"
	"net/http"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/spec"

	"github.com/danielgtaylor/huma/v2"
)

// The structs here are exported because huma fills only exported embedded ones.

// ObjectID is the id in the path of a subscriber or a configuration. By the time
// that a handler gets it, it is the object's spec.FullID in the request's namespace.
type ObjectID struct {
	ID string `path:"id" doc:"The subscriber's or the configuration's id."`
}

// Resolve implements huma.Resolver.
func (o *ObjectID) Resolve(ctx huma.Context) []error {
	o.ID = spec.FullID(auth.NamespaceOf(ctx.Context()), ctx.Param("id"))
	return nil
}

// SubscriberID and ConfigurationID say which of the two an input names.
type (
	SubscriberID    = ObjectID
	ConfigurationID = ObjectID
)

// Preview is for a write that can first say what it would do.
type Preview struct {
	DryRun bool   `query:"dryRun" doc:"Only say what it would do."`
	Plan   string `query:"plan" doc:"The plan of a dry run. The answer is 412 unless it would do just that."`
}

// Paging pages through a list of numbered records.
type Paging struct {
	Limit int32 `query:"limit" default:"100" minimum:"1" maximum:"1000" doc:"The most items on a page."`
	After int64 `query:"after" minimum:"0" doc:"The id of the last item of the page before."`
}

// highestID is for lists that have the newest first.
func (p Paging) highestID() int64 {
	if p.After == 0 {
		return math.MaxInt64
	}
	return p.After - 1
}

// requireKnown tells a mistyped id from a subscriber with nothing to show.
func (s *server) requireKnown(ctx context.Context, id string) error {
	known, err := s.queries.SubscriberIsKnown(ctx, id)
	if err == nil && !known {
		return noSuchSubscriber(id)
	}
	return err
}

func noSuchSubscriber(id string) error {
	return rest.Errorf(http.StatusNotFound, "subscriber %q does not exist", id)
}
