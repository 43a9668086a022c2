package api

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"subfleet/api/rest"
	"subfleet/db"
)

const (
	deadLettersPath = subscriberPath + "/dead-letters"
	// previewBytes of each body keep a full page of a list to a few megabytes.
	previewBytes = 4096
)

// CauseCount is how many dead letters have one cause.
type CauseCount struct {
	Cause string    `json:"cause"`
	Count int64     `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// Purge is the outcome of deleting dead letters.
type Purge struct {
	Deleted int64 `json:"deleted"`
}

type filteredLetters struct {
	SubscriberID
	DeadLetterFilter
}

type oneLetter struct {
	SubscriberID
	Letter int64 `path:"letter" doc:"The dead letter's id."`
}

func (n *Node) routeDeadLetters() {
	const tag = "Dead letters"
	rest.Register(n.router, rest.Operation{
		Route: "GET " + deadLettersPath, ID: "listDeadLetters", Tag: tag, Slow: true,
		Summary: "Search dead letters, oldest first",
	}, n.listDeadLetters)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + deadLettersPath + "/causes", ID: "countDeadLetters", Tag: tag, Slow: true,
		Summary: "Count dead letters by cause",
	}, n.countDeadLetters)
	rest.Register(n.router, rest.Operation{
		Route: "DELETE " + deadLettersPath, ID: "purgeDeadLetters", Tag: tag, Slow: true,
		Summary: "Delete the dead letters that match, or all",
	}, n.purgeDeadLetters)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + deadLettersPath + "/{letter}", ID: "getDeadLetter", Tag: tag,
		Summary: "Read a dead letter, with its whole body",
	}, n.getDeadLetter)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + deadLettersPath + "/{letter}/body", ID: "downloadDeadLetter", Tag: tag,
		Summary: "Download a dead letter's body",
		Returns: map[string]*huma.MediaType{"application/octet-stream": {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}},
	}, n.downloadDeadLetter)
	rest.Register(n.router, rest.Operation{
		Route: "DELETE " + deadLettersPath + "/{letter}", ID: "deleteDeadLetter", Tag: tag,
		Summary: "Delete a dead letter",
	}, n.deleteDeadLetter)
}

func (n *Node) listDeadLetters(ctx context.Context, in *struct {
	SubscriberID
	DeadLetterFilter
	Paging
},
) (*rest.Page[DeadLetter], error) {
	filter, err := in.encode()
	if err != nil {
		return nil, err
	}
	rows, err := n.queries.SearchDeadLetters(ctx, db.SearchDeadLettersParams{
		SubscriberID: in.ID, Filter: filter, FirstID: min(in.After, math.MaxInt64-1) + 1, LastID: math.MaxInt64,
		BodyBytes: previewBytes, MaxRows: in.Limit + 1,
	})
	if err == nil && len(rows) == 0 {
		err = n.requireTrace(ctx, in.ID)
	}
	if err != nil {
		return nil, err
	}
	return rest.NewPage(ctx, n.router, convert(rows, newDeadLetter), int(in.Limit), func(letter DeadLetter) string {
		return strconv.FormatInt(letter.ID, 10)
	}), nil
}

func (n *Node) countDeadLetters(ctx context.Context, in *filteredLetters) (*rest.Body[[]CauseCount], error) {
	filter, err := in.encode()
	if err != nil {
		return nil, err
	}
	rows, err := n.queries.CountDeadLettersByCause(ctx, db.CountDeadLettersByCauseParams{SubscriberID: in.ID, Filter: filter})
	if err == nil && len(rows) == 0 {
		err = n.requireTrace(ctx, in.ID)
	}
	counts := convert(rows, func(row db.CountDeadLettersByCauseRow) CauseCount { return CauseCount(row) })
	return &rest.Body[[]CauseCount]{Body: counts}, err
}

func (n *Node) findDeadLetter(ctx context.Context, in *oneLetter) (db.SearchDeadLettersRow, error) {
	rows, err := n.queries.SearchDeadLetters(ctx, db.SearchDeadLettersParams{
		SubscriberID: in.ID, Filter: anyLetter, FirstID: in.Letter, LastID: in.Letter, BodyBytes: 1 << 30, MaxRows: 1,
	})
	if err == nil && len(rows) == 0 {
		err = in.notFound()
	}
	if err != nil {
		return db.SearchDeadLettersRow{}, err
	}
	return rows[0], nil
}

func (n *Node) getDeadLetter(ctx context.Context, in *oneLetter) (*rest.Body[DeadLetter], error) {
	row, err := n.findDeadLetter(ctx, in)
	return &rest.Body[DeadLetter]{Body: newDeadLetter(row)}, err
}

type download struct {
	ContentType string `header:"Content-Type"`
	Disposition string `header:"Content-Disposition"`
	Body        []byte
}

// downloadDeadLetter ignores the message's own content type, with which a
// publisher could have a browser run a page on this origin.
func (n *Node) downloadDeadLetter(ctx context.Context, in *oneLetter) (*download, error) {
	row, err := n.findDeadLetter(ctx, in)
	return &download{ContentType: "application/octet-stream", Disposition: "attachment", Body: row.Body}, err
}

func (n *Node) purgeDeadLetters(ctx context.Context, in *filteredLetters) (*rest.Body[Purge], error) {
	filter, err := in.encode()
	if err != nil {
		return nil, err
	}
	deleted, err := n.deleteLetters(ctx, db.DeleteMatchingDeadLettersParams{SubscriberID: in.ID, Filter: filter, LastID: math.MaxInt64},
		letterAction{Filter: in.masked()})
	if err == nil && deleted == 0 {
		err = n.requireTrace(ctx, in.ID)
	}
	return &rest.Body[Purge]{Body: Purge{Deleted: deleted}}, err
}

func (n *Node) deleteDeadLetter(ctx context.Context, in *oneLetter) (*struct{}, error) {
	deleted, err := n.deleteLetters(ctx, db.DeleteMatchingDeadLettersParams{SubscriberID: in.ID, Filter: anyLetter, FirstID: in.Letter, LastID: in.Letter},
		letterAction{IDs: []int64{in.Letter}})
	if err == nil && deleted == 0 {
		err = in.notFound()
	}
	return nil, err
}

func (n *Node) deleteLetters(ctx context.Context, which db.DeleteMatchingDeadLettersParams, action letterAction) (int64, error) {
	err := db.InTransaction(ctx, n.options.Pool, func(queries *db.Queries) (err error) {
		if action.Count, err = queries.DeleteMatchingDeadLetters(ctx, which); err != nil || action.Count == 0 {
			return err
		}
		return audit(ctx, queries, "purge-dead-letters", "subscribers/"+which.SubscriberID, action)
	})
	return action.Count, err
}

// letterAction is what the audit log keeps of a purge or a redrive.
type letterAction struct {
	Redrive int64            `json:"redrive,omitempty"`
	Count   int64            `json:"count"`
	IDs     []int64          `json:"ids,omitempty"`
	Filter  DeadLetterFilter `json:"filter,omitzero"`
	Rate    float64          `json:"rate,omitempty"`
}

var anyLetter = json.RawMessage("{}")

func (in *oneLetter) notFound() error {
	return rest.Errorf(http.StatusNotFound, "subscriber %q has no dead letter %d", in.ID, in.Letter)
}
