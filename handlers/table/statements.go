package table

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"subfleet/handlers/postgres"
)

func (b *batch) appendStatements(statements []postgres.Statement, part *tablePart) []postgres.Statement {
	t := part.table
	if part.truncated {
		sql := "TRUNCATE " + t.sql
		if t.isReferenced {
			sql = "DELETE FROM " + t.sql
		}
		statements = append(statements, postgres.Statement{SQL: sql, Message: postgres.NoMessage})
	}
	deletes, writes := b.reduce(part.keyed)
	if len(deletes) > 0 {
		set := newRowSet(t, deletes)
		statements = append(statements, b.statement(set, set.deleteSQL()))
	}
	for _, rows := range groupByDefaults(t, append(writes, part.inserts...)) {
		set := newRowSet(t, rows)
		statement := b.statement(set, set.writeSQL())
		if rows[0].action == update {
			statement.OnResult = func(updated int64) {
				if missing := int64(len(rows)) - updated; missing > 0 {
					b.handler.log.Warn("updates that lack a large value found no row; unless they are repeats, the table needs a snapshot", "table", t.sql, "rows", missing)
				}
			}
		}
		statements = append(statements, statement)
	}
	return statements
}

// groupByDefaults parts the rows that one statement cannot write together: a
// statement can ask for a column's default only for all its rows.
func groupByDefaults(t *table, rows []*change) (groups [][]*change) {
	places := map[string]int{}
	var shape []byte
	for _, row := range rows {
		shape = append(shape[:0], row.action...)
		for i := range t.columns {
			if t.columns[i].HasDefault && row.cells[i].isAbsent() {
				shape = binary.BigEndian.AppendUint16(shape, uint16(i))
			}
		}
		at, known := places[string(shape)]
		if !known {
			at, groups = len(groups), append(groups, nil)
			places[string(shape)] = at
		}
		groups[at] = append(groups[at], row)
	}
	return groups
}

// rowSet is the rows of one statement. Each column is a parameter: an array of text.
type rowSet struct {
	*table
	rows []*change
	// sent are the columns that any row has, and partial those that only some have.
	sent, partial []int
	// omitsSafely means that a row may be offered for insertion even if it exists.
	omitsSafely bool
}

func newRowSet(t *table, rows []*change) *rowSet {
	counts := make([]int, len(t.columns))
	for _, row := range rows {
		for i, cell := range row.cells {
			if !cell.isAbsent() {
				counts[i]++
			}
		}
	}
	set := &rowSet{table: t, rows: rows, omitsSafely: true}
	for i, count := range counts {
		if count > 0 {
			set.sent = append(set.sent, i)
		} else if !t.columns[i].Omittable && !t.columns[i].Generated {
			set.omitsSafely = false
		}
		// To an insert, an absent value with no default is NULL.
		if count > 0 && count < len(rows) && rows[0].action != insert {
			set.partial, set.omitsSafely = append(set.partial, i), false
		}
	}
	return set
}

// list joins what format makes of each column, where that is not empty.
func (s *rowSet) list(columns []int, separator string, format func(i int, c *column) string) string {
	var items []string
	for _, i := range columns {
		if item := format(i, &s.columns[i]); item != "" {
			items = append(items, item)
		}
	}
	return strings.Join(items, separator)
}

// given selects the rows, with the columns c0, c1 and so on. With partial columns,
// has holds a 0 or a 1 for each of them.
func (s *rowSet) given() string {
	n := 0
	sql := "SELECT " + s.list(s.sent, ", ", func(i int, c *column) string {
		n++
		return fmt.Sprintf("unnest($%d)::%s AS c%d", n, c.valueType.Cast, i)
	})
	if len(s.partial) > 0 {
		sql += fmt.Sprintf(", unnest($%d) AS has", n+1)
	}
	return sql
}

func (s *rowSet) sameKey() string {
	return s.list(s.key, " AND ", func(i int, c *column) string { return fmt.Sprintf("stored.%s = given.c%d", c.sql, i) })
}

func (s *rowSet) deleteSQL() string {
	return fmt.Sprintf("DELETE FROM %s AS stored USING (%s) given WHERE %s", s.sql, s.given(), s.sameKey())
}

// assignments sets each column that can be updated to what value gives.
func (s *rowSet) assignments(value func(i int, c *column) string) string {
	return s.list(s.sent, ", ", func(i int, c *column) string {
		if c.InKey || c.InsertOnly || c.Generated {
			return ""
		}
		return c.sql + " = " + value(i, c)
	})
}

