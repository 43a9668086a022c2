package wire

import (
	"encoding/json"
	"time"

	"subfleet/spec"
)

// Worker is a live worker, or a drained name that no worker has at present.
type Worker struct {
	Name      string            `json:"name"`
	Status    string            `json:"status" enum:"active,draining,drained,offline"`
	Version   string            `json:"version,omitempty"`
	StartedAt *time.Time        `json:"startedAt,omitempty"`
	Replicas  int64             `json:"replicas" doc:"Subscriber replicas that it runs."`
	Troubled  int64             `json:"troubled" doc:"Those of them that are retrying or stalled."`
	Load      int64             `json:"load" doc:"The sum of its replicas' weights, in messages a second. A quiet replica counts for 10."`
	CPU       int64             `json:"cpu" doc:"How much of its processors it uses, in percent."`
	Labels    map[string]string `json:"labels" doc:"From its --label."`
	Abilities []string          `json:"abilities" doc:"The brokers, handlers, programs, pools, secret files and keys that it has, by name, and its rules on destinations."`
}

// Overview is the subscribers at a glance.
type Overview struct {
	Phases      map[string]int64 `json:"phases" doc:"How many of those that search and worker select are in each phase."`
	Attention   int64            `json:"attention" doc:"How many of them are failed, stalled, retrying or pending, or have blocked messages or dead letters."`
	Matches     int64            `json:"matches" doc:"How many are on all pages."`
	Subscribers []Glance         `json:"subscribers" doc:"The worst first, and then by id."`
}

// Glance is one subscriber in an Overview. It quotes no message.
type Glance struct {
	ID                string     `json:"id"`
	Phase             string     `json:"phase"`
	Started           bool       `json:"started"`
	Reason            string     `json:"reason,omitempty"`
	ReasonCode        ReasonCode `json:"reasonCode,omitempty"`
	ErrorCode         int        `json:"errorCode,omitempty"`
	Factory           string     `json:"factory"`
	Handler           string     `json:"handler"`
	Workers           []string   `json:"workers"`
	Lag               *int64     `json:"lag,omitempty"`
	Delivered         int64      `json:"delivered"`
	Filtered          int64      `json:"filtered"`
	BlockedMessages   int64      `json:"blockedMessages" doc:"state.blockedKeys."`
	StoredDeadLetters int64      `json:"storedDeadLetters" doc:"Counted up to 1,000."`
}

// AuditEntry is one change.
type AuditEntry struct {
	ID          int64             `json:"id"`
	Time        time.Time         `json:"time"`
	Actor       string            `json:"actor"`
	Action      string            `json:"action"`
	Object      string            `json:"object"`
	Before      json.RawMessage   `json:"before" doc:"With secrets masked."`
	After       json.RawMessage   `json:"after" doc:"With secrets masked."`
	Differences []spec.Difference `json:"differences,omitempty" doc:"The fields that an edit changed, secrets and inherited ones too."`
}

// DrainPreview is what draining a worker would do to the subscribers that it runs.
type DrainPreview struct {
	Moving   []string   `json:"moving" doc:"The subscribers that other workers would take over."`
	Stopping []Stranded `json:"stopping" doc:"Those that no other active worker can run. They would be pending."`
	Plan     string     `json:"plan" doc:"A drain that is given this is refused if other subscribers would stop."`
}

// Stranded is a subscriber that a drain would leave without a worker.
type Stranded struct {
	ID      string   `json:"id"`
	Missing []string `json:"missing" doc:"What the other active worker that comes closest lacks, or its rule on destinations that is in the way. Empty if there is no such worker."`
}
