package sqlhandler

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"subfleet/handlers"
	"subfleet/handlers/reply"
)

// outcomes go by the start of a SQLSTATE, and the first that fits counts.
var outcomes = []struct {
	outcome handlers.Outcome
	states  []string
}{
	// Bad data, a broken constraint or check option, a value past a limit.
	{handlers.Rejected, []string{"21", "22", "23", "27", "44", "54"}},
	// The loser of a deadlock or of a serialisation conflict did nothing wrong.
	{handlers.Interrupted, []string{"40001", "40P01"}},
	// A time-out, a lock that was not free, an exception raised by a routine.
	{handlers.Failed, []string{"57014", "55P03", "P0", "2F", "38", "39"}},
}

// resultOf takes any other fault for one of the database or the statement:
// a lost connection, a missing table or right, a full disk, a standby.
func resultOf(ctx context.Context, err error) handlers.Result {
	fault, fromServer := errors.AsType[*pgconn.PgError](err)
	switch {
	case errors.Is(ctx.Err(), context.Canceled), errors.Is(err, errRetyped):
		return interrupted
	case errors.Is(err, errNoConnection):
		return handlers.Result{Outcome: handlers.Unavailable, Cause: "no connection", Detail: err.Error()}
	case ctx.Err() != nil:
		return handlers.Result{Outcome: handlers.Failed, Cause: "timeout", Detail: "the transaction did not end within delivery.timeout"}
	case errors.Is(err, errStatement):
		return handlers.Result{Outcome: handlers.Unavailable, Cause: "invalid statement", Detail: err.Error()}
	case !fromServer:
		return handlers.Result{Outcome: handlers.Unavailable, Cause: "connection lost", Detail: err.Error()}
	}
	// The server's DETAIL is left out, since it repeats the whole row.
	result := handlers.Result{Outcome: handlers.Unavailable, Cause: "SQLSTATE " + fault.Code, Detail: reply.Clip(fault.Message, reply.MaxDetail)}
	for _, class := range outcomes {
		for _, state := range class.states {
			if strings.HasPrefix(fault.Code, state) {
				result.Outcome = class.outcome
				return result
			}
		}
	}
	return result
}

var interrupted = handlers.Result{Outcome: handlers.Interrupted, Cause: "interrupted"}
