package routes

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
)

const redrivesPath = subscriberPath + "/redrives"

type oneRedrive struct {
	SubscriberID
	Redrive int64 `path:"redrive" doc:"The redrive's id."`
}

type acceptedRedrive struct {
	Location string `header:"Location" doc:"Where to follow its progress."`
	Body     wire.Redrive
}

func (s *server) routeRedrives() {
	const tag = "Dead letters"
	rest.Register(s.router, rest.Operation{
		Route: "POST " + deadLettersPath + "/redrive", ID: "redrive", Tag: tag, Status: http.StatusAccepted, Slow: true, MaxBody: 4 << 20,
		Summary: "Deliver dead letters again",
	}, s.redrive)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + redrivesPath, ID: "listRedrives", Tag: tag, Role: auth.Viewer,
		Summary: "List redrives, newest first",
	}, s.listRedrives)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + redrivesPath + "/{redrive}", ID: "getRedrive", Tag: tag, Role: auth.Viewer,
		Summary: "Read a redrive's progress",
	}, s.getRedrive)
	rest.Register(s.router, rest.Operation{
		Route: "POST " + redrivesPath + "/{redrive}/cancel", ID: "cancelRedrive", Tag: tag,
		Summary: "Cancel a redrive; the letters that it has not reached stay",
	}, s.cancelRedrive)
}

func (s *server) redrive(ctx context.Context, in *struct {
	SubscriberID
	Body wire.RedriveRequest
},
) (*acceptedRedrive, error) {
	id, err := s.catalog.Redrive(ctx, actor(ctx), in.ID, in.Body)
	if err != nil {
		return nil, err
	}
	redrive, err := s.findRedrive(ctx, in.ID, id)
	location := fmt.Sprintf("%s/redrives/%d", s.locate(ctx, subscribersPath, in.ID), id)
	return &acceptedRedrive{Location: location, Body: redrive}, err
}

func (s *server) listRedrives(ctx context.Context, in *struct {
	SubscriberID
	Paging
},
) (*rest.Page[wire.Redrive], error) {
	rows, err := s.queries.ListRedrives(ctx, db.ListRedrivesParams{SubscriberID: in.ID, LastID: in.highestID(), MaxRows: in.Limit + 1})
	if err == nil && len(rows) == 0 {
		err = s.requireKnown(ctx, in.ID)
	}
	return rest.NewPage(ctx, s.router, rest.Convert(rows, newRedrive), int(in.Limit), func(redrive wire.Redrive) string {
		return strconv.FormatInt(redrive.ID, 10)
	}), err
}

func (s *server) getRedrive(ctx context.Context, in *oneRedrive) (*rest.Body[wire.Redrive], error) {
	redrive, err := s.findRedrive(ctx, in.ID, in.Redrive)
	return &rest.Body[wire.Redrive]{Body: redrive}, err
}

func (s *server) cancelRedrive(ctx context.Context, in *oneRedrive) (*rest.Body[wire.Redrive], error) {
	if err := s.catalog.CancelRedrive(ctx, actor(ctx), in.ID, in.Redrive); err != nil {
		return nil, err
	}
	return s.getRedrive(ctx, in)
}

func (s *server) findRedrive(ctx context.Context, subscriber string, id int64) (wire.Redrive, error) {
	rows, err := s.queries.ListRedrives(ctx, db.ListRedrivesParams{SubscriberID: subscriber, FirstID: id, LastID: id, MaxRows: 1})
	if err != nil {
		return wire.Redrive{}, err
	}
	if len(rows) == 0 {
		return wire.Redrive{}, rest.Errorf(http.StatusNotFound, "subscriber %q has no redrive %d", subscriber, id)
	}
	return newRedrive(rows[0]), nil
}

func newRedrive(row db.ListRedrivesRow) wire.Redrive {
	redrive := wire.Redrive{
		ID: row.ID, Status: row.Status, Rate: row.Rate, Total: row.Total, Succeeded: row.Succeeded,
		Failed: row.Failed, CreatedAt: row.CreatedAt, FinishedAt: row.FinishedAt,
	}
	if redrive.Status == wire.RedriveRunning && !row.Started {
		redrive.Waiting = "the subscriber is not started"
	}
	return redrive
}