func (s *rowSet) writeSQL() string {
	action := s.rows[0].action
	switch {
	case action == insert:
		return s.insertSQL("(" + s.given() + ") given")
	case action == upsert && s.omitsSafely && !s.keyIsDeferrable:
		return s.insertSQL("("+s.given()+") given") + s.onConflict()
	}
	// The rows that exist are updated first, so that what they lack is never checked.
	sql := "WITH given AS MATERIALIZED (SELECT *, row_number() OVER () AS n FROM (" + s.given() + ") unnumbered)"
	existing := "SELECT given.n FROM " + s.sql + " AS stored, given WHERE " + s.sameKey()
	if assignments := s.assignments(s.givenOrStored); assignments != "" {
		existing = "UPDATE " + s.sql + " AS stored SET " + assignments + " FROM given WHERE " + s.sameKey() + " RETURNING given.n"
	}
	if action == update {
		return sql + " " + existing
	}
	return sql + ", existing AS (" + existing + ") " + s.insertSQL("given WHERE n NOT IN (SELECT n FROM existing)") + s.onConflict()
}

func (s *rowSet) givenOrStored(i int, c *column) string {
	if at := slices.Index(s.partial, i); at >= 0 {
		return fmt.Sprintf("CASE substr(given.has, %d, 1) WHEN '1' THEN given.c%d ELSE stored.%s END", at+1, i, c.sql)
	}
	return fmt.Sprintf("given.c%d", i)
}

func (s *rowSet) insertSQL(from string) string {
	written := slices.DeleteFunc(slices.Clone(s.sent), func(i int) bool { return s.columns[i].Generated })
	return fmt.Sprintf("INSERT INTO %s AS stored (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s", s.sql,
		s.list(written, ", ", func(_ int, c *column) string { return c.sql }),
		s.list(written, ", ", func(i int, _ *column) string { return fmt.Sprintf("c%d", i) }), from)
}

func (s *rowSet) onConflict() string {
	if s.keyIsDeferrable {
		return ""
	}
	target := " ON CONFLICT (" + s.list(s.key, ", ", func(_ int, c *column) string { return c.sql }) + ")"
	assignments := s.assignments(func(i int, c *column) string {
		if slices.Contains(s.partial, i) {
			// This is reached only if another writer has just inserted the row.
			return "coalesce(excluded." + c.sql + ", stored." + c.sql + ")"
		}
		return "excluded." + c.sql
	})
	if assignments == "" {
		return target + " DO NOTHING"
	}
	return target + " DO UPDATE SET " + assignments
}

func (b *batch) statement(set *rowSet, sql string) postgres.Statement {
	statement := postgres.Statement{SQL: sql, Formats: []int16{pgtype.BinaryFormatCode}, Message: postgres.NoMessage}
	for _, i := range set.sent {
		statement.Params = append(statement.Params, b.textArray(set.rows, func(row *change) []byte { return b.textOf(row.cells[i]) }))
	}
	if len(set.partial) > 0 {
		has := make([]byte, len(set.partial))
		statement.Params = append(statement.Params, b.textArray(set.rows, func(row *change) []byte {
			for at, i := range set.partial {
				if has[at] = '1'; row.cells[i].isAbsent() {
					has[at] = '0'
				}
			}
			return has
		}))
	}
	statement.Types = slices.Repeat([]uint32{pgtype.TextArrayOID}, len(statement.Params))
	return statement
}

// textArray writes the binary form of text[], which needs no escaping. nil is NULL.
func (b *batch) textArray(rows []*change, textOf func(*change) []byte) []byte {
	const dimensions, mayHaveNulls, lowerBound, nullLength = 1, 1, 1, 1<<32 - 1
	start := len(b.params)
	for _, word := range []uint32{dimensions, mayHaveNulls, pgtype.TextOID, uint32(len(rows)), lowerBound} {
		b.params = binary.BigEndian.AppendUint32(b.params, word)
	}
	for _, row := range rows {
		if text := textOf(row); text == nil {
			b.params = binary.BigEndian.AppendUint32(b.params, nullLength)
		} else {
			b.params = append(binary.BigEndian.AppendUint32(b.params, uint32(len(text))), text...)
		}
	}
	return b.params[start:]
}
