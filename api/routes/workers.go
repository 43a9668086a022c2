package routes

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/spec"
)

// WorkerName is the name in the path of a worker.
type WorkerName struct {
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
		Status: http.StatusNoContent, Previews: true, Errors: []int{http.StatusPreconditionFailed},
		Summary: "Move a worker's subscribers to others, and give it no more",
	}, s.drain)
	rest.Register(s.router, rest.Operation{
		Route: "POST " + wire.Prefix + "/workers/{name}/undrain", ID: "undrainWorker", Tag: tag,
		Summary: "Let a drained worker run subscribers again",
	}, func(ctx context.Context, in *WorkerName) (*struct{}, error) {
		return nil, s.catalog.Undrain(ctx, actor(ctx), in.Name)
	})
}

type drainAnswer struct {
	Status int
	Body   *wire.DrainPreview
}

func (s *server) drain(ctx context.Context, in *struct {
	WorkerName
	Preview
},
) (*drainAnswer, error) {
	if !in.DryRun {
		return &drainAnswer{Status: http.StatusNoContent}, s.catalog.Drain(ctx, actor(ctx), in.Name, in.Plan)
	}
	preview, err := s.catalog.PreviewDrain(ctx, in.Name)
	return &drainAnswer{Status: http.StatusOK, Body: &preview}, err
}

func listWorkers(ctx context.Context, queries *db.Queries) ([]wire.Worker, error) {
	live, err := queries.ListWorkersWithLoad(ctx)
	if err != nil {
		return nil, err
	}
	workers := rest.Convert(live, func(row db.ListWorkersWithLoadRow) wire.Worker {
		worker := wire.Worker{
			Name: row.Name, Status: "active", Version: row.Version, StartedAt: &row.StartedAt,
			Replicas: row.Replicas, Troubled: row.Troubled, Load: row.Load, CPU: row.Cpu,
			Labels: map[string]string{}, Abilities: []string{},
		}
		for _, ability := range slices.Sorted(slices.Values(row.Abilities)) {
			if label, isLabel := strings.CutPrefix(ability, spec.NeedLabel); isLabel {
				key, value, _ := strings.Cut(label, "=")
				worker.Labels[key] = value
			} else if !strings.HasPrefix(ability, spec.NeedNamespaceLabel) {
				worker.Abilities = append(worker.Abilities, ability)
			}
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
		workers = append(workers, wire.Worker{Name: name, Status: "offline", Labels: map[string]string{}, Abilities: []string{}})
	}
	return workers, err
}
