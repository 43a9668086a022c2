package worker

import (
	"context"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/db/ask"
)

// answerQuestions answers what API nodes ask this worker, until stop is called.
func (w *Worker) answerQuestions(ctx context.Context, lease *db.Lease) (stop func()) {
	server := ask.NewServer(w.queries, w.Log)
	wire.Try.Handle(server, w.newTrier().answer)
	wire.AskObstacles.Handle(server, w.answerObstacles)
	wire.AskTail.Handle(server, w.answerTail)
	wire.AskReplicas.Handle(server, w.findInReplicas)
	wire.AskBroker.Handle(server, w.findAtBroker)

	ctx, stop = context.WithCancel(context.WithoutCancel(ctx))
	id := w.registration.ID
	w.goroutines.Go(func() { server.Serve(ctx, id, lease.Asked) })
	return stop
}
