package sqlhandler

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"subfleet/handlers/postgres/binding"
)

// A parameter has no scale or precision. PostgreSQL rounds it when the statement
// assigns it to a column that has one, by a cast that neither the statement's
// description nor its plan shows. The stored tree of an SQL function does.

const (
	parameterNode = `\{PARAM :paramkind 0 :paramid (\d+) [^}]*\}`
	// The modifier is a constant, written as its bytes with the lowest first.
	modifierNode = ` \{CONST :consttype 23 [^}]*:constvalue 4 \[ (-?\d+) (-?\d+) (-?\d+) (-?\d+) `
	// A cast that the user wrote has another format, and may round.
	implicitCast = `\{FUNCEXPR [^{]*:funcformat 2 [^{]*`
)

var assignments = []*regexp.Regexp{
	regexp.MustCompile(implicitCast + parameterNode + modifierNode),
	regexp.MustCompile(`\{ARRAYCOERCEEXPR :arg ` + parameterNode + ` :elemexpr ` + implicitCast + `\{CASETESTEXPR [^}]*\}` + modifierNode),
}

// addModifiers gives each parameter the modifier of the column that it is assigned
// to. It adds none if the statement cannot be the body of a temporary function.
func addModifiers(ctx context.Context, conn *pgx.Conn, statement string, types []*binding.Type, declared []binding.Declared) error {
	tree, err := parseTree(ctx, conn, statement, types)
	if _, refused := errors.AsType[*pgconn.PgError](err); err != nil && !refused {
		return err
	}
	for _, assignment := range assignments {
		for _, match := range assignment.FindAllStringSubmatch(tree, -1) {
			var numbers [5]int
			for i := range numbers {
				numbers[i], _ = strconv.Atoi(match[i+1]) // The pattern admits only numbers.
			}
			var modifier int32
			for place, part := range numbers[1:] {
				modifier |= int32(byte(part)) << (8 * place)
			}
			declared[numbers[0]-1].Modifier = modifier
		}
	}
	return nil
}

// intervalChecks are statements that fail if a column such as interval day would
// cut a parameter short. Plain SQL cannot raise an error, but a bad cast does.
func intervalChecks(types []*binding.Type) (checks []string) {
	for i, t := range types {
		if t.DropsFields() {
			checks = append(checks, fmt.Sprintf(`SELECT format('%s = %%s would be cut to %%s; set round to store that', sent, stored)::int
				FROM unnest(ARRAY[$%d]) sent, pg_catalog.interval(sent, %d) stored WHERE sent <> stored`, paramName(i), i+1, t.Modifier()))
		}
	}
	return checks
}

func parseTree(ctx context.Context, conn *pgx.Conn, statement string, types []*binding.Type) (tree string, err error) {
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = t.Cast
	}
	tx, err := conn.Begin(ctx)
	if err != nil {
		return "", err
	}
	// If this fails, pgx closes the connection.
	defer func() { _ = tx.Rollback(ctx) }()
	definition := "CREATE FUNCTION pg_temp.subfleet_statement(" + strings.Join(names, ", ") + ") RETURNS void BEGIN ATOMIC\n" + statement + "\n; END"
	if _, err := conn.PgConn().ExecParams(ctx, definition, nil, nil, nil, nil).Close(); err != nil {
		return "", err
	}
	const read = "SELECT prosqlbody::text FROM pg_proc WHERE proname = 'subfleet_statement' AND pronamespace = pg_my_temp_schema()"
	err = tx.QueryRow(ctx, read, pgx.QueryExecModeExec).Scan(&tree)
	return tree, err
}
