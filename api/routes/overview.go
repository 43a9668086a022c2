package routes

import (
	"context"
	"encoding/json"
	"fmt"
	"unicode"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/spec"
)

// maxCountedLetters keeps an overview quick when dead letters pile up.
const maxCountedLetters = 1000

func (s *server) routeOverview() {
	rest.Register(s.router, rest.Operation{
		Route: "GET " + wire.Prefix + "/overview", ID: "getOverview", Tag: "Fleet", Role: auth.Viewer,
		Summary: "Count subscribers by phase, and list the worst first",
	}, s.getOverview)
}

func (s *server) getOverview(ctx context.Context, in *struct {
	Search string         `query:"search" doc:"In any case: a part of the id, or the start of a word in the name of its broker or handler, such as redis."`
	Worker string         `query:"worker" doc:"Only those that the worker with this name runs."`
	Phase  overviewFilter `query:"phase"`
	Limit  int32          `query:"limit" default:"50" minimum:"1" maximum:"200" doc:"The most subscribers on a page."`
	Offset int32          `query:"offset" minimum:"0" maximum:"100000000" doc:"How many to leave out before the page."`
},
) (*rest.Body[wire.Overview], error) {
	namespace := auth.NamespaceOf(ctx)
	prefix := spec.FullID(namespace, "")
	stored, err := s.queries.ReadOverview(ctx, db.ReadOverviewParams{
		Namespace: namespace, Prefix: prefix, Beyond: prefix + string(unicode.MaxRune),
		Search: in.Search, Worker: in.Worker, Phase: string(in.Phase), Skipped: in.Offset, MaxRows: in.Limit, MaxLetters: maxCountedLetters,
	})
	if err != nil {
		return nil, err
	}
	answer := &rest.Body[wire.Overview]{}
	if err := json.Unmarshal(stored, &answer.Body); err != nil {
		return nil, fmt.Errorf("reading the overview: %w", err)
	}
	return answer, nil
}
