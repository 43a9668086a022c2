package loghandler

import (
	"context"

	"subfleet/handlers"
	"subfleet/message"
)

// Previews implements handlers.Previewer.
func (c *Config) Previews(handlers.Env) (func(context.Context, *message.Decoded) handlers.Preview, error) {
	h := &handler{maxBody: int(c.MaxBodyBytes)}
	return func(_ context.Context, msg *message.Decoded) handlers.Preview {
		preview := handlers.Preview{Result: handlers.Callable, Summary: "a line in the worker's log"}
		for _, attr := range h.attrsOf(msg) {
			preview.Values = append(preview.Values, handlers.Value{Name: attr.Key, Text: []byte(attr.Value.String())})
		}
		return preview
	}, nil
}
