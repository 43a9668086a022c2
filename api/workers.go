package api

import (
	"context"
	"net/http"
	"slices"
	"time"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/db"
)

// Worker is a live worker, or a drained name that no worker has at present.
type Worker struct {
	Name      string     `json:"name"`
	Status    string     `json:"status" enum:"active,draining,drained,offline"`
	Version   string     `json:"version,omitempty"`
	StartedAt *time.Time `json:"startedAt,omitempty"`
	Replicas  int64      `json:"replicas" doc:"Subscriber replicas that it runs."`
	Troubled  int64      `json:"troubled" doc:"Those of them that are retrying or stalled."`
	Abilities []string   `json:"abilities" doc:"The brokers, handlers, programs, pools, secret files and keys that it has, by name."`
}

type workerName struct {
	Name string `path:"name" doc:"The worker's name."`
}

func (n *Node) routeWorkers() {
	const tag = "Fleet"
	rest.Register(n.router, rest.Operation{
		Route: "GET " + Prefix + "/workers", ID: "listWorkers", Tag: tag, Role: auth.User,
		Summary: "List workers and their load",
	}, func(ctx context.Context, _ *struct{}) (*rest.Body[[]Worker], error) {
		workers, err := listWorkers(ctx, n.queries)
		return &rest.Body[[]Worker]{Body: workers}, err
	})
	rest.Register(n.router, rest.Operation{
		Route: "POST " + Prefix + "/workers/{name}/drain", ID: "drainWorker", Tag: tag,
		Summary: "Move a worker's subscribers to others, and give it no more",
	}, n.changeWorker("drain", (*db.Queries).DrainWorker))
	rest.Register(n.router, rest.Operation{
		Route: "POST " + Prefix + "/workers/{name}/undrain", ID: "undrainWorker", Tag: tag,
		Summary: "Let a drained worker run subscribers again",
	}, n.changeWorker("undrain", (*db.Queries).UndrainWorker))
}

func (n *Node) changeWorker(action string, change func(*db.Queries, context.Context, string) (int64, error)) func(context.Context, *workerName) (*struct{}, error) {
	return func(ctx context.Context, in *workerName) (*struct{}, error) {
		return nil, db.InTransaction(ctx, n.options.Pool, func(queries *db.Queries) error {
			workers, err := listWorkers(ctx, queries)
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(workers, func(worker Worker) bool { return worker.Name == in.Name }) {
				return rest.Errorf(http.StatusNotFound, "no worker is named %q", in.Name)
			}
			if changed, err := change(queries, ctx, in.Name); err != nil || changed == 0 {
				return err
			}
			return audit(ctx, queries, action, "workers/"+in.Name, map[string]bool{"drained": action == "drain"})
		})
	}
}

func listWorkers(ctx context.Context, queries *db.Queries) ([]Worker, error) {
	live, err := queries.ListWorkersWithLoad(ctx)
	if err != nil {
		return nil, err
	}
	workers := convert(live, func(row db.ListWorkersWithLoadRow) Worker {
		worker := Worker{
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
		workers = append(workers, Worker{Name: name, Status: "offline", Abilities: []string{}})
	}
	return workers, err
}
