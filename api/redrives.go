package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/db"
)

const (
	redrivesPath = subscriberPath + "/redrives"
	// maxAuditedIDs keeps a redrive of many ids from making a huge audit row.
	maxAuditedIDs = 100
)

// RedriveRequest selects dead letters. With no field, it selects all.
type RedriveRequest struct {
	IDs    []int64          `json:"ids,omitempty" minItems:"1" maxItems:"100000" doc:"Only these letters."`
	Filter DeadLetterFilter `json:"filter,omitzero"`
	Rate   float64          `json:"rate,omitempty" minimum:"0" doc:"Messages a second. Left out, as fast as the subscriber's settings allow."`
}

// Redrive is the progress of delivering dead letters again.
type Redrive struct {
	ID         int64      `json:"id"`
	Status     string     `json:"status" enum:"running,done,cancelled"`
	Waiting    string     `json:"waiting,omitempty" doc:"Why a running redrive cannot advance."`
	Rate       float64    `json:"rate,omitempty"`
	Total      int64      `json:"total"`
	Succeeded  int64      `json:"succeeded"`
	Failed     int64      `json:"failed" doc:"Letters that failed again, and stay."`
	CreatedAt  time.Time  `json:"createdAt"`
	FinishedAt *time.Time `json:"finishedAt,omitempty"`
}

// RedriveRunning is the status of a redrive that is neither done nor cancelled.
const RedriveRunning = "running"

type oneRedrive struct {
	SubscriberID
	Redrive int64 `path:"redrive" doc:"The redrive's id."`
}

type acceptedRedrive struct {
	Location string `header:"Location" doc:"Where to follow its progress."`
	Body     Redrive
}

func (n *Node) routeRedrives() {
	const tag = "Dead letters"
	rest.Register(n.router, rest.Operation{
		Route: "POST " + deadLettersPath + "/redrive", ID: "redrive", Tag: tag, Status: http.StatusAccepted, Slow: true, MaxBody: 4 << 20,
		Summary: "Deliver dead letters again",
	}, n.redrive)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + redrivesPath, ID: "listRedrives", Tag: tag, Role: auth.User,
		Summary: "List redrives, newest first",
	}, n.listRedrives)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + redrivesPath + "/{redrive}", ID: "getRedrive", Tag: tag, Role: auth.User,
		Summary: "Read a redrive's progress",
	}, n.getRedrive)
	rest.Register(n.router, rest.Operation{
		Route: "POST " + redrivesPath + "/{redrive}/cancel", ID: "cancelRedrive", Tag: tag,
		Summary: "Cancel a redrive; the letters that it has not reached stay",
	}, n.cancelRedrive)
}

func (n *Node) redrive(ctx context.Context, in *struct {
	SubscriberID
	Body RedriveRequest
},
) (*acceptedRedrive, error) {
	request := in.Body
	filter, err := request.Filter.encode()
	if err != nil {
		return nil, err
	}
	action := letterAction{IDs: request.IDs[:min(len(request.IDs), maxAuditedIDs)], Filter: request.Filter.masked(), Rate: request.Rate}
	accepted := &acceptedRedrive{}
	err = db.InTransaction(ctx, n.options.Pool, func(queries *db.Queries) error {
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
		return audit(ctx, queries, "redrive", "subscribers/"+in.ID, action)
	})
	accepted.Location = n.router.URL(ctx, fmt.Sprintf("%s/subscribers/%s/redrives/%d", Prefix, url.PathEscape(in.ID), action.Redrive))
	return accepted, err
}

func (n *Node) listRedrives(ctx context.Context, in *struct {
	SubscriberID
	Paging
},
) (*rest.Page[Redrive], error) {
	rows, err := n.queries.ListRedrives(ctx, db.ListRedrivesParams{SubscriberID: in.ID, LastID: in.highestID(), MaxRows: in.Limit + 1})
	if err == nil && len(rows) == 0 {
		err = n.requireTrace(ctx, in.ID)
	}
	return rest.NewPage(ctx, n.router, convert(rows, newRedrive), int(in.Limit), func(redrive Redrive) string {
		return strconv.FormatInt(redrive.ID, 10)
	}), err
}

func (n *Node) getRedrive(ctx context.Context, in *oneRedrive) (*rest.Body[Redrive], error) {
	redrive, err := findRedrive(ctx, n.queries, in.ID, in.Redrive)
	return &rest.Body[Redrive]{Body: redrive}, err
}

func (n *Node) cancelRedrive(ctx context.Context, in *oneRedrive) (*rest.Body[Redrive], error) {
	err := db.InTransaction(ctx, n.options.Pool, func(queries *db.Queries) error {
		cancelled, err := queries.CancelRedrive(ctx, db.CancelRedriveParams{SubscriberID: in.ID, ID: in.Redrive})
		if err != nil || cancelled == 0 {
			return err
		}
		return audit(ctx, queries, "cancel-redrive", "subscribers/"+in.ID, map[string]int64{"redrive": in.Redrive})
	})
	if err != nil {
		return nil, err
	}
	return n.getRedrive(ctx, in)
}

func findRedrive(ctx context.Context, queries *db.Queries, subscriber string, id int64) (Redrive, error) {
	rows, err := queries.ListRedrives(ctx, db.ListRedrivesParams{SubscriberID: subscriber, FirstID: id, LastID: id, MaxRows: 1})
	if err != nil {
		return Redrive{}, err
	}
	if len(rows) == 0 {
		return Redrive{}, rest.Errorf(http.StatusNotFound, "subscriber %q has no redrive %d", subscriber, id)
	}
	return newRedrive(rows[0]), nil
}

func newRedrive(row db.ListRedrivesRow) Redrive {
	redrive := Redrive{
		ID: row.ID, Status: row.Status, Rate: row.Rate, Total: row.Total, Succeeded: row.Succeeded,
		Failed: row.Failed, CreatedAt: row.CreatedAt, FinishedAt: row.FinishedAt,
	}
	if redrive.Status == RedriveRunning && !row.Started {
		redrive.Waiting = "the subscriber is not started"
	}
	return redrive
}
