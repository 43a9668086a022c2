package catalog

import (
	"context"

	"subfleet/db"
)

// Reading is what the audit log keeps of a look at payloads. With no field set, it is a list.
type Reading struct {
	Letter int64 `json:"letter,omitempty"`
	Parked int64 `json:"parked,omitempty"`
	// Message is a message's id.
	Message string `json:"message,omitempty"`
}

// AuditReading records that someone is about to be shown payloads of a
// subscriber. The same reading is recorded once in ten minutes.
func (c *Catalog) AuditReading(ctx context.Context, actor, action, id string, reading Reading) error {
	return db.New(c.pool).AuditReading(ctx, db.AuditReadingParams{Actor: actor, Action: action, Object: "subscribers/" + id, Details: toJSON(reading)})
}
