package rabbitmq

import (
	"context"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"subfleet/internal/setting"
)

func TestOnlyOwnConsumersOnFailedNodesAreDiscounted(t *testing.T) {
	const wait = time.Hour
	now, longAgo := time.Now().Add(time.Minute), time.Now().Add(-2*wait)
	for name, c := range map[string]struct {
		last                lastConsumer
		failed              bool
		consumers, messages int
		want                bool
	}{
		"an unused queue":                   {want: true},
		"another application":               {consumers: 1},
		"a frozen worker on a working node": {last: lastConsumer{Node: "a", Since: longAgo}, consumers: 1},
		"a node that has just failed":       {last: lastConsumer{Node: "a", Since: now}, failed: true, consumers: 1},
		"a queue that may have no leader":   {last: lastConsumer{Node: "a", Since: now}, failed: true},
		"messages that have returned":       {last: lastConsumer{Node: "a", Since: now}, failed: true, messages: 1, want: true},
		"a node that failed long ago":       {last: lastConsumer{Node: "a", Since: longAgo}, failed: true, consumers: 1, want: true},
		"that, and another application":     {last: lastConsumer{Node: "a", Since: longAgo}, failed: true, consumers: 2},
		"a move while the node is away":     {last: lastConsumer{Discounted: 1}, consumers: 1, want: true},
		"a frozen worker or that node":      {last: lastConsumer{Node: "b", Since: now, Discounted: 1}, consumers: 1},
	} {
		state := amqp.Queue{Consumers: c.consumers, Messages: c.messages}
		assert.Equal(t, c.want, c.last.allows(state, handover{failed: c.failed, held: wait}), name)
	}
}

func TestHowLongANewOwnerWaitsAtTheDefaults(t *testing.T) {
	const always = time.Hour
	lost := lastConsumer{Node: "other", Lost: true}
	for name, c := range map[string]struct {
		last      lastConsumer
		dialled   error
		consumers int
		// The queue's answers come late for so long.
		late, want time.Duration
	}{
		"a killed node":                    {last: lost, dialled: syscall.ECONNREFUSED, consumers: 1, want: time.Second},
		"a killed leader":                  {last: lost, dialled: syscall.ECONNREFUSED, want: 10 * time.Second},
		"a frozen node":                    {last: lost, dialled: os.ErrDeadlineExceeded, consumers: 1, want: 83 * time.Second},
		"a frozen leader":                  {last: lost, dialled: os.ErrDeadlineExceeded, late: always, want: 83 * time.Second},
		"a frozen leader that is dropped":  {last: lost, dialled: os.ErrDeadlineExceeded, late: 20 * time.Second, want: 30 * time.Second},
		"a frozen leader and a dead owner": {last: lastConsumer{Node: "own"}, late: always, want: 83 * time.Second},
		"a frozen leader and a move":       {late: always, want: 10 * time.Second},
		"a restarted broker":               {last: lastConsumer{Node: "own", Lost: true}, want: time.Second},
		"a dead owner":                     {last: lastConsumer{Node: "own"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			owner := &consumer{config: new(Config), link: &link{address: "own"}}
			owner.config.Connection.NetTickTime, owner.config.Connection.Heartbeat = setting.Duration(time.Minute), setting.Duration(3*time.Second)
			owner.sub.Dial = func(context.Context, string, string) (net.Conn, error) { return nil, c.dialled }
			from, state := owner.handoverFrom(t.Context(), c.last), amqp.Queue{Consumers: c.consumers}
			for c.last.Since = time.Now(); time.Since(c.last.Since) < always; time.Sleep(takeoverPoll) {
				if time.Since(c.last.Since) <= c.late && c.late > 0 {
					c.last.observe(state, leaderTimeout, from)
				} else {
					c.last.observe(state, time.Millisecond, from)
				}
				if c.last.allows(state, from) {
					break
				}
			}
			assert.InDelta(t, c.want.Seconds(), time.Since(c.last.Since).Seconds(), 0.1, name)
		})
	}
}

func TestAnUnusedQueueIsDoubtedAfterASilentNodeUntilItHasAMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		owner := &consumer{link: &link{socket: &socket{timed: &timedReader{limit: 6 * time.Second}}}}
		owner.note.Node = "other"
		owner.link.socket.timed.gaveUp.Store(true)
		last, from := owner.afterClose(false), handover{failed: true, held: time.Hour, leaderless: electionTime}
		time.Sleep(9 * time.Second)
		assert.False(t, last.allows(amqp.Queue{}, from))
		assert.True(t, last.allows(amqp.Queue{Messages: 1}, from))
		time.Sleep(2 * time.Second)
		assert.True(t, last.allows(amqp.Queue{}, from))
	})
}
