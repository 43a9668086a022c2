package publish

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"subfleet/drivers"
	"subfleet/message"
	"subfleet/message/expression"
)

// mapping makes the outgoing message from the incoming one.
type mapping struct {
	fixedTopic   string
	originalBody bool
	// Each of these is nil if it was left out.
	topic, key, partition, timestamp, body *expression.Program
}

// apply names the setting whose expression failed, if one did.
func (m *mapping) apply(msg *message.Decoded, in *expression.Input) (out drivers.Outgoing, setting string, err error) {
	out.Message = msg.Message
	out.Topic = m.fixedTopic
	if !m.originalBody {
		out.Body, out.ContentType = msg.Payload, msg.PayloadType
	}
	in.Reset(msg)
	if m.topic != nil {
		if out.Topic, err = m.topic.Key(in); err == nil && out.Topic == "" {
			err = errors.New("the topic is empty")
		}
		if err != nil {
			return out, "topicExpression", err
		}
	}
	if m.key != nil {
		if out.Key, err = m.key.Bytes(in); err != nil {
			return out, "key", err
		}
	}
	if m.partition != nil {
		if out.Partition, err = m.partitionOf(in); err != nil {
			return out, "partition", err
		}
	}
	if m.timestamp != nil {
		if out.Time, err = m.timestamp.Time(in); err != nil {
			return out, "timestamp", err
		}
	}
	if m.body != nil {
		if out.Body, out.ContentType, err = m.bodyOf(in); err != nil {
			return out, "body", err
		}
	}
	return out, "", nil
}

func (m *mapping) bodyOf(in *expression.Input) (body []byte, contentType string, err error) {
	value, err := m.body.Value(in)
	if document, isJSON := value.(json.RawMessage); isJSON || err != nil {
		return document, "application/json", err
	}
	body, err = m.body.Bytes(in)
	return body, "", err
}

func (m *mapping) partitionOf(in *expression.Input) (*int32, error) {
	n, given, err := m.partition.Int(in)
	if !given {
		return nil, err
	}
	if n < 0 || n > math.MaxInt32 {
		return nil, fmt.Errorf("%d is not the number of a partition", n)
	}
	return new(int32(n)), nil
}
