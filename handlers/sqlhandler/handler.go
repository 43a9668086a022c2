package sqlhandler

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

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
	// describing is held while known is looked at or made.
	describing chan struct{}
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

// batch has the parameters of each message of a call.
type batch struct {
	*Handler
	*parameters
	postgres.Refusals
	texts   [][]byte
	scratch []byte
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
		as := binding.Encoding{Strings: binding.JSONText, Round: b.round}
		texts[i], err = b.types[i].Append([]byte{}, value, as)
		for _, target := range b.targets[i] {
			if err == nil {
				b.scratch, err = target.Append(b.scratch[:0], value, as)
			}
		}
		if errors.Is(err, binding.ErrUnknownUnit) {
			err = fmt.Errorf("%w; write timestamp(...) around seconds since 1970, or give a duration(...)", err)
		}
		if err != nil {
			return postgres.Refused(paramName(i), value, err), true
		}
	}
	return handlers.Result{}, false
}

func (b *batch) Statements(messages []int) []postgres.Statement {
	statements := make([]postgres.Statement, 0, len(messages)+2)
	for _, i := range messages {
		for _, check := range b.checks {
			statements = append(statements, postgres.Statement{SQL: check.sql, Params: b.textsOf(i)[check.parameter:][:1], Message: i})
		}
		statements = append(statements, postgres.Statement{SQL: b.statement, Types: b.oids, Params: b.textsOf(i), Message: i})
	}
	if b.casts.version.Subject != "" {
		statements = append(statements, b.casts.version.Guard())
	}
	return statements
}

func (b *batch) Outdated(ctx context.Context, conn *pgx.Conn) bool {
	outdated := b.casts.isOutdated(ctx, conn)
	if outdated {
		b.known.CompareAndSwap(b.parameters, nil)
	}
	return outdated
}

// Suspects names none, since a statement that fails is that of one message.
func (*batch) Suspects(context.Context, *pgx.Conn, []int, *pgconn.PgError) []int { return nil }

func (b *batch) Values(message int) (values []postgres.Value) {
	for i, text := range b.textsOf(message) {
		values = append(values, postgres.Value{Name: paramName(i), Text: text, Type: b.types[i].Cast})
	}
	return values
}
