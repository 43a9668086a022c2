package window

import (
	"context"
	"time"

	"subfleet/handlers"
	"subfleet/message"
)

// Previews implements handlers.Previewer.
func (c *Config) Previews(handlers.Env) (func(context.Context, *message.Decoded) handlers.Preview, error) {
	h := &handler{config: c}
	return func(_ context.Context, msg *message.Decoded) handlers.Preview {
		at, r, valid := h.place(msg)
		if !valid {
			return handlers.Preview{Result: noUsableTime}
		}
		start := time.UnixMilli(at.startMillis).UTC()
		preview := handlers.Preview{
			Result:  handlers.Callable,
			Summary: "count in the window from " + start.Format(time.RFC3339Nano) + " to " + start.Add(c.Size.Std()).Format(time.RFC3339Nano),
		}
		for _, n := range numbersOf(r.payload) {
			preview.Values = append(preview.Values, handlers.Value{Name: n.field, Text: []byte(n.digits)})
		}
		return preview
	}, nil
}
