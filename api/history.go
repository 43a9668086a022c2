package api

import (
	"context"
	"net/http"
	"slices"
	"time"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/db"
)

const (
	maxPoints       = 1500
	maxPhaseChanges = 1000
)

// History is what a subscriber did in a period.
type History struct {
	Since       time.Time     `json:"since"`
	Until       time.Time     `json:"until"`
	StepSeconds int32         `json:"stepSeconds" doc:"The length of a throughput point."`
	States      []PhaseChange `json:"states" doc:"Oldest first: the newest 1,000 changes, from the last one before the period."`
	Throughput  []Throughput  `json:"throughput" doc:"Oldest first. A step in which nothing happened is left out."`
}

// PhaseChange is one replica's entry into a phase.
type PhaseChange struct {
	Time      time.Time `json:"time"`
	Replica   int32     `json:"replica"`
	Worker    *string   `json:"worker,omitempty"`
	Phase     string    `json:"phase"`
	Reason    *string   `json:"reason,omitempty"`
	ErrorCode *int32    `json:"errorCode,omitempty"`
}

// Throughput counts the messages of one step.
type Throughput struct {
	Time        time.Time `json:"time"`
	Delivered   int64     `json:"delivered"`
	Filtered    int64     `json:"filtered"`
	Failures    int64     `json:"failures"`
	DeadLetters int64     `json:"deadLetters"`
	Lag         *int64    `json:"lag,omitempty" doc:"The highest lag reported."`
}

func (n *Node) routeHistory() {
	rest.Register(n.router, rest.Operation{
		Route: "GET " + subscriberPath + "/history", ID: "getHistory", Tag: "Subscribers", Role: auth.User,
		Summary: "Read a subscriber's phases and throughput over time",
	}, n.getHistory)
}

func (n *Node) getHistory(ctx context.Context, in *struct {
	SubscriberID
	Since time.Time `query:"since" doc:"Left out, an hour before until."`
	Until time.Time `query:"until" doc:"Left out, now."`
	Step  int32     `query:"stepMinutes" default:"1" minimum:"1" maximum:"525600" doc:"It is raised if the period would have over 1,500 points."`
},
) (*rest.Body[History], error) {
	history := History{Since: in.Since, Until: in.Until}
	if history.Until.IsZero() {
		history.Until = time.Now()
	}
	if history.Since.IsZero() {
		history.Since = history.Until.Add(-time.Hour)
	}
	if !history.Since.Before(history.Until) || history.Since.Year() < 0 {
		return nil, rest.Errorf(http.StatusBadRequest, "query.since: must be before until")
	}
	history.StepSeconds = 60 * max(in.Step, int32(history.Until.Sub(history.Since).Minutes()/maxPoints)+1)
	if err := n.requireTrace(ctx, in.ID); err != nil {
		return nil, err
	}

	changes, err := n.queries.ListPhaseChanges(ctx, db.ListPhaseChangesParams{
		SubscriberID: in.ID, Since: history.Since, Until: history.Until, MaxRows: maxPhaseChanges,
	})
	if err != nil {
		return nil, err
	}
	slices.Reverse(changes)
	history.States = convert(changes, func(row db.ListPhaseChangesRow) PhaseChange { return PhaseChange(row) })

	points, err := n.queries.SumThroughput(ctx, db.SumThroughputParams{
		SubscriberID: in.ID, Since: history.Since, Until: history.Until, StepSeconds: history.StepSeconds,
	})
	history.Throughput = convert(points, func(row db.SumThroughputRow) Throughput {
		point := Throughput{Time: row.Time, Delivered: row.Delivered, Filtered: row.Filtered, Failures: row.Failures, DeadLetters: row.DeadLetters}
		if row.Lag >= 0 {
			point.Lag = &row.Lag
		}
		return point
	})
	return &rest.Body[History]{Body: history}, err
}
