package routes

import (
	"context"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
)

type workerName struct {
	Name string `path:"name" doc:"The worker's name."`
}

func (s *server) routeWorkers() {
	const tag = "Fleet"
	rest.Register(s.router, rest.Operation{
		Route: "GET " + wire.Prefix + "/workers", ID: "listWorkers", Tag: tag, Role: auth.Viewer,
		Summary: "List workers and their load",
	}, func(ctx context.Context, _ *struct{}) (*rest.Body[[]wire.Worker], error) {
		workers, err := listWorkers(ctx, s.queries)
		return &rest.Body[[]wire.Worker]{Body: workers}, err
	})
	rest.Register(s.router, rest.Operation{
		Route: "POST " + wire.Prefix + "/workers/{name}/drain", ID: "drainWorker", Tag: tag,
		Summary: "Move a worker's subscribers to others, and give it no more",
	}, s.setDrained(true))
	rest.Register(s.router, rest.Operation{
		Route: "POST " + wire.Prefix + "/workers/{name}/undrain", ID: "undrainWorker", Tag: tag,
		Summary: "Let a drained worker run subscribers again",
	}, s.setDrained(false))
}

func (s *server) setDrained(drained bool) func(context.Context, *workerName) (*struct{}, error) {
	return func(ctx context.Context, in *workerName) (*struct{}, error) {
		return nil, s.catalog.SetDrained(ctx, actor(ctx), in.Name, drained)
	}
}

func listWorkers(ctx context.Context, queries *db.Queries) ([]wire.Worker, error) {
	live, err := queries.ListWorkersWithLoad(ctx)
	if err != nil {
		return nil, err
	}
	workers := rest.Convert(live, func(row db.ListWorkersWithLoadRow) wire.Worker {
		worker := wire.Worker{
			Name: row.Name, Status: "active", Version: row.Version, StartedAt: &row.StartedAt,
			Replicas: row.Replicas, Troubled: row.Troubled, Abilities: row.Abilities,
		}
		if row.Draining && row.Replicas > 0 {
			worker.Status = "draining"
		} else if row.Draining {
			worker.Status = "drained"
		}
		return worker
	})
	offline, err := queries.ListDrainedOfflineWorkers(ctx)
	for _, name := range offline {
		workers = append(workers, wire.Worker{Name: name, Status: "offline", Abilities: []string{}})
	}
	return workers, err
}
