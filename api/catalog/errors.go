package catalog

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"subfleet/internal/setting"
	"subfleet/spec"
)

// Fault is why a request was refused.
type Fault int

// The faults, with the HTTP status of each.
const (
	// Invalid is 400.
	Invalid Fault = iota + 1
	// NotFound is 404.
	NotFound
	// WrongState is 405.
	WrongState
	// Conflict is 409.
	Conflict
	// Stale is 412.
	Stale
)

// Error is a refused request. Nothing was changed.
type Error struct {
	Fault Fault
	// Message is complete by itself, and holds no secret.
	Message string
	// Problems are the fields at fault, if any.
	Problems setting.Problems
}

func (e *Error) Error() string { return e.Message }

func refuse(fault Fault, format string, args ...any) error {
	return &Error{Fault: fault, Message: fmt.Sprintf(format, args...)}
}

func notFound(kind, id string) error {
	return refuse(NotFound, "there is no %s %q", kind, setting.Shorten(id))
}

// mostNamed bounds the problems or ids that one message spells out.
const mostNamed = 20

// invalid wraps the problems that spec found in what.
func invalid(what string, err error) error {
	problems, known := errors.AsType[setting.Problems](err)
	if !known {
		return err
	}
	message := what + " is not valid: " + problems[:min(len(problems), mostNamed)].Error()
	if len(problems) > mostNamed {
		message += fmt.Sprintf("; and %d more", len(problems)-mostNamed)
	}
	return &Error{Fault: Invalid, Message: message, Problems: problems[:min(len(problems), spec.MaxProblems)]}
}

func named(kind, id string) string { return kind + " " + strconv.Quote(id) }

func listIDs(ids []string) string {
	text := strings.Join(ids[:min(len(ids), mostNamed)], ", ")
	if len(ids) > mostNamed {
		text += fmt.Sprintf(" and %d more", len(ids)-mostNamed)
	}
	return text
}
