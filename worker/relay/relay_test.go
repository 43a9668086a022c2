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

// broker gives each message to one member of its group, and to every other subscription. Its answers take a while.
type broker struct {
	mu       sync.Mutex
	open     []*subscription
	refusals int
	logins   int
	// delay is how much later than the first subscription the others get a message.
	delay time.Duration
	// grouped makes its subscriptions members of a group that has so many others.
	grouped bool
	others  int
	// queued is the backlog of the first subscription.
	queued int
	// ownShare numbers the messages that no other member got.
	ownShare []int64
}

const roundTrip = 20 * time.Millisecond

type subscription struct {
	*drivers.Inbox
	broker *broker
	member bool
	delay  time.Duration
}

func (b *broker) Legs(drivers.Subscription) []drivers.Leg {
	if b.grouped {
		return []drivers.Leg{b.standIn, b.subscribe}
	}
	return []drivers.Leg{b.subscribe}
}

func (b *broker) standIn(context.Context, drivers.Subscription) (drivers.Consumer, error) {
	return b.logIn(false)
}

func (b *broker) subscribe(context.Context, drivers.Subscription) (drivers.Consumer, error) {
	return b.logIn(b.grouped)
}

func (b *broker) logIn(member bool) (drivers.Consumer, error) {
	defer time.Sleep(roundTrip)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refusals > 0 {
		b.refusals--
		return nil, errors.New("wrong password")
	}
	s := &subscription{drivers.NewInbox(math.MaxInt, math.MaxInt), b, member, b.delay * time.Duration(b.logins)}
	b.open, b.logins = append(b.open, s), b.logins+1
	return s, nil
}

func (b *broker) publish(number int64, body string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	isOurTurn := number%int64(b.others+1) == 0
	isOurs := b.others == 0
	for _, s := range b.open {
		switch msg := (message.Message{Body: []byte(body), Receipt: message.Receipt{Offset: number}}); {
		case s.member && !isOurTurn:
		case s.delay == 0:
			s.Offer(msg)
		default:
			time.AfterFunc(s.delay, func() { s.Offer(msg) })
		}
		isOurs = isOurs || s.member && isOurTurn
	}
	if isOurs {
		b.ownShare = append(b.ownShare, number)
	}
}

func (s *subscription) Withdraw(ctx context.Context) error {
	time.Sleep(roundTrip)
	s.broker.mu.Lock()
	s.broker.open = slices.DeleteFunc(s.broker.open, func(other *subscription) bool { return other == s })
	s.broker.mu.Unlock()
	return s.AwaitEmpty(ctx, func() bool { return true })
}

func (s *subscription) Shares() bool                                 { return s.member }
func (*subscription) SettlesAhead() bool                             { return true }
func (*subscription) Settle(context.Context, drivers.Acks) error     { return nil }
func (*subscription) Close(context.Context, drivers.Departure) error { return nil }

// relayed publishes for 20 s, renews the settings meanwhile, and returns the numbers of what was sent and received.
func relayed(t *testing.T, b *broker, refusals int, every, handling time.Duration, body func(int) string) (sent, received []int64) {
	synctest.Test(t, func(t *testing.T) {
		renewed := make(chan drivers.Relayer, 1)
		first, err := b.subscribe(t.Context(), drivers.Subscription{})
		require.NoError(t, err)
		if b.refusals = refusals; b.queued > 0 {
			first = &behind{first.(*subscription), b.queued}
		}
		var failures int
		r := relay.New(first.(drivers.Runner), drivers.Subscription{Env: drivers.Env{Log: slog.Default()}}, renewed, func(error) { failures++ })
		time.AfterFunc(time.Second, func() { renewed <- b })
		var publishing sync.WaitGroup
		publishing.Go(func() {
			for n := range int(20 * time.Second / every) {
				sent = append(sent, int64(n))
				b.publish(int64(n), body(n))
				time.Sleep(every)
			}
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for into := make([]message.Message, 1); ctx.Err() == nil; time.Sleep(handling) {
			if n, _ := r.Receive(ctx, into); n > 0 {
				received = append(received, into[0].Receipt.Offset)
			}
		}
		publishing.Wait()
		require.NoError(t, r.Close(t.Context(), drivers.Leaving))
		assert.Equal(t, []int{refusals, 1 + len(b.Legs(drivers.Subscription{})), 1}, []int{failures, b.logins, len(b.open)})
	})
	return sent, received
}

func TestEachMessageComesOnceAndInOrderThroughAHandover(t *testing.T) {
	for _, every := range []time.Duration{3 * time.Millisecond, 70 * time.Millisecond, 765 * time.Millisecond} {
		for refusals := range 2 {
			sent, received := relayed(t, &broker{}, refusals, every, 0, strconv.Itoa)
			assert.Equal(t, sent, received, every)
		}
	}
}

func TestANewConnectionThatLagsRepeatsNothing(t *testing.T) {
	for _, delay := range []time.Duration{300 * time.Millisecond, 3 * time.Second} {
		sent, received := relayed(t, &broker{delay: delay}, 0, 70*time.Millisecond, 0, strconv.Itoa)
		assert.Equal(t, sent, received, delay)
	}
}

func TestAGroupsMemberKeepsItsOrderByWayOfAStandIn(t *testing.T) {
	for name, body := range map[string]func(int) string{"distinct": strconv.Itoa, "few": func(n int) string { return strconv.Itoa(n % 3) }} {
		for others := range 3 {
			b := &broker{grouped: true, others: others}
			_, received := relayed(t, b, 0, 7*time.Millisecond, 0, body)
			// The other members' messages, and those that came before, are repeats.
			due := b.ownShare
			firsts := slices.DeleteFunc(received, func(n int64) bool {
				if len(due) > 0 && n == due[0] {
					due = due[1:]
					return false
				}
				require.False(t, len(due) > 0 && n > due[0], "%d came before its turn", n)
				return true
			})
			assert.Len(t, firsts, len(b.ownShare), "%s messages, %d other members", name, others)
			assert.True(t, b.open[0].member)
		}
	}
}

func TestADoubtRepeatsAMessageAndNeverLosesOne(t *testing.T) {
	const every = 7 * time.Millisecond
	for _, handling := range []time.Duration{0, 2 * every} {
		sent, received := relayed(t, &broker{}, 0, every, handling, func(int) string { return "alike" })
		assert.GreaterOrEqual(t, len(received), len(sent))
		assert.LessOrEqual(t, len(received), len(sent)+int(roundTrip/every)+1)
	}
}

// behind is a subscription whose broker holds old messages back until it withdraws.
type behind struct {
	*subscription
	queued int
}

func (*behind) AwaitNoBacklog(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func (b *behind) Withdraw(ctx context.Context) error {
	for range b.queued {
		b.Offer(message.Message{Body: []byte("alike")})
	}
	return b.subscription.Withdraw(ctx)
}

func TestNewMessagesDoNotPassForCopiesOfABacklog(t *testing.T) {
	const queued = 50
	sent, received := relayed(t, &broker{queued: queued}, 0, 7*time.Millisecond, 0, func(int) string { return "alike" })
	assert.GreaterOrEqual(t, len(received), queued+len(sent))
}
