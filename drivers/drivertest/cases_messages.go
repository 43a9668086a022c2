package drivertest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/message"
)

func allBytes() []byte {
	all := make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	return all
}

// The suite trusts the capabilities, so they must not understate the driver.
func declarations(s *Scene) {
	can, w := s.harness.Factory.Capabilities, s.Worker()
	_, seeks := w.Config().(drivers.Seeker)
	assert.Equal(s.T, can.Seek, seeks, "Seek")
	_, lags := w.Subscribe().Consumer.(drivers.Lagger)
	assert.Equal(s.T, can.Lag, lags, "Lag")
	assert.Equal(s.T, can.Keeps, w.Config().Traits().Lossy == "", "Keeps")
}

func exactBodies(s *Scene) {
	r := s.Subscribe()
	bodies := [][]byte{
		nil, {}, []byte("null"), allBytes(), []byte("a\x00b\r\n"), []byte(`{"id":9007199254740993}`),
		bytes.Repeat(allBytes(), 2000),
	}
	for _, body := range bodies {
		s.Publish(message.Message{Body: body})
	}
	for i, msg := range r.Take(len(bodies)) {
		assert.True(s.T, bytes.Equal(bodies[i], msg.Body), "body %d differs", i)
		assert.Equal(s.T, bodies[i] == nil && s.harness.Factory.Capabilities.NullBody, msg.Body == nil, "body %d is null", i)
		assert.NotEmpty(s.T, msg.Topic)
	}
}

func exactKeys(s *Scene) {
	r := s.Subscribe()
	keys := [][]byte{nil, []byte("plain"), []byte("a\x00b\r\nc"), allBytes()}
	for _, key := range keys {
		s.Publish(message.Message{Key: key, Body: []byte("x")})
	}
	for i, msg := range r.Take(len(keys)) {
		assert.Equal(s.T, keys[i], msg.Key)
	}
}

func exactHeaders(s *Scene) {
	can, r := s.harness.Factory.Capabilities, s.Subscribe()
	header := func(name, value string) message.Header { return message.Header{Name: name, Value: []byte(value)} }
	sent := []message.Header{header("Mixed-Case", "Value"), header("empty", ""), header("text", "é: \"x\", y")}
	if can.RepeatedHeaders {
		sent = append(sent, header("twice", "2"), header("twice", "1"))
	}
	awkward := header("z", "a\r\nInjected: yes")
	if can.BinaryHeaders {
		sent = append(sent, message.Header{Name: "x", Value: allBytes()}, awkward)
	}
	s.Publish(message.Message{Body: []byte("x"), Headers: sent})
	assert.Equal(s.T, headerLines(sent, sent), headerLines(r.Take(1)[0].Headers, sent))

	// What a broker cannot carry is refused or left out, and never mangled.
	sent = []message.Header{awkward, header("Injected", "")}
	if err := s.TryPublish(message.Message{Body: []byte("x"), Headers: sent[:1]})[0]; err != nil {
		require.ErrorIs(s.T, err, drivers.ErrRefused)
		return
	}
	assert.Subset(s.T, headerLines(sent[:1], sent), headerLines(r.Take(1)[0].Headers, sent))
}

// headerLines leaves out the broker's own headers, and the order among names.
func headerLines(headers, named []message.Header) (lines []string) {
	headers = slices.Clone(headers)
	slices.SortStableFunc(headers, func(a, b message.Header) int { return strings.Compare(a.Name, b.Name) })
	for _, header := range headers {
		if slices.ContainsFunc(named, func(other message.Header) bool { return other.Name == header.Name }) {
			lines = append(lines, header.Name+"="+string(header.Value))
		}
	}
	return lines
}

func order(s *Scene) {
	r := s.Subscribe()
	s.Send(0, 900)
	var all []message.Message
	for first := 0; first < 900; first += 50 {
		batch := r.Expect(first, first+50)
		r.Ack(batch)
		all = append(all, batch...)
	}
	assert.Equal(s.T, Bodies(Numbered(0, 900)), Bodies(all), "a message's memory was reused")
}

func idleReceive(s *Scene) {
	r := s.Subscribe()
	for number := range 3 {
		batch, err := r.receive(1, 50*time.Millisecond)
		require.NoError(s.T, err)
		require.Empty(s.T, batch)
		s.Send(number, number+1)
		r.Ack(r.Expect(number, number+1))
	}
}

