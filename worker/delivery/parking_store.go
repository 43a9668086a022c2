package delivery

import (
	"context"
	"time"

	"subfleet/api/wire"
	"subfleet/message"
)

// ParkingStore keeps one subscriber's parked messages durably. A feed makes one
// call of it at a time.
type ParkingStore interface {
	// Open takes the named lanes from whoever had them, creating those that are
	// missing. If a lane's keys were worked out by other settings, it has rekey
	// set Key and KeyHash of each message anew.
	Open(ctx context.Context, names []string, rekey func(context.Context, *Parked) error) ([]OpenedLane, error)
	// Keys describes the keys of an open lane as they are now.
	Keys(ctx context.Context, lane LaneID) ([]StoredKey, error)
	// Write makes all of its changes or none, and returns the lanes that it
	// changed; the others were taken. Repeating a write changes nothing more.
	Write(ctx context.Context, write *ParkingWrite) (owned []LaneID, err error)
	// Read returns the first messages of each key, in the order asked, up to
	// about mostBytes. It leaves out lanes that were taken.
	Read(ctx context.Context, pages []KeyPage, mostBytes int) ([]Parked, error)
	// NoteSeveralKeys sets SeveralKeys on all of the subscriber's lanes.
	NoteSeveralKeys(ctx context.Context) error
}

// LaneID names one opening of a lane.
type LaneID struct{ ID, Token int64 }

// OpenedLane is what a lane held when it was opened.
type OpenedLane struct {
	LaneID
	Name  string
	Bytes int
	// Requests counts the operators' requests to retry or skip.
	Requests int64
	Keys     []StoredKey
	// SeveralKeys means that the subscriber has had messages with different keys.
	SeveralKeys bool
}

// StoredKey sums up the parked messages of one key.
type StoredKey struct {
	Hash      uint64
	Messages  int
	LastPlace int64
	// Blocking, Received and RetryAt are those of its first message.
	Blocking          bool
	Received, RetryAt time.Time
	// Skips means that some of them are to be skipped.
	Skips bool
}

// Address finds a parked message. Places rise in the broker's order.
type Address struct {
	Lane    int64
	KeyHash uint64
	Place   int64
}

// Parked is a message with all that its delivery needs in order to go on.
type Parked struct {
	Address
	Message message.Message
	// Key is the ordering key as users see it.
	Key      string
	Size     int
	Received time.Time

	Cause, Detail         string
	Attempts, Unavailable int
	AttemptLog            []wire.Attempt
	Blocking, Skip        bool
	RetryAt               time.Time
}

// ParkingWrite is one transaction. It names no message twice.
type ParkingWrite struct {
	// Number rises with each write of a feed.
	Number int64
	Lanes  []LaneChange
	// Put holds new messages, and stored ones that were tried again.
	Put    []Parked
	Remove []Address
}

// LaneChange is what a write does to a lane's totals.
type LaneChange struct {
	LaneID
	// Messages and Bytes are differences, and BlockedKeys is the new count.
	Messages, Bytes, BlockedKeys int
}

// KeyPage asks for the first Count messages of a key.
type KeyPage struct {
	Lane    LaneID
	KeyHash uint64
	Count   int
}
