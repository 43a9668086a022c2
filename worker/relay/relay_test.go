package relay_test

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/message"
	"subfleet/worker/relay"
)

// broker gives each message to every subscription. Its answers take a while.
type broker struct {
	mu       sync.Mutex
	open     []*subscription
	refusals int
	logins   int
	shares   bool
	// delay is how much later than the first subscription the others get a message.
	delay time.Duration
}

const roundTrip = 20 * time.Millisecond

type subscription struct {
	*drivers.Inbox
	broker *broker
	delay  time.Duration
}

func (b *broker) Legs() []drivers.Leg { return []drivers.Leg{b.subscribe} }

func (b *broker) subscribe(context.Context, drivers.Subscription) (drivers.Consumer, error) {
	defer time.Sleep(roundTrip)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refusals > 0 {
		b.refusals--
		return nil, errors.New("wrong password")
	}
	s := &subscription{drivers.NewInbox(math.MaxInt, math.MaxInt), b, b.delay * time.Duration(b.logins)}
	b.open, b.logins = append(b.open, s), b.logins+1
	return s, nil
}

func (b *broker) publish(body string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.open {
		if msg := (message.Message{Body: []byte(body)}); s.delay == 0 {
			s.Offer(msg)
		} else {
			time.AfterFunc(s.delay, func() { s.Offer(msg) })
		}
	}
}

func (s *subscription) Withdraw(ctx context.Context) error {
	time.Sleep(roundTrip)
	s.broker.mu.Lock()
	s.broker.open = slices.DeleteFunc(s.broker.open, func(other *subscription) bool { return other == s })
	s.broker.mu.Unlock()
	return s.AwaitEmpty(ctx, func() bool { return true })
}

func (s *subscription) Shares() bool                                 { return s.broker.shares }
func (*subscription) SettlesAhead() bool                             { return true }
func (*subscription) Settle(context.Context, drivers.Acks) error     { return nil }
func (*subscription) Close(context.Context, drivers.Departure) error { return nil }

// relayed publishes for 20 s, renews the settings meanwhile, and returns what was sent and received.
func relayed(t *testing.T, refusals int, delay, every, handling time.Duration, body func(int) string) (sent, received []string) {
	synctest.Test(t, func(t *testing.T) {
		b, renewed := &broker{delay: delay}, make(chan drivers.Relayer, 1)
		first, err := b.subscribe(t.Context(), drivers.Subscription{})
		require.NoError(t, err)
		b.refusals = refusals
		var failures int
		r := relay.New(first.(drivers.Runner), drivers.Subscription{Env: drivers.Env{Log: slog.Default()}}, renewed, func(error) { failures++ })
		time.AfterFunc(time.Second, func() { renewed <- b })
		var publishing sync.WaitGroup
		publishing.Go(func() {
			for n := range int(20 * time.Second / every) {
				sent = append(sent, body(n))
				b.publish(body(n))
				time.Sleep(every)
			}
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for into := make([]message.Message, 1); ctx.Err() == nil; time.Sleep(handling) {
			if n, _ := r.Receive(ctx, into); n > 0 {
				received = append(received, string(into[0].Body))
			}
		}
		publishing.Wait()
		require.NoError(t, r.Close(t.Context(), drivers.Leaving))
		assert.Equal(t, []int{refusals, 2, 1}, []int{failures, b.logins, len(b.open)})
	})
	return sent, received
}

func TestEachMessageComesOnceAndInOrderThroughAHandover(t *testing.T) {
	for _, every := range []time.Duration{3 * time.Millisecond, 70 * time.Millisecond, 765 * time.Millisecond} {
		for refusals := range 2 {
			sent, received := relayed(t, refusals, 0, every, 0, strconv.Itoa)
			assert.Equal(t, sent, received, every)
		}
	}
}

func TestANewConnectionThatLagsRepeatsNothing(t *testing.T) {
	for _, delay := range []time.Duration{300 * time.Millisecond, 3 * time.Second} {
		sent, received := relayed(t, 0, delay, 70*time.Millisecond, 0, strconv.Itoa)
		assert.Equal(t, sent, received, delay)
	}
}

func TestAGroupsMemberChangesItsConnectionOnlyWhereNoOrderIsPromised(t *testing.T) {
	for ordered, logins := range map[bool]int{true: 1, false: 2} {
		synctest.Test(t, func(t *testing.T) {
			b, renewed := &broker{shares: true}, make(chan drivers.Relayer, 1)
			first, err := b.subscribe(t.Context(), drivers.Subscription{})
			require.NoError(t, err)
			r := relay.New(first.(drivers.Runner), drivers.Subscription{Ordered: ordered}, renewed, func(err error) { assert.NoError(t, err) })
			renewed <- b
			time.Sleep(time.Minute)
			require.NoError(t, r.Close(t.Context(), drivers.Leaving))
			assert.Equal(t, logins, b.logins)
		})
	}
}

func TestADoubtRepeatsAMessageAndNeverLosesOne(t *testing.T) {
	const every = 7 * time.Millisecond
	for _, handling := range []time.Duration{0, 2 * every} {
		sent, received := relayed(t, 0, 0, every, handling, func(int) string { return "alike" })
		assert.GreaterOrEqual(t, len(received), len(sent))
		assert.LessOrEqual(t, len(received), len(sent)+int(roundTrip/every)+1)
	}
}
