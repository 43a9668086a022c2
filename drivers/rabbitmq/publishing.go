package rabbitmq

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
	"subfleet/message"
)

// maxExpiration is the longest that every RabbitMQ takes: ten years, in milliseconds.
const maxExpiration = 315_360_000_000

// toPublishing refuses what would make the broker close the connection.
func toPublishing(msg *message.Message, frameSize int) (amqp.Publishing, error) {
	publishing := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: msg.Body, ContentType: msg.ContentType}
	if msg.Time.Unix() >= 0 {
		publishing.Timestamp = msg.Time
	}
	if len(msg.ID) <= maxName {
		publishing.MessageId = msg.ID
	}
	// All properties share one frame; this allows for the fixed ones.
	size := 64 + len(publishing.MessageId) + len(msg.ContentType) + len(msg.ContentEncoding)
	longest := max(len(msg.Topic), len(msg.ContentType), len(msg.ContentEncoding))
	for _, header := range msg.Headers {
		size += len(header.Name) + max(len(header.Value), len(header.Typed)) + 11
		longest = max(longest, len(header.Name))
		if setProperty(&publishing, header) {
			longest = max(longest, len(header.Value))
		} else if err := setHeader(&publishing, header); err != nil {
			return publishing, err
		}
	}
	publishing.ContentEncoding = cmp.Or(msg.ContentEncoding, publishing.ContentEncoding)
	switch {
	case longest > maxName:
		return publishing, fmt.Errorf("%w: a routing key, property or header name is longer than %d bytes", drivers.ErrRefused, maxName)
	case frameSize > 0 && size > frameSize:
		return publishing, fmt.Errorf("%w: the headers exceed its frame size of %d bytes", drivers.ErrRefused, frameSize)
	}
	return publishing, nil
}

// setProperty reports whether the header stands for a property, and has a value that fits it.
func setProperty(publishing *amqp.Publishing, header message.Header) bool {
	switch header.Name {
	case headerCorrelationID:
		publishing.CorrelationId = string(header.Value)
	case headerReplyTo:
		publishing.ReplyTo = string(header.Value)
	case headerContentEncoding:
		publishing.ContentEncoding = string(header.Value)
	case headerType:
		publishing.Type = string(header.Value)
	case headerAppID:
		publishing.AppId = string(header.Value)
	case headerPriority, headerExpiration, headerTimestamp:
		return setNumericProperty(publishing, header)
	default:
		return false
	}
	return true
}

func setNumericProperty(publishing *amqp.Publishing, header message.Header) bool {
	switch number, err := strconv.ParseUint(string(header.Value), 10, 64); {
	case err != nil:
		return false
	case header.Name == headerPriority && number <= 255:
		publishing.Priority = uint8(number)
	case header.Name == headerExpiration && number <= maxExpiration:
		publishing.Expiration = string(header.Value)
	case header.Name == headerTimestamp:
		publishing.Timestamp = time.Unix(int64(number), 0)
	default:
		return false
	}
	return true
}

// setHeader turns a repeated header into a list.
func setHeader(publishing *amqp.Publishing, header message.Header) error {
	switch header.Name {
	case headerExchange, headerUserID, headerDeliveryCount, "CC", "BCC":
		// The broker sets the first three, and would route by the others.
		return nil
	}
	value, ok := headerValue(header)
	if !ok {
		return fmt.Errorf("%w: its header %.100q is malformed, or nested more than %d deep", drivers.ErrRefused, header.Name, maxDepth)
	}
	if publishing.Headers == nil {
		publishing.Headers = amqp.Table{}
	}
	earlier, repeated := publishing.Headers[header.Name]
	switch list, isList := earlier.([]any); {
	case isList:
		value = append(list, value)
	case repeated:
		value = []any{earlier, value}
	case header.Typed == typedListItem:
		value = []any{value}
	}
	publishing.Headers[header.Name] = value
	return nil
}
