package routes

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/setting"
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
		Errors:  []int{http.StatusConflict},
		Summary: "Deliver dead letters again",
	}, s.redrive)
	rest.Register(s.router, rest.Operation{
		Route: "POST " + deadLettersPath + "/{letter}/resend", ID: "resend", Tag: tag, Status: http.StatusAccepted, Slow: true,
		MaxBody: wire.MaxResendBytes, Errors: []int{http.StatusConflict}, Takes: rest.JSON(resendSchema()),
		Summary: "Deliver a dead letter with a corrected body; the letter stays until that succeeds",
	}, s.resend)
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
	return s.accepted(ctx, in.ID, id)
}

func resendSchema() *huma.Schema {
	return &huma.Schema{
		Type: huma.TypeObject, AdditionalProperties: false, MinProperties: new(1), MaxProperties: new(1),
		Properties: map[string]*huma.Schema{
			"body": {Description: "The corrected body as text, or any other JSON value, which stands for its own text. " +
				"It is written in the letter's character set, and not compressed."},
			"bodyBase64": {Type: huma.TypeString, ContentEncoding: "base64", Description: "Its exact bytes, to which the letter's content encoding applies."},
		},
	}
}

// resend reads the body itself, so that a corrected body keeps its exact text.
func (s *server) resend(ctx context.Context, in *struct {
	SubscriberID
	Letter  int64 `path:"letter" doc:"The dead letter's id."`
	RawBody []byte
},
) (*acceptedRedrive, error) {
	request, err := wire.ParseResend(in.RawBody)
	if err != nil {
		return nil, rest.Errorf(http.StatusBadRequest, `the request is not JSON such as {"body": "the corrected text"}: %s`, err)
	}
	id, err := s.catalog.Resend(ctx, actor(ctx), in.ID, in.Letter, request)
	if err != nil {
		return nil, err
	}
	return s.accepted(ctx, in.ID, id)
}

func (s *server) accepted(ctx context.Context, subscriber string, id int64) (*acceptedRedrive, error) {
	redrive, err := s.findRedrive(ctx, subscriber, id)
	location := fmt.Sprintf("%s/redrives/%d", s.locate(ctx, subscribersPath, subscriber), id)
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
	redrives := rest.Convert(rows, func(row db.ListRedrivesRow) wire.Redrive { return newRedrive(auth.CallerOf(ctx), row) })
	return rest.NewPage(ctx, s.router, redrives, int(in.Limit), func(redrive wire.Redrive) string {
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
	return newRedrive(auth.CallerOf(ctx), rows[0]), nil
}

func newRedrive(caller auth.Caller, row db.ListRedrivesRow) wire.Redrive {
	redrive := wire.Redrive{
		ID: row.ID, Status: row.Status, Rate: row.Rate, Total: row.Total, Succeeded: row.Succeeded, Filtered: row.Filtered,
		Failed: row.Failed, Letter: row.ResentLetter, Answer: row.Answer, CreatedAt: row.CreatedAt, FinishedAt: row.FinishedAt,
	}
	// An answer can quote a payload.
	if redrive.Answer != "" && !caller.Has(auth.Admin) {
		redrive.Answer = setting.Mask
	}
	if row.FinishedAt != nil {
		return redrive
	}
	redrive.Status = wire.RedriveRunning
	if !row.Started {
		redrive.Waiting = "the subscriber is not started"
	} else if row.OldWorker && row.ResentLetter != 0 {
		redrive.Waiting = "the subscriber's worker is of a release that cannot resend; upgrade or drain it"
	}
	return redrive
}
