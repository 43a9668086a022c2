package rabbitmq

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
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
		assert.Equal(t, c.want, c.last.allows(amqp.Queue{Consumers: c.consumers, Messages: c.messages}, c.failed, wait), name)
	}
}
