package rabbitmq

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
)

const (
	queueTypeArgument = "x-queue-type"
	anyRoutingKey     = "#"
)

// bindings returns the bindings with their defaults filled in.
func (t *Topic) bindings() []Binding {
	if t.Exchange == nil {
		return t.Bindings
	}
	if len(t.Bindings) == 0 {
		return []Binding{{Exchange: t.Exchange.Name, RoutingKey: anyRoutingKey}}
	}
	bindings := slices.Clone(t.Bindings)
	for i := range bindings {
		bindings[i].Exchange = cmp.Or(bindings[i].Exchange, t.Exchange.Name)
	}
	return bindings
}

func (t *Topic) bind(l *link) error {
	for _, binding := range t.bindings() {
		if err := l.try(func(channel *amqp.Channel) error { return binding.bind(channel, t.Queue.Name) }); err != nil {
			return err
		}
	}
	return nil
}

// exchangeOf returns what the settings say about a binding's exchange.
func (t *Topic) exchangeOf(binding Binding) Exchange {
	if t.Exchange != nil && t.Exchange.Name == binding.Exchange {
		return *t.Exchange
	}
	return Exchange{Declaration: Declaration{Name: binding.Exchange}}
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

// takenAsItIs means that the settings ask nothing of an existing queue or
// exchange. Declaring it by its name alone would clash with its type or arguments.
func (d *Declaration) takenAsItIs(kind string) bool {
	return d.Passive || kind == "" && len(d.Arguments) == 0 && d.Durable && !d.AutoDelete
}

func (e *Exchange) ensure(l *link) error {
	if e.takenAsItIs(e.Type) {
		if err := l.try(e.find); e.Passive || !hasReplyCode(err, amqp.NotFound) {
			return err
		}
	}
	return l.try(e.create)
}

// ensure creates a missing queue, and checks an existing one against the settings.
func (q *Queue) ensure(l *link) (created bool, err error) {
	_, err = q.state(l)
	missing := hasReplyCode(err, amqp.NotFound)
	if q.Passive || err != nil && !missing || err == nil && q.takenAsItIs(q.Type) {
		return false, err
	}
	for _, arguments := range q.declarations(l) {
		if err = l.try(func(channel *amqp.Channel) error { return q.create(channel, arguments) }); !hasReplyCode(err, amqp.PreconditionFailed) {
			break
		}
	}
	return missing && err == nil, err
}

func (q *Queue) mayBeQuorum() bool {
	return q.Type != "classic" && q.Arguments.table()[queueTypeArgument] != "classic" && q.Durable && !q.AutoDelete
}

// Since implements setting.Versioned. Older workers would declare the queue
// without the arguments that declarations adds, which the broker refuses.
func (q *Queue) Since() int {
	if q.mayBeQuorum() && !q.takenAsItIs(q.Type) {
		return 2
	}
	return 0
}

// declarations lists the arguments to try, from the safest to the settings' own.
// The broker refuses the added ones for a classic queue, and for an existing
// queue that was declared without them.
func (q *Queue) declarations(l *link) []amqp.Table {
	own := q.Arguments.table()
	if q.Type != "" {
		own[queueTypeArgument] = q.Type
	}
	tables := []amqp.Table{own}
	if !q.mayBeQuorum() {
		return tables
	}
	add := func(name string, value int64) {
		if _, given := own[name]; !given {
			safer := maps.Clone(tables[0])
			safer[name] = value
			tables = slices.Insert(tables, 0, safer)
		}
	}
	if l.isAtLeast(4, 0) {
		// By default a quorum queue deletes a message that has been handed back 20 times.
		add("x-delivery-limit", -1)
	}
	if l.isAtLeast(4, 3) {
		// By default it keeps messages for a minute for a consumer whose node has
		// failed, while later ones overtake them.
		add("x-consumer-disconnected-timeout", 0)
	}
	return tables
}

const streamsUnsupported = "keeps no position for an AMQP 0-9-1 consumer, so messages would be skipped; use a classic or quorum queue"

func (q *Queue) refuseStream() error {
	return drivers.Fatalf(codeConsume, "subscribeTopic.queue: %q is a stream, which %s", q.Name, streamsUnsupported)
}

func (q *Queue) inspect(channel *amqp.Channel) (amqp.Queue, error) {
	state, err := channel.QueueDeclarePassive(q.Name, false, false, false, false, nil)
	if err != nil {
		return state, drivers.Errorf(codeFindQueue, "looking for the queue %q: %w", q.Name, err)
	}
	return state, nil
}

func (q *Queue) state(l *link) (state amqp.Queue, err error) {
	err = l.try(func(channel *amqp.Channel) error {
		state, err = q.inspect(channel)
		return err
	})
	return state, err
}

func (q *Queue) create(channel *amqp.Channel, arguments amqp.Table) error {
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
			table[name] = argumentValue(value)
		}
	}
	return table
}

// argumentValue keeps whole numbers whole: the broker refuses a float for a limit.
func argumentValue(value any) any {
	switch value := value.(type) {
	case json.Number:
		if whole, err := value.Int64(); err == nil {
			return whole
		}
		fraction, _ := value.Float64()
		return fraction
	case []any:
		for i, item := range value {
			value[i] = argumentValue(item)
		}
	case map[string]any:
		for name, item := range value {
			value[name] = argumentValue(item)
		}
		return amqp.Table(value)
	}
	return value
}
