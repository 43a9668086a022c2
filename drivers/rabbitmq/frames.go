package rabbitmq

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"subfleet/message"
)

// A frame is its type, its channel and the size of its payload, then the
// payload and one closing byte.
const (
	frameHeadSize = 1 + 2 + 4
	frameEnd      = 0xCE

	methodFrame     = 1
	propertiesFrame = 2
	bodyFrame       = 3

	// basicDeliver is the class and the method that begin a delivery.
	basicDeliver = "\x00\x3c\x00\x3c"
	// maxMessageSize is above the highest max_message_size of any RabbitMQ.
	maxMessageSize = 1 << 30
)

var errMalformed = errors.New("the broker sent a malformed delivery")

// frameReader takes deliveries out of what the broker sends, and leaves all
// other frames for the client library to read.
//
// The library is not given deliveries for two reasons. It closes the connection
// over headers that RabbitMQ accepts, such as a 64-bit integer from Python, so
// one such message would stop its queue for good. And it buffers all that it
// reads, while AMQP's prefetch limits only the number of messages.
type frameReader struct {
	source *bufio.Reader
	// deliver may block, which holds the broker back.
	deliver  func(message.Message)
	patterns patternWatch
	// forLibrary is what is left of the frame that the library is reading.
	forLibrary int

	// A delivery is a method frame, a properties frame and any number of body
	// frames. awaited is the type of the next one, or 0 between deliveries.
	awaited  byte
	channel  uint16
	delivery delivery
}

func (r *frameReader) Read(p []byte) (int, error) {
	for r.forLibrary == 0 {
		if err := r.nextFrame(); err != nil {
			return 0, err
		}
	}
	n, err := r.source.Read(p[:min(len(p), r.forLibrary)])
	r.forLibrary -= n
	return n, err
}

func (r *frameReader) nextFrame() error {
	head, err := r.source.Peek(frameHeadSize)
	if err != nil {
		return err
	}
	kind, channel, size := head[0], binary.BigEndian.Uint16(head[1:]), int(binary.BigEndian.Uint32(head[3:]))
	ours := r.awaited != 0 && kind == r.awaited && channel == r.channel
	if kind == methodFrame && size >= len(basicDeliver) {
		if head, err = r.source.Peek(frameHeadSize + len(basicDeliver)); err != nil {
			return err
		}
		ours = string(head[frameHeadSize:]) == basicDeliver
	}
	switch {
	case !ours:
		r.forLibrary = frameHeadSize + size + 1
		return nil
	case size > maxMessageSize, kind == methodFrame && r.awaited != 0:
		return errMalformed
	}
	r.channel = channel
	return r.readDeliveryFrame(kind, size)
}

func (r *frameReader) readDeliveryFrame(kind byte, size int) error {
	d := &r.delivery
	var payload []byte
	switch {
	case kind != bodyFrame:
		payload = make([]byte, size)
	case size > cap(d.Body)-len(d.Body):
		return errMalformed
	default:
		d.Body = d.Body[:len(d.Body)+size]
		payload = d.Body[len(d.Body)-size:]
	}
	err := r.readPayload(payload)
	switch {
	case err != nil:
		return err
	case kind == methodFrame:
		r.awaited = propertiesFrame
		return d.readMethod(payload)
	case kind == propertiesFrame:
		r.awaited = bodyFrame
		err = d.readProperties(payload)
	}
	if err == nil && len(d.Body) == cap(d.Body) {
		r.patterns.observe(d.exchange, d.Topic)
		msg := d.Message
		r.awaited, *d = 0, delivery{}
		r.deliver(msg)
	}
	return err
}

func (r *frameReader) readPayload(into []byte) error {
	if _, err := r.source.Discard(frameHeadSize); err != nil {
		return err
	}
	if _, err := io.ReadFull(r.source, into); err != nil {
		return err
	}
	end, err := r.source.ReadByte()
	if err == nil && end != frameEnd {
		return errMalformed
	}
	return err
}

// cursor reads AMQP's numbers and strings from the front of a payload. Past the
// end it returns zeros, so that its user checks only once.
type cursor struct {
	rest      []byte
	truncated bool
}

func (c *cursor) take(size uint64) []byte {
	if size > uint64(len(c.rest)) {
		c.rest, c.truncated = nil, true
		return nil
	}
	taken := c.rest[:size:size]
	c.rest = c.rest[size:]
	return taken
}

func (c *cursor) number(size uint64) (number uint64) {
	for _, b := range c.take(size) {
		number = number<<8 | uint64(b)
	}
	return number
}

func (c *cursor) shortString() []byte { return c.take(c.number(1)) }
func (c *cursor) longString() []byte  { return c.take(c.number(4)) }
