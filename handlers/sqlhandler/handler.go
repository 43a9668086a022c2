package sqlhandler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/handlers"
	"subfleet/message/expression"
)

// maxCulprits is how many bad rows one call takes out of its batch, one by
// one. With more, halving the batch costs less.
const maxCulprits = 4

// noRow says that a fault is not that of one row.
const noRow = -1

var (
	errNoConnection = errors.New("connecting to the pool's database")
	errStatement    = errors.New("the statement cannot be used")
	errRetyped      = errors.New("the types of the parameters have changed")
)

type handler struct {
	pool      *pgxpool.Pool
	statement string
	params    []*expression.Program
	// forms are those of the parameters when the statement was last parsed.
	forms atomic.Pointer[[]form]
}

// row is the parameters for the call's message at index.
type row struct {
	index  int
	values []any
}

func (*handler) Close(context.Context) error { return nil }

func (h *handler) Handle(ctx context.Context, call *handlers.Call) {
	ctx, cancel := context.WithDeadline(ctx, call.Deadline)
	defer cancel()
	rows := h.evaluate(call)
	set := func(rows []row, result handlers.Result) {
		for _, row := range rows {
			call.Results[row.index] = result
		}
	}
	for culprits := 0; len(rows) > 0; culprits++ {
		culprit, err := h.commit(ctx, rows)
		if err == nil {
			set(rows, handlers.Result{Outcome: handlers.Done})
			return
		}
		result := resultOf(ctx, err)
		switch {
		case result.Outcome == handlers.Rejected && len(rows) == 1:
			set(rows, result)
			return
		case result.Outcome == handlers.Rejected && (culprit == noRow || culprits == maxCulprits):
			result.Outcome = handlers.BatchRejected
			call.SetAll(result)
			return
		case result.Outcome == handlers.Rejected:
			call.Results[rows[culprit].index] = result
			rows = slices.Delete(rows, culprit, culprit+1)
		case culprit == noRow:
			set(rows, result)
			return
		default:
			set(rows, interrupted)
			call.Results[rows[culprit].index] = result
			return
		}
	}
}

// evaluate rejects the messages on which an expression fails, and leaves them out.
func (h *handler) evaluate(call *handlers.Call) []row {
	rows := make([]row, 0, len(call.Messages))
	values := make([]any, len(call.Messages)*len(h.params))
	var in expression.Input
messages:
	for i, message := range call.Messages {
		in.Reset(message)
		next := row{index: i, values: values[i*len(h.params):][:len(h.params)]}
		for j, param := range h.params {
			var err error
			if next.values[j], err = param.Value(&in); err != nil {
				call.Results[i] = handlers.Result{Outcome: handlers.Rejected, Cause: fmt.Sprintf("params[%d] failed", j), Detail: err.Error()}
				continue messages
			}
		}
		rows = append(rows, next)
	}
	return rows
}

// commit stores all the rows or none, and names the row at fault if it can.
func (h *handler) commit(ctx context.Context, rows []row) (culprit int, err error) {
	pooled, err := h.pool.Acquire(ctx)
	if err != nil {
		return noRow, fmt.Errorf("%w: %w", errNoConnection, err)
	}
	defer pooled.Release()
	if culprit, err = h.run(ctx, pooled.Conn(), rows); pooled.Conn().IsClosed() {
		culprit = noRow
	}
	return culprit, err
}

// run takes one round trip, which PostgreSQL treats as one transaction. The
// statement is parsed anew each time, so it follows changes of the table and
// works behind a pooler.
func (h *handler) run(ctx context.Context, conn *pgx.Conn, rows []row) (culprit int, err error) {
	if h.forms.Load() == nil {
		parsed, err := conn.PgConn().Prepare(ctx, "", h.statement, nil)
		if err != nil {
			return noRow, statementFault(err)
		}
		if len(parsed.ParamOIDs) != len(h.params) {
			return noRow, fmt.Errorf("%w: it has %d parameters, and params has %d", errStatement, len(parsed.ParamOIDs), len(h.params))
		}
		h.learnForms(conn, parsed)
	}
	forms := *h.forms.Load()

	pipeline := conn.PgConn().StartPipeline(ctx)
	pipeline.SendPrepare("", h.statement, nil)
	encoded := make([][]byte, len(forms))
	for _, row := range rows {
		for i, value := range row.values {
			encoded[i] = encode(value, forms[i])
		}
		pipeline.SendQueryPrepared("", encoded, nil, nil)
	}
	var parsed *pgconn.StatementDescription
	if culprit, err = noRow, pipeline.Sync(); err == nil {
		parsed, culprit, err = readResults(pipeline, len(rows))
	}
	// Close reads the outcome of the commit.
	if closeErr := pipeline.Close(); err == nil {
		err = closeErr
	}
	if parsed != nil && !slices.Equal(forms, h.learnForms(conn, parsed)) && err != nil {
		return noRow, errRetyped
	}
	if err == nil && conn.PgConn().TxStatus() != 'I' {
		return noRow, fmt.Errorf("%w: it leaves a transaction open", errStatement)
	}
	return culprit, err
}

func (h *handler) learnForms(conn *pgx.Conn, parsed *pgconn.StatementDescription) []form {
	forms := make([]form, len(parsed.ParamOIDs))
	for i, oid := range parsed.ParamOIDs {
		forms[i] = formOf(conn.TypeMap(), oid)
	}
	h.forms.Store(&forms)
	return forms
}

func readResults(pipeline *pgconn.Pipeline, rows int) (parsed *pgconn.StatementDescription, culprit int, err error) {
	results, err := pipeline.GetResults()
	if err != nil {
		return nil, noRow, statementFault(err)
	}
	parsed, _ = results.(*pgconn.StatementDescription)
	for i := range rows {
		if results, err = pipeline.GetResults(); err != nil {
			return parsed, i, err
		}
		if reader, ok := results.(*pgconn.ResultReader); ok {
			tag, err := reader.Close()
			if err != nil {
				return parsed, i, err
			}
			if tag.String() == "" {
				return parsed, noRow, fmt.Errorf("%w: it is empty", errStatement)
			}
		}
	}
	return parsed, noRow, nil
}

// statementFault keeps an error in parsing, such as a bad literal, from being
// taken for bad data in a message.
func statementFault(err error) error {
	if fault, ok := errors.AsType[*pgconn.PgError](err); ok && fault.SeverityUnlocalized == "ERROR" {
		return fmt.Errorf("%w: %s (SQLSTATE %s)", errStatement, fault.Message, fault.Code)
	}
	return err
}
