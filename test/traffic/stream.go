// Package traffic sends numbered messages through real brokers, and keeps a
// ledger of those that reach a handler.
package traffic

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"subfleet/db"
	"subfleet/drivers"
	"subfleet/drivers/registry"
	"subfleet/internal/setting"
	"subfleet/internal/wait"
	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// Keeping lists the outside brokers that keep messages, and Lossy the others.
var (
	Keeping = []string{"kafka", "rabbitmq", "jetstream", "stan", "mqtt5", "mqtt3", "redis-streams"}
	Lossy   = []string{"nats", "redis-pubsub"}
)

// Broker returns a server for a factory: the test binary's, or with own one
// that the test may stop.
func Broker(t servers.T, factory string, own bool) *servers.Broker {
	t.Helper()
	switch factory {
	case "kafka":
		return choose(t, own, servers.Kafka, servers.NewKafka).Broker
	case "rabbitmq":
		return choose(t, own, servers.RabbitMQ, servers.NewRabbitMQ).Broker
	case "jetstream", "nats":
		return choose(t, own, servers.NATS, servers.NewNATS)
	case "stan":
		return choose(t, own, servers.STAN, servers.NewSTAN)
	case "mqtt5", "mqtt3":
		return choose(t, own, servers.Mosquitto, servers.NewMosquitto).Broker
	}
	return choose(t, own, servers.Redis, servers.NewRedis)
}

func choose[B any](t servers.T, own bool, shared func(servers.T) B, fresh func(servers.T, ...string) B) B {
	if own {
		return fresh(t)
	}
	return shared(t)
}

// Stream is one topic, queue or stream of a broker.
type Stream struct {
	// Name is also fit to be a subscriber's id.
	Name    string
	Factory drivers.Factory
	Broker  *servers.Broker
	// Cluster is set if the stream is replicated. Broker is then its first node.
	Cluster *servers.Cluster
	// URL is where subscribers connect. A test may put a proxy's in its place.
	URL string
	// Topic is the subscribeTopic that reads it.
	Topic fleet.Object

	t         servers.T
	database  *pgxpool.Pool
	publisher drivers.Publisher

	// mu guards what PublishAround changes while another goroutine publishes.
	mu            sync.Mutex
	failedNode    *servers.Broker
	cancelAttempt context.CancelFunc
}

// NewStream makes an empty stream. On Kafka it has four partitions.
func NewStream(t servers.T, factory string, broker *servers.Broker) *Stream {
	t.Helper()
	s := Name(t, factory, broker)
	s.Create()
	return s
}

// NewBusStream names a topic of the built-in bus, which has no Broker to fail.
func NewBusStream(t servers.T, databaseURL string) *Stream {
	t.Helper()
	pool, err := db.Connect(context.Background(), databaseURL, 2)
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(pool.Close)
	s := Name(t, "bus", &servers.Broker{})
	s.Broker, s.database = nil, pool
	return s
}

// Name describes a stream that is not created yet.
func Name(t servers.T, factory string, broker *servers.Broker) *Stream {
	s := &Stream{Name: servers.Name("s"), Broker: broker, URL: broker.URL, t: t}
	s.Factory, _ = registry.Find(factory)
	names := []string{s.Name}
	s.Topic = map[string]fleet.Object{
		"kafka": {"topics": names}, "mqtt5": {"topics": names}, "mqtt3": {"topics": names}, "bus": {"topics": names},
		"rabbitmq":  {"queue": fleet.Object{"name": s.Name, "declarePassive": true}},
		"jetstream": {"stream": s.Name}, "nats": {"subjects": names}, "stan": {"channel": s.Name},
		"redis-streams": {"streams": names}, "redis-pubsub": {"channels": names},
	}[factory]
	t.Cleanup(s.disconnect)
	return s
}

// Create makes the stream at a broker that needs that.
func (s *Stream) Create() {
	s.t.Helper()
	create := map[string]func(context.Context) error{
		"kafka": s.createTopic, "rabbitmq": s.createQueue, "jetstream": s.createStream,
	}[s.Factory.ID]
	ctx, cancel := context.WithTimeout(context.Background(), fleet.Patience)
	defer cancel()
	if create == nil {
		return
	}
	if err := create(ctx); err != nil {
		s.t.Fatalf("creating %s on %s: %v", s.Name, s.Factory.ID, err)
	}
}

