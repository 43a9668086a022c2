package mqtt

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/eclipse/paho.golang/packets"

	"subfleet/drivers"
	"subfleet/message"
)

// The headers that stand for a message's flags and properties.
const (
	headerRetained        = "mqtt-retained"
	headerResponseTopic   = "mqtt-response-topic"
	headerCorrelationData = "mqtt-correlation-data"
	headerPayloadFormat   = "mqtt-payload-format"
	headerMessageExpiry   = "mqtt-message-expiry"
	headerUnreadable      = "mqtt-unreadable-properties"
)

// version5 is MQTT 5.
type version5 struct {
	sessionExpiry  uint32
	receiveMaximum uint16
}

func (version5) resendsRetained() bool { return false }

func (v version5) writeConnect(w io.Writer, request connectRequest) error {
	// It states no maximum packet size: the broker would drop larger messages in silence.
	var properties packets.Properties
	if !request.clean {
		properties.SessionExpiryInterval = &v.sessionExpiry
	}
	if v.receiveMaximum > 0 {
		properties.ReceiveMaximum = &v.receiveMaximum
	}
	_, err := (&packets.Connect{
		ProtocolName:    "MQTT",
		ProtocolVersion: 5,
		ClientID:        request.clientID,
		CleanStart:      request.clean,
		KeepAlive:       uint16(request.keepAlive / time.Second),
		UsernameFlag:    request.username != "",
		Username:        request.username,
		PasswordFlag:    request.password != "",
		Password:        []byte(request.password),
		Properties:      &properties,
	}).WriteTo(w)
	return err
}

func (v version5) readConnack(p packet, request connectRequest) (connectReply, error) {
	const unacceptableVersion = 1 // as MQTT 3.1.1 says it
	var properties packets.Properties
	connack := packets.Connack{Properties: &properties}
	err := connack.Unpack(bytes.NewBuffer(p.body))
	switch code := connack.ReasonCode; {
	case code == unacceptableVersion, code == packets.ConnackUnsupportedProtocolVersion:
		return connectReply{}, fmt.Errorf("the broker does not speak MQTT 5 (0x%02X); use the factory mqtt3", code)
	case code != packets.ConnackSuccess:
		return connectReply{}, &refusal{
			reason:      reason(code),
			aboutClient: code >= packets.ConnackInvalidClientID && code <= packets.ConnackNotAuthorized,
		}
	case err != nil:
		return connectReply{}, errMalformed
	}
	reply := connectReply{
		resumed:        connack.SessionPresent,
		keepAlive:      time.Duration(stated(properties.ServerKeepAlive)) * time.Second,
		receiveMaximum: stated(properties.ReceiveMaximum),
		packetLimit:    stated(properties.MaximumPacketSize),
		noSharing:      properties.SharedSubAvailable != nil && *properties.SharedSubAvailable == 0,
	}
	if granted := properties.SessionExpiryInterval; !request.clean && granted != nil && *granted < v.sessionExpiry {
		reply.shortenedExpiry = new(time.Duration(*granted) * time.Second)
	}
	return reply, nil
}

func stated[N uint16 | uint32](property *N) int {
	if property == nil {
		return 0
	}
	return int(*property)
}

var retainHandling = map[string]byte{
	retainedFirst:  packets.RetainSendOnSubscribeIfNew,
	retainedAlways: packets.RetainSendOnSubscribe,
	retainedNever:  packets.RetainDoNotSend,
}

func (version5) writeSubscribe(w io.Writer, id uint16, filters []string, topics *Topics) error {
	subscribe := packets.Subscribe{PacketID: id}
	for _, filter := range filters {
		subscribe.Subscriptions = append(subscribe.Subscriptions,
			packets.SubOptions{Topic: filter, QoS: byte(topics.QoS), RetainHandling: retainHandling[topics.Retained]})
	}
	_, err := subscribe.WriteTo(w)
	return err
}

func (version5) readSuback(p packet) ([]byte, error) {
	suback := packets.Suback{Properties: &packets.Properties{}}
	err := suback.Unpack(bytes.NewBuffer(p.body))
	return suback.Reasons, err
}

