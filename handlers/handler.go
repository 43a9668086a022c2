// Package handlers is the contract between the delivery engine and the user's
// code. A handler makes one attempt and says how it went. Retries, ordering,
// batching and dead letters are the engine's.
package handlers

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/drivers"
)

// Kind describes one kind of handler. handlers/registry lists them all.
type Kind struct {
	// Name is its key under handler in the document.
	Name  string
	Title string
	// NewConfig returns a pointer to an empty tagged struct of its settings.
	NewConfig func() Config
}

// Config is one subscriber's decoded handler settings.
type Config interface {
	// Traits does no I/O.
	Traits() Traits
	// Open readies the handler for one replica, before the broker connection;
	// ctx bounds only that. A destination that is down is no error here. The
	// worker retries after an error, unless it wraps ErrStartRefused.
	Open(ctx context.Context, env Env) (Handler, error)
}

// Prober is a Config that can be checked against its destination.
type Prober interface {
	// Probe says what would keep every message from succeeding. It changes nothing.
	Probe(ctx context.Context, env Env) error
}

// Traits is what follows from one subscriber's handler settings.
type Traits struct {
	// Concurrency and BatchMessages, if not zero, replace the defaults of
	// delivery.concurrency and delivery.batch.maxMessages.
	Concurrency, BatchMessages int
	// Program and Pool name what a worker must have in order to run it.
	Program, Pool string
	// OneAtATime names a setting that cannot go with delivery.batch, if there is one.
	OneAtATime string
	// KafkaInOrder means that it takes only Kafka's records, in strict order.
	KafkaInOrder bool
	// NeedsOrder says why delivery.ordering cannot be none, if it cannot.
	NeedsOrder string
	// HoldsRefused makes retry the default of delivery.retry.onRejected, and
	// block that of onExhausted.
	HoldsRefused bool
	// ExactlyOnce means that it records the ids of messages in Pool's database.
	ExactlyOnce bool
	// BatchBytes, if not zero, replaces the default of delivery.batch.maxBytes.
	BatchBytes int
}

// Env is what a worker lends to a handler.
type Env struct {
	drivers.Env
	Subscriber string
	Replica    int
	// DurableName tells the subscriber from those of other fleets, at a destination that they share.
	DurableName string
	// Concurrency is the most calls that are in flight at once.
	Concurrency int
	// Batched means that every call takes the batch form, even for one message.
	Batched bool
	// RetriesRejected means that a Rejected message holds its key.
	RetriesRejected bool
	// Unordered means that delivery.ordering is none.
	Unordered bool
	// Sharing is how the broker divides messages among the replicas.
	Sharing drivers.Sharing
	// Allowed, if not nil, says whether the replica is still this worker's. The
	// engine asks before each call, and a handler may ask again before it writes.
	Allowed func(now time.Time) bool
	// Restart, if not nil, has the replica start afresh as in a move, with a new
	// Handler. It does not wait. It is nil where a restart would lose messages.
	Restart func(reason string)
	// CountPartitions asks the broker about a topic. It is nil where topics have no partitions.
	CountPartitions func(ctx context.Context, topic string) (int, error)
	// ProgramsDir is the only folder that programs are run from.
	ProgramsDir string
	// ProgramCodes are those of the subscriber's broker. A program that refuses
	// to start is told its code before Open returns.
	ProgramCodes drivers.ProgramCodes
	// Pools are the operator's SQL pools, by name.
	Pools map[string]*pgxpool.Pool
}

// ErrStartRefused is wrapped by the error of a handler that does not want to
// start. The subscriber then stops without subscribing.
var ErrStartRefused = errors.New("the handler refused to start")

// Handler runs one replica's messages.
type Handler interface {
	// Handle makes one attempt and fills in the call's results. It is called
	// concurrently, and keeps nothing of call. It returns by call.Deadline, and
	// at once when ctx ends. To spare each call a timer, ctx lasts for many
	// calls and has no deadline.
	Handle(ctx context.Context, call *Call)
	// Close is called once, after every call has returned. It frees everything
	// even if ctx has ended.
	Close(ctx context.Context) error
}

// Pipeliner is a Handler that can have several calls in flight on one
// connection. The engine uses that only while it measures it to be faster.
type Pipeliner interface {
	// CanPipeline says whether the destination is known to allow it at present.
	CanPipeline() bool
	// HandleAll is Handle for calls of different keys. Those that get no answer
	// of their own are Interrupted.
	HandleAll(ctx context.Context, calls []Call)
}

// Renewer is a Handler that can take new secrets while it runs, which spares its
// subscriber a restart.
type Renewer interface {
	// Renew is given the handler's own settings with other values from secret files.
	// It may be called at the same time as Handle, whose calls in flight finish as
	// they began. After an error the handler is as it was.
	Renew(config Config) error
}

// ErrorListener is a Handler that wants to hear of the subscriber's errors.
type ErrorListener interface {
	// OnError may be called at the same time as Handle, and returns within ctx.
	// With immediate, Close follows.
	OnError(ctx context.Context, code int, message string, immediate bool)
}
