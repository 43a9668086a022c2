package rabbitmq_test

import (
	"context"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

func TestDeletedQueue(t *testing.T) {
	s, channel := scene(t, nil)
	r := s.Subscribe()
	_, err := channel.QueueDelete(s.Name, false, false, false)
	require.NoError(t, err)
	drivertest.RequireRetried(t, r.Failure(), -504, s.Name)
	r.Close(drivers.Moving)
	r = s.Subscribe()
	s.Send(0, 1)
	r.Expect(0, 1)
}

func TestLostConnection(t *testing.T) {
	s, _ := scene(t, nil)
	w := s.Worker()
	r := w.Subscribe()
	w.Network.Cut()
	drivertest.RequireRetried(t, r.Failure(), -503, "was lost")
}

func TestOrderNeedsTheQueueAlone(t *testing.T) {
	s, channel := scene(t, quorum)
	_, err := channel.Consume(s.Name, "", false, false, false, false, nil)
	require.NoError(t, err)
	w := s.Worker()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	_, err = w.Config().Subscribe(ctx, w.Subscription)
	drivertest.RequireRetried(t, err, -406, "delivery.ordering")
	w.Subscription.Ordered = false
	w.Subscribe()
}

func TestOrderKeepsLaterConsumersOut(t *testing.T) {
	s, channel := scene(t, nil)
	s.Subscribe()
	_, err := channel.Consume(s.Name, "", false, false, false, false, nil)
	assert.ErrorContains(t, err, "exclusive")
}

func TestSingleActiveConsumerQueue(t *testing.T) {
	s, _ := scene(t, amqp.Table{"x-single-active-consumer": true})
	s.Send(0, 3)
	s.Subscribe().Expect(0, 3)
}

func TestUnroutedMessagesAreNotConfirmed(t *testing.T) {
	s, _ := scene(t, nil)
	// More than the library would keep, were they not taken from it.
	messages := drivertest.Numbered(0, 700)
	for i := range 699 {
		messages[i].Topic = "nowhere"
	}
	errs := s.TryPublish(messages...)
	for _, err := range errs[:699] {
		require.ErrorContains(t, err, "no queue takes")
	}
	require.NoError(t, errs[699])
}

func TestFullQueueIsNotConfirmed(t *testing.T) {
	s, _ := scene(t, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	s.Send(0, 1)
	assert.ErrorContains(t, s.TryPublish(message.Message{})[0], "may be full")
}

func TestRefusedMessagesSpareTheRest(t *testing.T) {
	s, _ := scene(t, nil)
	errs := s.TryPublish(
		message.Message{Topic: strings.Repeat("k", 256)},
		message.Message{Headers: []message.Header{{Name: "big", Value: make([]byte, 200<<10)}}},
		message.Message{Body: []byte("0"), Headers: []message.Header{{Name: "CC", Value: []byte("elsewhere")}}},
	)
	require.ErrorIs(t, errs[0], drivers.ErrRefused)
	require.ErrorIs(t, errs[1], drivers.ErrRefused)
	require.NoError(t, errs[2])
	s.Subscribe().Expect(0, 1)
}

func TestTightLimits(t *testing.T) {
	t.Parallel()
	const consumerTimeout = 4 * time.Second
	server := servers.NewRabbitMQ(t, "consumer_timeout = 4000",
		"max_message_size = 2000000", "ssl_options.fail_if_no_peer_cert = false")
	server.Control(t, "eval", "application:set_env(rabbit, channel_tick_interval, 500).")
	run := func(name string, arguments amqp.Table, need drivertest.Need, test func(*testing.T, *drivertest.Scene)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, harness(server, arguments).Scene(t, need))
		})
	}

	run("MessagesTimeOutWithoutTheSetting", nil, drivertest.Plain, func(t *testing.T, s *drivertest.Scene) {
		s.Send(0, 1)
		drivertest.RequireRetried(t, s.Subscribe().Failure(), -503, "timed out")
	})

	for kind, arguments := range map[string]amqp.Table{"Classic": nil, "Quorum": quorum} {
		run("HeldMessagesOutliveConsumerTimeout"+kind, arguments, drivertest.Plain, func(_ *testing.T, s *drivertest.Scene) {
			s.SubscribeTopic["consumerTimeout"] = "1s"
			w := s.Worker()
			r := w.Subscribe()
			s.Send(0, 10)
			held := r.Expect(0, 10)
			time.Sleep(consumerTimeout / 2)
			r.Ack(held[:2])
			r.AckAhead(held[3:9])
			time.Sleep(consumerTimeout)
			s.Send(10, 11)
			r.Expect(10, 11)

			// The provisional acknowledgements have had no effect.
			w.Network.Kill()
			assert.Equal(s.T, []string{"2", "9", "10"}, drivertest.Bodies(s.Subscribe().Take(3)))
		})
	}

	run("TooLarge", nil, drivertest.Plain, func(t *testing.T, s *drivertest.Scene) {
		errs := s.TryPublish(message.Message{Body: make([]byte, 2000001)}, message.Message{})
		require.ErrorIs(t, errs[0], drivers.ErrRefused)
		require.Error(t, errs[1])
		assert.NotErrorIs(t, errs[1], drivers.ErrRefused)
	})

	run("TLSWithoutClientCertificate", nil, drivertest.TLS, func(_ *testing.T, s *drivertest.Scene) {
		w := s.Worker()
		w.Connection["tls"] = object{"ca": server.TLS.CA.Text}
		s.Send(0, 1)
		w.Subscribe().Expect(0, 1)
	})
}

// This has a server of its own, since it acknowledges messages that are older
// than the consumer_timeout above, and each commit exposes them to it for a moment.
func TestLargeBacklogCostsOneDelivery(t *testing.T) {
	t.Parallel()
	const sendTimeout = 2 * time.Second
	s := harness(servers.NewRabbitMQ(t, "tcp_listen_options.send_timeout = 2000"), quorum).Scene(t, drivertest.Plain)
	for range 40 {
		s.Publish(message.Message{Body: make([]byte, 1<<20)})
	}
	w := s.Worker()
	w.Subscription.BufferBytes = 2 << 20
	r := w.Subscribe()
	r.Take(2)
	s.Eventually(func(t *assert.CollectT) {
		assert.Zero(t, w.Network.Open(), "the broker drops a client that does not read")
	})
	r.Abandon()

	r = w.Subscribe()
	held := r.Take(2)
	r.ExpectLag(38)
	time.Sleep(2 * sendTimeout)
	require.Equal(t, 1, w.Network.Open())
	r.Ack(held)
	for range 38 {
		r.Ack(r.Take(1))
	}
}