func (version5) writeUnsubscribe(w io.Writer, id uint16, filters []string) error {
	_, err := (&packets.Unsubscribe{PacketID: id, Topics: filters}).WriteTo(w)
	return err
}

func (version5) readContent(pub publication, into *message.Message) error {
	if len(pub.rest) > 0 && pub.rest[0] == 0 {
		into.Body = pub.rest[1:]
		return nil
	}
	length, prefix := binary.Uvarint(pub.rest)
	if prefix <= 0 || length > uint64(len(pub.rest)-prefix) {
		return errMalformed
	}
	end := prefix + int(length)
	encoded := pub.rest[:end:end]
	into.Body = pub.rest[end:]
	var properties packets.Properties
	// A broker may pass on what a publisher wrote unchecked. Failing here would
	// stop the session for good, as the same message would come first again.
	if readable := properties.Unpack(bytes.NewBuffer(encoded), packets.PUBLISH) == nil; !readable {
		into.Headers = []message.Header{{Name: headerUnreadable, Value: encoded[prefix:]}}
		return nil
	}
	into.ContentType = properties.ContentType
	add := func(name string, value []byte) {
		into.Headers = append(into.Headers, message.Header{Name: name, Value: value})
	}
	for _, user := range properties.User {
		add(user.Key, []byte(user.Value))
	}
	if properties.ResponseTopic != "" {
		add(headerResponseTopic, []byte(properties.ResponseTopic))
	}
	if properties.CorrelationData != nil {
		add(headerCorrelationData, properties.CorrelationData)
	}
	if format := properties.PayloadFormat; format != nil && *format == 1 {
		add(headerPayloadFormat, []byte("utf-8"))
	}
	if expiry := properties.MessageExpiry; expiry != nil {
		add(headerMessageExpiry, strconv.AppendUint(nil, uint64(*expiry), 10))
	}
	return nil
}

func (version5) writePublish(w io.Writer, id uint16, msg *message.Message, how Publishing, limit int) error {
	if err := checkText(msg.ContentType); err != nil {
		return fmt.Errorf("%w: its content type %w", drivers.ErrRefused, err)
	}
	properties := packets.Properties{ContentType: msg.ContentType}
	for _, header := range msg.Headers {
		if err := setProperty(&properties, header, msg.Body); err != nil {
			return fmt.Errorf("%w: its header %.100q %w", drivers.ErrRefused, header.Name, err)
		}
	}
	publish := packets.Publish{
		PacketID: id, QoS: byte(how.QoS), Retain: how.Retain,
		Topic: msg.Topic, Properties: &properties, Payload: msg.Body,
	}
	// Measuring a packet exactly means encoding it twice, so do that only near the
	// limit. No property takes more than 5 bytes beside its text.
	if publishOverhead+4+msg.Size()+len(msg.ContentType)+5*(len(msg.Headers)+1) > limit {
		size, err := publish.WriteTo(io.Discard)
		if err != nil || int(size) > limit {
			return tooLarge(max(int(size), msg.Size()), limit)
		}
	}
	_, err := publish.WriteTo(w)
	return err
}

// setProperty is the reverse of what readContent does with properties.
func setProperty(properties *packets.Properties, header message.Header, body []byte) error {
	value := string(header.Value)
	switch header.Name {
	case headerRetained, headerUnreadable:
		// These described the delivery, not the message.
		return nil
	case headerResponseTopic:
		properties.ResponseTopic = value
		return checkTopic(value)
	case headerCorrelationData:
		if properties.CorrelationData = header.Value; len(value) > math.MaxUint16 {
			return errTooLong
		}
		return nil
	case headerPayloadFormat:
		if value == "utf-8" && utf8.Valid(body) {
			properties.PayloadFormat = new(byte(1))
			return nil
		}
	case headerMessageExpiry:
		if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
			properties.MessageExpiry = new(uint32(seconds))
			return nil
		}
	}
	properties.User = append(properties.User, packets.User{Key: header.Name, Value: value})
	return cmp.Or(checkText(header.Name), checkText(value))
}
