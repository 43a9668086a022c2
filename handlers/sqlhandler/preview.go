package sqlhandler

import (
	"context"
	"fmt"
	"strings"

	"subfleet/handlers"
	"subfleet/message"
)

// Previews implements handlers.Previewer. PostgreSQL parses the statement, and does not run it.
func (c *Config) Previews(env handlers.Env) (func(context.Context, *message.Decoded) handlers.Preview, error) {
	h, err := c.open(env)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, msg *message.Decoded) handlers.Preview {
		values, result := h.Preview(ctx, msg)
		preview := handlers.Preview{Result: result, Summary: strings.Join(strings.Fields(c.Statement), " "), Statement: c.Statement}
		if result.Outcome == handlers.Rejected {
			preview.Setting = "params"
		}
		for i, value := range values {
			preview.Values = append(preview.Values, handlers.Value{Name: fmt.Sprintf("$%d", i+1), Type: strings.TrimPrefix(value.Type, "pg_catalog."), Text: value.Text})
		}
		return preview
	}, nil
}
