package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"subfleet/db"
)

const noteTimeout = 5 * time.Second

var errNoLease = errors.New("PostgreSQL is out of reach")

// notes implements drivers.Notes for one subscriber.
type notes struct {
	worker     *Worker
	subscriber string
}

func (n notes) Load(ctx context.Context, name string, into any) (found bool, err error) {
	err = n.query(ctx, name, func(ctx context.Context, q *db.Queries) error {
		note, err := q.GetDriverNote(ctx, db.GetDriverNoteParams{SubscriberID: n.subscriber, Name: name})
		if found = err == nil; found {
			return json.Unmarshal(note, into)
		}
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		return err
	})
	return found, err
}

func (n notes) Save(ctx context.Context, name string, value any) error {
	return n.query(ctx, name, func(ctx context.Context, q *db.Queries) error {
		note, err := json.Marshal(value)
		if err != nil {
			return err
		}
		return q.SaveDriverNote(ctx, db.SaveDriverNoteParams{SubscriberID: n.subscriber, Name: name, Note: note})
	})
}

func (n notes) Extend(ctx context.Context, name string, entries map[string]string) (whole map[string]string, err error) {
	if len(entries) == 0 {
		_, err = n.Load(ctx, name, &whole)
		return whole, err
	}
	err = n.query(ctx, name, func(ctx context.Context, q *db.Queries) error {
		// Texts always encode.
		note, _ := json.Marshal(entries)
		note, err := q.ExtendDriverNote(ctx, db.ExtendDriverNoteParams{SubscriberID: n.subscriber, Name: name, Note: note})
		if err != nil {
			return err
		}
		return json.Unmarshal(note, &whole)
	})
	return whole, err
}

func (n notes) Erase(ctx context.Context, name string) error {
	return n.query(ctx, name, func(ctx context.Context, q *db.Queries) error {
		return q.EraseDriverNote(ctx, db.EraseDriverNoteParams{SubscriberID: n.subscriber, Name: name})
	})
}

// query fails at once during an outage of PostgreSQL, which some subscribers
// read through.
func (n notes) query(ctx context.Context, name string, run func(context.Context, *db.Queries) error) error {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	err := errNoLease
	if n.worker.leased(time.Now()) {
		err = run(ctx, n.worker.queries)
	}
	if err != nil {
		return fmt.Errorf("using the subscriber's note %s in PostgreSQL: %w", name, err)
	}
	return nil
}
