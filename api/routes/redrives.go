package routes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/jackc/pgx/v5"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
)

const (
	redrivesPath = subscriberPath + "/redrives"
	// maxAuditedIDs keeps a redrive of many ids from making a huge audit row.
	maxAuditedIDs = 100
)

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
		Route: "GET " + redrivesPath, ID: "listRedrives", Tag: tag, Role: auth.User,
		Summary: "List redrives, newest first",
	}, s.listRedrives)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + redrivesPath + "/{redrive}", ID: "getRedrive", Tag: tag, Role: auth.User,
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
	request := in.Body
	filter, err := encodeFilter(request.Filter)
	if err != nil {
		return nil, err
	}
	action := letterAction{IDs: request.IDs[:min(len(request.IDs), maxAuditedIDs)], Filter: maskFilter(request.Filter), Rate: request.Rate}
	accepted := &acceptedRedrive{}
	err = db.InTransaction(ctx, s.pool, func(queries *db.Queries) error {
		_, err := queries.LockSubscriberForRedrive(ctx, in.ID)
		if errors.Is(err, pgx.ErrNoRows) {
			return noSuchSubscriber(in.ID)
		} else if err != nil {
			return err
		}
		if action.Redrive, err = queries.CreateRedrive(ctx, db.CreateRedriveParams{SubscriberID: in.ID, Rate: request.Rate}); err != nil {
			return err
		}
		if action.Count, err = queries.MarkDeadLettersForRedrive(ctx, db.MarkDeadLettersForRedriveParams{
			RedriveID: action.Redrive, SubscriberID: in.ID, Filter: filter, Ids: request.IDs,
		}); err != nil {
			return err
		}
		if err := queries.SetRedriveTotal(ctx, db.SetRedriveTotalParams{ID: action.Redrive, Total: action.Count}); err != nil {
			return err
		}
		if accepted.Body, err = findRedrive(ctx, queries, in.ID, action.Redrive); err != nil {
			return err
		}
		return catalog.Audit(ctx, queries, auth.CallerOf(ctx).Name, "redrive", "subscribers/"+in.ID, action)
	})
	accepted.Location = s.router.URL(ctx, fmt.Sprintf("%s/subscribers/%s/redrives/%d", wire.Prefix, url.PathEscape(in.ID), action.Redrive))
	return accepted, err
}

func (s *server) listRedrives(ctx context.Context, in *struct {
	SubscriberID
	Paging
},
) (*rest.Page[wire.Redrive], error) {
	rows, err := s.queries.ListRedrives(ctx, db.ListRedrivesParams{SubscriberID: in.ID, LastID: in.highestID(), MaxRows: in.Limit + 1})
	if err == nil && len(rows) == 0 {
		err = s.requireTrace(ctx, in.ID)
	}
	return rest.NewPage(ctx, s.router, rest.Convert(rows, newRedrive), int(in.Limit), func(redrive wire.Redrive) string {
		return strconv.FormatInt(redrive.ID, 10)
	}), err
}

func (s *server) getRedrive(ctx context.Context, in *oneRedrive) (*rest.Body[wire.Redrive], error) {
	redrive, err := findRedrive(ctx, s.queries, in.ID, in.Redrive)
	return &rest.Body[wire.Redrive]{Body: redrive}, err
}

func (s *server) cancelRedrive(ctx context.Context, in *oneRedrive) (*rest.Body[wire.Redrive], error) {
	err := db.InTransaction(ctx, s.pool, func(queries *db.Queries) error {
		cancelled, err := queries.CancelRedrive(ctx, db.CancelRedriveParams{SubscriberID: in.ID, ID: in.Redrive})
		if err != nil || cancelled == 0 {
			return err
		}
		return catalog.Audit(ctx, queries, auth.CallerOf(ctx).Name, "cancel-redrive", "subscribers/"+in.ID, map[string]int64{"redrive": in.Redrive})
	})
	if err != nil {
		return nil, err
	}
	return s.getRedrive(ctx, in)
}

func findRedrive(ctx context.Context, queries *db.Queries, subscriber string, id int64) (wire.Redrive, error) {
	rows, err := queries.ListRedrives(ctx, db.ListRedrivesParams{SubscriberID: subscriber, FirstID: id, LastID: id, MaxRows: 1})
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
