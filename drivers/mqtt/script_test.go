package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
)

// script plays a broker by hand, for what Mosquitto never does.
type script struct {
	t        *testing.T
	conn     net.Conn
	reader   *bufio.Reader
	five     bool
	connect  packet
	consumer drivers.Consumer
	outcome  chan error
}

// newScript returns when the driver's SUBSCRIBE to the topic t has been read.
func newScript(t *testing.T, factory drivers.Factory, settings object) *script {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	settings["topics"] = []string{"t"}
	config := factory.NewConfig()
	require.NoError(t, drivertest.Decode(object{
		"brokerConnection": object{"urls": []string{"mqtt://" + listener.Addr().String()}, "keepAlive": "1h"},
		"subscribeTopic":   settings,
	}, config))
	s := &script{t: t, five: factory.ID == Factory5.ID, outcome: make(chan error, 1)}
	go func() {
		var err error
		s.consumer, err = config.Subscribe(t.Context(), drivers.Subscription{
			Env:        drivers.Env{Dial: new(net.Dialer).DialContext, Log: slog.New(slog.DiscardHandler)},
			Subscriber: "s", Replicas: 1, Window: 16, BufferBytes: 1 << 20, Notes: new(drivertest.Notes),
		})
		s.outcome <- err
	}()
	s.conn, err = listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.conn.Close() })
	require.NoError(t, s.conn.SetDeadline(time.Now().Add(drivertest.Patience)))
	s.reader = bufio.NewReader(s.conn)
	s.connect = s.expect(packets.CONNECT)
	s.say(packets.CONNACK<<4, []byte{0, 0})
	s.expect(packets.SUBSCRIBE)
	return s
}

// say sends a packet, with empty properties after head in MQTT 5.
func (s *script) say(header byte, head []byte, tail ...byte) {
	if s.five && head != nil {
		head = append(head, 0)
	}
	_, err := s.conn.Write(append(append([]byte{header, byte(len(head) + len(tail))}, head...), tail...))
	require.NoError(s.t, err)
}

func (s *script) expect(kind byte) packet {
	s.t.Helper()
	p, err := readPacket(s.reader)
	require.NoError(s.t, err)
	require.Equal(s.t, kind, p.kind())
	return p
}

func (s *script) grant() {
	s.say(packets.SUBACK<<4, []byte{0, 1}, 1)
	s.expect(packets.PINGREQ)
	s.say(packets.PINGRESP<<4, nil)
	require.NoError(s.t, <-s.outcome)
	s.t.Cleanup(func() { _ = s.consumer.Close(s.t.Context(), drivers.Leaving) })
}

func (s *script) receive() (message.Message, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), drivertest.Patience)
	defer cancel()
	into := make([]message.Message, 1)
	_, err := s.consumer.Receive(ctx, into)
	return into[0], err
}

func TestRefusedSubscription(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		for granted, want := range map[byte]string{0x80: `refused the subscription to "t"`, 0: "only QoS 0"} {
			s := newScript(t, h.Factory, object{})
			s.say(packets.SUBACK<<4, []byte{0, 1}, granted)
			err := <-s.outcome
			require.ErrorContains(t, err, want)
			code, fatal := drivers.Classify(err)
			assert.Equal(t, codeSubscribe, code)
			assert.False(t, fatal)
		}
	})
}

func TestAcknowledgementsKeepTheOrderOfArrival(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		const qos1, qos2, repeat = packets.PUBLISH<<4 | 2, packets.PUBLISH<<4 | 4, 8
		s := newScript(t, h.Factory, object{})
		s.grant()
		s.say(qos2, []byte{0, 1, 't', 0, 9}, 'a')
		s.say(qos2|repeat, []byte{0, 1, 't', 0, 9}, 'a')
		s.say(qos1, []byte{0, 1, 't', 0, 3}, 'b')
		var acks drivers.Acks
		for _, want := range []string{"a", "b"} {
			msg, err := s.receive()
			require.NoError(t, err)
			require.Equal(t, want, string(msg.Body), "a message that is held comes once")
			acks.Prefix = append(acks.Prefix, msg.Receipt)
		}
		// The answer to this shows that nothing was acknowledged before it.
		s.say(packets.PUBREL<<4|2, nil, 0, 77)
		assert.EqualValues(t, 77, s.expect(packets.PUBCOMP).id())

		require.NoError(t, s.consumer.Settle(t.Context(), acks))
		assert.EqualValues(t, 9, s.expect(packets.PUBREC).id())
		assert.EqualValues(t, 3, s.expect(packets.PUBACK).id())
	})
}

func TestRewrittenTopicsAreDelivered(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := newScript(t, h.Factory, object{})
		s.grant()
		s.say(packets.PUBLISH<<4|2, []byte{0, 1, 'u', 0, 1})
		msg, err := s.receive()
		require.NoError(t, err)
		assert.Equal(t, "u", msg.Topic)
	})
}

func TestUnreadablePropertiesDoNotStopTheSession(t *testing.T) {
	t.Parallel()
	const unknownProperty = 0x7F
	s := newScript(t, Factory5, object{})
	s.grant()
	s.say(packets.PUBLISH<<4|2, nil, 0, 1, 't', 0, 1, 2, unknownProperty, 9, 'x')
	msg, err := s.receive()
	require.NoError(t, err)
	assert.Equal(t, "x", string(msg.Body))
	assert.Equal(t, map[string][]string{"mqtt-unreadable-properties": {"\x7f\x09"}}, drivertest.HeaderValues(msg))
}

func TestConnectStatesExpiryAndWindow(t *testing.T) {
	t.Parallel()
	stated := func(settings object) (uint32, uint16) {
		s := newScript(t, Factory5, settings)
		s.grant()
		connect := packets.Connect{Properties: &packets.Properties{}}
		require.NoError(t, connect.Unpack(bytes.NewBuffer(s.connect.body)))
		return *connect.Properties.SessionExpiryInterval, *connect.Properties.ReceiveMaximum
	}
	expiry, window := stated(object{})
	assert.EqualValues(t, 0xFFFFFFFF, expiry)
	assert.EqualValues(t, 32768, window)
	expiry, window = stated(object{"sessionExpiry": "1h", "receiveMaximum": 7})
	assert.EqualValues(t, 3600, expiry)
	assert.EqualValues(t, 7, window)
}

func FuzzPublication(f *testing.F) {
	f.Add([]byte{0x32, 7, 0, 1, 't', 0, 1, 0, 'x'})
	f.Add([]byte{0x30, 9, 0, 1, 't', 4, 3, 0, 1, 'j', 'x'})
	f.Add([]byte{0x34, 3, 0, 1, 't'})
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := readPacket(bufio.NewReader(bytes.NewReader(data)))
		if err != nil {
			return
		}
		pub, err := p.publication()
		var msg message.Message
		if err == nil && (version5{}).readContent(pub, &msg) == nil {
			require.NotNil(t, msg.Body)
			require.True(t, bytes.HasSuffix(p.body, msg.Body))
		}
	})
}
