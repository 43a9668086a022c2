package wire

import "time"

// The outcomes that a tail shows, besides OutcomeFiltered and OutcomeDeadLetter.
const (
	OutcomeDelivered Outcome = "delivered"
	// OutcomeFailed is a call that failed, after which the message is tried again.
	OutcomeFailed Outcome = "failed"
	OutcomeParked Outcome = "parked"
)

// The types of a tail's lines.
const (
	LineMessage = "message"
	LineStatus  = "status"
	LineEnd     = "end"
)

// Why a tail ends.
const (
	EndLimit        = "limit"
	EndDuration     = "duration"
	EndUnauthorized = "unauthorized"
	EndDeleted      = "deleted"
	EndUnavailable  = "unavailable"
)

// TailLine is one line of a tail. It has the fields of a message, or of a status.
type TailLine struct {
	Type string `json:"type" enum:"message,status,end" doc:"The first line is a status, and the last is an end, which is a status too."`
	*TailMessage
	*TailStatus
}

// TailMessage is something that happened to a message.
type TailMessage struct {
	Time        time.Time `json:"time"`
	Outcome     Outcome   `json:"outcome" enum:"delivered,filtered,failed,parked,deadLetter"`
	Worker      string    `json:"worker"`
	Replica     int32     `json:"replica"`
	OrderingKey string    `json:"orderingKey,omitempty" doc:"The key whose order it keeps."`
	Attempts    int       `json:"attempts,omitempty" doc:"How many of its attempts have failed."`
	Answer      string    `json:"answer,omitempty" doc:"Why it last failed, unless it is delivered."`
	Redriven    bool      `json:"redriven,omitempty" doc:"It is a dead letter that is delivered again."`
	Decoded     *string   `json:"decoded,omitempty" doc:"The first 4 KiB of what the decoder made of the body, if that differs from the body."`
	Sample
}

// TailCounts are what a tail did not show.
type TailCounts struct {
	LeftOut      int64  `json:"leftOut" doc:"Outcomes that came too fast, or during a move, to be looked at or shown. Some may match the filter."`
	Unmatched    int64  `json:"unmatched" doc:"Outcomes that the filter did not match."`
	FilterErrors int64  `json:"filterErrors" doc:"Outcomes on whose message the filter failed."`
	FilterError  string `json:"filterError,omitempty" doc:"A recent such failure."`
}

// TailStatus is what a tail watches, and its totals so far.
type TailStatus struct {
	Watching int    `json:"watching" doc:"How many replicas it watches now."`
	Note     string `json:"note,omitempty" doc:"Why it misses a replica, or why it ends."`
	Reason   string `json:"reason,omitempty" enum:"limit,duration,unauthorized,deleted,unavailable" doc:"Why it ends, for programs."`
	Shown    int64  `json:"shown"`
	TailCounts
}
