package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"subfleet/db"
)

// NoMessage stands where a statement or a fault is not that of one message.
const NoMessage = -1

// Statement is one step of a transaction.
type Statement struct {
	SQL     string
	Types   []uint32
	Params  [][]byte
	Formats []int16
	// Rows, if not nil, is what a COPY FROM STDIN reads.
	Rows []byte
	// Message is the index of the one message that it writes, or NoMessage.
	Message int
	// Guard means that it fails on purpose, through Assertion, when the
	// transaction must be tried again.
	Guard bool
}

// Assertion is an SQL expression that fails unless the condition holds. Plain SQL
// cannot raise an error, but a bad cast does, and shows the complaint in the log.
func Assertion(condition, complaint string) string {
	return "(CASE WHEN " + condition + " THEN '0' ELSE 'subfleet will try again: " + complaint + "' END)::int"
}

// transact sends the statements in one round trip, which PostgreSQL treats as one transaction.
func transact(ctx context.Context, conn *pgconn.PgConn, statements []Statement) (culprit int, err error) {
	if culprit, err = send(ctx, conn, statements); err == nil && conn.TxStatus() != 'I' {
		return NoMessage, fmt.Errorf("%w: it leaves a transaction open", ErrStatement)
	}
	return culprit, err
}

// opening ends the transaction of a frozen worker before another takes over.
var opening = []Statement{
	{SQL: "BEGIN", Message: NoMessage},
	{SQL: fmt.Sprint("SET LOCAL idle_in_transaction_session_timeout = ", db.LeaseTerm.Milliseconds()), Message: NoMessage},
}

// transactAsOwner commits only if the replica is still this worker's once the rows are
// locked. However late that commit arrives, a successor's writes come after it. allowed may be nil.
func transactAsOwner(ctx context.Context, conn *pgconn.PgConn, statements []Statement, allowed func(time.Time) bool) (culprit int, err error) {
	culprit, err = sendAndCopy(ctx, conn, slices.Concat(opening, statements))
	if err == nil && allowed != nil && !allowed(time.Now()) {
		err = errInterrupted
	}
	if err != nil {
		// If this fails too, the pool closes the connection.
		_ = conn.Exec(ctx, "ROLLBACK").Close()
		return culprit, err
	}
	return NoMessage, conn.Exec(ctx, "COMMIT").Close()
}

func isCopy(s Statement) bool { return s.Rows != nil }

// sendAndCopy needs an open transaction, since COPY cannot be a part of a pipeline.
func sendAndCopy(ctx context.Context, conn *pgconn.PgConn, statements []Statement) (culprit int, err error) {
	for at := slices.IndexFunc(statements, isCopy); at >= 0; at = slices.IndexFunc(statements, isCopy) {
		if culprit, err = send(ctx, conn, statements[:at]); err != nil {
			return culprit, err
		}
		if _, err = conn.CopyFrom(ctx, bytes.NewReader(statements[at].Rows), statements[at].SQL); err != nil {
			return statements[at].Message, err
		}
		statements = statements[at+1:]
	}
	return send(ctx, conn, statements)
}

// send has the statements parsed anew each time, so that they work behind a pooler.
func send(ctx context.Context, conn *pgconn.PgConn, statements []Statement) (culprit int, err error) {
	pipeline := conn.StartPipeline(ctx)
	for i, s := range statements {
		if needsParsing(statements, i) {
			pipeline.SendPrepare("", s.SQL, s.Types)
		}
		pipeline.SendQueryPrepared("", s.Params, s.Formats, nil)
	}
	if culprit, err = NoMessage, pipeline.Sync(); err == nil {
		culprit, err = readResults(pipeline, statements)
	}
	// Close reads the outcome of the commit.
	if closeErr := pipeline.Close(); err == nil {
		err = closeErr
	}
	return culprit, err
}

func needsParsing(statements []Statement, i int) bool {
	return i == 0 || statements[i].SQL != statements[i-1].SQL
}

func readResults(pipeline *pgconn.Pipeline, statements []Statement) (culprit int, err error) {
	for i, s := range statements {
		if needsParsing(statements, i) {
			if _, err := pipeline.GetResults(); err != nil {
				return NoMessage, StatementFault(err)
			}
		}
		var tag pgconn.CommandTag
		results, err := pipeline.GetResults()
		if reader, ok := results.(*pgconn.ResultReader); ok && err == nil {
			tag, err = reader.Close()
		}
		fault, fromServer := errors.AsType[*pgconn.PgError](err)
		switch {
		case s.Guard && fromServer && fault.Code == invalidText:
			return NoMessage, errors.Join(errInterrupted, err)
		case s.Guard && err != nil:
			return NoMessage, StatementFault(err)
		case err != nil:
			return s.Message, err
		case tag.String() == "":
			return NoMessage, fmt.Errorf("%w: it is empty", ErrStatement)
		}
	}
	return NoMessage, nil
}

// CheckPlan has PostgreSQL plan a statement without running it, which is when it
// checks the rights to its tables and finds the index for ON CONFLICT. What cannot
// be planned, such as CALL, passes.
func CheckPlan(ctx context.Context, conn *pgx.Conn, s Statement) error {
	s.SQL = "EXPLAIN (ANALYZE false) " + s.SQL
	switch _, err := transact(ctx, conn.PgConn(), []Statement{s}); {
	case hasCode(err, InsufficientPrivilege):
		return fmt.Errorf("%w; grant that right to the pool's role", err)
	case hasCode(err, invalidColumnReference):
		return StatementFault(err)
	}
	return ctx.Err()
}

// StatementFault keeps an error in parsing, such as a bad literal, from being
// taken for bad data in a message.
func StatementFault(err error) error {
	if fault, ok := errors.AsType[*pgconn.PgError](err); ok && fault.SeverityUnlocalized == "ERROR" && !hasClass(fault, contention) {
		return fmt.Errorf("%w: %w", ErrStatement, err)
	}
	return err
}
