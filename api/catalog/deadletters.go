package catalog

import (
	"context"
	"encoding/json"
	"math"
	"strings"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/setting"
)

// maxAuditedIDs keeps a redrive of many ids from making a huge audit row.
const maxAuditedIDs = 100

// AnyLetter is the filter that every dead letter matches.
var AnyLetter = json.RawMessage("{}")

// letterAction is what the audit log keeps of a purge or a redrive.
type letterAction struct {
	Redrive int64                 `json:"redrive,omitempty"`
	Count   int64                 `json:"count"`
	IDs     []int64               `json:"ids,omitempty"`
	Filter  wire.DeadLetterFilter `json:"filter,omitzero"`
	Rate    float64               `json:"rate,omitempty"`
}

// EncodeFilter checks a filter, and writes it as the queries take it.
func EncodeFilter(f wire.DeadLetterFilter) (json.RawMessage, error) {
	if text := strings.Join([]string{f.Cause, f.Text, f.Key, f.Topic}, " "); db.CleanText(text) != text {
		return nil, refuse(Invalid, "filter: holds a NUL; select such letters by id")
	}
	f.Since, f.Until = f.Since.UTC(), f.Until.UTC()
	if min(f.Since.Year(), f.Until.Year()) < 1 || max(f.Since.Year(), f.Until.Year()) > 9999 {
		return nil, refuse(Invalid, "since and until must lie in the years 1 to 9999")
	}
	return json.Marshal(f)
}

// maskFilter hides the conditions that quote a payload, for the audit log.
func maskFilter(f wire.DeadLetterFilter) wire.DeadLetterFilter {
	for _, quote := range []*string{&f.Text, &f.Key} {
		if *quote != "" {
			*quote = setting.Mask
		}
	}
	return f
}

// PurgeDeadLetters deletes the letters that match, except those that a running
// redrive has yet to deliver.
func (c *Catalog) PurgeDeadLetters(ctx context.Context, actor, id string, filter wire.DeadLetterFilter) (wire.Purge, error) {
	encoded, err := EncodeFilter(filter)
	if err != nil {
		return wire.Purge{}, err
	}
	which := db.DeleteMatchingDeadLettersParams{SubscriberID: id, Filter: encoded, LastID: math.MaxInt64}
	return c.deleteLetters(ctx, actor, which, letterAction{Filter: maskFilter(filter)})
}

// DeleteDeadLetter deletes one letter, unless a running redrive has it.
func (c *Catalog) DeleteDeadLetter(ctx context.Context, actor, id string, letter int64) error {
	which := db.DeleteMatchingDeadLettersParams{SubscriberID: id, Filter: AnyLetter, FirstID: letter, LastID: letter}
	purge, err := c.deleteLetters(ctx, actor, which, letterAction{IDs: []int64{letter}})
	switch {
	case err != nil || purge.Deleted > 0:
		return err
	case purge.Spared > 0:
		return refuse(Conflict, "a running redrive has dead letter %d; cancel the redrive first", letter)
	}
	return NoSuchLetter(id, letter)
}

// NoSuchLetter is the error for a dead letter that does not exist.
func NoSuchLetter(id string, letter int64) error {
	return refuse(NotFound, "%s has no dead letter %d", named(KindSubscriber, id), letter)
}

func (c *Catalog) deleteLetters(ctx context.Context, actor string, which db.DeleteMatchingDeadLettersParams, action letterAction) (purge wire.Purge, err error) {
	err = c.write(ctx, actor, unlocked, func(e *edit) error {
		// The lock keeps a redrive from taking letters while they are being deleted.
		// A deleted subscriber has no row to lock, and cannot be redriven.
		if _, err := e.q.LockSubscribers(ctx, validIDs(which.SubscriberID)); err != nil {
			return err
		}
		counts, err := e.q.DeleteMatchingDeadLetters(ctx, which)
		purge, action.Count = wire.Purge(counts), counts.Deleted
		if action.Count > 0 {
			e.audit("purge-dead-letters", "subscribers/"+which.SubscriberID, nil, toJSON(action))
		}
		return err
	})
	return purge, err
}

// Redrive has the letters that the request selects delivered again, and returns
// the redrive's id.
func (c *Catalog) Redrive(ctx context.Context, actor, id string, request wire.RedriveRequest) (redrive int64, err error) {
	filter, err := EncodeFilter(request.Filter)
	if err != nil {
		return 0, err
	}
	action := letterAction{IDs: request.IDs[:min(len(request.IDs), maxAuditedIDs)], Filter: maskFilter(request.Filter), Rate: request.Rate}
	err = c.write(ctx, actor, unlocked, func(e *edit) (err error) {
		// Redrives are created in turn, so that each sees which letters the others took.
		if _, err = e.lockSubscriber(ctx, id, nil); err != nil {
			return err
		}
		if action.Redrive, err = e.q.CreateRedrive(ctx, db.CreateRedriveParams{SubscriberID: id, Rate: request.Rate}); err != nil {
			return err
		}
		if action.Count, err = e.q.MarkDeadLettersForRedrive(ctx, db.MarkDeadLettersForRedriveParams{
			RedriveID: action.Redrive, SubscriberID: id, Filter: filter, Ids: request.IDs,
		}); err != nil {
			return err
		}
		e.audit("redrive", "subscribers/"+id, nil, toJSON(action))
		return e.q.SetRedriveTotal(ctx, db.SetRedriveTotalParams{ID: action.Redrive, Total: action.Count})
	})
	return action.Redrive, err
}

// CancelRedrive ends a redrive, if it is running. The letters that it has not reached stay.
func (c *Catalog) CancelRedrive(ctx context.Context, actor, id string, redrive int64) error {
	return c.write(ctx, actor, unlocked, func(e *edit) error {
		cancelled, err := e.q.CancelRedrive(ctx, db.CancelRedriveParams{SubscriberID: id, ID: redrive})
		if cancelled > 0 {
			e.audit("cancel-redrive", "subscribers/"+id, nil, toJSON(map[string]int64{"redrive": redrive}))
		}
		return err
	})
}
