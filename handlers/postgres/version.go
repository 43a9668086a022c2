package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Version is the state of the catalog by which messages were bound.
type Version struct {
	// SQL is an expression of $1, which is Subject. Text is what it gave.
	SQL, Subject, Text string
}

// IsOutdated reports whether the catalog has changed since.
func (v Version) IsOutdated(ctx context.Context, conn *pgx.Conn) bool {
	var text string
	// Whatever keeps the catalog from being read is met again when it is loaded.
	err := conn.QueryRow(ctx, "SELECT "+v.SQL, pgx.QueryExecModeExec, v.Subject).Scan(&text)
	return err != nil || text != v.Text
}

// Guard comes after the writes, whose locks keep the tables as they are until the commit.
func (v Version) Guard() Statement {
	return Statement{
		SQL:    "SELECT " + Assertion(v.SQL+" = $2", "a table has changed"),
		Params: [][]byte{[]byte(v.Subject), []byte(v.Text)}, Message: NoMessage, Guard: true,
	}
}
