package table

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"subfleet/handlers"
	"subfleet/handlers/postgres"
	"subfleet/handlers/postgres/binding"
	"subfleet/message"
	"subfleet/message/expression"
)

// mapping is the compiled settings.
type mapping struct {
	*Config
	// name is nil if every message goes to fixedName.
	name        *expression.Program
	fixedName   name
	columns     map[string]*expression.Program
	encodings   map[string]binding.Encoding
	usedMembers map[string]bool
	// debezium is nil for the envelope none.
	debezium *debezium
}

// binder turns messages into changes, for one goroutine. It does no I/O.
type binder struct {
	*mapping
	in expression.Input
	// text holds the values of all cells, after one byte that keeps the zero cell unused.
	text  []byte
	cells []cell
	// changes has one for each message of a call.
	changes []change
	// keysOnly leaves out all but the primary key.
	keysOnly bool
	scratch  []byte
	// params holds the parameters of the transaction at hand.
	params []byte
}

func (b *binder) reset() {
	b.in.Reset(nil)
	clear(b.changes)
	b.text, b.cells, b.changes = append(b.text[:0], 0), b.cells[:0], b.changes[:0]
}

func (b *binder) textOf(c cell) []byte {
	if c.isAbsent() || c == nullCell {
		return nil
	}
	return b.text[c.start:c.end]
}

// open reads a message, and says which table it is for.
func (b *binder) open(msg *message.Decoded) (e event, target name, refused *refusal) {
	b.in.Reset(msg)
	payload, err := b.in.JSON()
	switch {
	case err != nil && (b.debezium != nil || len(b.columns) == 0):
		return e, target, rejection("not JSON", "%s", err)
	case b.debezium != nil:
		e, refused = b.debezium.open(payload, msg, &b.in)
	case msg.Payload == nil:
		e = event{action: remove, isTombstone: true, row: b.keyOf(msg)}
	case payload.Kind() != expression.KindMap && len(b.columns) == 0:
		refused = rejection("not an object", "the payload is %s; to store it, give handler.table.columns an expression", payload.Kind())
	default:
		e = event{action: upsert, row: payload}
	}
	if refused != nil || b.name == nil || e.action == nothing {
		return e, b.fixedName, refused
	}
	value, err := b.name.Eval(&b.in)
	if err == nil {
		if target, err = nameOf(value); err != nil {
			err = fmt.Errorf("its result %w", err)
		}
	}
	switch {
	case err == nil:
	case e.isTombstone && b.debezium != nil:
		e.action = nothing
	default:
		refused = rejection("nameExpression failed", "%s", err)
	}
	return e, target, refused
}

// keyText is compiled on first use, so that no command pays for it at its start.
var keyText = sync.OnceValue(func() *expression.Program {
	program, _ := expression.Compile("key", expression.Any) // It is a constant.
	return program
})

// keyOf is jsonKey or, for a key that is not JSON, its text.
func (b *binder) keyOf(msg *message.Decoded) expression.Value {
	key, err := b.in.JSONKey()
	if err != nil && msg.Key != nil {
		key, _ = keyText().Eval(&b.in) // It cannot fail.
	}
	return key
}

func (b *binder) bind(t *table, e *event) (change, *refusal) {
	c := change{table: t, action: e.action}
	used := len(b.cells)
	b.cells = append(b.cells, make([]cell, len(t.columns))...)
	c.cells = b.cells[used:]
	refused := b.bindRow(&c, e)
	if refused == nil {
		refused = b.bindKey(&c, e)
	}
	if refused != nil && e.isTombstone && b.debezium != nil {
		// The delete event before it has done the work.
		return change{action: nothing}, nil
	}
	return c, refused
}

// branchMember is what the Avro decoder adds to a record of a union, to name it.
const branchMember = "@type"

func (b *binder) bindRow(c *change, e *event) *refusal {
	t, keysOnly := c.table, b.keysOnly || e.action == remove
	if e.isTombstone && e.row.Kind() != expression.KindMap && len(t.key) == 1 && t.columns[t.key[0]].expression == nil {
		return b.bindCell(c, t.key[0], e.row, e)
	}
	var refused *refusal
	next := 0
	b.in.Members(e.row, func(name []byte, value expression.Value) bool {
		// Members mostly come in the order of the columns.
		i, known := next, true
		if i >= len(t.columns) || t.columns[i].Name != string(name) {
			i, known = t.byName[string(name)]
		}
		if !known {
			if !keysOnly && b.OnUnknownField != ignoreFields && value.Kind() != expression.KindNull && !b.usedMembers[string(name)] && string(name) != branchMember {
				refused = refuseField(t, string(name), value, e)
			}
			return refused == nil
		}
		next = i + 1
		if column := &t.columns[i]; column.expression == nil && (column.InKey || !column.Generated && !keysOnly) {
			refused = b.bindCell(c, i, value, e)
		}
		return refused == nil
	})
	if refused != nil {
		return refused
	}
	for _, i := range t.computed {
		if keysOnly && !t.columns[i].InKey {
			continue
		}
		value, err := t.columns[i].expression.Eval(&b.in)
		if err != nil {
			return rejection("columns."+t.columns[i].Name+" failed", "%s", err)
		}
		if refused := b.bindCell(c, i, value, e); refused != nil {
			return refused
		}
	}
	return nil
}

