package db

// Kinds of task that an API node can ask of a worker.
const (
	// TaskProbe tests a config's broker connection and finds its starting position.
	TaskProbe = "probe"
	// TaskForget removes a subscriber's position at its broker. It stays
	// queued until it succeeds, or the subscriber is started again.
	TaskForget = "forget"
	// TaskSkip makes a blocking message a dead letter.
	TaskSkip = "skip"
)

// TaskResult is the JSON in tasks.result.
type TaskResult struct {
	// Position says, for a probe, where the subscriber would start.
	Position  string `json:"position,omitempty"`
	ErrorCode int    `json:"errorCode,omitempty"`
	// Error is empty for a success.
	Error string `json:"error,omitempty"`
}
