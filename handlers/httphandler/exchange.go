package httphandler

import (
	"bufio"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"subfleet/handlers"
)

const (
	maxReplyHead = 16 << 10
	maxReplyBody = 4 << 20
	// maxDirectWrite fits into the socket buffers of the two ends. A longer
	// write can block while the server waits for us to read its replies.
	maxDirectWrite = 48 << 10
	// maxCopiedBody is where a write of its own becomes cheaper than a copy.
	maxCopiedBody = 32 << 10
	maxKeptBuffer = 4 << 20
)

// exchange is the memory for sending some requests and reading their replies.
// All subscribers share a pool of them, so an idle one holds none.
type exchange struct {
	to *destination
	// The requests are parts, if there are any, and then out[cut:].
	parts [][]byte
	out   []byte
	cut   int
	// bodies holds the bodies that are not a message's own payload.
	bodies  []byte
	scratch scratch
	token   string
	cutoff  *handlers.Cutoff
	// firstID numbers the first request, and is 0 if requests carry no id.
	firstID uint64

	// calls has a place for each request, which is nil once that is answered.
	calls    []*handlers.Call
	answered int
	// signatures has each request's webhook-signature, if requests are signed.
	// signature is that of the one that was answered last.
	signatures [][]byte
	signature  []byte

	reader *bufio.Reader
	reply  fasthttp.Response
	// clipped means that the reply's body was too long, and was not read.
	clipped bool
	// written is nil unless a goroutine writes the requests.
	written chan error
}

var exchanges = sync.Pool{New: func() any {
	return &exchange{reader: bufio.NewReaderSize(nil, maxReplyHead)}
}}

func newExchange() *exchange {
	x, _ := exchanges.Get().(*exchange)
	return x
}

func (x *exchange) release() {
	clear(x.parts)
	clear(x.calls)
	x.parts, x.out, x.cut, x.bodies = x.parts[:0], x.out[:0], 0, x.bodies[:0]
	x.to, x.token, x.firstID, x.calls, x.answered = nil, "", 0, x.calls[:0], 0
	clear(x.signatures)
	x.cutoff, x.signatures, x.signature = nil, x.signatures[:0], nil
	x.scratch.release()
	x.reader.Reset(nil)
	if cap(x.out)+cap(x.bodies)+cap(x.scratch.text) <= maxKeptBuffer {
		exchanges.Put(x)
	}
}

// add appends the request for a call. It is false if there is none, because the
// builder has rejected some of the call's messages.
func (x *exchange) add(call *handlers.Call) bool {
	r, built := x.to.requests.build(call, x.out, &x.bodies, &x.scratch)
	if !built {
		return false
	}
	if len(x.to.requests.signingKeys) > 0 {
		x.signatures = append(x.signatures, lastSignature(r.head))
	}
	if x.token != "" {
		r.head = append(append(append(r.head, "Authorization: Bearer "...), x.token...), "\r\n"...)
	}
	if x.firstID != 0 {
		r.head = append(strconv.AppendUint(append(r.head, requestIDHeader+": "...), x.firstID+uint64(len(x.calls)), 10), "\r\n"...)
	}
	x.out, x.calls = append(r.head, "\r\n"...), append(x.calls, call)
	x.addBody(r.body)
	return true
}

// deadline is the earliest of the calls that have no answer yet.
func (x *exchange) deadline() (earliest time.Time) {
	for _, call := range x.calls {
		if call != nil && (earliest.IsZero() || call.Deadline.Before(earliest)) {
			earliest = call.Deadline
		}
	}
	return earliest
}

// answer returns a call, which from now on counts as answered.
func (x *exchange) answer(index int) *handlers.Call {
	call := x.calls[index]
	x.calls[index] = nil
	x.answered++
	if len(x.signatures) > 0 {
		x.signature = x.signatures[index]
	}
	return call
}

func (x *exchange) addBody(body []byte) {
	if len(body) <= maxCopiedBody {
		x.out = append(x.out, body...)
		return
	}
	x.parts = append(x.parts, x.out[x.cut:], body)
	x.cut = len(x.out)
}

// send starts the requests on their way; finish must follow. A failed write
// shows when reading, and a reply that came before it, such as 413, still counts.
func (x *exchange) send(c *connection) {
	x.reader.Reset(c.stream)
	if len(x.parts) == 0 && len(x.out) <= maxDirectWrite {
		_, _ = c.stream.Write(x.out)
		return
	}
	if x.cut < len(x.out) {
		x.parts, x.cut = append(x.parts, x.out[x.cut:]), len(x.out)
	}
	parts, sent := x.parts, c.writeWhatFits(x.parts)
	for len(parts) > 0 && len(parts[0]) <= sent {
		parts, sent = parts[1:], sent-len(parts[0])
	}
	if len(parts) > 0 {
		x.written = make(chan error, 1)
		go func(rest [][]byte, skip int) { x.written <- writeParts(c, rest, skip) }(parts, sent)
	}
}

// writeParts leaves out skip bytes of the first part.
func writeParts(c *connection, parts [][]byte, skip int) error {
	for _, part := range parts {
		if _, err := c.stream.Write(part[skip:]); err != nil {
			return err
		}
		skip = 0
	}
	return nil
}

// errNoReply is wrapped when not one byte of a reply came.
var errNoReply = errors.New("the connection ended with no reply")

func (x *exchange) readReply() error {
	if _, err := x.reader.Peek(1); err != nil {
		return fmt.Errorf("%w: %w", errNoReply, err)
	}
	err := x.reply.ReadLimitBody(x.reader, maxReplyBody)
	if x.clipped = errors.Is(err, fasthttp.ErrBodyTooLarge); x.clipped {
		x.reply.ResetBody()
		return nil
	}
	return err
}

// isLastReply reports whether the connection is of no use after this reply.
func (x *exchange) isLastReply() bool {
	return x.clipped || x.reply.ConnectionClose() || x.reply.StatusCode() < 200
}

// finish waits for the writing to end, and reports whether c is fit for another
// exchange. A server may accept a request before it has read all of it, and
// must then get the rest; any other is cut short.
func (x *exchange) finish(c *connection, accepted bool) bool {
	if x.written != nil {
		if !accepted {
			c.close()
		}
		err := <-x.written
		if x.written = nil; err != nil || !accepted {
			return false
		}
	}
	// Bytes beyond the last reply would be taken for the next one.
	return x.reader.Buffered() == 0
}
