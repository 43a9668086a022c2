package publish_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/publish"
	"subfleet/message"
)

func forward(t *testing.T, given settings, env handlers.Env, msg *message.Decoded) drivers.Outgoing {
	given["topic"] = "copies"
	handler, broker := openScriptedIn(t, given, env)
	call := handlertest.NewCall(msg)
	handler.Handle(t.Context(), call)
	require.Equal(t, handlers.Result{Outcome: handlers.Done}, call.Results[0])
	return broker.published[0]
}

func TestAMessageIsDatedWhenItIsForwarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := handlertest.Message(message.Message{Time: time.Now().Add(-240 * time.Hour)})
		assert.Equal(t, time.Now(), forward(t, settings{}, handlertest.Env(), old).Time)
		assert.WithinDuration(t, old.Time, forward(t, settings{"timestamp": "time"}, handlertest.Env(), old).Time, 0)

		handler, _ := openScripted(t, settings{"topic": "t", "timestamp": "json"})
		for _, wrongUnit := range []string{"-1", "1701011212", "1701011212000000"} {
			result := handlertest.Send(t, handler, wrongUnit)
			assert.Equal(t, "publish.timestamp failed", result.Cause)
			assert.Contains(t, result.Detail, "milliseconds")
		}
	})
}

func TestAMessageWithNoKeyGetsItsOrderingKey(t *testing.T) {
	env, msg := handlertest.Env(), handlertest.Message(message.Message{Topic: "devices/7", Position: message.Position{Partition: 2}})
	key := func(given settings) []byte { return forward(t, given, env, msg).Key }
	assert.Equal(t, "devices/7", string(key(settings{})))
	assert.Nil(t, key(settings{"key": "null"}))
	env.Sharing = drivers.ByPartition
	assert.Equal(t, "devices/7 #2", string(key(settings{})))
	msg.OrderingKey = "c9"
	assert.Equal(t, "c9", string(key(settings{})))
	env.Unordered = true
	assert.Nil(t, key(settings{}))
	env.Unordered, msg.Key = false, []byte("own")
	assert.Equal(t, "own", string(key(settings{})))
}

func header(name, value string) message.Header {
	return message.Header{Name: name, Value: []byte(value)}
}

func TestHeadersAreSetAndFollowTheirSecrets(t *testing.T) {
	handler, broker := openScriptedIn(t, settings{"topic": "copies", "headers": settings{"token": "first"}}, handlertest.Env())
	forwarded := func() []message.Header {
		handler.Handle(t.Context(), handlertest.NewCall(handlertest.Message(message.Message{Headers: []message.Header{{Name: "token", Value: []byte("own")}}})))
		return broker.published[len(broker.published)-1].Headers
	}
	assert.Equal(t, []message.Header{{Name: "token", Value: []byte("first")}}, forwarded())
	renewed, err := handlertest.Decode(t, publish.Kind, settings{"factory": settings{"id": "kafka"}, "topic": "copies", "headers": settings{"token": "second"}})
	require.NoError(t, err)
	require.NoError(t, handler.(handlers.Renewer).Renew(renewed))
	assert.Equal(t, []message.Header{{Name: "token", Value: []byte("second")}}, forwarded())
}

func TestHeaderExpressionsSetAndRemove(t *testing.T) {
	own := []message.Header{header("token", "s"), header("tenant", "a"), header("kept", "k"), header("tenant", "b")}
	msg := handlertest.Message(message.Message{Body: []byte(`{"n": 89014103211118510720}`), Headers: append([]message.Header{}, own...)})
	out := forward(t, settings{"headerExpressions": settings{"token": "null", "tenant": "json.n", "empty": `""`}}, handlertest.Env(), msg)
	assert.Equal(t, []message.Header{header("kept", "k"), header("empty", ""), header("tenant", "89014103211118510720")}, out.Headers)
	assert.Equal(t, own, msg.Headers)
}

func TestTheBodyExpression(t *testing.T) {
	msg := handlertest.Message(message.Message{Body: []byte(`{"v": 90071992547409.93}`)})
	for text, want := range map[string][]byte{
		`{"v": json.v}`: []byte(`{"v":90071992547409.93}`), `json.v`: []byte("90071992547409.93"), `""`: {}, `null`: nil,
	} {
		assert.Equal(t, want, forward(t, settings{"body": text}, handlertest.Env(), msg).Body, text)
	}
}

func TestAnEncodingLabelsOnlyTheBodyThatHasIt(t *testing.T) {
	label := []message.Header{header("amqp-content-encoding", "gzip")}
	msg := handlertest.Message(message.Message{Body: []byte("\x1f\x8b"), ContentEncoding: "gzip", Headers: label})
	labelled := func(given settings) bool {
		out := forward(t, given, handlertest.Env(), msg)
		assert.Equal(t, out.ContentEncoding != "", len(out.Headers) > 0)
		return out.ContentEncoding == "gzip"
	}
	assert.True(t, labelled(settings{}))
	assert.False(t, labelled(settings{"body": `"other"`}))
	msg.Payload, msg.Inflated = []byte("{}"), true
	assert.False(t, labelled(settings{}))
	assert.True(t, labelled(settings{"originalBody": true}))
}
