package main

import (
	"context"
	"math"
	"net"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/stan.go"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"subfleet/test/servers"
)

// acknowledger gets finished deliveries, in the order in which they came.
type acknowledger func([]*delivery)

func acknowledgeNothing([]*delivery) {}

// subscribe starts feeding the loop, for the life of the process.
func (l *loop) subscribe() acknowledger {
	return map[string]func(context.Context, subscription) acknowledger{
		"rabbitmq": l.fromRabbitMQ, "jetstream": l.fromJetStream, "kafka": l.fromKafka, "nats": l.fromNATS, "stan": l.fromSTAN,
		"mqtt5": l.fromMQTT5, "mqtt3": l.fromMQTT3, "redis-streams": l.fromRedisStream, "redis-pubsub": l.fromRedisChannel,
	}[l.Factory](context.Background(), l.Subscriptions[0])
}

func (l *loop) fromRabbitMQ(_ context.Context, s subscription) acknowledger {
	channel := value(value(amqp.Dial(l.URL)).Channel())
	must(channel.Qos(l.window, 0, false))
	messages := value(channel.Consume(s.Stream, "", false, false, false, false, nil))
	go func() {
		for message := range messages {
			l.receive(&delivery{body: message.Body, receipt: message.DeliveryTag})
		}
	}()
	return func(finished []*delivery) { must(channel.Ack(finished[len(finished)-1].receipt.(uint64), true)) }
}

// fromJetStream alone takes several subscriptions, on one connection.
func (l *loop) fromJetStream(ctx context.Context, _ subscription) acknowledger {
	streams := value(jetstream.New(value(nats.Connect(l.URL))))
	for _, s := range l.Subscriptions {
		consumer := value(streams.CreateConsumer(ctx, s.Stream, jetstream.ConsumerConfig{
			Durable: s.Name, FilterSubject: s.Subject, AckPolicy: jetstream.AckAllPolicy, MaxAckPending: 4 * l.window,
		}))
		value(consumer.Consume(func(message jetstream.Msg) {
			l.receive(&delivery{body: message.Data(), receipt: message})
		}, jetstream.PullMaxMessagesWithBytesLimit(l.window/min(len(l.Subscriptions), 64), 16<<20)))
	}
	return func(finished []*delivery) {
		if len(l.Subscriptions) == 1 {
			finished = finished[len(finished)-1:]
		}
		for _, d := range finished {
			must(d.receipt.(jetstream.Msg).Ack())
		}
	}
}

func (l *loop) fromKafka(ctx context.Context, s subscription) acknowledger {
	client := value(kgo.NewClient(kgo.SeedBrokers(l.Addr), kgo.ConsumeTopics(s.Stream), kgo.ConsumerGroup(s.Name), kgo.AutoCommitMarks(),
		kgo.SASL(plain.Auth{User: servers.Username, Pass: servers.Password}.AsMechanism())))
	go func() {
		for {
			fetches := client.PollFetches(ctx)
			must(fetches.Err())
			fetches.EachRecord(func(record *kgo.Record) { l.receive(&delivery{key: record.Key, body: record.Value, receipt: record}) })
		}
	}()
	return func(finished []*delivery) {
		for i, d := range finished {
			record := d.receipt.(*kgo.Record)
			if i == len(finished)-1 || finished[i+1].receipt.(*kgo.Record).Partition != record.Partition {
				client.MarkCommitRecords(record)
			}
		}
	}
}

func (l *loop) fromNATS(_ context.Context, s subscription) acknowledger {
	value(value(nats.Connect(l.URL)).Subscribe(s.Stream, func(message *nats.Msg) { l.receive(&delivery{body: message.Data}) }))
	return acknowledgeNothing
}

