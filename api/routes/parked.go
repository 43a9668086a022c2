package routes

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"

	"github.com/jackc/pgx/v5"

	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
)

const parkedPath = subscriberPath + "/parked"

type oneParked struct {
	SubscriberID
	Number int64 `path:"n" doc:"The parked message's id."`
}

type selectedParked struct {
	SubscriberID
	Body *wire.ParkedRequest
}

// request is empty, and so selects all, if there is no body.
func (in *selectedParked) request() wire.ParkedRequest {
	if in.Body == nil {
		return wire.ParkedRequest{}
	}
	return *in.Body
}

func (s *server) routeParked() {
	const tag = "Parked messages"
	rest.Register(s.router, rest.Operation{
		Route: "GET " + parkedPath, ID: "listParked", Tag: tag, Slow: true,
		Summary: "List parked messages, oldest first",
	}, s.listParked)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + parkedPath + "/{n}", ID: "getParked", Tag: tag,
		Summary: "Read a parked message, with its whole body and its last attempts",
	}, s.getParked)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + parkedPath + "/{n}/body", ID: "downloadParked", Tag: tag, Returns: anyBytes(),
		Summary: "Download a parked message's body",
	}, s.downloadParked)
	rest.Register(s.router, rest.Operation{
		Route: "POST " + parkedPath + "/retry", ID: "retryParked", Tag: tag, Slow: true,
		Summary: "Try the selected parked messages, or all, now",
	}, s.retryParked)
	rest.Register(s.router, rest.Operation{
		Route: "POST " + parkedPath + "/skip", ID: "skipParked", Tag: tag, Slow: true,
		Summary: "Make dead letters of the selected parked messages",
	}, s.skipParked)
}

func (s *server) listParked(ctx context.Context, in *struct {
	SubscriberID
	Key      string `query:"key" doc:"Only those with this orderingKey."`
	Blocking bool   `query:"blocking" doc:"Only those that hold their key."`
	Paging
},
) (*rest.Page[wire.ParkedMessage], error) {
	search := db.SearchParkedParams{
		SubscriberID: in.ID, FirstID: min(in.After, math.MaxInt64-1) + 1, LastID: math.MaxInt64,
		OnlyBlocking: in.Blocking, BodyBytes: previewBytes, MaxRows: in.Limit + 1,
	}
	if in.Key != "" {
		search.OrderingKey = []byte(in.Key)
	}
	rows, err := s.queries.SearchParked(ctx, search)
	if err != nil {
		return nil, err
	}
	messages, err := showStored(ctx, s, readParked, in.ID, catalog.Reading{}, rows, newParkedMessage)
	if err != nil {
		return nil, err
	}
	return rest.NewPage(ctx, s.router, messages, int(in.Limit), func(parked wire.ParkedMessage) string {
		return strconv.FormatInt(parked.ID, 10)
	}), nil
}

func newParkedMessage(row db.SearchParkedRow, decoderCharset string) wire.ParkedMessage {
	parked := wire.ParkedMessage{
		ID: row.ID, Time: row.ReceivedAt, Blocking: row.Blocking, RetryAt: row.RetryAt, Skipping: row.Skip,
		Cause: row.Cause, Detail: row.Detail, Attempts: row.Attempts, AttemptLog: attemptsOf(row.AttemptLog),
		Sample: storedColumns{
			id: row.MessageID, topic: row.Topic, key: row.Key, contentType: row.ContentType, contentEncoding: row.ContentEncoding, body: row.Body,
			headers: row.Headers, size: row.Size, publishedAt: row.PublishedAt, position: db.UnpackPosition(row.LogPartition, row.LogOffset),
		}.show(decoderCharset),
	}
	parked.OrderingKey, parked.OrderingKeyBase64 = wire.TextOrBytes(row.OrderingKey)
	return parked
}

func (s *server) findParked(ctx context.Context, id string, number int64, bodyBytes int32) ([]db.SearchParkedRow, error) {
	return s.queries.SearchParked(ctx, db.SearchParkedParams{SubscriberID: id, FirstID: number, LastID: number, BodyBytes: bodyBytes, MaxRows: 1})
}

func (s *server) readParked(ctx context.Context, in *oneParked) (wire.ParkedMessage, error) {
	rows, err := s.findParked(ctx, in.ID, in.Number, 1<<30)
	if err == nil && len(rows) == 0 {
		err = catalog.NoSuchParked(in.ID, in.Number)
	}
	if err != nil {
		return wire.ParkedMessage{}, err
	}
	messages, err := showStored(ctx, s, readParked, in.ID, catalog.Reading{Parked: in.Number}, rows, newParkedMessage)
	if err != nil {
		return wire.ParkedMessage{}, err
	}
	return messages[0], nil
}

func (s *server) getParked(ctx context.Context, in *oneParked) (*rest.Body[wire.ParkedMessage], error) {
	parked, err := s.readParked(ctx, in)
	return &rest.Body[wire.ParkedMessage]{Body: parked}, err
}

func (s *server) downloadParked(ctx context.Context, in *oneParked) (*download, error) {
	parked, err := s.readParked(ctx, in)
	return newDownload(parked.StoredMessage), err
}

func (s *server) retryParked(ctx context.Context, in *selectedParked) (*rest.Body[wire.ParkedCount], error) {
	return s.markParked(ctx, in, s.catalog.RetryParked)
}

func (s *server) skipParked(ctx context.Context, in *selectedParked) (*rest.Body[wire.ParkedCount], error) {
	return s.markParked(ctx, in, s.catalog.SkipParked)
}

func (s *server) markParked(ctx context.Context, in *selectedParked, mark func(context.Context, string, string, wire.ParkedRequest) (int64, error),
) (*rest.Body[wire.ParkedCount], error) {
	if err := s.requireKnown(ctx, in.ID); err != nil {
		return nil, err
	}
	count, err := mark(ctx, actor(ctx), in.ID, in.request())
	return &rest.Body[wire.ParkedCount]{Body: wire.ParkedCount{Count: count}}, err
}

// skipIfParked skips a blocking message that is parked, and waits until it has left.
func (s *server) skipIfParked(ctx context.Context, id, messageID string) (parked bool, err error) {
	number, err := s.queries.FindBlockingParked(ctx, db.FindBlockingParkedParams{SubscriberID: id, MessageID: db.CleanText(messageID)})
	if errors.Is(err, pgx.ErrNoRows) {
		return false, nil
	}
	if err == nil {
		_, err = s.catalog.SkipParked(ctx, actor(ctx), id, wire.ParkedRequest{IDs: []int64{number}})
	}
	if err != nil {
		return true, err
	}
	left, err := s.poll(ctx, taskTimeout, func() (bool, error) {
		rows, err := s.findParked(ctx, id, number, 0)
		return err == nil && len(rows) == 0, err
	})
	if err == nil && !left {
		err = rest.Errorf(http.StatusConflict, "the message is marked, and becomes a dead letter once the subscriber runs and has no call in flight for it")
	}
	return true, err
}
