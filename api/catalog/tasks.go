package catalog

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"subfleet/api/wire"
	"subfleet/db"
)

// Skip asks the worker that a message blocks to make it a dead letter, and
// returns the task whose result says how that went.
func (c *Catalog) Skip(ctx context.Context, actor, id, messageID string) (task int64, err error) {
	messageID = db.CleanText(messageID)
	err = c.write(ctx, actor, unlocked, func(e *edit) error {
		worker, err := e.q.FindBlockingWorker(ctx, db.FindBlockingWorkerParams{SubscriberID: id, MessageID: messageID})
		if errors.Is(err, pgx.ErrNoRows) {
			return refuse(NotFound, "no message with the id %q blocks %s; state.blocked lists those that do", messageID, named(KindSubscriber, id))
		} else if err != nil {
			return err
		}
		e.audit("skip", "subscribers/"+id, nil, toJSON(wire.SkipRequest{ID: messageID}))
		task, err = e.q.CreateTask(ctx, db.CreateTaskParams{
			Kind: db.TaskSkip, SubscriberID: id, Replicas: 1, Needs: []string{}, MessageID: messageID, WorkerID: &worker,
		})
		return err
	})
	return task, err
}
