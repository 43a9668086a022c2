package routes

import (
	"context"
	"net/http"
	"slices"
	"time"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
)

const (
	maxPoints       = 1500
	maxPhaseChanges = 1000
)

func (s *server) routeHistory() {
	rest.Register(s.router, rest.Operation{
		Route: "GET " + subscriberPath + "/history", ID: "getHistory", Tag: "Subscribers", Role: auth.Viewer,
		Summary: "Read a subscriber's phases and throughput over time",
	}, s.getHistory)
}

func (s *server) getHistory(ctx context.Context, in *struct {
	SubscriberID
	Since time.Time `query:"since" doc:"Left out, an hour before until."`
	Until time.Time `query:"until" doc:"Left out, now."`
	Step  int32     `query:"stepMinutes" default:"1" minimum:"1" maximum:"525600" doc:"It is raised if the period would have over 1,500 points."`
},
) (*rest.Body[wire.History], error) {
	history := wire.History{Since: in.Since, Until: in.Until}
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
	if err := s.requireKnown(ctx, in.ID); err != nil {
		return nil, err
	}

	changes, err := s.queries.ListPhaseChanges(ctx, db.ListPhaseChangesParams{
		SubscriberID: in.ID, Since: history.Since, Until: history.Until, UntilNow: in.Until.IsZero(), MaxRows: maxPhaseChanges,
	})
	if err != nil {
		return nil, err
	}
	slices.Reverse(changes)
	history.States = rest.Convert(changes, func(row db.ListPhaseChangesRow) wire.PhaseChange { return wire.PhaseChange(row) })

	points, err := s.queries.SumThroughput(ctx, db.SumThroughputParams{
		SubscriberID: in.ID, Since: history.Since, Until: history.Until, StepSeconds: history.StepSeconds,
	})
	history.Throughput = rest.Convert(points, func(row db.SumThroughputRow) wire.Throughput {
		point := wire.Throughput{Time: row.Time, Delivered: row.Delivered, Filtered: row.Filtered, Failures: row.Failures, DeadLetters: row.DeadLetters}
		if row.Lag >= 0 {
			point.Lag = &row.Lag
		}
		return point
	})
	return &rest.Body[wire.History]{Body: history}, err
}
