package drivers

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

// ErrPanic is wrapped by the error that Recover makes of a panic.
var ErrPanic = errors.New("a bug in the broker's driver")

// Recover turns a panic into the failure of one connection, so that the
// worker's other subscribers go on. Defer it first in every goroutine that a
// driver starts, and in every callback that it gives to a client library:
//
//	defer drivers.Recover(log, inbox.Fail)
//
// It logs the stack and calls fail, which must end the connection. Code under
// it must release its locks with defer, or fail may wait for one for ever.
func Recover(log *slog.Logger, fail func(error)) {
	cause := recover()
	if cause == nil {
		return
	}
	log.Error("a driver panicked, so its connection is closed", "panic", cause, "stack", string(debug.Stack()))
	fail(fmt.Errorf("%w: %v", ErrPanic, cause))
}
