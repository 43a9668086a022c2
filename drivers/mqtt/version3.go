package mqtt

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"subfleet/message"
)

// version3 is MQTT 3.1.1.
type version3 struct{}

func (version3) resendsRetained() bool { return true }

func (version3) writeConnect(w io.Writer, request connectRequest) error {
	return (&packets.ConnectPacket{
		FixedHeader:      packets.FixedHeader{MessageType: packets.Connect},
		ProtocolName:     "MQTT",
		ProtocolVersion:  4,
		ClientIdentifier: request.clientID,
		CleanSession:     request.clean,
		Keepalive:        uint16(request.keepAlive / time.Second),
		// This version allows no password without a user name, but an empty name.
		UsernameFlag: request.username != "" || request.password != "",
		Username:     request.username,
		PasswordFlag: request.password != "",
		Password:     []byte(request.password),
	}).Write(w)
}

func (version3) readConnack(p packet, _ connectRequest) (connectReply, error) {
	var connack packets.ConnackPacket
	if connack.Unpack(bytes.NewReader(p.body)) != nil {
		return connectReply{}, errMalformed
	}
	if code := connack.ReturnCode; code != packets.Accepted {
		return connectReply{}, &refusal{
			reason:      fmt.Sprintf("%v (0x%02X)", packets.ConnErrors[code], code),
			aboutClient: code != packets.ErrRefusedServerUnavailable,
		}
	}
	return connectReply{resumed: connack.SessionPresent}, nil
}

func (version3) writeSubscribe(w io.Writer, id uint16, filters []string, topics *Topics) error {
	return (&packets.SubscribePacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Subscribe, Qos: 1},
		MessageID:   id,
		Topics:      filters,
		Qoss:        slices.Repeat([]byte{byte(topics.QoS)}, len(filters)),
	}).Write(w)
}

func (version3) readSuback(p packet) ([]byte, error) {
	var suback packets.SubackPacket
	err := suback.Unpack(bytes.NewReader(p.body))
	return suback.ReturnCodes, err
}

func (version3) writeUnsubscribe(w io.Writer, id uint16, filters []string) error {
	return (&packets.UnsubscribePacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Unsubscribe, Qos: 1},
		MessageID:   id,
		Topics:      filters,
	}).Write(w)
}

func (version3) readContent(pub publication, into *message.Message) error {
	into.Body = pub.rest
	return nil
}

func (version3) writePublish(w io.Writer, id uint16, msg *message.Message, how Publishing, limit int) error {
	if size := publishOverhead + len(msg.Topic) + len(msg.Body); size > limit {
		return tooLarge(size, limit)
	}
	return (&packets.PublishPacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Publish, Qos: byte(how.QoS), Retain: how.Retain},
		MessageID:   id,
		TopicName:   msg.Topic,
		Payload:     msg.Body,
	}).Write(w)
}

// publishOverhead is the longest fixed header, the topic's length and the packet identifier.
const publishOverhead = 5 + 2 + 2
