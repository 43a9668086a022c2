package sqlhandler

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"subfleet/handlers/postgres"
	"subfleet/handlers/sqlhandler/querytree"
)

// casts are those that PostgreSQL adds to a statement. A parameter has no scale or
// precision, and is rounded by such a cast when it is assigned to a column that has one.
type casts struct {
	all []querytree.Cast
	// version is that of the statement's tables. It has no subject if there are none.
	version postgres.Version
}

// versionOf changes when one of the tables in $1 is renamed, or has a column changed.
const versionOf = `concat($1::oid[]::regclass[], (SELECT sum(xmin::text::bigint) FROM pg_attribute WHERE attrelid = ANY ($1::oid[])))`

// printTrees also writes to the server's log, so the casts are read only when they may have changed.
const printTrees = "SET LOCAL client_min_messages = log; SET LOCAL debug_pretty_print = off; SET LOCAL debug_print_rewritten = on"

// silenceLog keeps the tree out of the server's log, if the role may ask for that.
func silenceLog(conn *pgx.Conn) string {
	may := "has_parameter_privilege('log_min_messages', 'SET')"
	if strings.HasPrefix(conn.PgConn().ParameterStatus("server_version"), "14") {
		// That right cannot be granted before version 15.
		may = "current_setting('is_superuser')::bool"
	}
	return "SELECT set_config('log_min_messages', 'fatal', true) WHERE " + may
}

func readCasts(ctx context.Context, conn *pgx.Conn, statement string, oids []uint32) (*casts, error) {
	// The transaction keeps the tables locked until their version is read.
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: "BEGIN; " + silenceLog(conn) + "; " + printTrees})
	if err != nil {
		return nil, err
	}
	// If this fails, pgx closes the connection.
	defer func() { _ = tx.Rollback(ctx) }()
	tree, err := printedTree(ctx, conn.PgConn(), statement)
	if err != nil {
		return nil, err
	}
	if _, err := tx.Exec(ctx, "SET LOCAL debug_print_rewritten = off"); err != nil {
		return nil, err
	}
	found := querytree.Read(tree)
	c := &casts{all: found.Casts, version: postgres.Version{SQL: versionOf}}
	if found.Opaque {
		c.all, err = castsOfCall(ctx, conn, statement, oids)
	} else if len(found.Relations) > 0 {
		err = tx.QueryRow(ctx, "SELECT $1::oid[]::text, "+versionOf, pgx.QueryExecModeExec, found.Relations).Scan(&c.version.Subject, &c.version.Text)
	}
	return c, err
}

// printedTree speaks the protocol itself, since pgx has one listener to notices for a whole pool.
func printedTree(ctx context.Context, conn *pgconn.PgConn, statement string) (tree string, err error) {
	conn.Frontend().SendParse(&pgproto3.Parse{Query: statement})
	conn.Frontend().SendSync(&pgproto3.Sync{})
	for err = conn.Frontend().Flush(); err == nil; {
		var reply pgproto3.BackendMessage
		reply, err = conn.ReceiveMessage(ctx)
		switch reply := reply.(type) {
		case *pgproto3.NoticeResponse:
			if reply.Routine == "elog_node_display" {
				tree = reply.Detail
			}
		case *pgproto3.ErrorResponse:
			err = postgres.StatementFault(pgconn.ErrorResponseToPgError(reply))
		case *pgproto3.ReadyForQuery:
			if tree == "" {
				return "", &postgres.Obstacle{Cause: "unknown casts", Remedy: "the pool's server does not answer debug_print_rewritten, " +
					"so it is not known where it would round a parameter; set handler.sql.round to let it"}
			}
			return tree, nil
		}
	}
	// Replies may be left, which the connection's next user must not read.
	_ = conn.Close(ctx)
	return "", err
}

func (c *casts) isOutdated(ctx context.Context, conn *pgx.Conn) bool {
	return c.version.Subject != "" && c.version.IsOutdated(ctx, conn)
}
