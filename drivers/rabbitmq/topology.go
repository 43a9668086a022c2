package rabbitmq

import (
	"bytes"
	"cmp"
	"encoding/json"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
)

const queueTypeArgument = "x-queue-type"

// declare makes sure of the exchange, the queue and the bindings.
func (t *Topic) declare(l *link) error {
	if t.Exchange != nil {
		if err := t.Exchange.ensure(l, t.Exchange.Type, t.Exchange.find, t.Exchange.create); err != nil {
			return err
		}
	}
	if err := t.Queue.ensure(l, t.Queue.Type, t.Queue.find, t.Queue.create); err != nil {
		return err
	}
	bindings := t.Bindings
	if len(bindings) == 0 && t.Exchange != nil {
		bindings = []Binding{{RoutingKey: "#"}}
	}
	for _, binding := range bindings {
		if binding.Exchange == "" {
			binding.Exchange = t.Exchange.Name
		}
		if err := l.try(func(channel *amqp.Channel) error { return binding.bind(channel, t.Queue.Name) }); err != nil {
			return err
		}
	}
	return nil
}

// try runs a call on a channel of its own, since a refusal closes the channel.
func (l *link) try(call func(*amqp.Channel) error) error {
	channel, err := l.channel()
	if err != nil {
		return err
	}
	defer func() { _ = channel.Close() }()
	return call(channel)
}

// ensure takes what exists as it is, unless the settings say what it must be:
// declaring it by its name alone would clash with a type or any argument.
func (d *Declaration) ensure(l *link, kind string, find, create func(*amqp.Channel) error) error {
	if d.Passive || kind == "" && len(d.Arguments) == 0 && d.Durable && !d.AutoDelete {
		if err := l.try(find); d.Passive || !hasReplyCode(err, amqp.NotFound) {
			return err
		}
	}
	return l.try(create)
}

func (q *Queue) inspect(channel *amqp.Channel) (amqp.Queue, error) {
	state, err := channel.QueueDeclarePassive(q.Name, false, false, false, false, nil)
	if err != nil {
		return state, drivers.Errorf(codeFindQueue, "looking for the queue %q: %w", q.Name, err)
	}
	return state, nil
}

func (q *Queue) find(channel *amqp.Channel) error {
	_, err := q.inspect(channel)
	return err
}

func (q *Queue) create(channel *amqp.Channel) error {
	arguments := q.Arguments.table()
	if q.Type != "" {
		arguments[queueTypeArgument] = q.Type
	}
	if _, err := channel.QueueDeclare(q.Name, q.Durable, q.AutoDelete, false, false, arguments); err != nil {
		return drivers.Errorf(codeDeclareQueue, "declaring the queue %q (declarePassive takes it as it is): %w", q.Name, err)
	}
	return nil
}

func (e *Exchange) find(channel *amqp.Channel) error {
	if err := channel.ExchangeDeclarePassive(e.Name, amqp.ExchangeTopic, false, false, false, false, nil); err != nil {
		return drivers.Errorf(codeFindExchange, "looking for the exchange %q: %w", e.Name, err)
	}
	return nil
}

func (e *Exchange) create(channel *amqp.Channel) error {
	kind := cmp.Or(e.Type, amqp.ExchangeTopic)
	if err := channel.ExchangeDeclare(e.Name, kind, e.Durable, e.AutoDelete, false, false, e.Arguments.table()); err != nil {
		return drivers.Errorf(codeDeclareExchange, "declaring the exchange %q (declarePassive takes it as it is): %w", e.Name, err)
	}
	return nil
}

func (b Binding) bind(channel *amqp.Channel, queue string) error {
	if err := channel.QueueBind(queue, b.RoutingKey, b.Exchange, false, b.Arguments.table()); err != nil {
		return drivers.Errorf(codeBind, "binding the queue %q to the exchange %q: %w", queue, b.Exchange, err)
	}
	return nil
}

func (a Arguments) table() amqp.Table {
	table := make(amqp.Table, len(a))
	for name, text := range a {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		var value any
		if decoder.Decode(&value) == nil {
			table[name] = fieldValue(value)
		}
	}
	return table
}

// fieldValue keeps whole numbers whole: the broker refuses a float for a limit.
func fieldValue(value any) any {
	switch value := value.(type) {
	case json.Number:
		if whole, err := value.Int64(); err == nil {
			return whole
		}
		fraction, _ := value.Float64()
		return fraction
	case []any:
		for i, item := range value {
			value[i] = fieldValue(item)
		}
	case map[string]any:
		for name, item := range value {
			value[name] = fieldValue(item)
		}
		return amqp.Table(value)
	}
	return value
}
