package catalog

import (
	"context"
	"encoding/json"
	"fmt"

	"subfleet/db"
)

// Audit records an actor's action, in the transaction that carries it out.
func Audit[Details any](ctx context.Context, queries *db.Queries, actor, action, object string, details Details) error {
	after, err := json.Marshal(details)
	if err != nil {
		return fmt.Errorf("describing the %s of %s: %w", action, object, err)
	}
	return queries.AuditAction(ctx, db.AuditActionParams{Actor: actor, Action: action, Object: object, After: after})
}
