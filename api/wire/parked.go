package wire

import "time"

// Attempt is one call that did not succeed.
type Attempt struct {
	Time     time.Time `json:"time" doc:"When the call began."`
	Answer   string    `json:"answer"`
	Duration string    `json:"duration" doc:"How long the call took, such as 1.5s."`
}

// ParkedMessage is a message that waits in PostgreSQL, for a retry or behind
// one of its key.
type ParkedMessage struct {
	ID                int64      `json:"id"`
	Time              time.Time  `json:"time" doc:"When it was first received."`
	OrderingKey       *string    `json:"orderingKey,omitempty" doc:"The key whose order it keeps. Empty where delivery.ordering is not key."`
	OrderingKeyBase64 []byte     `json:"orderingKeyBase64,omitempty"`
	Blocking          bool       `json:"blocking" doc:"It failed or hangs, and holds its key."`
	RetryAt           *time.Time `json:"retryAt,omitempty" doc:"When it is tried next. Left out, as soon as its turn comes."`
	Skipping          bool       `json:"skipping,omitempty" doc:"It becomes a dead letter when its turn comes."`
	Cause             string     `json:"cause,omitempty" doc:"Why its last call failed."`
	Detail            string     `json:"detail,omitempty" doc:"The handler's last answer."`
	Attempts          int32      `json:"attempts"`
	AttemptLog        []Attempt  `json:"attemptLog" doc:"Its last ten calls, oldest first."`
	Sample
}

// ParkedRequest selects the parked messages that meet both of its conditions.
type ParkedRequest struct {
	IDs []int64 `json:"ids,omitempty" minItems:"1" maxItems:"100000" doc:"Only these parked messages."`
	Key *string `json:"key,omitempty" doc:"Only those with this orderingKey."`
}

// ParkedCount is how many parked messages a request selected.
type ParkedCount struct {
	Count int64 `json:"count"`
}
