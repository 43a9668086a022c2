package wire

// The values of state.phase. A worker reports most, and the database works out
// pending and stopping.
const (
	PhasePending  = "pending"
	PhaseStarting = "starting"
	PhaseRunning  = "running"
	PhaseRetrying = "retrying"
	PhaseStalled  = "stalled"
	PhaseStopping = "stopping"
	PhaseStopped  = "stopped"
	PhaseFailed   = "failed"
)

// Phases lists every phase, in the order of a subscriber's life.
var Phases = []string{PhasePending, PhaseStarting, PhaseRunning, PhaseRetrying, PhaseStalled, PhaseStopping, PhaseStopped, PhaseFailed}
