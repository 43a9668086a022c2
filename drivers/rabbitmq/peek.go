package rabbitmq

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
	"subfleet/message"
)

const readingTakes = "reading a queue takes its messages from its consumers, and handing them back marks them as redelivered, " +
	"which in a quorum queue also spends their delivery limit and changes their order"

// atExchange is the one position of a peek. The user must ask for it, since AMQP does not
// tell whether a policy or a publisher depends on a message being unroutable.
const atExchange drivers.Position = "exchange"

// copyingTypes are the types of exchange that give each matching queue a copy.
// Others, such as a consistent hash, would divert messages to a new queue.
var copyingTypes = []string{amqp.ExchangeTopic, amqp.ExchangeFanout, amqp.ExchangeDirect, amqp.ExchangeHeaders}

// Peek implements drivers.Peeker. It never touches the subscriber's queue. It listens
// on an exclusive one with the same bindings, which ends with its connection.
func (c *Config) Peek(ctx context.Context, sub drivers.Subscription, peek *drivers.Peek) error {
	if len(c.Topic.bindings()) == 0 {
		return fmt.Errorf("%w: %s; with subscribeTopic.exchange or bindings, the position %q listens for new ones",
			drivers.ErrCannotPeek, readingTakes, atExchange)
	}
	if peek.From != atExchange {
		return fmt.Errorf("%w: %s. The position %q listens for new ones on a passing queue instead. Use it only if the subscriber's queue is bound already, "+
			"or nobody relies on unroutable messages: those that it matches are neither returned to their publisher nor sent to an alternate exchange",
			drivers.ErrCannotPeek, readingTakes, atExchange)
	}
	inbox := drivers.NewInbox(peek.Limit, peek.MaxBytes)
	l, err := c.Connection.dial(ctx, sub.Env, sub.ReplicaName()+"-peek", func(msg message.Message) { inbox.Offer(msg) })
	if err != nil {
		return err
	}
	defer func() { _ = l.close(ctx) }()
	defer l.breakWhenDone(ctx)()
	defer context.AfterFunc(l.socket.open, func() { inbox.End(drivers.Errorf(codeLost, "the connection was lost")) })()
	checked := map[string]bool{}
	for _, binding := range c.Topic.bindings() {
		if !checked[binding.Exchange] {
			if err := c.Topic.exchangeOf(binding).checkHarmless(l); err != nil {
				return err
			}
		}
		checked[binding.Exchange] = true
	}
	return l.try(func(channel *amqp.Channel) error {
		queue, err := c.Topic.listen(channel)
		if err == nil {
			err = peek.Listen(ctx, inbox.Receive)
			// The broker would do this a moment after the connection has closed.
			_, _ = channel.QueueDelete(queue, false, false, false)
		}
		return err
	})
}

// listen names its queue after the subscriber's, which the user's permissions are likely to cover.
func (t *Topic) listen(channel *amqp.Channel) (queue string, err error) {
	suffix := ".peek-" + rand.Text()[:12]
	queue = strings.ToValidUTF8(t.Queue.Name[:min(len(t.Queue.Name), maxName-len(suffix))], "") + suffix
	arguments := amqp.Table{queueTypeArgument: "classic"}
	if _, err := channel.QueueDeclare(queue, false, true, true, false, arguments); err != nil {
		return "", drivers.Errorf(codeDeclareQueue, "declaring the passing queue %q: %w", queue, err)
	}
	// It consumes first and without acknowledgements, so that the queue never fills. A policy
	// could make a full queue refuse publishers, or dead-letter its copies.
	if _, err := channel.Consume(queue, "", true, true, false, false, nil); err != nil {
		return "", drivers.Errorf(codeConsume, "consuming from the passing queue %q: %w", queue, err)
	}
	for _, binding := range t.bindings() {
		if err := binding.bind(channel, queue); err != nil {
			return "", err
		}
	}
	return queue, nil
}

// checkHarmless refuses an exchange for which one more binding changes where messages go,
// or whose last binding takes it along. Declaring it again changes nothing, and succeeds
// only if its type, its lifetime and its lack of an alternate exchange are as declared.
func (e Exchange) checkHarmless(l *link) error {
	if err := l.try(e.find); err != nil {
		return err
	}
	for _, durable := range []bool{true, false} {
		for _, kind := range copyingTypes {
			plain := Exchange{Declaration: Declaration{Name: e.Name, Durable: durable}, Type: kind}
			switch err := l.try(plain.create); {
			case hasReplyCode(err, amqp.AccessRefused):
				return e.checkSettingsHarmless()
			case !hasReplyCode(err, amqp.PreconditionFailed):
				return err
			}
		}
	}
	return fmt.Errorf("%w: the exchange %q is autoDelete, has an alternate exchange or is of a plugin's type, so another binding could change where messages go",
		drivers.ErrCannotPeek, e.Name)
}

// checkSettingsHarmless is for a user who may not declare the exchange.
func (e Exchange) checkSettingsHarmless() error {
	if slices.Contains(copyingTypes, e.Type) && !e.AutoDelete && e.Arguments["alternate-exchange"] == nil {
		return nil
	}
	return fmt.Errorf("%w: this user may not ask for the type of the exchange %q; give it in subscribeTopic.exchange.type", drivers.ErrCannotPeek, e.Name)
}
