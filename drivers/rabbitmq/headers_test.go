package rabbitmq_test

import (
	"bytes"
	"math"
	"net"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/db"
	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

// celeryConn writes the header "big" with the type L, as Python's client does.
// The Go client can only write l.
type celeryConn struct{ net.Conn }

func (c celeryConn) Write(p []byte) (int, error) {
	return c.Conn.Write(bytes.ReplaceAll(p, []byte("\x03bigl"), []byte("\x03bigL")))
}

func TestNoHeaderStopsTheQueue(t *testing.T) {
	onBothVersions(t, nil, func(t *testing.T, s *drivertest.Scene, server *servers.RabbitMQBroker) {
		conn, err := amqp.DialConfig(server.URLWithCredentials(), amqp.Config{Dial: func(network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(t.Context(), network, address)
			return celeryConn{conn}, err
		}})
		require.NoError(t, err)
		defer conn.Close()
		channel, err := conn.Channel()
		require.NoError(t, err)
		deep := amqp.Table{}
		for range 100 {
			deep = amqp.Table{"in": deep}
		}
		for i, headers := range []amqp.Table{
			{"big": int64(1 << 40), "in": amqp.Table{"big": int64(-1 << 40)}},
			{"deep": deep, "next": "read"},
			{"long": make([]any, 9000)},
			{"at": time.Unix(1769846400000, 0)},
		} {
			require.NoError(t, channel.Publish("", s.Name, false, false, amqp.Publishing{Headers: headers, Body: []byte{byte('0' + i)}}))
		}
		got := s.Subscribe().Expect(0, 4)
		assert.Equal(t, map[string][]string{"big": {"1099511627776"}, "in": {`{"big":-1099511627776}`}}, drivertest.HeaderValues(got[0]))
		assert.Equal(t, []string{"read"}, drivertest.HeaderValues(got[1])["next"])
		assert.Equal(t, []string{"1769846400000"}, drivertest.HeaderValues(got[3])["at"])
		assert.ErrorIs(t, s.TryPublish(got[1])[0], drivers.ErrRefused)
	})
}

func TestHeadersAsText(t *testing.T) {
	s, channel := scene(t, nil)
	price := amqp.Decimal{Scale: 2, Value: 1234}
	require.NoError(t, channel.Publish("", s.Name, false, false, amqp.Publishing{
		ContentEncoding: "gzip", Expiration: "600000", Timestamp: time.Unix(1769846400000, 0),
		Headers: amqp.Table{
			"price": price, "small": amqp.Decimal{Scale: 3, Value: -5}, "ratio": float32(0.1), "none": nil, "empty": []any{},
			"in": amqp.Table{"price": price, "at": time.Unix(1769846400, 0), "list": []any{int8(-1), math.MaxFloat64}},
		},
	}))
	msg := s.Subscribe().Take(1)[0]
	assert.Equal(t, "gzip", msg.ContentEncoding)
	assert.Zero(t, msg.Time, "milliseconds in place of seconds are no time")
	assert.Equal(t, map[string][]string{
		"price": {"12.34"}, "small": {"-0.005"}, "ratio": {"0.1"}, "none": {"null"}, "empty": {"[]"},
		"in":                    {`{"at":"2026-01-31T08:00:00Z","list":[-1,1.7976931348623157e+308],"price":12.34}`},
		"amqp-content-encoding": {"gzip"}, "amqp-expiration": {"600000"}, "amqp-timestamp": {"1769846400000"},
	}, drivertest.HeaderValues(msg))
}

func TestForwardingKeepsExpirationAndTypes(t *testing.T) {
	onBothVersions(t, nil, func(t *testing.T, s *drivertest.Scene, server *servers.RabbitMQBroker) {
		channel := admin(t, server)
		sent := amqp.Publishing{Expiration: "600000", ContentEncoding: "gzip", Timestamp: time.Unix(1769846400000, 0), Headers: amqp.Table{
			"text": "12", "bytes": []byte{0, 255}, "bool": true, "byte": byte(200), "short": int16(-2), "int": int32(7),
			"long": int64(1 << 60), "float": float32(0.1), "double": 0.1, "price": amqp.Decimal{Scale: 2, Value: 1234},
			"at": time.Unix(1769846400, 0), "none": nil, "one": []any{"a"}, "two": []any{"a", "b"},
			"table": amqp.Table{"mixed": []any{int32(1), "a", []byte{1}}},
		}}
		require.NoError(t, channel.Publish("", s.Name, false, false, sent))
		r := s.Subscribe()
		received := r.Take(1)
		r.Ack(received)
		r.Close(drivers.Leaving)

		deadLetter := message.Message{Headers: db.UnpackHeaders(db.PackHeaders(received[0].Headers))}
		for _, msg := range []message.Message{received[0], deadLetter} {
			s.Publish(msg)
			got, found, err := channel.Get(s.Name, true)
			require.NoError(t, err)
			require.True(t, found)
			assert.Equal(t, sent.Headers, got.Headers)
			assert.Equal(t, sent.Expiration, got.Expiration)
			assert.Equal(t, sent.ContentEncoding, got.ContentEncoding)
			assert.Equal(t, sent.Timestamp, got.Timestamp)
		}
	})
}

func TestInvalidExpirationIsSentAsAHeader(t *testing.T) {
	s, _ := scene(t, nil)
	r := s.Subscribe()
	for _, expiration := range []string{"soon", "-1", "99999999999999"} {
		s.Publish(message.Message{Headers: []message.Header{{Name: "amqp-expiration", Value: []byte(expiration)}}})
		assert.Equal(t, []string{expiration}, drivertest.HeaderValues(r.Take(1)[0])["amqp-expiration"])
	}
}
