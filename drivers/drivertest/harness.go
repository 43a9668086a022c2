// Package drivertest is the conformance suite: the same cases, run on every
// driver against its real broker. A driver's own tests reuse its Scene.
package drivertest

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/drivers"
)

// Object is a JSON object of settings, as a user would write it.
type Object = map[string]any

// Harness is what the suite needs to know about one driver.
type Harness struct {
	Factory drivers.Factory
	// Broker returns a running broker that meets the need. Cases run in
	// parallel, and may be given the same broker unless it is Restartable.
	Broker func(t *testing.T, need Need) Broker
	// ConnectCode is the AMBSS code for a connection that fails or is refused.
	ConnectCode int
	// Deadline is the longest of the deadlines of an Impatient broker.
	Deadline time.Duration
	// CannotPeek means that a peek at Broker.Topic must be refused, since it would disturb a consumer.
	CannotPeek bool
}

// Need is what a case asks of a broker.
type Need int

const (
	// Plain is any broker.
	Plain Need = iota
	// Impatient has its acknowledgement and heartbeat deadlines set as short
	// as they go, at the server or in the settings.
	Impatient
	// Restartable belongs to the case alone, and has Restart.
	Restartable
	// Password refuses a wrong brokerConnection.password.
	Password
	// TLS has a certificate that only brokerConnection.tls.ca vouches for.
	TLS
	// MutualTLS also demands brokerConnection.tls.cert.
	MutualTLS
)

// Broker is a running server.
type Broker struct {
	// Connection is a brokerConnection that works; nil for a built-in broker.
	// Its urls are a []string on 127.0.0.1, and its tls is an Object.
	Connection Object
	// Topic makes an empty topic with one partition. It returns the topic to
	// publish to and the subscribeTopic that reads it. name is unique, and has
	// only letters and digits.
	Topic func(t *testing.T, name string) (publishTo string, subscribeTopic Object)
	// Restart stops the server and starts it again, with its data and its port.
	Restart func()
	// Database becomes Env.Database.
	Database *pgxpool.Pool
}

type testCase struct {
	name    string
	need    Need
	applies bool
	run     func(*Scene)
}

// Run runs every case that the driver's capabilities allow. Each also checks
// that the driver leaves no goroutine or connection behind.
func Run(t *testing.T, h Harness) {
	can := h.Factory.Capabilities
	remote := !can.BuiltIn
	RunPositions(t, h)
	h.run(t, []testCase{
		{"Declarations", Plain, true, declarations},
		{"ExactBodies", Plain, true, exactBodies},
		{"ExactKeys", Plain, can.Keys, exactKeys},
		{"ExactHeaders", Plain, can.Headers, exactHeaders},
		{"IdleReceive", Plain, true, idleReceive},
		{"Replicas", Plain, true, replicas},
		{"BoundedBuffer", Plain, can.Keeps && remote, boundedBuffer},
		{"BrokerRestart", Restartable, remote, brokerRestart},
		{"SilentBroker", Plain, remote, silentBroker},
		{"Unreachable", Plain, remote, unreachable},
		{"SecondAddress", Plain, remote, secondAddress},
		{"Credentials", Password, remote, credentials},
		{"TLS", TLS, remote, serverTLS},
		{"MutualTLS", MutualTLS, remote, mutualTLS},
		{"StartFromEarliest", Plain, can.StartFrom, startFromEarliest},
		{"StartFromLatest", Plain, can.StartFrom, startFromLatest},
		{"StartFromTime", Plain, can.StartFrom, startFromTime},
		{"Seek", Plain, can.Seek, seek},
		{"Forget", Plain, Forgets(h.Factory), forget},
		{"Probe", Plain, true, probe},
		{"PeekAtPositions", Plain, can.StartFrom, peekAtPositions},
		{"PeekAtBrokerThatIsDown", Plain, remote, peekAtBrokerThatIsDown},
		{"ConcurrentPublish", Plain, true, concurrentPublish},
		{"UnconfirmedPublish", Plain, can.ConfirmedPublish && remote, unconfirmedPublish},
	})
}

// RunPositions is the part of Run that is worth repeating for each further kind
// of topic that keeps its position in a way of its own.
func RunPositions(t *testing.T, h Harness) {
	can := h.Factory.Capabilities
	h.run(t, []testCase{
		{"Order", Plain, true, order},
		{"StuckMessage", Plain, true, stuckMessage},
		{"Redelivery", Plain, can.Keeps, redelivery},
		{"PrefixAcks", Plain, can.Keeps, prefixAcks},
		{"AcksAhead", Plain, can.Keeps, acksAhead},
		{"StopAndStart", Plain, can.Keeps, stopAndStart},
		{"LongHold", Impatient, true, longHold},
		{"KilledOwner", Plain, can.Keeps && !can.BuiltIn, killedOwner},
		{"FrozenOwner", Plain, can.Keeps, frozenOwner},
		{"ConnectionCut", Plain, !can.BuiltIn, connectionCut},
		{"PeekDisturbsNobody", Plain, true, peekDisturbsNobody},
		{"Lag", Plain, can.Lag, lag},
	})
}

func (h Harness) run(t *testing.T, cases []testCase) {
	for _, c := range cases {
		if c.applies {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				c.run(h.Scene(t, c.need))
			})
		}
	}
}

// Forgets reports whether the driver can remove what it left at the broker.
func Forgets(factory drivers.Factory) bool {
	_, ok := factory.NewConfig().(drivers.Forgetter)
	return ok
}
