package program

import (
	"context"
	"strings"

	"subfleet/handlers"
	"subfleet/message"
)

// Previews implements handlers.Previewer. It does not start the program.
func (c *Config) Previews(env handlers.Env) (func(context.Context, *message.Decoded) handlers.Preview, error) {
	return func(_ context.Context, msg *message.Decoded) handlers.Preview {
		return handlers.Preview{
			Result: handlers.Callable, Summary: "a line to " + strings.Join(append([]string{c.Name}, c.Args...), " "),
			// The id counts a process's events, of which start is the first.
			Body: appendMessageEvent([]byte(`{"id":"2",`), &handlers.Call{Messages: []*message.Decoded{msg}}, env.Batched),
		}
	}, nil
}
