// Package drivers is the contract between the delivery engine and a broker.
//
// A driver is thin: it connects, receives a batch, settles a batch and closes.
// It does not reconnect, retry or order. After any error the worker closes the
// Consumer and subscribes again, with backoff and with freshly read secrets.
package drivers

import (
	"context"
	"log/slog"

	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/internal/egress"
	"subfleet/internal/setting"
)

// Factory describes one kind of broker. drivers/registry lists them all.
type Factory struct {
	// ID is the document's factory.id.
	ID    string
	Title string
	// NewConfig returns a pointer to an empty brokerConfig: a tagged struct
	// with the fields brokerConnection and subscribeTopic.
	NewConfig func() Config
	// NewTarget returns a pointer to an empty brokerConnection, for publishing.
	NewTarget    func() Target
	Capabilities Capabilities
	// ProgramCodes are this broker's AMBSS codes for faults of the handler.
	ProgramCodes ProgramCodes
}

// Capabilities is what a kind of broker can do at its best. The conformance
// suite leaves a case out only where one of these is false.
type Capabilities struct {
	// Keeps means that messages wait for a subscriber that is away, and that
	// unacknowledged ones are delivered again.
	Keeps bool
	// Keys and Headers mean that a message can carry them.
	Keys, Headers bool
	// RepeatedHeaders means that a header's name may occur more than once.
	RepeatedHeaders bool
	// BinaryHeaders means that a header's value may hold any bytes.
	BinaryHeaders bool
	// NullBody means that a null body differs from an empty one.
	NullBody bool
	// StableIDs means that Message.ID is the same on every delivery.
	StableIDs bool
	// StartFrom means that subscribeTopic.startFrom is honoured.
	StartFrom bool
	// Lag means that the Consumer is a Lagger.
	Lag bool
	// Seek means that the Config is a Seeker.
	Seek bool
	// ConfirmedPublish means that the broker stores a message before it
	// confirms it.
	ConfirmedPublish bool
	// BuiltIn means that the broker is subfleet's own database, so that it has
	// no connection, credentials or TLS of its own.
	BuiltIn bool
}

// ProgramCodes are the two AMBSS error codes that each broker numbers its own way.
type ProgramCodes struct {
	CannotStart, StartRefused int
}

// Config is one subscriber's decoded brokerConfig.
type Config interface {
	// Traits says what these settings allow. It does no I/O.
	Traits() Traits
	// Subscribe returns once the broker has accepted the subscription; ctx
	// bounds only that. It takes over the identity and the unacknowledged
	// messages of this replica's former owner, without waiting for the broker
	// to notice that the owner has gone. A startFrom of "latest" is stored at
	// the broker before it returns.
	Subscribe(ctx context.Context, sub Subscription) (Consumer, error)
	// Probe connects and says where sub would start reading. It changes
	// nothing at the broker and disturbs no running consumer.
	Probe(ctx context.Context, sub Subscription) (position string, err error)
}

// Traits is what follows from one subscriber's broker settings.
type Traits struct {
	Sharing Sharing
	// Unsharable names the setting that would allow several replicas, if any.
	Unsharable string
	// NoSharedLag means that the backlog is unknown while there are several replicas.
	NoSharedLag bool
	// Lossy says how these settings can lose messages. It is empty when they
	// give at-least-once delivery.
	Lossy string
	// Window is a limit on unacknowledged messages that the user set, such as
	// a prefetch count. Zero leaves it to Subscription.Window.
	Window int
	// StopImmediate makes a stop finish only the calls in flight.
	StopImmediate bool
	// NeverParks keeps waiting messages at the broker, where its users manage them.
	NeverParks bool
}

// Sharing is how a broker divides messages among the replicas of a subscriber.
type Sharing int

const (
	// Exclusive allows one replica.
	Exclusive Sharing = iota
	// ByPartition gives each partition to one replica, so its order holds.
	ByPartition
	// ByMessage gives any message to any replica, so no order holds.
	ByMessage
)

