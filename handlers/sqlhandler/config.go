// Package sqlhandler runs a statement on PostgreSQL for each message.
package sqlhandler

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"subfleet/handlers"
	"subfleet/handlers/postgres"
	"subfleet/internal/setting"
	"subfleet/message/expression"
)

// Kind is the SQL handler.
var Kind = handlers.Kind{Name: "sql", Title: "SQL", NewConfig: func() handlers.Config { return new(Config) }}

// Config is handler.sql.
type Config struct {
	Pool      string   `json:"pool" required:"true" doc:"The name of one of the workers' --sql-pool settings."`
	Statement string   `json:"statement" required:"true" doc:"One SQL statement, run for each message, with $1, $2 and so on for its parameters."`
	Params    []string `json:"params" doc:"A CEL expression for each parameter, in order."`
	postgres.Settings
}

// Traits implements handlers.Config. A few large transactions are faster than
// many small ones, and four is the least size of a pool that sets none.
func (c *Config) Traits() handlers.Traits {
	return handlers.Traits{Concurrency: 4, BatchMessages: 250, Pool: c.Pool, ExactlyOnce: c.ExactlyOnce}
}

// Since names the version of the document format that the expressions need.
func (c *Config) Since() int { return expression.Since(c.Params...) }

// Check implements setting.Checker.
func (c *Config) Check() setting.Problems {
	_, problems := c.compile()
	return problems
}

func (c *Config) compile() (params []*expression.Program, problems setting.Problems) {
	if strings.ContainsRune(c.Statement, 0) {
		problems.Add("statement", "cannot hold a NUL character")
	}
	for i, text := range c.Params {
		path := fmt.Sprintf("params[%d]", i)
		param, err := expression.Compile(text, expression.Any)
		if err != nil {
			problems.Add(path, "%s", err)
		} else if !strings.Contains(c.Statement, "$"+strconv.Itoa(i+1)) {
			problems.Add(path, "is not used: the statement has no $%d", i+1)
		}
		params = append(params, param)
	}
	return params, problems
}

// Open implements handlers.Config.
func (c *Config) Open(_ context.Context, env handlers.Env) (handlers.Handler, error) {
	return c.open(env)
}

func (c *Config) open(env handlers.Env) (*Handler, error) {
	params, problems := c.compile()
	if len(problems) > 0 {
		return nil, fmt.Errorf("in handler.sql: %w", problems)
	}
	writer, err := postgres.NewWriter(env, c.Pool, c.ExactlyOnce)
	return &Handler{writer: writer, statement: c.Statement, params: params, round: c.Round, describing: make(chan struct{}, 1)}, err
}

// Probe implements handlers.Prober.
func (c *Config) Probe(ctx context.Context, env handlers.Env) error {
	h, err := c.open(env)
	if err != nil {
		return err
	}
	return h.writer.Probe(ctx, func(conn *pgx.Conn) error {
		parsed, err := h.describe(ctx, conn)
		if err != nil {
			return err
		}
		return postgres.CheckPlan(ctx, conn, postgres.Statement{SQL: c.Statement, Types: parsed.oids, Params: make([][]byte, len(c.Params))})
	})
}
