package sqlhandler

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"subfleet/handlers/postgres"
	"subfleet/handlers/sqlhandler/querytree"
)

var (
	// call matches a procedure's name and its arguments, after any comments.
	call = regexp.MustCompile(`(?is)^(?:\s|--[^\n]*\n|/\*.*?\*/)*CALL\s+([^(]+?)\s*\((.*)\)`)
	// castArgument matches an argument such as $1::numeric or CAST($1 AS numeric), but none that names a scale.
	castArgument = regexp.MustCompile(`(?i)(?:(\$\d+)\s*::[\w\s."\[\]]+|CAST\s*\(\s*(\$\d+)\s+AS\s[\w\s."\[\]]+\)\s*)([,)])`)
	// loneParameter matches an argument that is nothing but a parameter.
	loneParameter = regexp.MustCompile(`^\s*\$(\d+)\s*$`)
)

// castsOfCall serves PostgreSQL before version 16, which prints no tree of a CALL. It
// finds the types that the procedure declares by parsing the call without its casts.
func castsOfCall(ctx context.Context, conn *pgx.Conn, statement string, oids []uint32) (all []querytree.Cast, err error) {
	bare := castArgument.ReplaceAllString(statement, "${1}${2}${3}")
	called := call.FindStringSubmatch(bare)
	if called == nil || bare == statement {
		return nil, nil
	}
	var isOnly bool
	if err := conn.QueryRow(ctx, "SELECT to_regproc($1) IS NOT NULL", pgx.QueryExecModeExec, called[1]).Scan(&isOnly); err != nil {
		return nil, err
	}
	if !isOnly {
		return nil, requireExactOverload(ctx, conn, called[1], called[2], oids)
	}
	parsed, err := conn.PgConn().Prepare(ctx, "", bare, nil)
	if err != nil {
		// A statement that needs its casts computes with those values.
		return nil, ctx.Err()
	}
	for i, oid := range parsed.ParamOIDs {
		all = append(all, querytree.Cast{Parameter: i, Type: oid, Modifier: -1})
	}
	return all, nil
}

// exactOverloadQuery looks for a procedure that takes the types in $2, and has defaults for any others.
const exactOverloadQuery = `
SELECT EXISTS (
    SELECT FROM pg_proc p, parse_ident($1) name, cardinality($2::oid[]) given, coalesce(p.proallargtypes, (p.proargtypes::oid[])[0:]) declared (types)
    WHERE p.prokind = 'p' AND p.proname = name[cardinality(name)]
      AND CASE cardinality(name) WHEN 1 THEN pg_function_is_visible(p.oid) ELSE p.pronamespace = to_regnamespace(quote_ident(name[cardinality(name) - 1])) END
      AND types[1:given] = $2::oid[] AND cardinality(types) - p.pronargdefaults <= given)`

// requireExactOverload is for a name that several procedures have. The casts choose among
// them, and only one that takes the parameters as they are is known to convert none.
func requireExactOverload(ctx context.Context, conn *pgx.Conn, name, arguments string, oids []uint32) error {
	inexact := &postgres.Obstacle{Cause: "unknown casts", Remedy: "several routines are named " + name + ", and before version 16 PostgreSQL does not say " +
		"whether this call would round a parameter; write each argument as $N::TYPE, in order and with the type that the procedure declares, or set handler.sql.round"}
	var types []uint32
	for argument := range strings.SplitSeq(arguments, ",") {
		found := loneParameter.FindStringSubmatch(argument)
		if found == nil {
			return inexact
		}
		number, err := strconv.Atoi(found[1])
		if err != nil || number < 1 || number > len(oids) {
			return inexact
		}
		types = append(types, oids[number-1])
	}
	var isExact bool
	if err := conn.QueryRow(ctx, exactOverloadQuery, pgx.QueryExecModeExec, name, types).Scan(&isExact); err != nil || isExact {
		return err
	}
	return inexact
}
