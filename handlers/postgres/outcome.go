package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"subfleet/handlers"
	"subfleet/handlers/reply"
	"subfleet/message/expression"
)

var (
	// ErrStatement is wrapped by an error that no message could get past.
	ErrStatement = errors.New("the statement cannot be used")

	errNoConnection = errors.New("connecting to the pool's database")
	errInterrupted  = errors.New("the transaction must be tried again")

	interrupted = handlers.Result{Outcome: handlers.Interrupted, Cause: "interrupted"}
)

// The SQLSTATEs that are told apart by name.
const (
	invalidText            = "22P02"
	deadlockDetected       = "40P01"
	undefinedTable         = "42P01"
	invalidColumnReference = "42P10"
	InsufficientPrivilege  = "42501"
)

// These are the starts of SQLSTATEs.
var (
	// badData is a bad value, a broken constraint or check option, or a value past a limit.
	badData = []string{"21", "22", "23", "27", "44", "54"}
	// raised is an exception from a routine. XX000 is what extensions raise when they name no code.
	raised = []string{"P0", "2F", "38", "39", "XX000"}
	// lostRace is the loser of a deadlock or a serialisation conflict, which did nothing wrong.
	lostRace = []string{"40001", deadlockDetected}
	// tooSlow is a time-out, or a lock that was not free.
	tooSlow    = []string{"57014", "55P03"}
	contention = slices.Concat(lostRace, tooSlow)
	// ofTheServer is never the fault of a row: the connection, a standby, a full disk, corruption.
	ofTheServer = []string{"08", "25", "28", "3D", "40", "53", "55", "57", "58", "XX001", "XX002"}
)

func hasClass(fault *pgconn.PgError, classes []string) bool {
	return slices.ContainsFunc(classes, func(class string) bool { return strings.HasPrefix(fault.Code, class) })
}

// Obstacle is an error that only an operator can remove, and that says how.
type Obstacle struct {
	// Cause is short, and the same for all of its kind.
	Cause, Remedy string
}

func (o *Obstacle) Error() string { return o.Remedy }

func resultOf(ctx context.Context, err error) handlers.Result {
	unavailable := func(cause string) handlers.Result {
		return handlers.Result{Outcome: handlers.Unavailable, Cause: cause, Detail: reply.Clip(err.Error(), reply.MaxDetail)}
	}
	fault, fromServer := errors.AsType[*pgconn.PgError](err)
	obstacle, remedied := errors.AsType[*Obstacle](err)
	switch {
	case errors.Is(ctx.Err(), context.Canceled), errors.Is(err, errInterrupted):
		return interrupted
	case errors.Is(err, errNoConnection):
		return unavailable("no connection")
	case ctx.Err() != nil:
		return handlers.Result{Outcome: handlers.Failed, Cause: "timeout", Detail: "the transaction did not end within delivery.timeout"}
	case remedied:
		return unavailable(obstacle.Cause)
	case errors.Is(err, ErrStatement):
		return unavailable("invalid statement")
	case !fromServer:
		return unavailable("connection lost")
	}
	return resultOfFault(fault)
}

func resultOfFault(fault *pgconn.PgError) handlers.Result {
	// The server's DETAIL is left out, since it repeats the whole row.
	result := handlers.Result{Outcome: handlers.Unavailable, Cause: "SQLSTATE " + fault.Code, Detail: reply.Clip(fault.Message, reply.MaxDetail)}
	switch {
	// A missing partition has the code of a broken check, and a row that a policy
	// refuses has that of a missing right. The server's routine tells them apart.
	case fault.Routine == "ExecFindPartition":
		result.Outcome = handlers.Waiting
		result.Detail += "; create the partition"
	case fault.Routine == "ExecWithCheckOptions", hasClass(fault, badData):
		result.Outcome = handlers.Rejected
	case hasClass(fault, lostRace):
		result.Outcome = handlers.Interrupted
	case hasClass(fault, raised), hasClass(fault, tooSlow):
		result.Outcome = handlers.Failed
	case fault.Code == InsufficientPrivilege:
		result.Detail += "; grant that right to the pool's role"
	}
	return result
}

// Value is one value of a message, as it is sent.
type Value struct {
	// Name is how users know it, such as `column "total"` or "params[0]".
	Name string
	// Text is nil for NULL.
	Text []byte
	// Type is the SQL of the type that must read it.
	Type string
	// Constraints names those that involve it.
	Constraints []string
}

// maxShown keeps a large value from filling a dead letter's detail.
const maxShown = 80

// Describe names a value and shows its start.
func Describe(name string, text []byte) string {
	if text == nil {
		return name + " = NULL"
	}
	if len(text) > maxShown {
		return fmt.Sprintf("%s = %q…", name, text[:maxShown])
	}
	return fmt.Sprintf("%s = %q", name, text)
}

// Refused is the result for a value that its type's Append did not take.
func Refused(name string, value expression.Value, err error) handlers.Result {
	text, _ := value.AppendText([]byte{}) // The name says enough if there is none.
	return handlers.Result{Outcome: handlers.Rejected, Cause: "invalid value", Detail: reply.Clip(Describe(name, text)+" "+err.Error(), reply.MaxDetail)}
}

// cast has each value read by its type, and returns the first that is refused.
func cast(ctx context.Context, conn *pgx.Conn, values []Value) (culprit int, err error) {
	if len(values) == 0 {
		return NoMessage, nil
	}
	casts := make([]Statement, len(values))
	for i, value := range values {
		casts[i] = Statement{SQL: "SELECT $1::text::" + value.Type + " IS NULL", Params: [][]byte{value.Text}, Message: i}
	}
	return transact(ctx, conn.PgConn(), casts)
}

// judgeValues refuses a value that its type does not take. Any other fault of a
// cast, such as a type that cannot be named, says nothing about a call.
func judgeValues(ctx context.Context, conn *pgx.Conn, values []Value) (handlers.Result, error) {
	_, err := cast(ctx, conn, values)
	fault, fromServer := errors.AsType[*pgconn.PgError](err)
	switch {
	case !fromServer:
		return handlers.Callable, err
	case hasClass(fault, badData):
		return blame(ctx, conn, fault, values), nil
	}
	return handlers.Callable, nil
}

// blame judges the fault of one message. A type may refuse a value with any
// SQLSTATE, so the values are tried alone, with no table involved.
func blame(ctx context.Context, conn *pgx.Conn, fault *pgconn.PgError, values []Value) handlers.Result {
	result := resultOfFault(fault)
	var named []string
	if fault.TableName != "" {
		for _, value := range values {
			if slices.Contains(value.Constraints, fault.ConstraintName) {
				named = append(named, Describe(value.Name, value.Text))
			}
		}
	} else {
		i, err := cast(ctx, conn, values)
		if again, ok := errors.AsType[*pgconn.PgError](err); ok && i != NoMessage && again.Code == fault.Code {
			result.Outcome, named = handlers.Rejected, []string{Describe(values[i].Name, values[i].Text)}
		}
	}
	if len(named) > 0 {
		result.Detail = reply.Clip(strings.Join(named, ", ")+": "+result.Detail, reply.MaxDetail)
	}
	return result
}