func stuckMessage(s *Scene) {
	w := s.Worker()
	w.Subscription.Window = 16
	r := w.Subscribe()
	s.Send(0, 201)
	r.Expect(0, 1)
	for first := 1; first < 201; first += 10 {
		r.AckAhead(r.Expect(first, first+10))
	}
}

// Partitions are the business of the drivers that have them.
func replicas(s *Scene) {
	if s.Worker().Config().Traits().Sharing != drivers.ByMessage {
		return
	}
	var readers []*Reader
	for replica := range 2 {
		w := s.Worker()
		w.Subscription.Replica, w.Subscription.Replicas = replica, 2
		w.Subscription.Ordered, w.Subscription.Window = false, 8
		readers = append(readers, w.Subscribe())
	}
	var seen []string
	shares, sent := make([]int, 2), 0
	for deadline := time.Now().Add(Patience); len(seen) < sent || slices.Contains(shares, 0); {
		require.True(s.T, time.Now().Before(deadline), "the replicas got %v of %d", shares, sent)
		if len(seen) >= sent {
			s.Send(sent, sent+50)
			sent += 50
		}
		for i, r := range readers {
			batch, err := r.receive(8, 5*pollEvery)
			require.NoError(s.T, err)
			if len(batch) > 0 {
				r.Ack(batch)
			}
			shares[i] += len(batch)
			seen = append(seen, Bodies(batch)...)
		}
	}
	assert.ElementsMatch(s.T, Bodies(Numbered(0, sent)), seen)
}

func boundedBuffer(s *Scene) {
	const count, size = 96, 256 << 10
	s.Subscribe().Close(drivers.Leaving)
	body := make([]byte, size)
	for range count {
		// Random, so that compression cannot hide the size.
		_, _ = rand.Read(body)
		s.Publish(message.Message{Body: body})
	}
	w := s.Worker()
	w.Subscription.BufferBytes, w.Subscription.Events = 1<<30, fixedShare{w.Subscription.Events, 1 << 20}
	r := w.Subscribe()
	r.Ack(r.Take(1))
	for before := int64(-1); before < w.Network.BytesRead()-size; time.Sleep(500 * time.Millisecond) {
		before = w.Network.BytesRead()
	}
	assert.Less(s.T, w.Network.BytesRead(), int64(count*size/3), "bytes read ahead of Receive")
	for range count - 1 {
		r.Ack(r.Take(1))
	}
}

// fixedShare implements drivers.Rationer.
type fixedShare struct {
	drivers.Events
	bytes int
}

func (f fixedShare) BufferShare() int { return f.bytes }

func concurrentPublish(s *Scene) {
	const senders, each = 4, 50
	r := s.Subscribe()
	publisher, err := s.Worker().Connect()
	require.NoError(s.T, err)
	var group sync.WaitGroup
	for sender := range senders {
		group.Go(func() {
			errs := make([]error, each)
			s.Do(func(ctx context.Context) {
				publisher.Publish(ctx, s.outgoing(Numbered(sender*each, (sender+1)*each)), errs)
			})
			assert.NoError(s.T, errors.Join(errs...))
		})
	}
	group.Wait()
	require.NoError(s.T, publisher.Close())
	seen := Bodies(r.Take(senders * each))
	for sender := range senders {
		want := Bodies(Numbered(sender*each, (sender+1)*each))
		got := slices.DeleteFunc(slices.Clone(seen), func(body string) bool { return !slices.Contains(want, body) })
		assert.Equal(s.T, want, got)
	}
}

func unconfirmedPublish(s *Scene) {
	s.Subscribe()
	w := s.Worker()
	publisher, err := w.Connect()
	require.NoError(s.T, err)
	defer func() {
		w.Network.Thaw()
		_ = publisher.Close()
	}()
	errs := make([]error, 2)
	s.Do(func(ctx context.Context) {
		publisher.Publish(ctx, s.outgoing(Numbered(0, 2)), errs)
		require.NoError(s.T, errors.Join(errs...))
		w.Network.Freeze()
		ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		publisher.Publish(ctx, s.outgoing(Numbered(2, 4)), errs)
	})
	for _, err := range errs {
		require.Error(s.T, err, "a message that never reached the broker was confirmed")
		assert.NotErrorIs(s.T, err, drivers.ErrRefused)
	}
}
