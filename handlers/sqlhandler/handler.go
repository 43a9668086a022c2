package sqlhandler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"subfleet/handlers"
	"subfleet/handlers/postgres"
	"subfleet/handlers/postgres/binding"
	"subfleet/message"
	"subfleet/message/expression"
)

// Handler is what Config.Open returns.
type Handler struct {
	writer    *postgres.Writer
	statement string
	params    []*expression.Program
	round     bool
	known     atomic.Pointer[parameters]
}

// parameters are the types that the statement takes.
type parameters struct {
	oids  []uint32
	types []*binding.Type
	// steps are what runs for each message: any checks, and then the statement.
	steps  []string
	loaded time.Time
}

// Close implements handlers.Handler.
func (*Handler) Close(context.Context) error { return nil }

// Handle implements handlers.Handler.
func (h *Handler) Handle(ctx context.Context, call *handlers.Call) {
	h.writer.Handle(ctx, call, h.bind)
}

// Preview returns the parameters that a message would get, or why it would be refused.
func (h *Handler) Preview(ctx context.Context, msg *message.Decoded) ([]postgres.Value, handlers.Result) {
	return h.writer.Preview(ctx, msg, h.bind)
}

// describe parses the statement for each call, so that it follows a change of its tables.
func (h *Handler) describe(ctx context.Context, conn *pgx.Conn) (*parameters, error) {
	parsed, err := conn.PgConn().Prepare(ctx, "", h.statement, nil)
	if err != nil {
		return nil, postgres.StatementFault(err)
	}
	if len(parsed.ParamOIDs) != len(h.params) {
		return nil, fmt.Errorf("%w: it has %d parameters, and params has %d", postgres.ErrStatement, len(parsed.ParamOIDs), len(h.params))
	}
	if known := h.known.Load(); known != nil && slices.Equal(known.oids, parsed.ParamOIDs) && time.Since(known.loaded) < binding.MaxAge {
		return known, nil
	}
	declared := make([]binding.Declared, len(parsed.ParamOIDs))
	for i, oid := range parsed.ParamOIDs {
		declared[i] = binding.Declared{OID: oid, Modifier: -1}
	}
	types, err := binding.Load(ctx, conn, declared)
	if err == nil && !h.round && slices.ContainsFunc(types, (*binding.Type).MayRound) {
		if err = addModifiers(ctx, conn, h.statement, types, declared); err == nil {
			types, err = binding.Load(ctx, conn, declared)
		}
	}
	if err != nil {
		return nil, err
	}
	known := &parameters{oids: parsed.ParamOIDs, types: types, loaded: time.Now()}
	if !h.round {
		known.steps = intervalChecks(types)
	}
	known.steps = append(known.steps, h.statement)
	h.known.Store(known)
	return known, nil
}

// batch has the parameters of each message of a call.
type batch struct {
	*Handler
	*parameters
	postgres.Refusals
	texts [][]byte
}

func (h *Handler) bind(ctx context.Context, conn *pgx.Conn, all []*message.Decoded, messages []int) (postgres.Batch, error) {
	parameters, err := h.describe(ctx, conn)
	if err != nil {
		return nil, err
	}
	b := &batch{Handler: h, parameters: parameters, Refusals: postgres.Refusals{}, texts: make([][]byte, len(all)*len(h.params))}
	var in expression.Input
	for _, i := range messages {
		in.Reset(all[i])
		if result, refused := b.bindMessage(&in, b.textsOf(i)); refused {
			b.Refusals[i] = result
		}
	}
	return b, nil
}

func (b *batch) textsOf(message int) [][]byte { return b.texts[message*len(b.params):][:len(b.params)] }

func (b *batch) bindMessage(in *expression.Input, texts [][]byte) (result handlers.Result, refused bool) {
	for i, param := range b.params {
		value, err := param.Eval(in)
		if err != nil {
			return handlers.Result{Outcome: handlers.Rejected, Cause: paramName(i) + " failed", Detail: err.Error()}, true
		}
		if value.Kind() == expression.KindNull {
			continue
		}
		texts[i], err = b.types[i].Append([]byte{}, value, binding.Encoding{Strings: binding.JSONText, Round: b.round})
		if errors.Is(err, binding.ErrUnknownUnit) {
			err = fmt.Errorf("%w; write timestamp(...) around seconds since 1970, or give a duration(...)", err)
		}
		if err != nil {
			return postgres.Refused(paramName(i), value, err), true
		}
	}
	return handlers.Result{}, false
}

func paramName(i int) string { return fmt.Sprintf("params[%d]", i) }

func (b *batch) Statements(messages []int) []postgres.Statement {
	statements := make([]postgres.Statement, 0, len(messages)+1)
	for _, i := range messages {
		for _, sql := range b.steps {
			statements = append(statements, postgres.Statement{SQL: sql, Types: b.oids, Params: b.textsOf(i), Message: i})
		}
	}
	return statements
}

// Outdated is false since the statement was parsed for this very call.
func (*batch) Outdated(context.Context, *pgx.Conn) bool { return false }

// Suspects names none, since a statement that fails is that of one message.
func (*batch) Suspects(context.Context, *pgx.Conn, []int, *pgconn.PgError) []int { return nil }

func (b *batch) Values(message int) (values []postgres.Value) {
	for i, text := range b.textsOf(message) {
		values = append(values, postgres.Value{Name: paramName(i), Text: text, Type: b.types[i].Cast})
	}
	return values
}