func (b *binder) bindCell(c *change, i int, value expression.Value, e *event) *refusal {
	column := &c.table.columns[i]
	if value.Kind() == expression.KindNull {
		c.cells[i] = nullCell
		return nil
	}
	if b.debezium != nil && b.debezium.isUnavailable(value, &b.scratch) {
		if e.isCreation {
			return rejection("unavailable value", "the key of a row has changed, and Debezium left out the large value of its column %q; give the source table REPLICA IDENTITY FULL", column.Name)
		}
		if c.action == upsert {
			c.action = update
		}
		return nil
	}
	text, err := column.valueType.Append(b.text, value, b.encodingOf(column, e))
	if err != nil {
		return b.refuseValue(column, value, err)
	}
	c.cells[i], b.text = cell{uint32(len(b.text)), uint32(len(text))}, text
	return nil
}

func (b *binder) encodingOf(c *column, e *event) (encoding binding.Encoding) {
	switch {
	case c.encoding != nil:
		encoding = *c.encoding
	case c.expression != nil:
	case e.fields != nil:
		encoding = e.fields[c.Name].Encoding
	default:
		encoding.Strings = e.strings
	}
	encoding.Round, encoding.Debezium = b.Round, b.debezium != nil
	return encoding
}

func (b *binder) refuseValue(c *column, value expression.Value, err error) *refusal {
	var remedy string
	switch {
	case errors.Is(err, binding.ErrUnknownUnit):
		remedy = "its unit, such as milliseconds or microseconds, or give the column an expression with timestamp(...)"
	case errors.Is(err, binding.ErrUnknownScale):
		remedy = "decimal(N) with the scale of the source's column, or to text if the connector writes plain numbers"
	case errors.Is(err, binding.ErrUnknownBytes):
		remedy = "base64, hex or text"
	default:
		return &refusal{Result: postgres.Refused(c.shown(), value, err)}
	}
	result := postgres.Refused(c.shown(), value, fmt.Errorf("%w; set handler.table.encodings.%s to %s", err, c.Name, remedy))
	if result.Cause = "unknown encoding"; b.debezium != nil {
		// Every row of that source is alike, so the fault is in the settings.
		result.Outcome = handlers.Waiting
	}
	return &refusal{Result: result}
}

func (c *column) shown() string { return "column " + c.sql }

// bindKey works out which row a change is for. Without one, it can only be an insert.
func (b *binder) bindKey(c *change, e *event) *refusal {
	t := c.table
	switch {
	case len(t.key) > 0:
	case b.debezium != nil && !e.isCreation:
		return waitFor(t.lacksKey("an update or a delete"))
	case c.action == remove:
		return rejection("null body", "a null body deletes a row, which needs the mode upsert and a primary key")
	default:
		c.action = insert
	}
	start := len(b.text)
	for _, i := range t.key {
		column := &t.columns[i]
		if c.cells[i].isAbsent() && column.HasDefault && c.action == upsert && b.debezium == nil {
			c.action = insert
			break
		}
		text := b.textOf(c.cells[i])
		if text == nil {
			return rejection("no key", "the message has no value for %s of the primary key; a delete takes it from jsonKey", column.shown())
		}
		// The length comes first, so that whole numbers sort by their size.
		at := len(b.text)
		b.text = column.valueType.AppendIdentity(append(b.text, 0, 0, 0, 0), text)
		binary.BigEndian.PutUint32(b.text[at:], uint32(len(b.text)-at-4))
	}
	if c.action != insert {
		c.key = cell{uint32(start), uint32(len(b.text))}
	} else if !b.keysOnly && !slices.ContainsFunc(c.cells, func(c cell) bool { return !c.isAbsent() }) {
		return rejection("empty row", "the message has no value for any column of %s", t.sql)
	}
	return nil
}

// rowName is the key of a change as users see it, such as "public.customers 17".
func (b *binder) rowName(c *change) string {
	name := append(b.scratch[:0], c.table.sql...)
	for key := b.textOf(c.key); len(key) > 0; {
		end := 4 + binary.BigEndian.Uint32(key)
		name, key = append(append(name, ' '), key[4:end]...), key[end:]
	}
	b.scratch = name
	return string(name)
}
