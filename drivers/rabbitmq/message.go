package rabbitmq

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"subfleet/drivers"
	"subfleet/message"
)

// Properties that message.Message has no field for travel as these headers.
const (
	headerExchange        = "amqp-exchange"
	headerCorrelationID   = "amqp-correlation-id"
	headerReplyTo         = "amqp-reply-to"
	headerContentEncoding = "amqp-content-encoding"
	headerType            = "amqp-type"
	headerAppID           = "amqp-app-id"
	headerUserID          = "amqp-user-id"
	headerPriority        = "amqp-priority"
)

func toMessage(delivery *amqp.Delivery) message.Message {
	msg := message.Message{
		ID: delivery.MessageId, Topic: delivery.RoutingKey, Body: delivery.Body,
		ContentType: delivery.ContentType, Time: delivery.Timestamp,
		Receipt: message.Receipt{Offset: int64(delivery.DeliveryTag)},
	}
	if msg.Body == nil {
		msg.Body = []byte{}
	}
	if len(delivery.Headers) > 0 {
		for _, name := range slices.Sorted(maps.Keys(delivery.Headers)) {
			msg.Headers = appendField(msg.Headers, name, delivery.Headers[name])
		}
	}
	property := func(name, value string) {
		if value != "" {
			msg.Headers = append(msg.Headers, message.Header{Name: name, Value: []byte(value)})
		}
	}
	property(headerExchange, delivery.Exchange)
	property(headerCorrelationID, delivery.CorrelationId)
	property(headerReplyTo, delivery.ReplyTo)
	property(headerContentEncoding, delivery.ContentEncoding)
	property(headerType, delivery.Type)
	property(headerAppID, delivery.AppId)
	property(headerUserID, delivery.UserId)
	if delivery.Priority > 0 {
		property(headerPriority, strconv.Itoa(int(delivery.Priority)))
	}
	return msg
}

// appendField turns a list of strings into a repeated header, and gives what
// is neither text nor bytes as JSON.
func appendField(headers []message.Header, name string, field any) []message.Header {
	var value []byte
	switch field := field.(type) {
	case string:
		value = []byte(field)
	case []byte:
		value = field
	case time.Time:
		value = field.UTC().AppendFormat(nil, time.RFC3339)
	default:
		if list, _ := field.([]any); len(list) > 0 && !slices.ContainsFunc(list, notText) {
			for _, item := range list {
				headers = appendField(headers, name, item)
			}
			return headers
		}
		var err error
		if value, err = json.Marshal(field); err != nil {
			// JSON has no NaN.
			value = fmt.Append(nil, field)
		}
	}
	return append(headers, message.Header{Name: name, Value: value})
}

func notText(field any) bool {
	_, ok := field.(string)
	return !ok
}

// toPublishing refuses what would make the broker close the connection.
func toPublishing(msg *message.Message, frameSize int) (amqp.Publishing, error) {
	publishing := amqp.Publishing{
		DeliveryMode: amqp.Persistent, Body: msg.Body, ContentType: msg.ContentType, Timestamp: msg.Time,
	}
	if len(msg.ID) <= maxName {
		publishing.MessageId = msg.ID
	}
	// All properties share one frame; this allows for the fixed ones.
	size, longest := 64+len(publishing.MessageId)+len(msg.ContentType), max(len(msg.Topic), len(msg.ContentType))
	for _, header := range msg.Headers {
		size += len(header.Name) + len(header.Value) + 11
		longest = max(longest, len(header.Name))
		if property := shortProperty(&publishing, header.Name); property != nil {
			*property, longest = string(header.Value), max(longest, len(header.Value))
		} else {
			setHeader(&publishing, header)
		}
	}
	switch {
	case longest > maxName:
		return publishing, fmt.Errorf("%w: a routing key, property or header name is longer than %d bytes", drivers.ErrRefused, maxName)
	case frameSize > 0 && size > frameSize:
		return publishing, fmt.Errorf("%w: the headers exceed its frame size of %d bytes", drivers.ErrRefused, frameSize)
	}
	return publishing, nil
}

func shortProperty(publishing *amqp.Publishing, header string) *string {
	switch header {
	case headerCorrelationID:
		return &publishing.CorrelationId
	case headerReplyTo:
		return &publishing.ReplyTo
	case headerContentEncoding:
		return &publishing.ContentEncoding
	case headerType:
		return &publishing.Type
	case headerAppID:
		return &publishing.AppId
	}
	return nil
}

func setHeader(publishing *amqp.Publishing, header message.Header) {
	value := string(header.Value)
	switch header.Name {
	case headerExchange, headerUserID, "CC", "BCC":
		// The broker sets the first two, and would route by the others.
		return
	case headerPriority:
		if priority, err := strconv.ParseUint(value, 10, 8); err == nil {
			publishing.Priority = uint8(priority)
			return
		}
	}
	if publishing.Headers == nil {
		publishing.Headers = amqp.Table{}
	}
	switch earlier := publishing.Headers[header.Name].(type) {
	case string:
		publishing.Headers[header.Name] = []any{earlier, value}
	case []any:
		publishing.Headers[header.Name] = append(earlier, value)
	default:
		publishing.Headers[header.Name] = value
	}
}
