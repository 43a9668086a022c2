package bus

import (
	"errors"
	"fmt"

	"subfleet/internal/setting"
)

// Reason is why the bus refused a request.
type Reason int

// The reasons.
const (
	Invalid Reason = iota + 1
	TooLarge
	Unknown
	BadCredentials
	Forbidden
	Full
)

// Refusal is a request that changed nothing. Any other error of this package
// comes from the database.
type Refusal struct {
	Reason Reason
	Cause  string
}

func (r *Refusal) Error() string { return r.Cause }

// Refuse returns a *Refusal.
func Refuse(reason Reason, format string, args ...any) error {
	return &Refusal{Reason: reason, Cause: fmt.Sprintf(format, args...)}
}

// ReasonOf returns 0 for an error that is no refusal.
func ReasonOf(err error) Reason {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Reason
	}
	return 0
}

func unknownClient(id string) error {
	return Refuse(Unknown, "the bus has no client %q", setting.Shorten(id))
}

func lacksRight(client, right, topic string) error {
	if client == "" {
		return Refuse(Forbidden, "the topic %q is private; give the credentials of a client that has the right to %s", topic, right)
	}
	return Refuse(Forbidden, "the client %q has no right to %s on the private topic %q", client, right, topic)
}
