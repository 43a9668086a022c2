package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

// stallLimit is how long a run may deliver nothing before it has failed.
const stallLimit = 20 * time.Second

// trial is one scenario on one broker.
type trial struct {
	*options
	scenario scenario
	factory  string
	broker   *servers.Broker
	count    int
	// backlog is set where every run can read the same messages.
	backlog *traffic.Stream
}

// subscription is what a contender must read. Name is its group, durable or client id.
type subscription struct {
	Stream, Name string
	// Subject is the part of a JetStream stream to read.
	Subject string
	source  *traffic.Stream
}

func subscribe(stream *traffic.Stream) subscription {
	return subscription{Stream: stream.Name, Name: servers.Name("c"), Subject: stream.Name, source: stream}
}

func (trial *trial) prepare(t servers.T) {
	if trial.scenario.drainsBacklog() && slices.Contains([]string{"kafka", "jetstream", "redis-streams", "stan"}, trial.factory) {
		trial.backlog = traffic.NewStream(t, trial.factory, trial.broker)
		trial.publish(t, trial.backlog, 0, trial.count)
	}
}

func (trial *trial) publish(t servers.T, stream *traffic.Stream, from, to int) {
	for from < to {
		messages := make([]message.Message, min(to-from, trial.chunk()))
		for i := range messages {
			messages[i] = trial.message(from + i)
		}
		check(t, stream.Publish(context.Background(), messages...))
		from += len(messages)
	}
}

// chunk is how many messages are published at once.
func (trial *trial) chunk() int { return min(1000, 1+(2<<20)/trial.Size) }

// run is a contender's turn, in a new process.
func (trial *trial) run(t servers.T, contender string, round int) result {
	if trial.scenario.fleet {
		return trial.runFleet(t, contender, round)
	}
	h := startHandler(t, trial)
	if contender != "plain" {
		h.failEvery = trial.scenario.failEvery
	}
	stream := trial.backlog
	if stream == nil {
		stream = traffic.NewStream(t, trial.factory, trial.broker)
	}
	reader := subscribe(stream)
	live := !trial.scenario.drainsBacklog() || slices.Contains(traffic.Lossy, trial.factory)
	if !live && trial.backlog == nil {
		if trial.factory == "mqtt5" || trial.factory == "mqtt3" {
			openMQTTSession(t, trial.broker, reader)
		}
		trial.publish(t, stream, 0, trial.count)
	}

	running := trial.start(t, contender, h.url, []subscription{reader})
	process := running.Process
	var helpers sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	defer helpers.Wait()
	defer cancel()
	sent := make([]time.Duration, trial.count)
	if live {
		fleet.Eventually(t, "a first delivery", func() bool {
			check(t, stream.Publish(ctx, trial.message(probe)))
			time.Sleep(20 * time.Millisecond)
			return h.probes.Load() > 0 || !process.Running()
		})
		// Connections are opened, and the broker's code is compiled, before the clock starts.
		for began := time.Now(); time.Since(began) < time.Second; time.Sleep(200 * time.Microsecond) {
			check(t, stream.Publish(ctx, trial.message(probe)))
		}
		h.requests.Store(0)
		helpers.Go(func() { trial.publishLive(ctx, t, stream, h, sent) })
	}

	h.await(t, h.begun, process)
	before, arrivedBefore, began := readUsage(t, process), h.arrived.Load(), time.Now()
	if running.profile != nil {
		helpers.Go(func() { running.profile(round) })
	}
	h.await(t, h.complete, process)
	elapsed, after := time.Since(began), readUsage(t, process)
	helpers.Wait()
	trial.requireOrder(t, contender, h)

	measured := float64(int64(trial.count) - arrivedBefore)
	if measured == 0 {
		t.Fatalf("the run was too short to measure: raise --messages")
	}
	outcome := result{
		rate: measured / elapsed.Seconds(), cpu: (after.cpuSeconds - before.cpuSeconds) * 1e6 / measured,
		memory: after.peakMiB, perRequest: float64(trial.count) / float64(h.requests.Load()),
	}
	if !trial.scenario.drainsBacklog() {
		delays := make([]float64, trial.count)
		for i := range delays {
			delays[i] = float64(h.arrivals[i].Load()-int64(sent[i])) / 1e6
		}
		outcome.p50, outcome.p99 = quantile(delays, 0.5), quantile(delays, 0.99)
	}
	return outcome
}

func (trial *trial) requireOrder(t servers.T, contender string, h *handler) {
	if late := h.outOfOrder.Load(); late > 0 && (contender == "subfleet" || contender == "plain" || trial.scenario.concurrency > 0) {
		t.Fatalf("%d messages came out of key order", late)
	}
}

// publishLive sends a message each millisecond for latency. Otherwise it goes
// as fast as they are handled, since a broker that keeps nothing drops the excess.
func (trial *trial) publishLive(ctx context.Context, t servers.T, stream *traffic.Stream, h *handler, sent []time.Duration) {
	for next, began := 0, time.Now(); next < trial.count && ctx.Err() == nil; {
		due := int(time.Since(began) / time.Millisecond)
		if trial.scenario.drainsBacklog() {
			due = int(h.arrived.Load()) + 4*trial.chunk()
		}
		if due = min(due, trial.count); due <= next {
			time.Sleep(200 * time.Microsecond)
			continue
		}
		for i := next; i < due; i++ {
			sent[i] = time.Since(h.epoch)
		}
		trial.publish(t, stream, next, due)
		next = due
	}
}

// await waits for a moment of the run, for as long as messages keep coming.
func (h *handler) await(t servers.T, moment <-chan struct{}, process *servers.Process) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for arrived, since := h.arrived.Load(), time.Now(); ; {
		select {
		case <-moment:
			return
		case <-ticker.C:
		}
		if now := h.arrived.Load(); now > arrived {
			arrived, since = now, time.Now()
		}
		if time.Since(since) > stallLimit || !process.Running() {
			t.Fatalf("only %d of %d messages arrived", arrived, len(h.arrivals))
		}
	}
}

func check(t servers.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}
