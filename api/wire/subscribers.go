package wire

import "encoding/json"

// StopRequest is AMBSS's parameters of a stop.
type StopRequest struct {
	CloseAfterBatch bool `json:"closeAfterBatch,omitempty" doc:"First finish every message already received."`
	CloseDurable    bool `json:"closeDurable,omitempty" doc:"Also remove the position at the broker."`
}

// SeekRequest says where a subscriber goes on.
type SeekRequest struct {
	Position string `json:"position" minLength:"1" doc:"earliest, latest, an RFC 3339 time, or a position in the broker's own form."`
}

// ScaleRequest is a new number of replicas.
type ScaleRequest struct {
	Replicas int `json:"replicas" minimum:"1" maximum:"256" doc:"How many to run. With maxReplicas, also the fewest that the fleet leaves."`
}

// SkipRequest names a message that holds its key.
type SkipRequest struct {
	ID string `json:"id" minLength:"1" doc:"The message's id in state.blocked."`
}

// Validation is the answer about a subscriber that could be stored.
type Validation struct {
	Valid      bool            `json:"valid" doc:"False if the connection was tested and failed."`
	Subscriber json.RawMessage `json:"subscriber" doc:"Deduced, with secrets masked."`
	Connection *Connection     `json:"connection,omitempty"`
	Warnings   []Warning       `json:"warnings,omitempty"`
}

// Connection is the outcome of a worker's attempt to reach a broker.
type Connection struct {
	Position  string `json:"position,omitempty" doc:"Where the subscriber would start."`
	ErrorCode int    `json:"errorCode,omitempty"`
	Error     string `json:"error,omitempty"`
}
