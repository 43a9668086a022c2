package worker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/jackc/pgx/v5"

	"subfleet/db"
	"subfleet/worker/delivery"
	"subfleet/worker/parking"
)

// storeDeadLetters stores all the letters in one transaction, if the claim still holds.
func (r *replica) storeDeadLetters(ctx context.Context, letters []delivery.DeadLetter) error {
	rows := make([]db.StoreDeadLettersParams, len(letters))
	for i, letter := range letters {
		rows[i] = db.StoreDeadLettersParams{
			SubscriberID: r.key.subscriber, Replica: r.key.replica, Epoch: r.claim.Epoch, Generation: r.claim.Generation,
			MessageID: []byte(letter.ID), Topic: []byte(letter.Topic), Key: letter.Key, Body: letter.Body,
			Headers: db.PackHeaders(letter.Headers), ContentType: []byte(letter.ContentType), ContentEncoding: []byte(letter.ContentEncoding),
			PublishedAt: db.StorableTime(letter.Time), AttemptLog: parking.AttemptLog(letter.AttemptLog, r.scrub),
			Cause: r.scrub(letter.Cause), Detail: r.scrub(letter.Detail), Attempts: int32(letter.Attempts),
		}
		rows[i].LogPartition, rows[i].LogOffset = db.PackPosition(letter.Position)
	}
	// A batch alone would commit too, but sqlc drops the error of that commit.
	err := r.worker.bulkWrite(ctx, func() error {
		return db.InTransaction(ctx, r.worker.Database, func(queries *db.Queries) (failure error) {
			queries.StoreDeadLetters(ctx, rows).QueryRow(func(_ int, _ int64, err error) { failure = cmp.Or(failure, err) })
			return failure
		})
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return errDisowned
	}
	if err == nil {
		r.deadLetterLog.Do(func() { r.logPaced(slog.LevelWarn, "messages became dead letters", "cause", rows[0].Cause) })
	}
	return err
}

func (w *Worker) bulkWrite(ctx context.Context, write func() error) error {
	if err := w.bulkWrites.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.bulkWrites.Release(1)
	return write()
}
