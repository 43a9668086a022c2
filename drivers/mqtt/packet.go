package mqtt

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"subfleet/drivers"
	"subfleet/message"
)

// maxBody is the largest length that a packet's header can state.
const maxBody = 1<<28 - 1

var errMalformed = errors.New("the broker sent a malformed packet")

// packet is one control packet, framed but not decoded. Both versions frame alike.
type packet struct {
	header byte
	body   []byte
}

func readPacket(r *bufio.Reader) (packet, error) {
	header, err := r.ReadByte()
	if err != nil {
		return packet{}, err
	}
	length, err := binary.ReadUvarint(r)
	if err != nil {
		return packet{}, err
	}
	if length > maxBody {
		return packet{}, errMalformed
	}
	body := make([]byte, length)
	_, err = io.ReadFull(r, body)
	return packet{header, body}, err
}

func (p packet) kind() byte { return p.header >> 4 }

// id returns the packet identifier of an acknowledgement, or 0, which none has.
func (p packet) id() uint16 {
	if len(p.body) < 2 {
		return 0
	}
	return binary.BigEndian.Uint16(p.body)
}

// publication is a PUBLISH packet. It shares the packet's memory, where Paho
// would copy each payload once more.
type publication struct {
	topic            []byte
	id               uint16
	qos              byte
	repeat, retained bool
	// rest is the properties, in MQTT 5, and the payload.
	rest []byte
}

func (p packet) publication() (publication, error) {
	pub := publication{qos: p.header >> 1 & 3, repeat: p.header&8 != 0, retained: p.header&1 != 0}
	if pub.qos > 2 || len(p.body) < 2 {
		return pub, errMalformed
	}
	end := 2 + int(binary.BigEndian.Uint16(p.body))
	if end > len(p.body) || pub.qos > 0 && end+2 > len(p.body) {
		return pub, errMalformed
	}
	pub.topic, pub.rest = p.body[2:end], p.body[end:]
	if pub.qos > 0 {
		pub.id, pub.rest = binary.BigEndian.Uint16(pub.rest), pub.rest[2:]
	}
	return pub, nil
}

// writeAck writes a PUBACK, PUBREC, PUBREL or PUBCOMP, whose short form is the
// same in both versions. An error stays in w until it is flushed.
func writeAck(w *bufio.Writer, kind byte, id uint16) {
	header := kind << 4
	if kind == packets.PUBREL {
		header |= 2
	}
	if w.Available() < 4 {
		_ = w.Flush()
	}
	_, _ = w.Write(append(w.AvailableBuffer(), header, 2, byte(id>>8), byte(id)))
}

// writeBare writes a PINGREQ or DISCONNECT.
func writeBare(w *bufio.Writer, kind byte) error {
	_, err := w.Write([]byte{kind << 4, 0})
	return err
}

// version is what differs between MQTT 5 and MQTT 3.1.1.
type version interface {
	writeConnect(w io.Writer, request connectRequest) error
	readConnack(p packet, request connectRequest) (connectReply, error)
	writeSubscribe(w io.Writer, id uint16, filters []string, topics *Topics) error
	// readSuback returns for each filter the QoS granted, or a code from 0x80 up.
	readSuback(p packet) ([]byte, error)
	writeUnsubscribe(w io.Writer, id uint16, filters []string) error
	// readContent sets what follows the topic in a PUBLISH.
	readContent(pub publication, into *message.Message) error
	// writePublish writes nothing if it returns drivers.ErrRefused.
	writePublish(w io.Writer, id uint16, msg *message.Message, how Publishing, limit int) error
	// resendsRetained means that every SUBSCRIBE brings the retained messages.
	resendsRetained() bool
}

// connectRequest is the content of a CONNECT.
type connectRequest struct {
	clientID           string
	clean              bool
	keepAlive          time.Duration
	username, password string
}

// connectReply is the content of a CONNACK. What the broker does not state is zero.
type connectReply struct {
	resumed        bool
	keepAlive      time.Duration
	receiveMaximum int
	packetLimit    int
	// noSharing means that the broker has no shared subscriptions.
	noSharing bool
	// shortenedExpiry is set if the broker keeps the session for less time than was asked.
	shortenedExpiry *time.Duration
}

// refusal is a CONNACK that says no.
type refusal struct {
	reason string
	// aboutClient means that it is about the client id or the credentials.
	aboutClient bool
}

func (r *refusal) Error() string { return "the broker refused the connection: " + r.reason }

// firstFailure is the lowest reason code that means a refusal.
const firstFailure = 0x80

// reason words a refusal. MQTT 5 gives a code one meaning in all packets.
func reason(code byte) string {
	text := (&packets.Disconnect{ReasonCode: code}).Reason()
	if text == "" {
		text = (&packets.Connack{ReasonCode: code}).Reason()
	}
	name, _, _ := strings.Cut(text, " - ")
	return strings.TrimSpace(fmt.Sprintf("%s (0x%02X)", name, code))
}

func tooLarge(size, limit int) error {
	return fmt.Errorf("%w: it takes %d bytes, and the limit is %d", drivers.ErrRefused, size, limit)
}
