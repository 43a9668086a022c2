package drivers

import (
	"context"
	"errors"

	"subfleet/message"
)

// Target is a decoded brokerConnection that messages can be published to.
type Target interface {
	// Connect returns a live Publisher; ctx bounds only the connecting.
	Connect(ctx context.Context, env Env) (Publisher, error)
}

// Publisher sends messages over one connection. It is safe for concurrent use.
// After an error other than ErrRefused, its user closes it and connects again.
type Publisher interface {
	// Publish sends the messages in order, waits within ctx for the broker to
	// confirm each, and sets errs[i] to the outcome of messages[i].
	Publish(ctx context.Context, messages []Outgoing, errs []error)
	Close() error
}

// OrderKeeper is a Publisher that can be given several messages of one key at once.
type OrderKeeper interface {
	// KeepsOrder reports that after a message fails with an error other than
	// ErrRefused, no later one of that call with its topic and key is stored.
	KeepsOrder() bool
}

// Outgoing is a message to publish. Its Receipt is ignored, and so are parts
// that the broker has no place for.
type Outgoing struct {
	message.Message
	// Partition is nil to let the broker's client choose.
	Partition *int32
}

// ErrRefused is wrapped by the error for a message that the broker will never
// take, such as one that is too large or has an invalid topic.
var ErrRefused = errors.New("the broker refuses this message")
