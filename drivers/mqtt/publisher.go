package mqtt

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"subfleet/drivers"
)

// Publishing is the part of brokerConnection that only publishing takes.
type Publishing struct {
	QoS    int  `json:"qos" default:"1" min:"0" max:"2" doc:"QoS at which to publish. With 0 the broker confirms nothing."`
	Retain bool `json:"retain" doc:"Make each message its topic's retained message."`
}

// Target3 is a brokerConnection to publish to in MQTT 3.1.1.
type Target3 struct {
	Connection
	Publishing
}

// Connect implements drivers.Target.
func (t *Target3) Connect(ctx context.Context, env drivers.Env) (drivers.Publisher, error) {
	return newPublisher(ctx, env, version3{}, &t.Connection, t.Publishing)
}

// Target5 is a brokerConnection to publish to in MQTT 5.
type Target5 struct {
	Connection
	Publishing
}

// Connect implements drivers.Target.
func (t *Target5) Connect(ctx context.Context, env drivers.Env) (drivers.Publisher, error) {
	return newPublisher(ctx, env, version5{}, &t.Connection, t.Publishing)
}

const (
	maxInFlight = 1024
	// An MQTT 3.1.1 broker cannot state its limit. Mosquitto's is 20, at QoS 2 only.
	unstatedQoS2InFlight = 20
)

type publisher struct {
	*link
	version version
	how     Publishing
	// free holds the packet identifiers not in flight, as many as the broker allows.
	free chan uint16
	// waiting holds, by packet identifier, where the broker's answer goes.
	waiting []atomic.Pointer[chan answer]
	// indexes is each packet's place in its call. Storing to waiting publishes it.
	indexes []int

	reading sync.WaitGroup
	failed  chan struct{}
	failure error
	closing atomic.Bool
}

type answer struct {
	index int
	err   error
}

func newPublisher(ctx context.Context, env drivers.Env, version version, connection *Connection, how Publishing) (drivers.Publisher, error) {
	link, err := connection.connect(ctx, env, version, randomClientID(), true)
	if err != nil {
		return nil, err
	}
	inFlight := min(cmp.Or(link.receiveMaximum, maxInFlight), maxInFlight)
	if link.receiveMaximum == 0 && how.QoS == 2 {
		inFlight = unstatedQoS2InFlight
	}
	p := &publisher{
		link: link, version: version, how: how, failed: make(chan struct{}), free: make(chan uint16, inFlight),
		waiting: make([]atomic.Pointer[chan answer], inFlight+1), indexes: make([]int, inFlight+1),
	}
	for id := range inFlight {
		p.free <- uint16(id + 1)
	}
	p.reading.Go(func() {
		defer close(p.failed)
		defer drivers.Recover(env.Log, func(err error) { p.failure = p.lost(err) })
		p.failure = p.lost(p.read())
	})
	return p, nil
}

func (p *publisher) read() error {
	for !p.closing.Load() {
		reply, err := p.next()
		if err != nil {
			return err
		}
		kind, id := reply.kind(), reply.id()
		if kind != packets.PUBACK && kind != packets.PUBREC && kind != packets.PUBCOMP {
			continue
		}
		if int(id) >= len(p.waiting) {
			return errMalformed
		}
		result := outcome(reply)
		if kind == packets.PUBREC && result == nil {
			if err := p.send(func(w *bufio.Writer) error { writeAck(w, packets.PUBREL, id); return nil }); err != nil {
				return err
			}
		} else if answers := p.waiting[id].Swap(nil); answers != nil {
			*answers <- answer{p.indexes[id], result}
			p.free <- id
		}
	}
	return net.ErrClosed
}

// outcome reads the reason code that MQTT 5 may put after the packet identifier.
func outcome(reply packet) error {
	if len(reply.body) < 3 || reply.body[2] < firstFailure {
		return nil
	}
	switch code := reply.body[2]; code {
	case packets.PubackTopicNameInvalid, packets.PubackPayloadFormatInvalid, packets.ConnackPacketTooLarge:
		return fmt.Errorf("%w: %s", drivers.ErrRefused, reason(code))
	default:
		return fmt.Errorf("the broker did not take the message: %s", reason(code))
	}
}

var errUnconfirmed = errors.New("not confirmed")

func (p *publisher) Publish(ctx context.Context, messages []drivers.Outgoing, errs []error) {
	// A caller that has given up closes the publisher anyway, and this ends a blocked write.
	defer context.AfterFunc(ctx, p.cut)()
	for i := range messages {
		errs[i] = errUnconfirmed
	}
	answers := make(chan answer, len(messages))
	awaited, err := p.transmit(messages, errs, &answers)
	for ; awaited > 0; awaited-- {
		var a answer
		select {
		case a = <-answers:
		case <-p.failed:
			if len(answers) == 0 {
				awaited, err = 0, p.failure
				continue
			}
			a = <-answers
		}
		errs[a.index] = a.err
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("publishing to %s: %w", p.address, ctx.Err())
	}
	for i := range messages {
		if errors.Is(errs[i], errUnconfirmed) {
			// At QoS 0 a message is done once it is written, and err is then nil.
			errs[i] = err
		}
	}
}

// transmit writes the messages, as many at a time as the broker's window allows,
// and returns how many answers are due.
func (p *publisher) transmit(messages []drivers.Outgoing, errs []error, answers *chan answer) (awaited int, err error) {
	limit := min(cmp.Or(p.packetLimit, maxBody), maxBody)
	for next := 0; next < len(messages); {
		var id uint16
		select {
		case id = <-p.free:
		case <-p.failed:
			return awaited, p.failure
		}
		err := p.send(func(w *bufio.Writer) error {
			for ; id != 0 && next < len(messages); next++ {
				message := &messages[next].Message
				if err := checkTopic(message.Topic); err != nil {
					errs[next] = fmt.Errorf("%w: its topic %w", drivers.ErrRefused, err)
					continue
				}
				p.indexes[id] = next
				p.waiting[id].Store(answers)
				switch err := p.version.writePublish(w, id, message, p.how, limit); {
				case errors.Is(err, drivers.ErrRefused):
					errs[next] = err
				case err != nil:
					return err
				case p.how.QoS > 0:
					awaited++
					id = p.freeID()
				}
			}
			return nil
		})
		if id != 0 && err == nil {
			p.waiting[id].Store(nil)
			p.free <- id
		}
		if err != nil {
			return awaited, p.lost(err)
		}
	}
	return awaited, nil
}

// freeID returns 0 if all identifiers are in flight.
func (p *publisher) freeID() uint16 {
	select {
	case id := <-p.free:
		return id
	default:
		return 0
	}
}

func (p *publisher) Close() error {
	if p.closing.Swap(true) {
		return nil
	}
	// All is confirmed or given up by now, so a broker that is slow to hang up costs nothing.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = p.leave(ctx, p.reading.Wait)
	return nil
}
