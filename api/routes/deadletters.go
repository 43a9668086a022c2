package routes

import (
	"context"
	"math"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
)

const (
	deadLettersPath = subscriberPath + "/dead-letters"
	// previewBytes of each body keep a full page of a list to a few megabytes.
	previewBytes = 4096
)

type filteredLetters struct {
	SubscriberID
	wire.DeadLetterFilter
}

type oneLetter struct {
	SubscriberID
	Letter int64 `path:"letter" doc:"The dead letter's id."`
}

func (s *server) routeDeadLetters() {
	const tag = "Dead letters"
	rest.Register(s.router, rest.Operation{
		Route: "GET " + deadLettersPath, ID: "listDeadLetters", Tag: tag, Slow: true,
		Summary: "Search dead letters, oldest first",
	}, s.listDeadLetters)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + deadLettersPath + "/causes", ID: "countDeadLetters", Tag: tag, Slow: true,
		Summary: "Count dead letters by cause",
	}, s.countDeadLetters)
	rest.Register(s.router, rest.Operation{
		Route: "DELETE " + deadLettersPath, ID: "purgeDeadLetters", Tag: tag, Slow: true,
		Summary: "Delete the dead letters that match, or all, except those in a running redrive",
	}, s.purgeDeadLetters)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + deadLettersPath + "/{letter}", ID: "getDeadLetter", Tag: tag,
		Summary: "Read a dead letter, with its whole body",
	}, s.getDeadLetter)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + deadLettersPath + "/{letter}/body", ID: "downloadDeadLetter", Tag: tag,
		Summary: "Download a dead letter's body",
		Returns: anyBytes(),
	}, s.downloadDeadLetter)
	rest.Register(s.router, rest.Operation{
		Route: "DELETE " + deadLettersPath + "/{letter}", ID: "deleteDeadLetter", Tag: tag, Errors: []int{http.StatusConflict},
		Summary: "Delete a dead letter",
	}, s.deleteDeadLetter)
}

func (s *server) listDeadLetters(ctx context.Context, in *struct {
	SubscriberID
	wire.DeadLetterFilter
	Paging
},
) (*rest.Page[wire.DeadLetter], error) {
	filter, err := s.catalog.EncodeFilter(ctx, in.ID, in.DeadLetterFilter)
	if err != nil {
		return nil, err
	}
	rows, err := s.queries.SearchDeadLetters(ctx, db.SearchDeadLettersParams{
		SubscriberID: in.ID, Filter: filter, FirstID: min(in.After, math.MaxInt64-1) + 1, LastID: math.MaxInt64,
		BodyBytes: previewBytes, MaxRows: in.Limit + 1,
	})
	if err != nil {
		return nil, err
	}
	letters, err := showStored(ctx, s, readDeadLetters, in.ID, catalog.Reading{}, rows, newDeadLetter)
	if err != nil {
		return nil, err
	}
	return rest.NewPage(ctx, s.router, letters, int(in.Limit), func(letter wire.DeadLetter) string {
		return strconv.FormatInt(letter.ID, 10)
	}), nil
}

func (s *server) countDeadLetters(ctx context.Context, in *filteredLetters) (*rest.Body[[]wire.CauseCount], error) {
	filter, err := s.catalog.EncodeFilter(ctx, in.ID, in.DeadLetterFilter)
	if err != nil {
		return nil, err
	}
	rows, err := s.queries.CountDeadLettersByCause(ctx, db.CountDeadLettersByCauseParams{SubscriberID: in.ID, Filter: filter})
	if err == nil && len(rows) == 0 {
		err = s.requireKnown(ctx, in.ID)
	}
	counts := rest.Convert(rows, func(row db.CountDeadLettersByCauseRow) wire.CauseCount { return wire.CauseCount(row) })
	return &rest.Body[[]wire.CauseCount]{Body: counts}, err
}

func (s *server) findDeadLetter(ctx context.Context, in *oneLetter) (wire.DeadLetter, error) {
	rows, err := s.queries.SearchDeadLetters(ctx, db.SearchDeadLettersParams{
		SubscriberID: in.ID, Filter: catalog.AnyLetter, FirstID: in.Letter, LastID: in.Letter, BodyBytes: 1 << 30, MaxRows: 1,
	})
	if err == nil && len(rows) == 0 {
		err = catalog.NoSuchLetter(in.ID, in.Letter)
	}
	if err != nil {
		return wire.DeadLetter{}, err
	}
	letters, err := showStored(ctx, s, readDeadLetters, in.ID, catalog.Reading{Letter: in.Letter}, rows, newDeadLetter)
	if err != nil {
		return wire.DeadLetter{}, err
	}
	return letters[0], nil
}

func (s *server) getDeadLetter(ctx context.Context, in *oneLetter) (*rest.Body[wire.DeadLetter], error) {
	letter, err := s.findDeadLetter(ctx, in)
	return &rest.Body[wire.DeadLetter]{Body: letter}, err
}

type download struct {
	ContentType string `header:"Content-Type"`
	Disposition string `header:"Content-Disposition"`
	Body        []byte
}

func anyBytes() map[string]*huma.MediaType {
	return map[string]*huma.MediaType{"application/octet-stream": {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}
}

// newDownload ignores the message's own content type, with which a publisher
// could have a browser run a page on this origin.
func newDownload(stored wire.StoredMessage) *download {
	body := stored.BodyBase64
	if stored.Body != nil {
		body = []byte(*stored.Body)
	}
	return &download{ContentType: "application/octet-stream", Disposition: "attachment", Body: body}
}

func (s *server) downloadDeadLetter(ctx context.Context, in *oneLetter) (*download, error) {
	letter, err := s.findDeadLetter(ctx, in)
	return newDownload(letter.StoredMessage), err
}

func (s *server) purgeDeadLetters(ctx context.Context, in *filteredLetters) (*rest.Body[wire.Purge], error) {
	purge, err := s.catalog.PurgeDeadLetters(ctx, actor(ctx), in.ID, in.DeadLetterFilter)
	if err == nil && purge.Deleted == 0 {
		err = s.requireKnown(ctx, in.ID)
	}
	return &rest.Body[wire.Purge]{Body: purge}, err
}

func (s *server) deleteDeadLetter(ctx context.Context, in *oneLetter) (*struct{}, error) {
	return nil, s.catalog.DeleteDeadLetter(ctx, actor(ctx), in.ID, in.Letter)
}
