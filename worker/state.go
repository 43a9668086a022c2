package worker

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"time"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/drivers"
	"subfleet/spec"
	"subfleet/worker/delivery"
)

// AMBSS's internal states.
const (
	internalIdle      = 22
	internalOnMessage = 24
	internalOnError   = 25
)

const (
	// An idle subscriber's lag is 0 unless its broker has gone quiet on it.
	idleLagInterval = 30 * time.Second
	// quietBrokerAfter is how long a broker may sit on a backlog before that is a stall.
	quietBrokerAfter = 30 * time.Second
	// inUseFor is how long after its last message a subscriber counts as busy.
	inUseFor = 10 * time.Minute
	// reminderInterval paces the log of a subscriber that keeps failing.
	reminderInterval = time.Minute
)

// report is the JSON in claims.report and subscribers.ending.
type report struct {
	Phase        string          `json:"phase"`
	Reason       string          `json:"reason,omitempty"`
	ReasonCode   wire.ReasonCode `json:"reasonCode,omitempty"`
	InternalCode int             `json:"internalCode,omitempty"`
	ErrorCode    int             `json:"errorCode,omitempty"`
	ErrorMessage string          `json:"errorMessage,omitempty"`
	Warning      string          `json:"warning,omitempty"`
	Lag          *int64          `json:"lag,omitempty"`
	BlockedKeys  int             `json:"blockedKeys,omitempty"`
	Blocked      []wire.Blocked  `json:"blocked,omitempty"`
}

func (r report) json() json.RawMessage {
	// Strings and integers always encode.
	encoded, _ := json.Marshal(r)
	return encoded
}

func (r report) equal(other *report) bool { return reflect.DeepEqual(&r, other) }

// replicaState is what is known of a running replica.
type replicaState struct {
	secrets secrets
	// secretFiles holds the files as they were when the handler was opened.
	secretFiles map[string]string
	factory     string
	traits      drivers.Traits
	engine      *delivery.Engine
	redrive     *redrive

	// lag is nil unless the replica is subscribed, and failure then says why.
	lag            *lagWatch
	failure        error
	everSubscribed bool
	lastGap        string
	ending         report

	// status is the engine's at the last sample, and moved when it last changed.
	status     delivery.Status
	moved      time.Time
	brokerLag  *int64
	lagAskedAt time.Time
	// backlogSince is when the broker began to report a backlog.
	backlogSince time.Time

	// written and samples are what the database has. They belong to the supervisor.
	written     report
	samples     samples
	loggedPhase string
	loggedAt    time.Time
}

func (r *replica) engineStarted(engine *delivery.Engine, plan *spec.Plan) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.engine, r.factory, r.traits = engine, plan.Factory.ID, plan.Broker.Traits()
}

func (r *replica) engineEnded() {
	r.mu.Lock()
	engine, redrive := r.engine, r.redrive
	r.engine = nil
	r.mu.Unlock()
	redrive.stopAndWait()
	engine.Close()
	status := engine.Status()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.observe(status, time.Now())
}

// observe takes in the engine's status. r.mu must be held.
func (r *replica) observe(status delivery.Status, now time.Time) {
	if status.Counters != r.status.Counters {
		r.moved = now
		r.worker.metrics.count(r.factory, countersSince(r.status.Counters, status.Counters))
	}
	r.status = status
}

// connected reports whether the replica was subscribed before.
func (r *replica) connected(lag *lagWatch) (again bool) {
	r.mu.Lock()
	again = r.everSubscribed || r.claim.Resumed
	r.lag, r.failure, r.everSubscribed = lag, nil, true
	r.brokerLag, r.lagAskedAt = nil, time.Time{}
	r.mu.Unlock()
	r.worker.toReport(r)
	return again
}

// disconnected reports whether the replica was subscribed until now.
func (r *replica) disconnected(err error) (wasSubscribed bool) {
	r.mu.Lock()
	wasSubscribed = r.lag != nil
	news := r.failure == nil
	r.lag, r.failure = nil, err
	factory := r.factory
	r.mu.Unlock()
	if factory != "" {
		r.worker.metrics.reconnects.WithLabelValues(factory).Inc()
	}
	if news {
		r.worker.toReport(r)
	}
	return wasSubscribed
}

// wouldLoseByMoving reports whether messages come from a broker that keeps none.
func (r *replica) wouldLoseByMoving() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.traits.Lossy != "" && (r.status.Held > 0 || time.Since(r.moved) < inUseFor)
}

// sample reads the engine's status, asks the broker for its lag when due, and has
// any change reported.
func (r *replica) sample(now time.Time, replicas int) {
	r.mu.Lock()
	if r.engine != nil {
		r.observe(r.engine.Status(), now)
	}
	interval := idleLagInterval
	if r.status.Held > 0 || r.moved.After(r.lagAskedAt.Add(-tickInterval)) || !r.backlogSince.IsZero() {
		interval = time.Duration(replicas) * 2 * time.Millisecond
	}
	if lag, known := r.lag.recent(); known {
		r.lagAskedAt = now
		r.setLag(lag)
	} else if r.lag != nil && now.Sub(r.lagAskedAt) >= interval {
		r.lagAskedAt = now
		r.lag.ask(r.lagAnswered)
	}
	r.mu.Unlock()
	r.worker.toReport(r)
}

