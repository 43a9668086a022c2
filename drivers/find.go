package drivers

import (
	"context"
	"fmt"
)

// Finder is a Config that can ask its broker about one message.
type Finder interface {
	// Find says where the message with an id stands for sub. It changes nothing,
	// disturbs no consumer, and gives Untold wherever the broker leaves a doubt.
	Find(ctx context.Context, sub Subscription, id string) (Finding, error)
}

// Standing is what a broker knows of a subscriber and a message.
type Standing int

const (
	// Untold means that the broker cannot tell.
	Untold Standing = iota
	// Unacknowledged means that the broker keeps the message for the subscriber.
	Unacknowledged
	// Passed means that the subscriber's position is beyond the message.
	Passed
	// Absent means that the broker has no such message for the subscriber.
	Absent
)

// Finding is a Standing, and what it rests on.
type Finding struct {
	Standing Standing
	Detail   string
	// Lane is the name that Events.Assign gives the message's partition, and Offset
	// is its Receipt's. They are set where only a prefix can be acknowledged.
	Lane   string
	Offset int64
}

// Because returns a Finding with that detail.
func (s Standing) Because(format string, args ...any) Finding {
	return Finding{Standing: s, Detail: fmt.Sprintf(format, args...)}
}
