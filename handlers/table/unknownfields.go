package table

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"subfleet/handlers/postgres"
	"subfleet/message/expression"
)

// unknownField is a member that has no column, and a type that would hold it.
type unknownField struct{ name, sqlType string }

var typesByKind = map[expression.Kind]string{
	expression.KindBool: "boolean", expression.KindNumber: "numeric", expression.KindString: "text",
	expression.KindBytes: "bytea", expression.KindList: "jsonb", expression.KindMap: "jsonb",
}

func refuseField(t *table, name string, value expression.Value, e *event) *refusal {
	if err := checkIdentifier(name); err != nil || name == "" {
		return rejection("unknown member", "the member %q cannot be the name of a column; set handler.table.onUnknownField to ignore", name)
	}
	field := &unknownField{name, e.fields[name].sqlType}
	if field.sqlType == "" {
		field.sqlType = typesByKind[value.Kind()]
	}
	refused := waitFor(&postgres.Obstacle{Cause: "unknown member", Remedy: fmt.Sprintf(
		"the member %q has no column; run %s, or set handler.table.onUnknownField", name, field.addition(t, ""))})
	refused.field = field
	return refused
}

func (f *unknownField) addition(t *table, condition string) string {
	return "ALTER TABLE " + t.sql + " ADD COLUMN " + condition + pgx.Identifier{f.name}.Sanitize() + " " + f.sqlType
}

// addColumn returns nil if it did, and else the refusal with the reason.
func (b *batch) addColumn(ctx context.Context, conn *pgx.Conn, t *table, refused *refusal) *refusal {
	if err := t.alter(ctx, conn, refused.field); err != nil {
		b.mayAlter = false
		refused.Detail += "; adding it failed: " + err.Error()
		return refused
	}
	b.handler.log.Info("a column was added", "table", t.sql, "column", refused.field.name, "type", refused.field.sqlType)
	b.handler.tables.Remove(t.given)
	return nil
}

// alter adds a column. It gives up on a busy table, since everybody else would queue behind it.
func (t *table) alter(ctx context.Context, conn *pgx.Conn, field *unknownField) error {
	_, err := conn.PgConn().Exec(ctx, "SET LOCAL lock_timeout = '2s'; "+field.addition(t, "IF NOT EXISTS ")).ReadAll()
	return err
}