func (s *Stream) createTopic(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Broker.Addr),
		kgo.SASL(plain.Auth{User: s.Broker.Username, Pass: s.Broker.Password}.AsMechanism()))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if _, err = admin.CreateTopic(ctx, 4, 1, nil, s.Name); err != nil {
		return err
	}
	// The controller answers before the broker has the topic.
	for {
		ends, err := admin.ListEndOffsets(ctx, s.Name)
		if err = errors.Join(err, ends.Error()); err == nil && len(ends[s.Name]) == 4 || !wait.Sleep(ctx, 20*time.Millisecond) {
			return errors.Join(err, ctx.Err())
		}
	}
}

func (s *Stream) createQueue(context.Context) error {
	conn, err := amqp.Dial(s.Broker.URLWithCredentials())
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err == nil {
		_, err = channel.QueueDeclare(s.Name, true, false, false, false, nil)
	}
	return err
}

func (s *Stream) createStream(ctx context.Context) error {
	conn, err := nats.Connect(s.Broker.URL, nats.UserInfo(s.Broker.Username, s.Broker.Password))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err == nil {
		_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: s.Name, Subjects: []string{s.Name}})
	}
	return err
}

// Connection returns a brokerConnection that leads to url, or to all of a cluster.
func (s *Stream) Connection(url string) fleet.Object {
	if s.Broker == nil {
		return nil
	}
	connection := fleet.Object{"urls": []string{url}, "username": s.Broker.Username, "password": s.Broker.Password}
	if s.Factory.ID == "stan" {
		connection["clusterId"] = servers.STANClusterID
	}
	if s.Cluster != nil {
		connection["urls"] = s.Cluster.URLs
		maps.Copy(connection, s.Cluster.Settings)
	}
	return connection
}

// Config returns the config of a subscriber that posts the stream's messages to
// a URL, keyed as a Ledger needs. The fields of delivery are added to that.
func (s *Stream) Config(handlerURL string, delivery fleet.Object) fleet.Object {
	settings := fleet.Object{}
	if !s.Factory.Capabilities.Keys && delivery["ordering"] == nil {
		settings["key"] = "json.key"
	}
	maps.Copy(settings, delivery)
	return fleet.Object{
		"factory":      fleet.Object{"id": s.Factory.ID},
		"brokerConfig": fleet.Object{"brokerConnection": s.Connection(s.URL), "subscribeTopic": s.Topic},
		"handler":      fleet.Object{"http": fleet.Object{"url": handlerURL}},
		"delivery":     settings,
	}
}

// Publish sends messages until the broker has confirmed each, through any
// outage. One that is sent again may arrive twice, and after later ones of the
// same call. One goroutine at a time may call it.
func (s *Stream) Publish(ctx context.Context, messages ...message.Message) error {
	ctx, cancel := context.WithTimeout(ctx, fleet.Patience)
	defer cancel()
	outgoing := make([]drivers.Outgoing, len(messages))
	for i, msg := range messages {
		msg.Topic = s.Name
		outgoing[i].Message = msg
	}
	for {
		var err error
		if outgoing, err = s.publishOnce(ctx, outgoing); err == nil || ctx.Err() != nil {
			return err
		}
		s.disconnect()
		time.Sleep(50 * time.Millisecond)
	}
}

func (s *Stream) publishOnce(ctx context.Context, outgoing []drivers.Outgoing) (unconfirmed []drivers.Outgoing, err error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	settings := s.beginAttempt(cancel)
	if s.publisher == nil {
		target := s.Factory.NewTarget()
		connection, err := json.Marshal(settings)
		if err = errors.Join(err, setting.Decode(connection, target)); err != nil {
			return outgoing, err
		}
		publisher, err := target.Connect(ctx, drivers.Env{Dial: new(net.Dialer).DialContext, Log: slog.New(slog.DiscardHandler), Database: s.database})
		if err != nil {
			return outgoing, err
		}
		s.publisher = publisher
	}
	errs := make([]error, len(outgoing))
	s.publisher.Publish(ctx, outgoing, errs)
	for i, failure := range errs {
		if failure != nil {
			unconfirmed, err = append(unconfirmed, outgoing[i]), fmt.Errorf("publishing to %s: %w", s.Factory.ID, failure)
		}
	}
	return unconfirmed, err
}

func (s *Stream) disconnect() {
	if s.publisher != nil {
		_ = s.publisher.Close()
		s.publisher = nil
	}
}
