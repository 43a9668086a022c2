package routes

import (
	"context"
	"net/http"
	"slices"

	"subfleet/api/auth"
	"subfleet/api/catalog"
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
		Route: "GET " + wire.Prefix + "/workers", ID: "listWorkers", Tag: tag, Role: auth.User,
		Summary: "List workers and their load",
	}, func(ctx context.Context, _ *struct{}) (*rest.Body[[]wire.Worker], error) {
		workers, err := listWorkers(ctx, s.queries)
		return &rest.Body[[]wire.Worker]{Body: workers}, err
	})
	rest.Register(s.router, rest.Operation{
		Route: "POST " + wire.Prefix + "/workers/{name}/drain", ID: "drainWorker", Tag: tag,
		Summary: "Move a worker's subscribers to others, and give it no more",
	}, s.changeWorker("drain", (*db.Queries).DrainWorker))
	rest.Register(s.router, rest.Operation{
		Route: "POST " + wire.Prefix + "/workers/{name}/undrain", ID: "undrainWorker", Tag: tag,
		Summary: "Let a drained worker run subscribers again",
	}, s.changeWorker("undrain", (*db.Queries).UndrainWorker))
}

func (s *server) changeWorker(action string, change func(*db.Queries, context.Context, string) (int64, error)) func(context.Context, *workerName) (*struct{}, error) {
	return func(ctx context.Context, in *workerName) (*struct{}, error) {
		return nil, db.InTransaction(ctx, s.pool, func(queries *db.Queries) error {
			workers, err := listWorkers(ctx, queries)
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(workers, func(worker wire.Worker) bool { return worker.Name == in.Name }) {
				return rest.Errorf(http.StatusNotFound, "no worker is named %q", in.Name)
			}
			if changed, err := change(queries, ctx, in.Name); err != nil || changed == 0 {
				return err
			}
			return catalog.Audit(ctx, queries, auth.CallerOf(ctx).Name, action, "workers/"+in.Name, map[string]bool{"drained": action == "drain"})
		})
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
