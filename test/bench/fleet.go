package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

// warmUp is how long a fleet has its traffic before the measuring begins. What
// a subscriber does only once, at its first messages, is over by then.
func (trial *trial) warmUp() time.Duration {
	return max(3*time.Second, time.Duration(2/trial.Trickle*float64(time.Second)))
}

// sender publishes a message for one subscriber, and does not wait for the broker.
type sender func(subscriber int, msg message.Message)

// runFleet starts many subscribers, each with a subject or topic of its own. Once
// each has delivered a message, it measures them under an even trickle, or none.
func (trial *trial) runFleet(t servers.T, contender string, round int) result {
	subscribers, watch := trial.count, trial.Watch
	if contender != "subfleet" && contender != "before" || !trial.scenario.trickle {
		// Only busy workers have work that comes once a minute.
		watch /= 4
	}
	var rate float64
	if trial.scenario.trickle {
		rate = float64(subscribers) * trial.Trickle
	}
	sized := *trial.options
	sized.Keys = subscribers
	messages := *trial
	messages.options, messages.count = &sized, int(rate*(trial.warmUp()+watch).Seconds())
	h := startHandler(t, &messages)

	readers, send := map[string]func(servers.T) ([]subscription, sender){"jetstream": trial.subjects, "kafka": trial.topics}[trial.factory](t)
	for i := range subscribers {
		send(i, trial.message(probe))
	}
	running := trial.start(t, contender, h.url, readers)
	began := time.Now()
	fleet.Eventually(t, "a delivery by each subscriber", func() bool { return h.probes.Load() >= int64(subscribers) || !running.Running() })
	outcome := result{subscribers: float64(subscribers), startSeconds: time.Since(began).Seconds()}

	// After a checkpoint, the first change of each page writes all of it to the WAL.
	running.database.checkpoint(t)

	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() {
		for next, began := 0, time.Now(); next < messages.count; time.Sleep(200 * time.Microsecond) {
			for due := min(int(time.Since(began).Seconds()*rate), messages.count); next < due; next++ {
				send(next%subscribers, messages.message(next))
			}
		}
	})
	time.Sleep(trial.warmUp())
	if running.profile != nil {
		helpers.Go(func() { running.profile(round) })
	}
	databaseBefore, before, arrivedBefore, began := running.database.read(t), readUsage(t, running.Process), h.arrived.Load(), time.Now()
	time.Sleep(watch)
	seconds, arrived := time.Since(began).Seconds(), h.arrived.Load()-arrivedBefore
	after, databaseAfter := readUsage(t, running.Process), running.database.read(t)

	// The CPU of an idle fleet is given in percent of a core.
	scale := 100 / seconds
	if rate > 0 {
		h.await(t, h.complete, running.Process)
		trial.requireOrder(t, contender, h)
		scale, outcome.rate = 1e6/float64(arrived), float64(arrived)/seconds
	}
	outcome.databaseCPU = (databaseAfter.cpuSeconds - databaseBefore.cpuSeconds) * scale
	outcome.cpu = (after.cpuSeconds-before.cpuSeconds)*scale + outcome.databaseCPU
	outcome.wal = (databaseAfter.walBytes - databaseBefore.walBytes) / 1024 / seconds
	outcome.memory, outcome.sockets = after.peakMiB, float64(countSockets(t, running.Process))
	return outcome
}

// subjects makes a JetStream stream for each hundred subscribers.
func (trial *trial) subjects(t servers.T) (readers []subscription, send sender) {
	const perStream = 100
	conn, err := nats.Connect(trial.broker.URLWithCredentials())
	check(t, err)
	t.Cleanup(conn.Close)
	streams, err := jetstream.New(conn)
	check(t, err)
	var name string
	for i := range trial.count {
		if i%perStream == 0 {
			created := servers.Name("s")
			_, err := streams.CreateStream(context.Background(), jetstream.StreamConfig{Name: created, Subjects: []string{created + ".*"}})
			check(t, err)
			// Its consumers would otherwise slow the broker down for the next contender.
			t.Cleanup(func() { _ = streams.DeleteStream(context.Background(), created) })
			name = created
		}
		source, subject := traffic.Name(t, trial.factory, trial.broker), fmt.Sprint(name, ".", i)
		source.Name, source.Topic = name, fleet.Object{"stream": name, "subjects": []string{subject}}
		reader := subscribe(source)
		reader.Subject = subject
		readers = append(readers, reader)
	}
	// A message that is not stored shows as one that did not arrive.
	return readers, func(i int, msg message.Message) { _ = conn.Publish(readers[i].Subject, msg.Body) }
}

// topics makes a Kafka topic of one partition for each subscriber.
func (trial *trial) topics(t servers.T) (readers []subscription, send sender) {
	client, err := kgo.NewClient(kgo.SeedBrokers(trial.broker.Addr), kgo.ProducerLinger(0), kgo.DisableIdempotentWrite(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(-1),
		kgo.SASL(plain.Auth{User: trial.broker.Username, Pass: trial.broker.Password}.AsMechanism()))
	check(t, err)
	t.Cleanup(client.Close)
	var names []string
	for range trial.count {
		reader := subscribe(traffic.Name(t, trial.factory, trial.broker))
		readers, names = append(readers, reader), append(names, reader.Stream)
	}
	ctx, cancel := context.WithTimeout(context.Background(), fleet.Patience)
	defer cancel()
	admin := kadm.NewClient(client)
	for some := range slices.Chunk(names, 250) {
		created, err := admin.CreateTopics(ctx, 1, 1, nil, some...)
		check(t, cmp.Or(err, created.Error()))
	}
	t.Cleanup(func() { _, _ = admin.DeleteTopics(context.Background(), names...) })
	fleet.Eventually(t, "the broker to have the topics", func() bool {
		ends, err := admin.ListEndOffsets(ctx, names...)
		return errors.Join(err, ends.Error()) == nil && len(ends) == len(names)
	})
	return readers, func(i int, msg message.Message) {
		client.Produce(context.Background(), &kgo.Record{Topic: names[i], Key: msg.Key, Value: msg.Body}, nil)
	}
}
