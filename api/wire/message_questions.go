package wire

import (
	"encoding/json"
	"time"

	"subfleet/db/ask"
)

// What an API node asks workers for a tail and a find. Users never see these bodies.
var (
	// AskTail is answered until the worker has no replica of the subscriber.
	AskTail = ask.Kind[TailQuestion, TailBatch]{Name: "tail", Most: 256}
	// AskReplicas is for the workers that run the subscriber.
	AskReplicas = ask.Kind[ReplicasQuestion, Whereabouts]{Name: "findInReplicas", Most: 32}
	// AskBroker is for any worker that could run it.
	AskBroker = ask.Kind[BrokerQuestion, BrokerAnswer]{Name: "findAtBroker", Most: 32}
)

// TailInterval is the shortest time between two batches of one worker. Each batch costs
// several queries, whatever it holds.
const TailInterval = 500 * time.Millisecond

// TailQuestion asks for a sample of a subscriber's outcomes.
type TailQuestion struct {
	Subscriber, Filter string
	// Outcomes is empty for all.
	Outcomes []Outcome
	// Unwatched is how long the tail has gone without this worker's answers.
	Unwatched time.Duration
}

// TailBatch is what happened on one worker since its last batch.
type TailBatch struct {
	Watching int
	Messages []TailMessage
	TailCounts
}

// ReplicasQuestion asks whether a worker holds a message.
type ReplicasQuestion struct {
	Subscriber, MessageID string
	// Lane and Offset are the broker's, if it was asked and gave them.
	Lane   string
	Offset int64
}

// BrokerQuestion asks where a message stands at the subscriber's broker.
type BrokerQuestion struct {
	Subscriber, MessageID string
	Config                json.RawMessage
	Replicas              int32
}

// BrokerAnswer is a drivers.Finding.
type BrokerAnswer struct {
	Place        Place
	Detail, Lane string
	Offset       int64
}
