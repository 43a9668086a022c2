package mqtt

import (
	"bytes"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

func mosquittoPub(t *testing.T, args ...string) {
	t.Helper()
	server := servers.Mosquitto(t)
	host, port, _ := net.SplitHostPort(server.Addr)
	args = append([]string{"-h", host, "-p", port, "-u", server.Username, "-P", server.Password, "-q", "1"}, args...)
	output, err := exec.CommandContext(t.Context(), servers.Program(t, "mosquitto_pub"), args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// sendWith publishes with settings that only a target takes.
func sendWith(s *drivertest.Scene, name string, value any, messages ...message.Message) {
	s.T.Helper()
	w := s.Worker()
	w.Connection[name] = value
	publisher, err := w.Connect()
	require.NoError(s.T, err)
	defer publisher.Close()
	outgoing, errs := make([]drivers.Outgoing, len(messages)), make([]error, len(messages))
	for i, msg := range messages {
		if outgoing[i].Message = msg; msg.Topic == "" {
			outgoing[i].Topic = s.PublishTo
		}
	}
	publisher.Publish(s.T.Context(), outgoing, errs)
	require.Equal(s.T, make([]error, len(messages)), errs)
}

func on(topic, body string) message.Message { return message.Message{Topic: topic, Body: []byte(body)} }

func TestQoS0FlowsAndIsDeclaredLossy(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		s.SubscribeTopic["qos"] = 0
		assert.Contains(t, s.Worker().Config().Traits().Lossy, "QoS 0")
		r := s.Subscribe()
		sendWith(s, "qos", 0, drivertest.Numbered(0, 50)...)
		r.Ack(r.Expect(0, 40))
		r.Expect(40, 50)
		r.Close(drivers.Moving)
		r = s.Subscribe()
		s.Send(50, 51)
		r.Expect(50, 51)
	})
}

func TestQoS2IsNotAcknowledgedBeforeSettle(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		s.SubscribeTopic["qos"] = 2
		r := s.Subscribe()
		sendWith(s, "qos", 2, drivertest.Numbered(0, 100)...)
		r.Ack(r.Expect(0, 10)[:4])
		r.Close(drivers.Moving)
		// Far more than the broker's window, so the exchanges must have been completed.
		r = s.Subscribe()
		for first := 4; first < 100; first += 8 {
			r.Ack(r.Expect(first, first+8))
		}
	})
}

func TestWildcardsFedByMosquittoPub(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		s.SubscribeTopic["topics"] = []string{s.Name + "/+/temperature", s.Name + "/alarms/#"}
		r := s.Subscribe()
		want := []string{s.Name + "/kitchen/temperature", s.Name + "/alarms", s.Name + "/alarms/fire/3"}
		for _, topic := range append([]string{s.Name + "/kitchen/humidity"}, want...) {
			mosquittoPub(t, "-t", topic, "-m", "on "+topic)
		}
		for i, msg := range r.Take(3) {
			assert.Equal(t, want[i], msg.Topic)
			assert.Equal(t, "on "+want[i], string(msg.Body))
		}
	})
}

func TestPropertiesSurviveForwarding(t *testing.T) {
	t.Parallel()
	s := harness(Factory5).Scene(t, drivertest.Plain)
	r := s.Subscribe()
	args := []string{"-V", "5", "-t", s.Name, "-m", "{}"}
	for _, property := range []string{
		"content-type application/json", "response-topic replies/1", "correlation-data c7",
		"payload-format-indicator 1", "message-expiry-interval 3600", "user-property site lyon",
	} {
		args = append(append(args, "-D", "publish"), strings.Fields(property)...)
	}
	mosquittoPub(t, args...)
	for range 2 {
		msg := r.Take(1)[0]
		assert.Equal(t, "application/json", msg.ContentType)
		assert.Equal(t, "{}", string(msg.Body))
		var lines []string
		for _, header := range msg.Headers {
			lines = append(lines, header.Name+"="+string(header.Value))
		}
		assert.Regexp(t, `^site=lyon mqtt-response-topic=replies/1 mqtt-correlation-data=c7 `+
			`mqtt-payload-format=utf-8 mqtt-message-expiry=3[56]\d\d$`, strings.Join(lines, " "))
		s.Publish(msg)
	}
}

func TestWebSocket(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		server := servers.Mosquitto(t)
		for need, url := range map[drivertest.Need]string{drivertest.Plain: server.WebSocketURL, drivertest.MutualTLS: server.WebSocketTLSURL} {
			s := h.Scene(t, need)
			s.Broker.Connection["urls"] = []string{url}
			r := s.Subscribe()
			large := bytes.Repeat([]byte("0123456789"), 20_000)
			s.Publish(message.Message{Body: large})
			s.Send(0, 10)
			first := r.Take(1)
			assert.True(t, bytes.Equal(large, first[0].Body))
			r.Ack(append(first, r.Expect(0, 5)...))
			r.Close(drivers.Moving)
			s.Subscribe().Expect(5, 10)
		}
	})
}

func replica(s *drivertest.Scene, number, of int) *drivertest.Reader {
	w := s.Worker()
	w.Subscription.Replica, w.Subscription.Replicas, w.Subscription.Ordered = number, of, false
	return w.Subscribe()
}

