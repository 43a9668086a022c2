package handlers

import (
	"time"

	"subfleet/message"
)

// Call is one attempt at one message, or at one batch.
type Call struct {
	// Messages are in the broker's order for each key.
	Messages []*message.Decoded
	// Queues has a number for each message, the same for those that must keep
	// their order. Nil means that all must.
	Queues []uint64
	// Results has a place for each message, and starts as all Failed.
	Results  []Result
	Deadline time.Time
	// Cutoff may be nil.
	Cutoff *Cutoff
	// Traceparent names the call's span in the W3C form, if the worker traces.
	Traceparent string
	// Stop is the handler's instruction to stop the subscriber, if it gave one.
	Stop Stop
}

// SetAll gives every message the same result.
func (c *Call) SetAll(result Result) {
	for i := range c.Results {
		c.Results[i] = result
	}
}

// Queue returns the number in Queues of Messages[i].
func (c *Call) Queue(i int) uint64 {
	if c.Queues == nil {
		return 0
	}
	return c.Queues[i]
}

// Interruption is the result of a message whose turn did not come.
var Interruption = Result{Outcome: Interrupted, Cause: "interrupted"}

// Result is how one message fared.
type Result struct {
	Outcome Outcome
	// Cause is short and alike for like failures, such as "HTTP 422", since
	// dead letters are counted by it. Detail is the answer itself.
	Cause, Detail string
	// RetryAfter is a pause that the destination asked for.
	RetryAfter time.Duration
	// Overloaded narrows Unavailable to a destination that says it has too much
	// to do, as HTTP 429 and 503 do. That never spends an attempt, and lowers
	// the calls in flight.
	Overloaded bool
	// Supersedable narrows Waiting to a message that a later one of its key may
	// make needless. Those are then sent along with it, even if they are parked.
	Supersedable bool
}

// Outcome decides what the engine does with a message next.
type Outcome uint8

const (
	// Failed spends an attempt.
	Failed Outcome = iota
	// Done acknowledges the message.
	Done
	// Rejected makes it a dead letter at once.
	Rejected
	// Unavailable blames the destination: the subscriber backs off and probes.
	Unavailable
	// BatchRejected blames a message of the batch without saying which. The
	// engine halves the batch; for a lone message it means Rejected.
	BatchRejected
	// Interrupted blames nobody: the message is tried again at once.
	Interrupted
	// Waiting means that this message needs something of an operator, such as
	// a column. It holds its key and is tried again, with no attempt spent.
	Waiting
)

// Stop is a handler's instruction to stop its subscriber.
type Stop string

// The instructions, as handlers spell them.
const (
	// StopNow starts no further call.
	StopNow Stop = "now"
	// StopAfterBatch first finishes the messages already received.
	StopAfterBatch Stop = "afterBatch"
	// StopDurable also removes the subscriber's position at the broker.
	StopDurable Stop = "durable"
)
