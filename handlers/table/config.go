// Package table keeps a PostgreSQL table equal to a stream. Columns, types and
// the primary key come from the catalog, and values from the payload.
package table

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"subfleet/handlers"
	"subfleet/handlers/postgres"
	"subfleet/handlers/postgres/binding"
	"subfleet/internal/setting"
	"subfleet/message/expression"
)

// Kind is the table handler.
var Kind = handlers.Kind{Name: "table", Title: "Table", NewConfig: func() handlers.Config { return new(Config) }}

// Config is handler.table.
type Config struct {
	Pool             string            `json:"pool" required:"true" doc:"The name of one of the workers' --sql-pool settings."`
	Name             string            `json:"name" doc:"The table, such as customers or sales.customers."`
	NameExpression   string            `json:"nameExpression" doc:"CEL expression for each message's table, in place of name. It gives a name, or a list of schema and table."`
	Mode             string            `json:"mode" enum:"upsert,insert" doc:"Left out, upsert where the table has a primary key, and else insert."`
	Columns          map[string]string `json:"columns" doc:"A CEL expression for each column that is not a member of the same name."`
	Encodings        map[string]string `json:"encodings" doc:"How a column's value is written where the message does not say, such as milliseconds, base64 or decimal(2)."`
	Envelope         string            `json:"envelope" default:"none" enum:"none,debezium" doc:"none: the payload is the row. debezium: it is a change event."`
	UnavailableValue string            `json:"unavailableValue" default:"__debezium_unavailable_value" doc:"For debezium: the connector's unavailable.value.placeholder."`
	OnUnknownField   string            `json:"onUnknownField" default:"wait" enum:"wait,ignore,add" doc:"What follows a member that has no column: wait until someone adds it, ignore the member, or add the column."`
	postgres.Settings
}

const (
	modeUpsert, modeInsert  = "upsert", "insert"
	ignoreFields, addFields = "ignore", "add"
)

func (c *Config) isDebezium() bool { return c.Envelope == "debezium" }

// Traits implements handlers.Config.
func (c *Config) Traits() handlers.Traits {
	traits := handlers.Traits{
		Concurrency: 4, BatchMessages: 2000, BatchBytes: 4 << 20,
		Pool: c.Pool, ExactlyOnce: c.ExactlyOnce, HoldsRefused: c.isDebezium(),
	}
	if c.Mode != modeInsert {
		traits.NeedsOrder = "two changes of one row could overtake each other; if rows are only added, set handler.table.mode to insert"
	}
	return traits
}

// Check implements setting.Checker.
func (c *Config) Check() setting.Problems {
	_, problems := c.compile()
	return problems
}

func (c *Config) compile() (m *mapping, problems setting.Problems) {
	m = &mapping{Config: c, columns: map[string]*expression.Program{}, encodings: map[string]binding.Encoding{}}
	var err error
	switch {
	case (c.Name == "") == (c.NameExpression == ""):
		problems.Add("name", "is required, or else nameExpression, but not both")
	case c.Name != "":
		if m.fixedName, err = parseName(c.Name); err != nil {
			problems.Add("name", "%s", err)
		}
	default:
		if m.name, err = expression.Compile(c.NameExpression, expression.Any); err != nil {
			problems.Add("nameExpression", "%s", err)
		}
	}
	for _, column := range slices.Sorted(maps.Keys(c.Columns)) {
		if m.columns[column], err = expression.Compile(c.Columns[column], expression.Any); err != nil {
			problems.Add("columns."+column, "%s", err)
		}
	}
	for _, column := range slices.Sorted(maps.Keys(c.Encodings)) {
		if m.encodings[column], err = binding.ParseEncoding(c.Encodings[column]); err != nil {
			problems.Add("encodings."+column, "%s", err)
		}
	}
	if c.isDebezium() && c.Mode == modeInsert {
		problems.Add("mode", "cannot be insert with the envelope debezium, whose events also update and delete")
	}
	m.usedMembers = selectedNames(c.Columns, c.NameExpression)
	if c.isDebezium() {
		m.debezium = newDebezium(c.UnavailableValue)
	}
	return m, problems
}

// Open implements handlers.Config.
func (c *Config) Open(_ context.Context, env handlers.Env) (handlers.Handler, error) {
	return c.open(env)
}

func (c *Config) open(env handlers.Env) (*Handler, error) {
	m, problems := c.compile()
	if len(problems) > 0 {
		return nil, fmt.Errorf("in handler.table: %w", problems)
	}
	writer, err := postgres.NewWriter(env, c.Pool, c.ExactlyOnce)
	if err != nil {
		return nil, err
	}
	writer.Overwrites = true
	return newHandler(m, writer, env), nil
}

// Probe implements handlers.Prober.
func (c *Config) Probe(ctx context.Context, env handlers.Env) error {
	h, err := c.open(env)
	if err != nil {
		return err
	}
	return h.writer.Probe(ctx, func(conn *pgx.Conn) error {
		if c.Name == "" {
			return nil
		}
		t, err := h.load(ctx, conn, h.fixedName)
		if err != nil {
			return err
		}
		if c.isDebezium() && len(t.key) == 0 {
			return t.lacksKey("an update or a delete")
		}
		return h.checkRights(ctx, conn, t)
	})
}