func TestSharedSubscriptionDividesAndScalesDown(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		assert.Equal(t, drivers.Exclusive, s.Worker().Config().Traits().Sharing)
		// The plain subscription must not stay beside the shared one.
		s.Subscribe().Close(drivers.Moving)
		s.SubscribeTopic["shared"] = true
		assert.Equal(t, drivers.ByMessage, s.Worker().Config().Traits().Sharing)

		readers := []*drivertest.Reader{replica(s, 0, 3), replica(s, 1, 3), replica(s, 2, 3)}
		s.Send(0, 30)
		var seen []message.Message
		for _, r := range readers {
			share := r.Take(10)
			r.Ack(share)
			r.Close(drivers.Leaving)
			seen = append(seen, share...)
		}
		s.Send(30, 60)
		last := replica(s, 0, 1)
		for range 30 {
			seen = append(seen, last.Take(1)...)
			last.Ack(seen[len(seen)-1:])
		}
		assert.ElementsMatch(t, drivertest.Bodies(drivertest.Numbered(0, 60)), drivertest.Bodies(seen))
		last.Close(drivers.Moving)
		last = replica(s, 0, 1)
		s.Send(60, 70)
		last.Expect(60, 70)
		last.Close(drivers.Leaving)

		require.NoError(t, s.Worker().Forget())
		last = replica(s, 0, 1)
		assert.Len(t, last.Consumer.(*consumer).sessions, 1, "the other replicas' sessions are forgotten too")
	})
}

func TestRemovedTopicsAreNoLongerDelivered(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		old := s.Name + "/old/7/state"
		both := []string{s.Name, s.Name + "/old/+/state"}
		s.SubscribeTopic["topics"] = both
		s.Subscribe().Close(drivers.Leaving)
		for number := range 30 {
			s.Publish(on(old, "stale"), on(s.Name, fmt.Sprint(number)))
		}

		s.SubscribeTopic["topics"] = both[:1]
		w := s.Worker()
		r := w.Subscribe()
		for first := 0; first < 30; first += 5 {
			r.Ack(r.Expect(first, first+5))
		}
		assert.EqualValues(t, 30, w.Lost())
		r.Close(drivers.Leaving)

		// This would be queued, and now delivered, had the filter stayed in the session.
		s.Publish(on(old, "stale"))
		s.Send(30, 31)
		s.SubscribeTopic["topics"] = both
		s.Subscribe().Expect(30, 31)
	})
}

func TestRetainedMessages(t *testing.T) {
	for mode, want := range map[string][2][]string{
		retainedFirst:  {{"kept", "live"}, {"live"}},
		retainedAlways: {{"kept", "live"}, {"kept", "live"}},
		retainedNever:  {{"live"}, {"live"}},
	} {
		t.Run(mode, func(t *testing.T) {
			inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
				s := h.Scene(t, drivertest.Plain)
				s.SubscribeTopic["retained"] = mode
				sendWith(s, "retain", true, on("", "kept"))
				for connection := range 4 {
					r, want := s.Subscribe(), want[min(connection, 1)]
					s.Publish(on("", "live"))
					got := r.Take(len(want))
					require.Equal(t, want, drivertest.Bodies(got))
					assert.Equal(t, want[0] == "kept", len(got[0].Headers) == 1, "only a retained message is marked")
					r.Ack(got)
					r.Close(drivers.Moving)
				}
			})
		})
	}
}

func TestUnfinishedRetainedMessagesComeAgain(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		s.SubscribeTopic["topics"] = []string{s.Name + "/#"}
		missing := map[string]bool{}
		var kept []message.Message
		for i := range 50 {
			kept = append(kept, on(fmt.Sprintf("%s/%d", s.Name, i), "x"))
			missing[kept[i].Topic] = true
		}
		sendWith(s, "retain", true, kept...)
		s.Subscribe().Close(drivers.Moving)
		for r := s.Subscribe(); len(missing) > 0; {
			got := r.Take(1)
			r.Ack(got)
			delete(missing, got[0].Topic)
		}
	})
}

func TestBackPressureOutlastsTheKeepAlive(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Impatient)
		w := s.Worker()
		w.Subscription.BufferBytes = 1
		r := w.Subscribe()
		s.Send(0, 15)
		// The passing of the deadline is what is being tested.
		time.Sleep(2 * h.Deadline)
		r.Ack(r.Expect(0, 15))
		sendWith(s, "qos", 1, drivertest.Numbered(15, 16)...)
		r.Expect(15, 16)
	})
}

func TestLostConnectionsAreReported(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		s.SubscribeTopic["clientId"] = s.Name
		evicted := s.Subscribe()
		other := s.Worker()
		other.Subscription.Subscriber = "another"
		other.Subscribe()
		drivertest.RequireRetried(t, evicted.Failure(), codeLost, "--fleet-name")

		server := servers.Mosquitto(t)
		proxy := server.Proxy(t)
		s = h.Scene(t, drivertest.Impatient)
		s.Broker.Connection["urls"] = []string{proxy.URL}
		r := s.Subscribe()
		proxy.Blackhole()
		assert.ErrorContains(t, r.Failure(), "silent for 4.5s")
	})
}

func TestCleanSessionKeepsNothing(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		s := h.Scene(t, drivertest.Plain)
		s.SubscribeTopic["cleanSession"] = true
		assert.Contains(t, s.Worker().Config().Traits().Lossy, "cleanSession")
		s.Subscribe().Close(drivers.Leaving)
		s.Send(0, 1)
		r := s.Subscribe()
		s.Send(1, 2)
		r.Expect(1, 2)
	})
}

func TestUnsendableMessagesAreRefusedAlone(t *testing.T) {
	t.Parallel()
	s := onOwnMosquitto(t, harness(Factory5), "max_packet_size 1000")
	r := s.Subscribe()
	errs := s.TryPublish(on("", "0"), on("", strings.Repeat("x", 1000)), on("a/#", "x"), on("a\x00", "x"), on("", "1"))
	for i, err := range errs[1:4] {
		assert.ErrorIs(t, err, drivers.ErrRefused, i)
	}
	assert.Equal(t, []error{nil, nil}, []error{errs[0], errs[4]})
	r.Expect(0, 2)
}
