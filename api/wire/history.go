package wire

import "time"

// History is what a subscriber did in a period.
type History struct {
	Since       time.Time     `json:"since"`
	Until       time.Time     `json:"until"`
	StepSeconds int32         `json:"stepSeconds" doc:"The length of a throughput point."`
	States      []PhaseChange `json:"states" doc:"Oldest first: the newest 1,000 changes, from the last one before the period."`
	Throughput  []Throughput  `json:"throughput" doc:"Oldest first. A step in which nothing happened is left out."`
}

// PhaseChange is one replica's entry into a phase, or a new cause for being in it.
type PhaseChange struct {
	Time       time.Time `json:"time"`
	Replica    int32     `json:"replica"`
	Worker     *string   `json:"worker,omitempty"`
	Phase      string    `json:"phase"`
	Reason     *string   `json:"reason,omitempty"`
	ReasonCode *string   `json:"reasonCode,omitempty" doc:"As in the state, or workerLost."`
	ErrorCode  *int32    `json:"errorCode,omitempty"`
}

// Throughput counts the messages of one step.
type Throughput struct {
	Time        time.Time `json:"time"`
	Delivered   int64     `json:"delivered"`
	Filtered    int64     `json:"filtered"`
	Failures    int64     `json:"failures"`
	DeadLetters int64     `json:"deadLetters"`
	Lag         *int64    `json:"lag,omitempty" doc:"The highest lag reported."`
}
