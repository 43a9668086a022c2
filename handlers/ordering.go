package handlers

import (
	"context"

	"subfleet/message"
)

// Keyer is a Handler that knows better than the broker which messages must keep
// their order, as the table handler knows which ones change the same row.
type Keyer interface {
	// Place is called for each message before it joins a queue. After an error
	// the engine waits and asks again, so a bad message gets the zero Place and
	// is left to Handle.
	Place(ctx context.Context, msg *message.Decoded) (Place, error)
	// KeyRule differs wherever Place would key a message differently. Parked messages are
	// keyed again unless they were stored under the same rule, and always if it is not known.
	KeyRule(ctx context.Context) (rule string, known bool)
}

// Place is where a message stands in the order of delivery.
type Place struct {
	// Key, if not empty, replaces the broker's key. delivery.key wins over both.
	Key string
	// FormerKeys are those that earlier messages like this one may have been given.
	// While one of them has unfinished messages, this one joins it.
	FormerKeys []string
	// Barrier means that every earlier message must finish before this one
	// starts, and this one before any later one.
	Barrier bool
}
