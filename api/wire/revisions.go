package wire

import (
	"encoding/json"
	"time"

	"subfleet/spec"
)

// ReasonPaused is the reason code of a subscriber that a resume would start.
const ReasonPaused ReasonCode = "paused"

// Revision is one document that a subscriber or configuration has had.
type Revision struct {
	Revision    int64             `json:"revision" doc:"Counts from 1 for each object."`
	Time        time.Time         `json:"time"`
	Actor       string            `json:"actor" doc:"Empty if it is not known."`
	Document    json.RawMessage   `json:"document" doc:"As written, with secrets masked."`
	Differences []spec.Difference `json:"differences,omitempty" doc:"What changed since the revision that it is compared with."`
}

// RollbackRequest names the revision to go back to.
type RollbackRequest struct {
	Revision int64 `json:"revision,omitempty" minimum:"1" doc:"Left out, the one before the present one."`
}
