package drivers

import (
	"context"
	"time"

	"subfleet/message"
)

// Consumer is one live subscription. One goroutine calls Receive and another
// Settle, at the same time; Close comes after both have returned.
//
// Until a message is settled, the Consumer keeps the broker from delivering it
// again, however long that takes and whether or not Receive is being called.
type Consumer interface {
	// Receive waits for a message, then fills into with it and any others that
	// are at hand, in the broker's order. It returns promptly once ctx ends,
	// and at once when the subscription is lost. It never returns both
	// messages and an error, and never reuses a message's memory.
	Receive(ctx context.Context, into []message.Message) (int, error)
	// Settle acknowledges finished messages. It may return before the broker
	// has answered, and must not keep the slices in acks.
	Settle(ctx context.Context, acks Acks) error
	// SettlesAhead says whether the broker can acknowledge a message while an
	// earlier one is unfinished.
	SettlesAhead() bool
	// Close makes sure, within ctx, that the broker has all that was settled,
	// and leaves the rest to it. It frees everything even if ctx has ended.
	Close(ctx context.Context, why Departure) error
}

// Departure says whether someone will take a closing Consumer's place.
type Departure int

const (
	// Moving means that this replica subscribes again at once, here or elsewhere.
	Moving Departure = iota
	// Leaving means that it stops, so others should get its share of the work.
	Leaving
)

// Lagger is a Consumer that knows its backlog.
type Lagger interface {
	// Lag counts the messages that Receive has not returned yet; where sharing
	// is ByMessage, those that wait for any replica. It is called at the same
	// time as Receive and Settle, never after Close. After an error the state
	// shows no lag, so a Consumer that cannot tell returns ErrLagUnknown.
	Lag(ctx context.Context) (int64, error)
}

// RecentLagAge is how long a delivery's word on the backlog holds.
const RecentLagAge = time.Second

// RecentLagger is a Lagger whose broker sends its backlog along with messages.
// Asking would cost a quiet subscriber about as much as its messages do.
type RecentLagger interface {
	// RecentLag is Lag as deliveries within RecentLagAge have shown it, if they
	// have. It waits for nothing, not even for a lock.
	RecentLag() (lag int64, known bool)
}

// Holder is a Consumer that has messages of its own, which its Lag includes.
type Holder interface {
	// Held is what has come, and Receive has not returned yet.
	Held() (messages, bytes int)
}

// Warner is a Consumer that may learn at the broker how it could miss messages.
type Warner interface {
	// Warning is shown in the state, unless it is empty. It waits for nothing.
	Warning() string
}

// Windowed is a Consumer that knows how far its broker runs ahead of the
// acknowledgements, so that under light traffic they can wait for each other.
type Windowed interface {
	// Window is how many unsettled messages the broker allows, whatever their
	// keys and sizes. It does not change.
	Window() int
}

// OffsetCommitter is a Consumer that settles a partition by one offset. Its Acks may
// leave out messages of the Prefix that come before another of their partition.
type OffsetCommitter interface {
	CommitsOffsets() bool
}

// Acks is a set of finished messages. Each appears once, in one call.
type Acks struct {
	// Prefix holds messages before which all is finished, in the order of
	// receipt within each partition. So a cumulative acknowledgement of each
	// partition's last one is safe, and enough.
	Prefix []message.Receipt
	// Ahead holds messages that wait behind an unfinished one, to be
	// acknowledged singly. Only a Consumer that SettlesAhead gets any.
	Ahead []message.Receipt
}