func (r *replica) lagAnswered(lag int64, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !known {
		// The last answer may be far from the truth by now.
		r.brokerLag = nil
		return
	}
	r.setLag(lag)
}

// leavesBacklogToFirst is true where the replicas share one backlog, which the first of them reports.
func (r *replica) leavesBacklogToFirst() bool {
	return r.key.replica > 0 && r.traits.Sharing == drivers.ByMessage
}

// setLag takes in the broker's backlog. r.mu must be held.
func (r *replica) setLag(lag int64) {
	if r.leavesBacklogToFirst() {
		lag = 0
	}
	r.brokerLag = &lag
	if lag == 0 {
		r.backlogSince = time.Time{}
	} else if r.backlogSince.IsZero() {
		r.backlogSince = time.Now()
	}
}

// describe returns the replica's state. r.mu must be held.
func (r *replica) describe(now time.Time) report {
	switch {
	case r.hasEnded() && r.ending.Phase != "":
		return r.ending
	case r.hasEnded():
		return report{Phase: wire.PhaseStopped, Reason: r.order().reason}
	case r.failure != nil:
		return failureReport(wire.PhaseRetrying, r.failure, r.secrets.scrub(r.failure.Error()))
	case r.lag == nil:
		return report{Phase: wire.PhaseStarting}
	}
	status := &r.status
	state := report{
		Phase:  [...]string{delivery.Flowing: wire.PhaseRunning, delivery.Retrying: wire.PhaseRetrying, delivery.Stalled: wire.PhaseStalled}[status.Health],
		Reason: r.secrets.scrub(status.Reason), ReasonCode: status.ReasonCode, ErrorMessage: r.secrets.scrub(status.Detail),
		BlockedKeys: status.BlockedKeys, InternalCode: internalIdle, Warning: r.traits.Lossy,
	}
	if status.Held > 0 || now.Sub(r.moved) < tickInterval {
		state.InternalCode = internalOnMessage
	}
	if r.lastGap != "" && r.traits.Lossy == "" {
		state.Warning = "messages were lost before delivery: " + r.lastGap
	}
	if warning := r.lag.warning(); warning != "" {
		state.Warning = strings.TrimPrefix(state.Warning+"; "+r.secrets.scrub(warning), "; ")
	}
	if r.brokerLag != nil {
		state.Lag = new(*r.brokerLag + int64(status.Held+status.Parked))
		if r.leavesBacklogToFirst() {
			*state.Lag += int64(r.lag.buffered())
		}
	}
	quiet := !r.backlogSince.IsZero() && now.Sub(r.backlogSince) > quietBrokerAfter && now.Sub(r.moved) > quietBrokerAfter
	if quiet && status.Held == 0 && state.Phase == wire.PhaseRunning && r.brokerLag != nil {
		state.Phase, state.ReasonCode = wire.PhaseStalled, wire.ReasonBrokerSilent
		state.Reason = fmt.Sprintf("the broker counts a backlog of %d, but delivers none of it", *r.brokerLag)
	}
	if r.worker.Isolation != nil && state.Reason == "" {
		state.ReasonCode, state.Reason = wire.ReasonIsolated, "its workers keep dying, so it runs in a child process for now"
	}
	if r.scaling.atLimit.Load() && state.Reason == "" {
		state.ReasonCode, state.Reason = wire.ReasonReplicaLimit, "it needs more replicas, but its namespace has reached limits.replicas"
	}
	for _, message := range status.Blocked {
		state.Blocked = append(state.Blocked, wire.Blocked{
			ID: db.CleanText(message.ID), Key: secrets(nil).scrub(message.Key), Age: now.Sub(message.Since).Round(time.Second).String(),
			Attempts: message.Attempts, LastAnswer: r.secrets.scrub(message.LastAnswer),
		})
	}
	return state
}

// logState logs a change of phase, and now and then a failure that lasts.
// r.mu must be held.
func (r *replica) logState(state report, now time.Time) {
	troubled := state.Phase == wire.PhaseRetrying || state.Phase == wire.PhaseStalled
	if state.Phase == r.loggedPhase && (!troubled || now.Sub(r.loggedAt) < reminderInterval) {
		return
	}
	r.loggedPhase, r.loggedAt = state.Phase, now
	switch {
	case troubled:
		r.logPaced(slog.LevelWarn, "subscriber is "+state.Phase, "reason", state.Reason)
	case state.Phase == wire.PhaseRunning:
		r.logPaced(slog.LevelInfo, "subscriber is running")
	case state.Phase == wire.PhaseStopped && state.Reason != "":
		r.logPaced(slog.LevelInfo, "subscriber stopped here", "reason", state.Reason)
	case state.Phase == wire.PhaseStopped:
		r.logPaced(slog.LevelInfo, "subscriber stopped here")
	}
}
