package drivers

import (
	"time"

	"subfleet/internal/setting"
)

// Position is a place in a broker's log: Earliest, Latest, an RFC 3339 time or,
// for a seek, a position in the broker's own form.
type Position string

// The two ends of a log.
const (
	Earliest Position = "earliest"
	Latest   Position = "latest"
)

// Time returns the time that the position names, if it is one.
func (p Position) Time() (time.Time, bool) {
	at, err := time.Parse(time.RFC3339, string(p))
	return at, err == nil
}

// ClockSkew is how far ahead of this machine's clock a user's or a broker's may be.
const ClockSkew = time.Minute

// InFuture reports whether the position is a time that has not come yet.
func (p Position) InFuture() bool {
	at, isTime := p.Time()
	return isTime && time.Until(at) > ClockSkew
}

// Portable reports whether every broker with a log understands the position.
func (p Position) Portable() bool {
	_, isTime := p.Time()
	return isTime || p == Earliest || p == Latest
}

// Start is the part of subscribeTopic that every broker with a log takes.
type Start struct {
	StartFrom Position `json:"startFrom" default:"earliest" doc:"Where to begin if the broker has no position yet: earliest, latest or an RFC 3339 time."`
}

// CheckStart is for the Check method of the struct that embeds Start.
func (s Start) CheckStart() (problems setting.Problems) {
	if !s.StartFrom.Portable() {
		problems.Add("startFrom", "%q is not earliest, latest or a time such as 2026-01-31T08:00:00Z", s.StartFrom)
	}
	return problems
}
