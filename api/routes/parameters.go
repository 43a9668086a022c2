package routes

import (
	"context"
	"math"
	"net/http"

	"subfleet/api/rest"
)

// The structs here are exported because huma fills only exported embedded ones.

// SubscriberID is the id in a subscriber's path.
type SubscriberID struct {
	ID string `path:"id" doc:"The subscriber's id."`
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
