package table

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"subfleet/handlers/postgres"
	"subfleet/handlers/postgres/binding"
	"subfleet/message/expression"
)

// table is what the catalog says of one, with the settings for its columns.
type table struct {
	given name
	// sql is its full name. The subject of version is the name by which it was found.
	sql, bareName string
	version       postgres.Version
	loaded        time.Time

	columns []column
	byName  map[string]int
	// key and computed are indexes of columns: those of the primary key, which is
	// empty if rows are only inserted, and those that have an expression.
	key, computed []int
	// keyIsDeferrable rules ON CONFLICT out, and isReferenced rules TRUNCATE out.
	keyIsDeferrable, isReferenced bool
	// rowsInteract means that whether one row can be changed may depend on another:
	// through a second unique index, an exclusion, or a foreign key to this table.
	rowsInteract bool
	// hasForeignKeys counts those from the table and those to it.
	hasForeignKeys bool
	// deletesCascade means that a delete may change rows that the subscriber also writes.
	deletesCascade bool
	// takesCopy means that COPY does what INSERT would. It knows no rules, policies or views,
	// and takes a bare number in an interval for the column's last unit.
	takesCopy bool
	// showsOrder means that a sequence or a trigger can tell in which order rows were inserted.
	showsOrder bool
}

type column struct {
	columnEntry
	sql        string
	valueType  *binding.Type
	expression *expression.Program
	// encoding is nil unless the settings have one.
	encoding *binding.Encoding
}

// columnEntry is a row of columnsQuery.
type columnEntry struct {
	Name, Declared string
	OID            uint32
	Modifier       int32
	NotNull, InKey bool
	// HasDefault means that leaving it out of an insert may differ from NULL.
	HasDefault bool
	// Generated cannot be written at all, and InsertOnly cannot be updated.
	Generated, InsertOnly bool
	// Omittable means that an insert without it cannot fail or spend a number of a
	// sequence. ON CONFLICT would do both even for a row that exists.
	Omittable   bool
	Constraints []string
}

// versionOf changes whenever a column, a unique index or an exclusion of the table does,
// or a foreign key from it or to it, which is a trigger on both sides, or when it gains
// its first rule or policy.
const versionOf = `(
SELECT concat(t::oid, ' ', (SELECT sum(xmin::text::bigint) FROM pg_attribute WHERE attrelid = t), ' ',
              (SELECT sum(indexrelid::bigint * (1 + indisprimary::int)) FROM pg_index WHERE indrelid = t AND (indisunique OR indisexclusion)), ' ',
              (SELECT sum(tgconstraint::bigint) FROM pg_trigger WHERE tgrelid = t), ' ',
              (SELECT relhasrules OR relrowsecurity FROM pg_class WHERE oid = t))
FROM to_regclass($1) t)`

const tableQuery = `
SELECT format('%I.%I', n.nspname, c.relname), c.relname::text, ` + versionOf + `,
       EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p' AND condeferrable),
       EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid AND conrelid <> c.oid),
       EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND confrelid = c.oid) OR EXISTS (
           SELECT FROM pg_index i JOIN pg_constraint k ON k.conrelid = i.indrelid AND k.contype = 'p'
           WHERE i.indrelid = c.oid AND (i.indisexclusion OR i.indisunique AND NOT (i.indkey::int2[])[0:i.indnkeyatts - 1] @> k.conkey)),
       EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND c.oid IN (conrelid, confrelid)),
       EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid AND confdeltype IN ('c', 'n', 'd') AND (conrelid = c.oid OR $2)),
       c.relkind IN ('r', 'p') AND NOT c.relhasrules AND NOT c.relrowsecurity,
       c.relkind IN ('v', 'f') OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attidentity <> '')
           OR EXISTS (SELECT FROM pg_attrdef WHERE adrelid = c.oid AND pg_get_expr(adbin, adrelid) ~ '(nextval|clock_timestamp|uuidv7)\(')
           OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = to_regclass($1) AND c.relkind IN ('r', 'p', 'v', 'f')
  AND n.nspname NOT IN ('pg_catalog', 'information_schema') AND c.relname <> '` + postgres.RecordsTable + `'`

const columnsQuery = `
SELECT a.attname::text, format_type(a.atttypid, a.atttypmod), a.atttypid, a.atttypmod, a.attnotnull,
       coalesce('p' = ANY (k.kinds), false),
       a.atthasdef OR a.attidentity <> '' OR t.typtype = 'd' OR c.relkind = 'v',
       a.attgenerated <> '', a.attidentity = 'a',
       (a.atthasdef OR NOT a.attnotnull) AND t.typtype <> 'd' AND NOT coalesce('c' = ANY (k.kinds), false)
           AND NOT c.relrowsecurity AND NOT bool_or(a.attgenerated <> '') OVER ()
           AND NOT coalesce(pg_get_expr(d.adbin, d.adrelid) LIKE '%nextval(%', false),
       k.names
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid JOIN pg_class c ON c.oid = a.attrelid
LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum,
LATERAL (SELECT array_agg(contype::text) AS kinds, array_agg(conname::text) AS names
         FROM pg_constraint WHERE conrelid = a.attrelid AND a.attnum = ANY (conkey)) k
WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attnum`

