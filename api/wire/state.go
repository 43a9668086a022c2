package wire

import "time"

// State is what a subscriber is doing. The view subscriber_states makes it.
type State struct {
	Code         int        `json:"code" enum:"1,2" doc:"What was asked for: 1 stopped, 2 started."`
	InternalCode int        `json:"internalCode" doc:"21 new, 22 idle, 23 starting, 24 handling messages, 25 in error, 26 stopping."`
	ErrorCode    int        `json:"errorCode,omitempty"`
	ErrorMessage string     `json:"errorMessage,omitempty"`
	Phase        string     `json:"phase"`
	Reason       string     `json:"reason,omitempty" doc:"What it waits for, or why it stopped."`
	ReasonCode   ReasonCode `json:"reasonCode,omitempty" doc:"The reason as a word that programs can rely on. New ones may be added."`
	Warning      string     `json:"warning,omitempty" doc:"How it can lose messages, or has."`
	Replicas     int        `json:"replicas" doc:"How many it has now. With maxReplicas, that may be more than its document asks for."`
	Workers      []string   `json:"workers"`
	Lag          *int64     `json:"lag,omitempty" doc:"Messages not yet handled, parked ones too, where the broker can tell."`
	Delivered    int64      `json:"delivered"`
	Filtered     int64      `json:"filtered"`
	Failures     int64      `json:"failures" doc:"Attempts that failed."`
	DeadLetters  int64      `json:"deadLetters" doc:"Dead letters made, also those since removed."`
	Gaps         int64      `json:"gaps" doc:"Known losses at the broker."`
	Parked       int64      `json:"parked" doc:"Messages that wait in PostgreSQL, for a retry or behind one of their key."`
	BlockedKeys  int64      `json:"blockedKeys" doc:"Keys that a failing message holds. blocked lists only the oldest."`
	Blocked      []Blocked  `json:"blocked" doc:"The oldest messages that failed and hold their key. Empty under the reason code handlerFails, since they are not to blame."`

	RollingEdit *RollingEdit `json:"rollingEdit,omitempty" doc:"Present while it waits for its turn in an edit of a configuration."`
	Seek        *Seek        `json:"seek,omitempty" doc:"The seek that waits, or else the last that was carried out."`
}

// RollingEdit is an edit that has yet to reach a subscriber.
type RollingEdit struct {
	Halted   bool   `json:"halted"`
	HaltedBy string `json:"haltedBy,omitempty" doc:"The subscriber that has the edit and does not run with it, if it is of this namespace."`
}

// Seek is a move to a position.
type Seek struct {
	Position string     `json:"position"`
	DoneAt   *time.Time `json:"doneAt,omitempty" doc:"Absent while it waits for the subscriber to start, or for the broker."`
}

// Blocked is a message that holds its key.
type Blocked struct {
	ID         string `json:"id" doc:"What skip takes."`
	Key        string `json:"key"`
	Age        string `json:"age"`
	Attempts   int    `json:"attempts"`
	LastAnswer string `json:"lastAnswer"`
	Parked     int64  `json:"parked,omitempty" doc:"Its number under /parked, if it is parked."`
}
