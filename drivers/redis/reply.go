package redis

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// runPipeline sends the commands in one round trip, and returns the first error.
// A nil reply is none.
func runPipeline(ctx context.Context, pipeline redis.Pipeliner) error {
	sent, err := pipeline.Exec(ctx)
	if err != nil && !answered(err) {
		return err
	}
	for _, command := range sent {
		if err := command.Err(); err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
	}
	return nil
}

// pairs reads a reply that alternates names and values.
func pairs(reply any) map[string]any {
	items := list(reply)
	named := make(map[string]any, len(items)/2)
	for i := 0; i+1 < len(items); i += 2 {
		named[text(items[i])] = items[i+1]
	}
	return named
}

// list, text, number and item give a zero value for a nil or for a reply of another type.
func list(reply any) []any {
	items, _ := reply.([]any)
	return items
}

func text(reply any) string {
	value, _ := reply.(string)
	return value
}

func number(reply any) int64 {
	value, _ := reply.(int64)
	return value
}

func item(reply any, index int) any {
	if items := list(reply); index < len(items) {
		return items[index]
	}
	return nil
}
