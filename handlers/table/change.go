package table

import (
	"fmt"

	"subfleet/handlers"
	"subfleet/handlers/postgres"
	"subfleet/handlers/postgres/binding"
	"subfleet/handlers/reply"
	"subfleet/message/expression"
)

// action is what a message does to its table.
type action string

const (
	nothing  action = "nothing"
	insert   action = "insert"
	upsert   action = "upsert"
	update   action = "update"
	remove   action = "delete"
	truncate action = "truncate"
)

// change is one message, bound to its table.
type change struct {
	table  *table
	action action
	// cells has one for each column of the table.
	cells []cell
	// key is the same for changes of one row. It is empty for an insert.
	key cell
	// queue is the same for messages that must keep their order.
	queue uint64
}

// cell is a value's place in a binder's text. The zero cell is an absent value.
type cell struct{ start, end uint32 }

var nullCell = cell{1, 0}

func (c cell) isAbsent() bool { return c == cell{} }

// refusal is why a message cannot be bound.
type refusal struct {
	handlers.Result
	// field is set if the cause is a member that has no column.
	field *unknownField
}

func rejection(cause, format string, args ...any) *refusal {
	return &refusal{Result: handlers.Result{Outcome: handlers.Rejected, Cause: cause, Detail: reply.Clip(fmt.Sprintf(format, args...), reply.MaxDetail)}}
}

func waitFor(obstacle *postgres.Obstacle) *refusal {
	return &refusal{Result: handlers.Result{Outcome: handlers.Waiting, Cause: obstacle.Cause, Detail: reply.Clip(obstacle.Remedy, reply.MaxDetail)}}
}

// event is a message with its envelope taken off.
type event struct {
	action action
	// row is the new values or, for a delete, those that name the row.
	row expression.Value
	// isTombstone means that row is the message's key.
	isTombstone bool
	// isCreation means that no earlier event of the stream has this row's values.
	isCreation bool
	// fields is the row's schema, if the message has one. strings holds for the rest.
	fields  map[string]field
	strings binding.StringForm
}
