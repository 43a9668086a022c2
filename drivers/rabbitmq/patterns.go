package rabbitmq

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
)

const wildcardOnDirect = "the direct exchange %q takes the routing key %s literally, so nothing would arrive; list each routing key"

// hasWildcard reports a routing key that is a pattern to a topic exchange, and plain text to a direct one.
func (b Binding) hasWildcard() bool {
	words := strings.Split(b.RoutingKey, ".")
	return slices.Contains(words, anyRoutingKey) || slices.Contains(words, "*")
}

// checkWildcards refuses a pattern on an existing exchange that turns out to be direct.
// It has the link watch those on an exchange whose type the user may not learn.
func (t *Topic) checkWildcards(l *link) error {
	var unproven []Binding
	for _, binding := range t.bindings() {
		if !binding.hasWildcard() {
			continue
		}
		switch direct, known := t.exchangeOf(binding).isDirect(l); {
		case direct:
			return drivers.Fatalf(codeBind, "subscribeTopic.bindings: "+wildcardOnDirect, binding.Exchange, binding.RoutingKey)
		case !known:
			unproven = append(unproven, binding)
		}
	}
	l.socket.frames.patterns.keep(t.bindings(), unproven)
	return nil
}

// isDirect learns the type of an existing exchange by declaring it again, which
// changes nothing. The broker compares the type first, and refuses for the first
// property that differs. So two declarations that differ only in durable get the
// same refusal, unless their type is the right one.
func (e Exchange) isDirect(l *link) (direct, known bool) {
	// This is the answer where the broker gives none. Only it may name an exchange amq.*.
	direct = e.Type == amqp.ExchangeDirect || e.Name == "amq.direct"
	known = e.Type != "" || strings.HasPrefix(e.Name, "amq.")
	if e.Type != "" && !e.Passive || l.try(e.find) != nil {
		return direct, known
	}
	// The usual exchange comes first, since the broker logs each refusal.
	e.Type, e.Durable, e.AutoDelete = amqp.ExchangeTopic, true, false
	if err := l.try(e.create); !hasReplyCode(err, amqp.PreconditionFailed) {
		return direct, known || err == nil
	}
	e.Type = amqp.ExchangeDirect
	var refusals []string
	for _, e.Durable = range []bool{true, false} {
		err := l.try(e.create)
		refusal, refused := errors.AsType[*amqp.Error](err)
		if !refused || refusal.Code != amqp.PreconditionFailed {
			return err == nil, true
		}
		refusals = append(refusals, refusal.Reason)
	}
	return refusals[0] != refusals[1], true
}

// unprovenPatterns are bindings that match nothing if their exchange is direct, as it may be.
type unprovenPatterns struct {
	// bindings is all of the subscriber's, and patterns those that are in doubt.
	bindings, patterns []Binding
}

// patternWatch holds a connection's unprovenPatterns until messages have proved them.
type patternWatch struct {
	unproven atomic.Pointer[unprovenPatterns]
}

// observe takes a delivery. One whose routing key is not bound as it stands shows that its exchange is not direct.
func (w *patternWatch) observe(exchange []byte, routingKey string) {
	unproven := w.unproven.Load()
	if unproven == nil {
		return
	}
	onExchange := func(b Binding) bool { return b.Exchange == string(exchange) }
	boundPlainly := func(b Binding) bool { return onExchange(b) && b.RoutingKey == routingKey }
	if slices.ContainsFunc(unproven.patterns, onExchange) && !slices.ContainsFunc(unproven.bindings, boundPlainly) {
		w.keep(unproven.bindings, slices.DeleteFunc(slices.Clone(unproven.patterns), onExchange))
	}
}

func (w *patternWatch) keep(bindings, patterns []Binding) {
	if len(patterns) == 0 {
		w.unproven.Store(nil)
		return
	}
	w.unproven.Store(&unprovenPatterns{bindings, patterns})
}

// Warning implements drivers.Warner.
func (c *consumer) Warning() string {
	unproven := c.link.socket.frames.patterns.unproven.Load()
	if unproven == nil {
		return ""
	}
	return fmt.Sprintf("nothing has arrived for the routing key %s on this connection, and nothing will if the exchange %q is direct; "+
		"its type cannot be checked without the configure permission, so grant that, or state subscribeTopic.exchange.type with declarePassive",
		unproven.patterns[0].RoutingKey, unproven.patterns[0].Exchange)
}
