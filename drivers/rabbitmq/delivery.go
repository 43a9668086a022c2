package rabbitmq

import (
	"slices"
	"strconv"
	"time"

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
	headerExpiration      = "amqp-expiration"
	// headerTimestamp holds a timestamp that is no time in seconds.
	headerTimestamp = "amqp-timestamp"
)

// headerDeliveryCount is what a quorum queue compares with its delivery limit.
const headerDeliveryCount = "x-delivery-count"

// The flags that say which properties a message has. The properties follow in this order.
const (
	hasContentType = 1 << (15 - iota)
	hasContentEncoding
	hasHeaders
	hasDeliveryMode
	hasPriority
	hasCorrelationID
	hasReplyTo
	hasExpiration
	hasMessageID
	hasTimestamp
	hasType
	hasUserID
	hasAppID
)

// delivery is a message whose frames are still arriving.
type delivery struct {
	message.Message
	exchange    []byte
	redelivered bool
}

func (d *delivery) readMethod(payload []byte) error {
	c := cursor{rest: payload[len(basicDeliver):]}
	c.shortString() // The consumer's tag.
	d.Receipt.Offset = int64(c.number(8))
	d.redelivered = c.number(1)&1 != 0
	d.exchange, d.Topic = c.shortString(), string(c.shortString())
	if c.truncated {
		return errMalformed
	}
	return nil
}

// readProperties also gives Body the capacity that the body frames must fill.
// It never fails over the properties themselves, since a publisher wrote those.
func (d *delivery) readProperties(payload []byte) error {
	c := cursor{rest: payload}
	c.take(4) // The class, and a field that is not used.
	size, flags := c.number(8), c.number(2)
	if c.truncated || size > maxMessageSize {
		return errMalformed
	}
	d.Body = make([]byte, 0, size)
	text := func(flag uint64) []byte {
		if flags&flag == 0 {
			return nil
		}
		return c.shortString()
	}
	number := func(flag, size uint64) uint64 {
		if flags&flag == 0 {
			return 0
		}
		return c.number(size)
	}

	d.ContentType = string(text(hasContentType))
	encoding := text(hasContentEncoding)
	d.ContentEncoding = string(encoding)
	if flags&hasHeaders != 0 {
		d.Headers = readHeaders(c.longString())
		d.countReturns()
	}
	d.addHeader(headerExchange, d.exchange)
	d.addHeader(headerContentEncoding, encoding)
	number(hasDeliveryMode, 1)
	if priority := number(hasPriority, 1); priority > 0 {
		d.addHeader(headerPriority, strconv.AppendUint(nil, priority, 10))
	}
	d.addHeader(headerCorrelationID, text(hasCorrelationID))
	d.addHeader(headerReplyTo, text(hasReplyTo))
	d.addHeader(headerExpiration, text(hasExpiration))
	d.ID = string(text(hasMessageID))
	if seconds := number(hasTimestamp, 8); seconds > lastSecond {
		d.addHeader(headerTimestamp, strconv.AppendUint(nil, seconds, 10))
	} else if flags&hasTimestamp != 0 {
		d.Time = time.Unix(int64(seconds), 0)
	}
	d.addHeader(headerType, text(hasType))
	d.addHeader(headerUserID, text(hasUserID))
	d.addHeader(headerAppID, text(hasAppID))
	return nil
}

func (d *delivery) addHeader(name string, value []byte) {
	if len(value) > 0 {
		d.Headers = append(d.Headers, message.Header{Name: name, Value: value})
	}
}

// countReturns ignores the header on a first delivery, where a publisher has set it.
func (d *delivery) countReturns() {
	if !d.redelivered {
		return
	}
	if i := slices.IndexFunc(d.Headers, func(header message.Header) bool { return header.Name == headerDeliveryCount }); i >= 0 {
		count, _ := strconv.ParseUint(string(d.Headers[i].Value), 10, 31)
		d.Receipt.Returns = int32(count)
	}
}