// Subscription is what a worker tells a driver about the replica that it runs.
type Subscription struct {
	Env
	// Subscriber is the subscriber's id, after its namespace and a slash unless that is default; see DurableName.
	Subscriber string
	// Replica counts from 0 to Replicas-1. A Rescaler hears when Replicas changes.
	Replica, Replicas int
	// MaxReplicas is how many the fleet may run by itself, or 0 if it adds none.
	MaxReplicas int
	// Ordered means that Receive must return nothing newer until it has
	// returned every message that a former owner left unacknowledged.
	Ordered bool
	// Relayed means that a Relayer's Consumer must be a Runner, since a secret of
	// the connection comes from a file.
	Relayed bool
	// Window is how many messages the engine works on at once: the prefetch
	// to ask for.
	Window int
	// BufferBytes bounds what the driver and its client library hold that
	// Receive has not returned yet, give or take one message or fetch. It is the
	// most that Buffer allows.
	BufferBytes int
	// Events is nil for Probe, Seek and Forget.
	Events Events
	Notes  Notes
	Fleet  Fleet
}

// Buffer is the bound on the driver's buffer now. Ask it before fetching more.
func (s *Subscription) Buffer() int {
	if rationer, ok := s.Events.(Rationer); ok {
		return max(1, min(s.BufferBytes, rationer.BufferShare()))
	}
	return max(1, s.BufferBytes)
}

// Rationer is an Events that divides a worker's memory among its drivers.
type Rationer interface {
	// BufferShare is how many bytes the driver may buffer now. It does not block.
	BufferShare() int
}

// Fleet is the workers that share one database.
type Fleet struct {
	// Name is what --fleet-name stored, if anything. It is part of DurableName.
	Name string
	// ID differs between any two databases, a restored copy included. A driver
	// may leave it at the broker, to tell another fleet's reader from a former
	// owner. A position must never depend on it, or a restore would lose that.
	ID string
}

// Env is what a worker lends to every driver.
type Env struct {
	// Dial opens every connection to a broker, as it enforces the operator's
	// rules on destinations.
	Dial egress.Dial
	// DialRules differs wherever Dial's rules do. It belongs in the PoolKey of
	// a shared connection, which would otherwise get round them.
	DialRules string
	// AllowsBusTopic says where on the built-in bus one may publish. Nil allows all.
	AllowsBusTopic func(topic string) bool
	Log            *slog.Logger
	// Database is subfleet's own PostgreSQL. The built-in bus keeps its
	// messages there, and the window handler its sums.
	Database *pgxpool.Pool
}

// Events is how a driver tells the engine what Receive cannot. Any goroutine
// may call it, from the start of Subscribe until Close returns.
type Events interface {
	// Assign is for sharing ByPartition. It announces a partition before Receive
	// returns any of its messages. The name is the same for whoever has the
	// partition, and is stored with parked messages. It does not block.
	Assign(partition int32, name string)
	// Revoke ends the engine's work on partitions that the broker takes away,
	// and drops those of their messages that Receive returns later. With drain
	// it first finishes what was started and passes it to Settle, within
	// delivery.drainTimeout; without, it settles nothing more.
	Revoke(partitions []int32, drain bool)
	// Gap reports messages that were lost before they could be delivered, such
	// as by retention. A count of zero means that the number is not known.
	Gap(count int64, cause string)
}

// Seeker is a Config whose position at the broker can be moved.
type Seeker interface {
	// CheckPosition says whether text is a position in this broker's own form.
	CheckPosition(text string) error
	// Seek moves the stored position. No replica runs meanwhile, though one
	// may have died a moment ago. A crash in Seek must be mended by repeating it.
	Seek(ctx context.Context, sub Subscription, to Position) error
}

// Forgetter is a Config that leaves a position or identity at the broker.
type Forgetter interface {
	// Forget removes the group, durable or session that subfleet named, for
	// all replicas, while none runs. It succeeds if there is none.
	Forget(ctx context.Context, sub Subscription) error
}

// Connection is the part of brokerConnection that every broker takes.
type Connection struct {
	URLs     []setting.URL  `json:"urls" doc:"Addresses of the broker, tried in turn. Left out, its usual port on localhost."`
	Username string         `json:"username" file:"true" doc:"User to connect as."`
	Password setting.Secret `json:"password" doc:"That user's password."`
	TLS      *setting.TLS   `json:"tls" doc:"Turns TLS on, whatever the URL's scheme."`
}
