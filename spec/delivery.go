package spec

import (
	"fmt"
	"time"

	"subfleet/internal/setting"
)

// Delivery is how a subscriber's messages are ordered, batched and retried.
type Delivery struct {
	Ordering                  Ordering         `json:"ordering" default:"key" enum:"key,none,strict" doc:"key: in order for each key, keys in parallel. none: no order. strict: one call at a time."`
	Key                       string           `json:"key" doc:"CEL expression for the ordering key. Left out, the broker's own key."`
	Filter                    string           `json:"filter" doc:"CEL expression. A message for which it is false is acknowledged without a call."`
	Concurrency               int              `json:"concurrency" min:"1" max:"10000" doc:"Handler calls in flight for each replica. Left out, 64, unless the handler has a default of its own."`
	Batch                     *Batch           `json:"batch" doc:"Hands the handler several messages in one call."`
	Timeout                   setting.Duration `json:"timeout" default:"30s" min:"1ms" max:"24h" doc:"How long one handler call may take."`
	Retry                     Retry            `json:"retry" doc:"What follows a failed call."`
	MaxConsecutiveDeadLetters int              `json:"maxConsecutiveDeadLetters" default:"100" min:"0" doc:"After this many dead letters with no success between them, the subscriber stalls and probes. 0 turns the guard off."`
	MaxMessageBytes           setting.ByteSize `json:"maxMessageBytes" default:"16MiB" min:"1" max:"128MiB" doc:"A larger message becomes a dead letter without a call."`
	MaxParkedBytes            setting.ByteSize `json:"maxParkedBytes" since:"2" default:"256MiB" min:"0" max:"16GiB" doc:"The most bytes of parked messages, divided among the replicas. When it is reached the subscriber stops receiving. 0 turns parking off."`
	DrainTimeout              setting.Duration `json:"drainTimeout" default:"30s" min:"0s" max:"1h" doc:"How long a stop or move may spend on finishing messages, so that none repeats."`
	RateLimit                 float64          `json:"rateLimit" min:"0" doc:"Messages a second, divided among the replicas. Left out, no limit."`
	OnConnectionError         string           `json:"onConnectionError" default:"retry" enum:"retry,stop" doc:"retry reconnects for ever. stop stops the subscriber at the first broker error."`
	OnDatabaseLoss            string           `json:"onDatabaseLoss" default:"pause" enum:"pause,continue" doc:"continue keeps consuming while PostgreSQL is out of reach. It needs Kafka, or a shared queue with ordering none."`
}

// Ordering is the order in which messages must first succeed.
type Ordering string

// The orderings.
const (
	OrderByKey  Ordering = "key"
	OrderNone   Ordering = "none"
	OrderStrict Ordering = "strict"
)

// DefaultConcurrency holds unless the document or the handler sets another.
const DefaultConcurrency = 64

// Batch bounds the messages of one call.
type Batch struct {
	MaxMessages int              `json:"maxMessages" default:"100" min:"1" max:"10000" doc:"The most messages in one call."`
	MaxBytes    setting.ByteSize `json:"maxBytes" default:"1MiB" min:"1" max:"64MiB" doc:"The most payload bytes in one call. A larger message goes alone."`
	MaxWait     setting.Duration `json:"maxWait" min:"0s" max:"1h" doc:"How long a message may wait for its batch to fill. Left out, batches grow only under load."`
}

// Retry is the schedule of further attempts.
type Retry struct {
	MaxAttempts int                `json:"maxAttempts" default:"10" min:"1" doc:"Attempts before a message is given up."`
	Backoff     setting.Duration   `json:"backoff" default:"200ms" min:"1ms" max:"24h" doc:"The pause after the first attempt. It doubles after each further one."`
	MaxBackoff  setting.Duration   `json:"maxBackoff" default:"1m" min:"1ms" max:"24h" doc:"The longest pause."`
	Schedule    []setting.Duration `json:"schedule" since:"2" doc:"The pause after each attempt, such as [5s, 5m, 2h], in place of backoff, maxBackoff and maxAttempts."`
	GiveUpAfter setting.Duration   `json:"giveUpAfter" since:"2" min:"0s" max:"8784h" doc:"A failing message becomes a dead letter this long after it was first received, whatever the answers were. Left out, no limit."`
	OnExhausted string             `json:"onExhausted" default:"deadLetter" enum:"deadLetter,block" doc:"deadLetter stores the message and goes on. block holds its key, and retries until it succeeds or is skipped."`
	OnRejected  string             `json:"onRejected" default:"deadLetter" enum:"deadLetter,retry" doc:"deadLetter stores a rejected message at once. retry treats a rejection as any other failure."`
}

const (
	maxSchedule = 100
	maxPause    = 30 * 24 * time.Hour
)

// replacedBySchedule are the settings of retry whose place a schedule takes.
var replacedBySchedule = []string{"backoff", "maxBackoff", "maxAttempts"}

// dropReplacedPauses lets a later part of a config choose the other way to give
// pauses, since null cannot remove what is inherited.
func dropReplacedPauses(inherited, later object) {
	schedule, _ := later["schedule"].([]any)
	for _, name := range replacedBySchedule {
		if len(schedule) > 0 {
			delete(inherited, name)
		}
		if later[name] != nil {
			delete(inherited, "schedule")
		}
	}
}

// checkSchedule is given what the user wrote under retry.
func (r *Retry) checkSchedule(given object) (problems setting.Problems) {
	if len(r.Schedule) > maxSchedule {
		problems.Add("schedule", "must have at most %d pauses", maxSchedule)
		return problems
	}
	for i, pause := range r.Schedule {
		if pause.Std() < time.Millisecond || pause.Std() > maxPause {
			problems.Add(fmt.Sprintf("schedule[%d]", i), "must be from 1ms to %s", setting.Duration(maxPause))
		}
	}
	for _, replaced := range replacedBySchedule {
		if len(r.Schedule) > 0 && given[replaced] != nil {
			problems.Add(replaced, "cannot be set beside schedule, which takes its place; remove one of them")
		}
	}
	return problems
}
