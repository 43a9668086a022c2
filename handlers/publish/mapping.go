package publish

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"subfleet/drivers"
	"subfleet/handlers/shaping"
	"subfleet/message"
	"subfleet/message/expression"
)

// mapping makes the outgoing message from the incoming one. It does no I/O.
type mapping struct {
	fixedTopic   string
	originalBody bool
	// unordered and byPartition say how the subscriber orders messages with no key.
	unordered, byPartition bool
	// Each of these is nil if it was left out.
	topic, key, partition, timestamp, body *shaping.Expression
	headers                                []shaping.Header
	fixedHeaders                           []message.Header
}

// apply dates the message now, unless timestamp says otherwise. Its own time would
// let Kafka's retention delete a forwarded backlog at once.
func (m *mapping) apply(msg *message.Decoded, in *expression.Input, now time.Time) (out drivers.Outgoing, err error) {
	in.Reset(msg)
	out.Message = msg.Message
	if out.Topic, err = m.topicOf(in); err != nil {
		return out, m.topic.Blame(err)
	}
	if out.Key, err = m.keyOf(msg, in); err != nil {
		return out, m.key.Blame(err)
	}
	if out.Partition, err = m.partitionOf(in); err != nil {
		return out, m.partition.Blame(err)
	}
	if out.Time, err = m.timeOf(in, now); err != nil {
		return out, m.timestamp.Blame(err)
	}
	if err = m.setBody(&out.Message, msg, in); err != nil {
		return out, err
	}
	return out, m.setHeaders(&out.Message, in)
}

func (m *mapping) topicOf(in *expression.Input) (string, error) {
	if m.topic == nil {
		return m.fixedTopic, nil
	}
	topic, err := m.topic.Key(in)
	if err == nil && topic == "" {
		err = errors.New("the topic is empty")
	}
	return topic, err
}

// keyOf gives a message with no key the one that it is ordered by, so that the
// destination does not scatter it and its successors over partitions.
func (m *mapping) keyOf(msg *message.Decoded, in *expression.Input) ([]byte, error) {
	switch {
	case m.key != nil:
		return m.key.Bytes(in)
	case msg.Key != nil || m.unordered:
		return msg.Key, nil
	case msg.OrderingKey != "":
		return []byte(msg.OrderingKey), nil
	case m.byPartition:
		return []byte(msg.Topic + " #" + strconv.Itoa(int(msg.Position.Partition))), nil
	}
	return []byte(msg.Topic), nil
}

func (m *mapping) partitionOf(in *expression.Input) (*int32, error) {
	if m.partition == nil {
		return nil, nil
	}
	n, given, err := m.partition.Int(in)
	if !given {
		return nil, err
	}
	if n < 0 || n > math.MaxInt32 {
		return nil, fmt.Errorf("%d is not the number of a partition", n)
	}
	return new(int32(n)), nil
}

func (m *mapping) timeOf(in *expression.Input, now time.Time) (time.Time, error) {
	if m.timestamp == nil {
		return now, nil
	}
	at, err := m.timestamp.Time(in)
	switch {
	case err != nil || at.IsZero():
		return now, err
	// Seconds that are taken for milliseconds fall in 1970, and Kafka would delete the record at once.
	case at.UTC().Year() < 1971 || at.UTC().Year() > 9999:
		return now, fmt.Errorf("the time is in the year %d, and not from 1971 to 9999; a number counts milliseconds", at.UTC().Year())
	}
	return at, nil
}

// bodyHeaders describe the body as it came, and would mislabel any other.
var bodyHeaders = []string{"content-type", "content-encoding", "amqp-content-encoding", "__value_schema_id"}

func (m *mapping) setBody(out *message.Message, msg *message.Decoded, in *expression.Input) error {
	if m.body != nil {
		shaped := *msg
		if _, err := m.body.ReplacePayload(&shaped, in, nil); err != nil {
			return err
		}
		msg = &shaped
	}
	if m.originalBody {
		return nil
	}
	out.Body, out.ContentType, out.ContentEncoding = msg.Payload, msg.PayloadType, msg.PayloadEncoding()
	if m.body != nil || msg.Inflated {
		out.Headers = slices.DeleteFunc(slices.Clone(out.Headers), func(header message.Header) bool {
			return slices.Contains(bodyHeaders, strings.ToLower(header.Name))
		})
	}
	return nil
}

func (m *mapping) setHeaders(out *message.Message, in *expression.Input) error {
	if len(m.headers)+len(m.fixedHeaders) > 0 {
		// The incoming message may be tried again, or become a dead letter.
		out.Headers = slices.Clone(out.Headers)
	}
	set := func(header message.Header, present bool) {
		out.Headers = slices.DeleteFunc(out.Headers, func(own message.Header) bool { return own.Name == header.Name })
		if present {
			out.Headers = append(out.Headers, header)
		}
	}
	for _, header := range m.fixedHeaders {
		set(header, true)
	}
	for _, header := range m.headers {
		value, present, err := header.AppendValue([]byte{}, in)
		if err != nil {
			return err
		}
		set(message.Header{Name: header.Name, Value: value}, present)
	}
	return nil
}
