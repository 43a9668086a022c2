// Package reply reads the JSON in which HTTP handlers and programs answer.
package reply

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"subfleet/handlers"
)

// Answer is what a handler says of one message.
type Answer struct {
	Outcome string `json:"outcome"`
	// Cause groups dead letters, and Error explains this one.
	Cause string `json:"cause"`
	Error string `json:"error"`
	// RetryAfter is in seconds.
	RetryAfter float64 `json:"retryAfter"`
}

const (
	maxCause = 100
	// MaxDetail is how many bytes of a handler's own words are kept.
	MaxDetail = 1024
	// MaxPause bounds the pause that a handler can ask for.
	MaxPause = time.Hour
)

// Outcome returns the outcome that word spells, if it spells one.
func Outcome(word string) (outcome handlers.Outcome, known bool) {
	switch word {
	case "done":
		return handlers.Done, true
	case "reject":
		return handlers.Rejected, true
	case "unavailable":
		return handlers.Unavailable, true
	}
	return handlers.Failed, word == "retry"
}

// Result translates the answer. One that is not understood is a failure.
func (a *Answer) Result() handlers.Result {
	outcome, known := Outcome(a.Outcome)
	if !known {
		return Invalid("the outcome %.40q is not done, retry, reject or unavailable", a.Outcome)
	}
	if outcome == handlers.Done {
		return handlers.Result{Outcome: handlers.Done}
	}
	return handlers.Result{
		Outcome:    outcome,
		Cause:      Clip(cmp.Or(a.Cause, "handler answered "+a.Outcome), maxCause),
		Detail:     Clip(a.Error, MaxDetail),
		RetryAfter: Pause(a.RetryAfter),
	}
}

// SetEach gives each message its own answer, if there is one for each.
func SetEach(call *handlers.Call, answers []Answer) {
	if len(answers) != len(call.Results) {
		call.SetAll(Invalid("the reply has %d results for %d messages", len(answers), len(call.Results)))
		return
	}
	for i := range answers {
		call.Results[i] = answers[i].Result()
	}
}

// Invalid is the result of a reply that cannot be understood.
func Invalid(format string, args ...any) handlers.Result {
	return handlers.Result{Outcome: handlers.Failed, Cause: "invalid reply", Detail: fmt.Sprintf(format, args...)}
}

// Stop returns the instruction that text spells, or none.
func Stop(text string) handlers.Stop {
	switch stop := handlers.Stop(text); stop {
	case handlers.StopNow, handlers.StopAfterBatch, handlers.StopDurable:
		return stop
	}
	return ""
}

// Pause converts seconds to a duration from zero to MaxPause.
func Pause(seconds float64) time.Duration {
	return time.Duration(min(max(seconds, 0), MaxPause.Seconds()) * float64(time.Second))
}

// Clip makes outside text fit to store: short, valid UTF-8 and free of NUL.
func Clip(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ReplaceAll(strings.ToValidUTF8(strings.TrimSpace(text), "\uFFFD"), "\x00", "\uFFFD")
}
