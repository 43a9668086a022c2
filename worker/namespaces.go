package worker

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"subfleet/api/wire"
	"subfleet/drivers"
	"subfleet/spec"
)

// readConfinement returns what a subscriber's namespace may use, or nil for the default one.
func (w *Worker) readConfinement(ctx context.Context, subscriber string) (*spec.Confinement, error) {
	id := spec.NamespaceOf(subscriber)
	if id == spec.DefaultNamespace {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	row, err := w.queries.ReadNamespace(ctx, id)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, drivers.Fatalf(drivers.CodeInvalidConnection, "the namespace %s does not exist", id)
	} else if err != nil {
		return nil, fmt.Errorf("reading the namespace %s: %w", id, err)
	}
	namespace, err := spec.StoredNamespace(row.Document)
	if err != nil {
		return nil, err
	}
	return namespace.Confinement()
}

// loadConfined is the first load. The namespace is read only then, since a change
// of what it allows restarts the subscribers that it concerns.
func (r *replica) loadConfined() (plan *spec.Plan, err error) {
	if r.confinement, err = r.worker.readConfinement(r.stopping, r.key.subscriber); err != nil {
		return nil, because(wire.ReasonDatabaseError, err)
	}
	if plan, err = r.load(); err != nil {
		return nil, because(wire.ReasonSettingsUnusable, err)
	}
	if err := r.confinement.Admit(plan, r.claim.Config); err != nil {
		return nil, because(wire.ReasonNotAllowed, err)
	}
	return plan, nil
}
