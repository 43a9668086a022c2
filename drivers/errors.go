package drivers

import (
	"errors"
	"fmt"
)

// AMBSS error codes that all brokers share.
const (
	CodeUnknownFactory    = -101
	CodeUnknownMapper     = -108
	CodeInvalidConnection = -301
	CodeInvalidTopic      = -302
)

// ErrTakenOver is wrapped by the error of a Consumer whose identity another
// owner of the replica has taken. The worker treats it as any lost connection:
// it subscribes again only while its lease holds, as that takes the identity back.
var ErrTakenOver = errors.New("another worker has taken this replica over")

// ErrOtherFleet is wrapped by a driver's refusal to take an identity that a live
// worker of another fleet holds. It is retried, since that worker may be the
// last of a fleet that was restored here.
var ErrOtherFleet = errors.New("another fleet runs a subscriber with this id on this broker; give this fleet a name of its own with --fleet-name")

// ErrLagUnknown is what Lag returns where any number would be a guess.
var ErrLagUnknown = errors.New("the broker cannot tell the backlog")

// Error is a failure with its AMBSS error code.
type Error struct {
	Code int
	// Fatal means that only an edit of the subscriber can help. A broker that
	// is down, wrong credentials and a missing queue are not fatal.
	Fatal bool
	Err   error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an Error that the worker retries.
func Errorf(code int, format string, args ...any) error {
	return &Error{Code: code, Err: fmt.Errorf(format, args...)}
}

// Fatalf returns an Error that stops the subscriber.
func Fatalf(code int, format string, args ...any) error {
	return &Error{Code: code, Fatal: true, Err: fmt.Errorf(format, args...)}
}

// Classify returns the code of err, or 0 if it has none, and whether it is fatal.
func Classify(err error) (code int, fatal bool) {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code, coded.Fatal
	}
	return 0, false
}
