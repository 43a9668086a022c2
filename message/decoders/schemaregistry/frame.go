package schemaregistry

import (
	"encoding/binary"
	"errors"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"subfleet/message"
)

// ID names a schema, by a number or by a GUID.
type ID struct {
	number uint32
	guid   uuid.UUID
	isGUID bool
}

func (id ID) String() string {
	if id.isGUID {
		return id.guid.String()
	}
	return strconv.FormatUint(uint64(id.number), 10)
}

// Frame is a body or a key as Confluent's serializers write it.
type Frame struct {
	ID ID
	// Indexes is the path of a Protobuf message in its file.
	Indexes []int
	Value   []byte
}

const (
	numberSize = 1 + 4
	guidSize   = 1 + 16
)

// LooksFramed reports whether data begins as it does with a schema id of a usual size.
func LooksFramed(data []byte) bool { return len(data) >= numberSize && data[0] == 0 && data[1] == 0 }

// ReadFrame finds the schema's id in its header or, without one, before the value.
func ReadFrame(data []byte, headers []message.Header, isKey, hasIndexes bool) (frame Frame, err error) {
	name := "__value_schema_id"
	if isKey {
		name = "__key_schema_id"
	}
	for _, header := range slices.Backward(headers) {
		if header.Name == name {
			if frame, err = readID(header.Value, hasIndexes); errors.Is(err, errNoID) {
				err = errors.New("the header " + name + " holds no schema id")
			}
			frame.Value = data
			return frame, err
		}
	}
	return readID(data, hasIndexes)
}

var errNoID = errors.New("it does not begin with a zero byte and a schema id, and no header has one")

func readID(data []byte, hasIndexes bool) (frame Frame, err error) {
	switch {
	case len(data) >= numberSize && data[0] == 0:
		frame = Frame{ID: ID{number: binary.BigEndian.Uint32(data[1:])}, Value: data[numberSize:]}
	case len(data) >= guidSize && data[0] == 1:
		frame = Frame{ID: ID{guid: uuid.UUID(data[1:guidSize]), isGUID: true}, Value: data[guidSize:]}
	default:
		return frame, errNoID
	}
	if hasIndexes {
		frame.Indexes, frame.Value, err = readIndexes(frame.Value)
	}
	return frame, err
}

// firstMessage is what an empty list of indexes stands for.
var firstMessage = []int{0}

// maxIndexes is above the deepest nesting that protoc allows.
const maxIndexes = 100

func readIndexes(data []byte) (indexes []int, rest []byte, err error) {
	if len(data) > 0 && data[0] == 0 {
		return firstMessage, data[1:], nil
	}
	// The numbers are zigzag-encoded, which doubles them. Before version 1.8 the
	// Python and .NET serializers left that out, which shows in an odd count.
	shift := 1
	if len(data) > 0 && data[0]%2 == 1 {
		shift = 0
	}
	next := func() int {
		n, size := binary.Uvarint(data)
		if size <= 0 || n > 1<<31 || n>>shift<<shift != n {
			return -1
		}
		data = data[size:]
		return int(n >> shift)
	}
	if count := next(); count <= maxIndexes {
		for range count {
			indexes = append(indexes, next())
		}
	}
	if len(indexes) == 0 || slices.Contains(indexes, -1) {
		return nil, nil, errors.New("no message indexes follow the schema id")
	}
	return indexes, data, nil
}
