package publish

import (
	"context"
	"strconv"
	"time"

	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/handlers/shaping"
	"subfleet/message"
	"subfleet/message/expression"
)

// Previews implements handlers.Previewer. It does not connect.
func (c *Config) Previews(env handlers.Env) (func(context.Context, *message.Decoded) handlers.Preview, error) {
	mapping, problems := c.mapping()
	mapping.unordered, mapping.byPartition = env.Unordered, env.Sharing == drivers.ByPartition
	return func(_ context.Context, msg *message.Decoded) handlers.Preview {
		out, err := mapping.apply(msg, new(expression.Input), time.Now())
		if err != nil {
			return shaping.Refused(Kind.Name, err)
		}
		preview := handlers.Preview{
			Result: handlers.Callable, Summary: "publish to " + out.Topic + " on " + c.Factory.ID,
			Topic: out.Topic, Key: out.Key, Body: out.Body, Headers: out.HeadersWithContent("content-type", "content-encoding"),
		}
		if out.Partition != nil {
			preview.Values = append(preview.Values, handlers.Value{Name: "partition", Text: strconv.AppendInt(nil, int64(*out.Partition), 10)})
		}
		if c.Timestamp != "" {
			preview.Values = append(preview.Values, handlers.Value{Name: "timestamp", Text: out.Time.UTC().AppendFormat(nil, time.RFC3339Nano)})
		}
		return preview
	}, problems.Err()
}
