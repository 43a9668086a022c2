package api

import (
	"context"
	"encoding/json"
	"fmt"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/db"
)

// maxCountedLetters keeps an overview quick when dead letters pile up.
const maxCountedLetters = 1000

// Overview is the subscribers at a glance.
type Overview struct {
	Phases      map[string]int64 `json:"phases" doc:"How many of those that search and worker select are in each phase."`
	Attention   int64            `json:"attention" doc:"How many of them are failed, stalled, retrying or pending, or have blocked messages or dead letters."`
	Matches     int64            `json:"matches" doc:"How many are on all pages."`
	Subscribers []Glance         `json:"subscribers" doc:"The worst first, and then by id."`
}

// Glance is one subscriber in an Overview. It quotes no message.
type Glance struct {
	ID                string   `json:"id"`
	Phase             string   `json:"phase"`
	Started           bool     `json:"started"`
	Reason            string   `json:"reason,omitempty"`
	ErrorCode         int      `json:"errorCode,omitempty"`
	Factory           string   `json:"factory"`
	Handler           string   `json:"handler"`
	Workers           []string `json:"workers"`
	Lag               *int64   `json:"lag,omitempty"`
	Delivered         int64    `json:"delivered"`
	BlockedMessages   int64    `json:"blockedMessages" doc:"The length of state.blocked."`
	StoredDeadLetters int64    `json:"storedDeadLetters" doc:"Counted up to 1,000."`
}

func (n *Node) routeOverview() {
	rest.Register(n.router, rest.Operation{
		Route: "GET " + Prefix + "/overview", ID: "getOverview", Tag: "Fleet", Role: auth.User,
		Summary: "Count subscribers by phase, and list the worst first",
	}, n.getOverview)
}

func (n *Node) getOverview(ctx context.Context, in *struct {
	Search string `query:"search" doc:"A part of the id, in any case, or the name of a broker or handler, such as kafka."`
	Worker string `query:"worker" doc:"Only those that the worker with this name runs."`
	Phase  string `query:"phase" enum:"attention,pending,starting,running,retrying,stalled,stopping,stopped,failed"`
	Limit  int32  `query:"limit" default:"50" minimum:"1" maximum:"200" doc:"The most subscribers on a page."`
	Offset int32  `query:"offset" minimum:"0" maximum:"100000000" doc:"How many to leave out before the page."`
},
) (*rest.Body[Overview], error) {
	stored, err := n.queries.ReadOverview(ctx, db.ReadOverviewParams{
		Search: in.Search, Worker: in.Worker, Phase: in.Phase, Skipped: in.Offset, MaxRows: in.Limit, MaxLetters: maxCountedLetters,
	})
	if err != nil {
		return nil, err
	}
	answer := &rest.Body[Overview]{}
	if err := json.Unmarshal(stored, &answer.Body); err != nil {
		return nil, fmt.Errorf("reading the overview: %w", err)
	}
	return answer, nil
}
