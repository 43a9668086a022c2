package catalog

import (
	"context"
	"math"

	"subfleet/api/wire"
	"subfleet/db"
)

// maxAuditedIDs keeps a redrive of many ids from making a huge audit row.
const maxAuditedIDs = 100

// letterAction is what the audit log keeps of a purge or a redrive.
type letterAction struct {
	Redrive int64                 `json:"redrive,omitempty"`
	Count   int64                 `json:"count"`
	IDs     []int64               `json:"ids,omitempty"`
	Filter  wire.DeadLetterFilter `json:"filter,omitzero"`
	Rate    float64               `json:"rate,omitempty"`
}

// PurgeDeadLetters deletes the letters that match, except those that a running
// redrive has yet to deliver.
func (c *Catalog) PurgeDeadLetters(ctx context.Context, actor, id string, filter wire.DeadLetterFilter) (wire.Purge, error) {
	encoded, err := c.EncodeFilter(ctx, id, filter)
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
		return letterIsTaken(letter)
	}
	return NoSuchLetter(id, letter)
}

func letterIsTaken(letter int64) error {
	return refuse(Conflict, "a running redrive has dead letter %d; wait for it, or cancel the redrive", letter)
}

// NoSuchLetter is the error for a dead letter that does not exist.
func NoSuchLetter(id string, letter int64) error {
	return refuse(NotFound, "%s has no dead letter %d; it may have been delivered or purged", named(KindSubscriber, id), letter)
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