func (l *loop) fromSTAN(_ context.Context, s subscription) acknowledger {
	conn := value(stan.Connect(servers.STANClusterID, s.Name, stan.NatsConn(value(nats.Connect(l.URL)))))
	value(conn.Subscribe(s.Stream, func(message *stan.Msg) { l.receive(&delivery{body: message.Data, receipt: message}) },
		stan.DurableName(s.Name), stan.DeliverAllAvailable(), stan.SetManualAckMode(), stan.MaxInflight(l.window)))
	return func(finished []*delivery) {
		for _, d := range finished {
			must(d.receipt.(*stan.Msg).Ack())
		}
	}
}

func (l *loop) fromMQTT5(ctx context.Context, s subscription) acknowledger {
	client := paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(value(net.Dial("tcp", l.Addr))), EnableManualAcknowledgment: true, SendAcksInterval: time.Millisecond,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(received paho.PublishReceived) (bool, error) {
			l.receive(&delivery{body: received.Packet.Payload, receipt: received.Packet})
			return true, nil
		}},
	})
	value(client.Connect(ctx, &paho.Connect{
		ClientID: s.Name, KeepAlive: 60,
		Username: servers.Username, UsernameFlag: true, Password: []byte(servers.Password), PasswordFlag: true,
		Properties: &paho.ConnectProperties{ReceiveMaximum: new(uint16(l.window)), SessionExpiryInterval: new(uint32(math.MaxUint32))},
	}))
	value(client.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: s.Stream, QoS: 1}}}))
	return func(finished []*delivery) {
		for _, d := range finished {
			must(client.Ack(d.receipt.(*paho.Publish)))
		}
	}
}

func (l *loop) fromMQTT3(_ context.Context, s subscription) acknowledger {
	value(subscribeMQTT3(l.Addr, s, func(_ mqtt.Client, message mqtt.Message) {
		l.receive(&delivery{body: message.Payload(), receipt: message})
	}))
	return func(finished []*delivery) {
		for _, d := range finished {
			d.receipt.(mqtt.Message).Ack()
		}
	}
}

func subscribeMQTT3(addr string, s subscription, receive mqtt.MessageHandler) (mqtt.Client, error) {
	client := mqtt.NewClient(mqtt.NewClientOptions().AddBroker("tcp://" + addr).SetClientID(s.Name).SetCleanSession(false).
		SetUsername(servers.Username).SetPassword(servers.Password).SetAutoAckDisabled(true).SetDefaultPublishHandler(receive))
	token := client.Connect()
	if token.Wait(); token.Error() == nil {
		token = client.Subscribe(s.Stream, 1, nil)
		token.Wait()
	}
	return client, token.Error()
}

// openMQTTSession makes the broker keep messages for a contender that has not started yet.
func openMQTTSession(t servers.T, broker *servers.Broker, s subscription) {
	client, err := subscribeMQTT3(broker.Addr, s, nil)
	check(t, err)
	client.Disconnect(1000)
}

func (l *loop) fromRedisStream(ctx context.Context, s subscription) acknowledger {
	client := redis.NewClient(value(redis.ParseURL(l.URL)))
	must(client.XGroupCreateMkStream(ctx, s.Stream, s.Name, "0").Err())
	go func() {
		read := &redis.XReadGroupArgs{Group: s.Name, Consumer: s.Name, Streams: []string{s.Stream, ">"}, Count: int64(l.window / 2)}
		for {
			for _, entry := range value(client.XReadGroup(ctx, read).Result())[0].Messages {
				l.receive(&delivery{body: []byte(entry.Values["body"].(string)), receipt: entry.ID})
			}
		}
	}()
	return func(finished []*delivery) {
		ids := make([]string, len(finished))
		for i, d := range finished {
			ids[i] = d.receipt.(string)
		}
		must(client.XAck(ctx, s.Stream, s.Name, ids...).Err())
	}
}

func (l *loop) fromRedisChannel(ctx context.Context, s subscription) acknowledger {
	channel := redis.NewClient(value(redis.ParseURL(l.URL))).Subscribe(ctx, s.Stream)
	go func() {
		for {
			l.receive(&delivery{body: []byte(value(channel.ReceiveMessage(ctx)).Payload)})
		}
	}()
	return acknowledgeNothing
}
