package drivers

import "context"

// Notes keeps in PostgreSQL what a driver must know at its next subscription
// and cannot leave at the broker, such as how far it had read before a purge.
// A note is a small JSON value under a name. A subscriber's replicas share its
// notes, which outlive the subscriber as its position does, until Forget erases
// them. Notes are for subscribing and closing, never for each message.
type Notes interface {
	// Load decodes a note into a pointer, if there is such a note.
	Load(ctx context.Context, name string, into any) (found bool, err error)
	// Save replaces a note.
	Save(ctx context.Context, name string, value any) error
	// Extend adds to a note of texts the entries whose keys it lacks, and
	// returns the whole note. Replicas that race all get the first one's entry.
	Extend(ctx context.Context, name string, entries map[string]string) (map[string]string, error)
	// Erase succeeds if there is no such note.
	Erase(ctx context.Context, name string) error
}
