package httphandler

import (
	"bufio"
	"errors"
	"fmt"
	"sync"

	"github.com/valyala/fasthttp"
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
	// The requests are parts, if there are any, and then out[cut:].
	parts [][]byte
	out   []byte
	cut   int
	// batches holds the bodies of batch requests.
	batches []byte
	token   string
	times   timeWriter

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

func (x *exchange) release() {
	clear(x.parts)
	x.parts, x.out, x.cut, x.batches, x.token = x.parts[:0], x.out[:0], 0, x.batches[:0], ""
	x.reader.Reset(nil)
	if cap(x.out)+cap(x.batches) <= maxKeptBuffer {
		exchanges.Put(x)
	}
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
