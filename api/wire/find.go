package wire

import "time"

// Place is where a message is.
type Place string

// The places of a message.
const (
	PlaceBroker     Place = "atBroker"
	PlaceInFlight   Place = "inFlight"
	PlaceParked     Place = "parked"
	PlaceDeadLetter Place = "deadLetter"
	// PlaceFinished means that the subscriber is past the message, and keeps no copy of it.
	PlaceFinished Place = "finished"
	// PlaceAbsent means that the broker has no such message for the subscriber.
	PlaceAbsent  Place = "absent"
	PlaceUnknown Place = "unknown"
)

// Whereabouts is where one message is.
type Whereabouts struct {
	ID          string    `json:"id"`
	Place       Place     `json:"place" enum:"atBroker,inFlight,parked,deadLetter,finished,absent,unknown"`
	Detail      string    `json:"detail" doc:"What that rests on, or why it cannot be known."`
	Parked      []int64   `json:"parked,omitempty" doc:"Its numbers under /parked; at most 20."`
	DeadLetters []int64   `json:"deadLetters,omitempty" doc:"Its numbers under /dead-letters; at most 20."`
	InFlight    *InFlight `json:"inFlight,omitempty"`
}

// InFlight is a message that a worker has received and not finished.
type InFlight struct {
	Worker      string     `json:"worker"`
	Replica     int32      `json:"replica"`
	Time        time.Time  `json:"time" doc:"When it was received."`
	Calling     bool       `json:"calling" doc:"The handler has it now."`
	Blocking    bool       `json:"blocking" doc:"It failed and holds its key, so skip takes it."`
	RetryAt     *time.Time `json:"retryAt,omitempty" doc:"When it is tried next, at the earliest."`
	OrderingKey string     `json:"orderingKey,omitempty"`
	Cause       string     `json:"cause,omitempty" doc:"Why its last call failed."`
	Detail      string     `json:"detail,omitempty" doc:"The handler's last answer."`
	Attempts    int        `json:"attempts"`
	AttemptLog  []Attempt  `json:"attemptLog" doc:"Its last ten calls, oldest first."`
	Sample
}
