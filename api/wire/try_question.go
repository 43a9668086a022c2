package wire

import (
	"time"

	"subfleet/db/ask"
	"subfleet/spec"
)

// Try is how an API node has a worker try a subscriber.
var Try = ask.Kind[TryQuestion, TryProgress]{Name: "try", Most: 16}

// TryQuestion is a TryRequest that has been checked.
type TryQuestion struct {
	Draft    *spec.Draft
	Messages []Sample
	// The rest is for a peek.
	Position string
	Limit    int
	Wait     time.Duration
}

// TryProgress is a piece of a worker's answer.
type TryProgress struct {
	Peek    *Peeked     `json:",omitempty"`
	Results []TryResult `json:",omitempty"`
	// Failure ends the try.
	Failure *Error `json:",omitempty"`
}
