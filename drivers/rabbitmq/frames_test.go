package rabbitmq

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"log/slog"
	"math"
	"net"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"subfleet/drivers"
	"subfleet/message"
)

func frame(kind byte, channel uint16, payload []byte) []byte {
	head := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16([]byte{kind}, channel), uint32(len(payload)))
	return slices.Concat(head, payload, []byte{frameEnd})
}

// deliveryFrames is a delivery on channel 1 with the tag 7 and the routing key k.
func deliveryFrames(table, body []byte, frameSize int) [][]byte {
	properties := binary.BigEndian.AppendUint64([]byte{0, 60, 0, 0}, uint64(len(body)))
	properties = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(properties, hasHeaders), uint32(len(table)))
	frames := [][]byte{
		frame(methodFrame, 1, []byte(basicDeliver+"\x01c\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x01k")),
		frame(propertiesFrame, 1, append(properties, table...)),
	}
	for part := range slices.Chunk(body, frameSize) {
		frames = append(frames, frame(bodyFrame, 1, part))
	}
	return frames
}

func split(stream []byte) (messages []message.Message, forLibrary []byte, err error) {
	forLibrary, err = io.ReadAll(&frameReader{
		source:  bufio.NewReader(iotest.HalfReader(bytes.NewReader(stream))),
		deliver: func(msg message.Message) { messages = append(messages, msg) },
	})
	return messages, forLibrary, err
}

func TestDeliveriesAreTakenOutAndAllElseIsLeft(t *testing.T) {
	others := [][]byte{frame(8, 0, nil), frame(methodFrame, 2, []byte{0, 50, 0, 11}), frame(bodyFrame, 2, []byte(basicDeliver))}
	rapid.Check(t, func(t *rapid.T) {
		bodies := rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "bodies")
		var stream, rest []byte
		for _, body := range bodies {
			for _, part := range deliveryFrames(nil, body, rapid.IntRange(1, 20).Draw(t, "frame size")) {
				between := slices.Concat(rapid.SliceOfN(rapid.SampledFrom(others), 0, 2).Draw(t, "between")...)
				stream, rest = slices.Concat(stream, between, part), append(rest, between...)
			}
		}
		messages, forLibrary, err := split(stream)
		require.NoError(t, err)
		require.Equal(t, string(rest), string(forLibrary))
		require.Len(t, messages, len(bodies))
		for i, msg := range messages {
			require.Equal(t, message.Message{Topic: "k", Body: bodies[i], Receipt: message.Receipt{Offset: 7}}, msg)
		}
	})
}

func FuzzAnyHeadersAreDelivered(f *testing.F) {
	f.Add([]byte("\x01aL\x00\x00\x01\x00\x00\x00\x00\x00\x01bD\x02\x00\x00\x04\xd2"))
	f.Add([]byte("\x01aA\x00\x00\x00\x06S\x00\x00\x00\x01x\x01bF\x00\x00\x00\x03\x01cV"))
	f.Add([]byte("\x01a?\x01bF\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, table []byte) {
		messages, _, err := split(slices.Concat(deliveryFrames(table, []byte("body"), 3)...))
		require.NoError(t, err)
		require.Len(t, messages, 1)
		require.Equal(t, "body", string(messages[0].Body))
		if publishing, err := toPublishing(&messages[0], 0); err == nil {
			require.NoError(t, publishing.Headers.Validate())
		}
	})
}

func TestValuesThatJSONLacks(t *testing.T) {
	assert.Equal(t, "NaN", string(toText(math.NaN())))
	assert.JSONEq(t, `{"low":"-Infinity","high":"Infinity","latin1":"6Q=="}`,
		string(toText(amqp.Table{"low": math.Inf(-1), "high": float32(math.Inf(1)), "latin1": "\xe9"})))
}

func TestPanicEndsOnlyTheConnection(t *testing.T) {
	client, broker := net.Pipe()
	defer client.Close()
	go func() { _, _ = broker.Write(slices.Concat(deliveryFrames(nil, nil, 1)...)) }()
	s := newSocket(client, slog.New(slog.DiscardHandler), time.Minute, func(message.Message) { panic("out of step") })
	_, err := s.Read(make([]byte, 1))
	assert.ErrorIs(t, err, drivers.ErrPanic)
}