// load reads a table from the catalog. The version is read first, so a change in
// between makes the table look outdated, and never the other way round.
func (m *mapping) load(ctx context.Context, conn *pgx.Conn, given name) (*table, error) {
	t := &table{given: given, version: postgres.Version{SQL: versionOf}, loaded: time.Now(), byName: map[string]int{}}
	err := pgx.ErrNoRows
	for _, fold := range []bool{false, true} {
		if errors.Is(err, pgx.ErrNoRows) {
			t.version.Subject = given.sql(fold)
			err = conn.QueryRow(ctx, tableQuery, pgx.QueryExecModeExec, t.version.Subject, m.name != nil).Scan(
				&t.sql, &t.bareName, &t.version.Text, &t.keyIsDeferrable, &t.isReferenced, &t.rowsInteract, &t.hasForeignKeys, &t.deletesCascade, &t.takesCopy, &t.showsOrder)
		}
	}
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, &postgres.Obstacle{Cause: "missing table", Remedy: fmt.Sprintf("the pool %s has no table %s; create it", m.Pool, given.sql(false))}
	} else if err != nil {
		return nil, err
	}
	rows, _ := conn.Query(ctx, columnsQuery, pgx.QueryExecModeExec, t.version.Subject) // CollectRows returns its error.
	entries, err := pgx.CollectRows(rows, pgx.RowToStructByPos[columnEntry])
	if err != nil {
		return nil, err
	}
	declared := make([]binding.Declared, len(entries))
	for i, entry := range entries {
		declared[i] = binding.Declared{OID: entry.OID, Modifier: entry.Modifier}
	}
	types, err := binding.Load(ctx, conn, declared)
	if err != nil {
		return nil, err
	}
	for i, entry := range entries {
		m.addColumn(t, entry, types[i])
	}
	return t, m.checkFit(t)
}

func (m *mapping) addColumn(t *table, entry columnEntry, valueType *binding.Type) {
	c := column{columnEntry: entry, sql: pgx.Identifier{entry.Name}.Sanitize(), valueType: valueType, expression: m.columns[entry.Name]}
	for _, key := range []string{c.Name, t.bareName + "." + c.Name} {
		if encoding, given := m.encodings[key]; given {
			c.encoding = &encoding
		}
	}
	if c.InKey = c.InKey && m.Mode != modeInsert; c.InKey {
		t.key = append(t.key, len(t.columns))
	}
	if c.expression != nil {
		t.computed = append(t.computed, len(t.columns))
	}
	t.takesCopy = t.takesCopy && !valueType.DropsFields()
	t.byName[c.Name], t.columns = len(t.columns), append(t.columns, c)
}

// checkFit finds what the settings ask of a table that it does not have.
func (m *mapping) checkFit(t *table) error {
	if m.Mode == modeUpsert && len(t.key) == 0 {
		return t.lacksKey("mode upsert")
	}
	for name := range m.columns {
		if i, has := t.byName[name]; !has || t.columns[i].Generated {
			return t.lacksColumn("columns", name)
		}
	}
	for name := range m.encodings {
		// With many tables, each has only some of the columns.
		_, has := t.byName[name]
		if _, hasPrefixed := t.byName[strings.TrimPrefix(name, t.bareName+".")]; !has && !hasPrefixed && m.name == nil {
			return t.lacksColumn("encodings", name)
		}
	}
	return nil
}

func (t *table) lacksKey(neededBy string) *postgres.Obstacle {
	return &postgres.Obstacle{Cause: "missing primary key", Remedy: fmt.Sprintf("%s needs a primary key; add one to %s", neededBy, t.sql)}
}

func (t *table) lacksColumn(setting, name string) *postgres.Obstacle {
	return &postgres.Obstacle{Cause: "missing column", Remedy: fmt.Sprintf("%s has no column %q that can be written; add it, or take it out of handler.table.%s", t.sql, name, setting)}
}

const missingRightsQuery = `
SELECT string_agg(p, ', ') FROM unnest($2::text[]) p
WHERE NOT CASE p WHEN 'DELETE' THEN has_table_privilege($1::text, p)
                 WHEN 'ownership' THEN pg_has_role((SELECT relowner FROM pg_class WHERE oid = $1::text::regclass), 'USAGE')
                 ELSE has_any_column_privilege($1::text, p) END`

func (m *mapping) checkRights(ctx context.Context, conn *pgx.Conn, t *table) error {
	needed := []string{"INSERT"}
	if len(t.key) > 0 {
		needed = append(needed, "SELECT", "UPDATE")
	}
	if len(t.key) > 0 && m.isDebezium() {
		needed = append(needed, "DELETE")
	}
	if m.OnUnknownField == addFields {
		needed = append(needed, "ownership")
	}
	var missing *string
	if err := conn.QueryRow(ctx, missingRightsQuery, pgx.QueryExecModeExec, t.sql, needed).Scan(&missing); err != nil || missing == nil {
		return err
	}
	return fmt.Errorf("the role of the pool %s lacks rights to %s; grant it %s", m.Pool, t.sql, *missing)
}
