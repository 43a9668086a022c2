package publish_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/registry"
	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/publish"
	"subfleet/message"
)

type (
	settings = handlertest.Settings
	outcomes = []handlers.Outcome
)

// scripted stands in for Kafka, and does what each body says.
type scripted struct {
	down       bool
	connects   int
	closes     atomic.Int64
	published  []drivers.Outgoing
	rounds     int
	keepsOrder bool
}

func (s *scripted) Connect(context.Context, drivers.Env) (drivers.Publisher, error) {
	if s.connects++; s.down {
		time.Sleep(time.Second)
		return nil, io.ErrClosedPipe
	}
	return s, nil
}

func (s *scripted) Close() error {
	s.closes.Add(1)
	return nil
}

func (s *scripted) KeepsOrder() bool { return s.keepsOrder }

func (s *scripted) Publish(ctx context.Context, messages []drivers.Outgoing, errs []error) {
	s.rounds++
	for i, msg := range messages {
		switch string(msg.Body) {
		case "refuse":
			errs[i] = fmt.Errorf("%w: too large", drivers.ErrRefused)
		case "break":
			errs[i] = io.EOF
		case "hang":
			<-ctx.Done()
			errs[i] = ctx.Err()
		default:
			s.published = append(s.published, msg)
		}
	}
}

func standInForKafka(t *testing.T) *scripted {
	broker, all := &scripted{}, registry.All
	registry.All = []drivers.Factory{{ID: "kafka", NewTarget: func() drivers.Target { return broker }}}
	t.Cleanup(func() { registry.All = all })
	return broker
}

func openScripted(t *testing.T, given settings) (handlers.Handler, *scripted) {
	return openScriptedIn(t, given, handlertest.Env())
}

func openScriptedIn(t *testing.T, given settings, env handlers.Env) (handlers.Handler, *scripted) {
	broker := standInForKafka(t)
	given["factory"] = settings{"id": "kafka"}
	return handlertest.Open(t, publish.Kind, given, env), broker
}

func handle(t *testing.T, handler handlers.Handler, bodies ...string) outcomes {
	call := handlertest.Bodies(bodies...)
	handler.Handle(t.Context(), call)
	return handlertest.Outcomes(*call)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"factory": {"id": "kafka"}, "topic": "a.${json.b}"}`:                          "use topicExpression",
		`{"factory": {"id": "kafka"}, "topic": "t", "headerExpressions": {"a": "[1]"}}`: "headerExpressions.a: the expression gives list",
		`{"topic": "t"}`: "factory: is required",
		`{"factory": {"id": "kafak"}, "topic": "t"}`:                                   "factory.id: unknown factory",
		`{"factory": {"id": "kafka"}}`:                                                 "topic: give either",
		`{"factory": {"id": "kafka"}, "topic": "t", "topicExpression": "topic"}`:       "topic: give either",
		`{"factory": {"id": "kafka"}, "topic": "t", "partition": "topic"}`:             "partition: the expression gives string",
		`{"factory": {"id": "nats"}, "topic": "t", "partition": "1"}`:                  "partition: only kafka",
		`{"factory": {"id": "nats"}, "topic": "t", "brokerConnection": {"urlz": "x"}}`: "brokerConnection.urlz: unknown field",
	} {
		var bad settings
		require.NoError(t, json.Unmarshal([]byte(text), &bad))
		_, err := handlertest.Decode(t, publish.Kind, bad)
		assert.ErrorContains(t, err, want)
	}
}

func TestMessagesAreCarriedOnUnchanged(t *testing.T) {
	env := handlertest.Env()
	env.Unordered = true
	handler, broker := openScriptedIn(t, settings{"topic": "json.not-an-expression"}, env)
	call := handlertest.NewCall(handlertest.Awkward()...)
	handler.Handle(t.Context(), call)
	for i, msg := range call.Messages {
		want := msg.Message
		want.Topic, want.Time = "json.not-an-expression", broker.published[i].Time
		assert.Equal(t, drivers.Outgoing{Message: want}, broker.published[i])
		assert.Equal(t, handlers.Done, call.Results[i].Outcome)
	}
}

func TestExpressions(t *testing.T) {
	handler, broker := openScripted(t, settings{
		"topicExpression": `"to." + json.t`, "key": "json.?k", "partition": "json.?p", "timestamp": "json.?at",
	})
	assert.Equal(t, outcomes{handlers.Done, handlers.Rejected, handlers.Rejected, handlers.Rejected, handlers.Done}, handle(t, handler,
		`{"t": "a", "k": 9007199254740993, "p": 3, "at": 1700000000123}`, `{}`, `{"t": "a", "p": -1}`, `{"t": "a", "at": "noon"}`, `{"t": "b"}`))
	require.Len(t, broker.published, 2)
	full, bare := broker.published[0], broker.published[1]
	assert.Equal(t, "to.a 9007199254740993 3 1700000000123", fmt.Sprintf("%s %s %d %d", full.Topic, full.Key, *full.Partition, full.Time.UnixMilli()))
	assert.Equal(t, drivers.Outgoing{Message: message.Message{ID: "m4", Topic: "to.b", Body: []byte(`{"t": "b"}`), Time: bare.Time}}, bare)
}

func TestOriginalBody(t *testing.T) {
	for original, want := range map[bool]string{false: `"decoded" application/json`, true: "raw "} {
		handler, broker := openScripted(t, settings{"topicExpression": "json", "originalBody": original})
		call := handlertest.Bodies("raw")
		call.Messages[0].Payload, call.Messages[0].PayloadType = []byte(`"decoded"`), "application/json"
		handler.Handle(t.Context(), call)
		assert.Equal(t, "decoded", broker.published[0].Topic)
		assert.Equal(t, want, string(broker.published[0].Body)+" "+broker.published[0].ContentType)
	}
}

func TestNewSecretsAreUsedFromTheNextCall(t *testing.T) {
	handler, former := openScripted(t, settings{"topic": "t"})
	handle(t, handler, "before")
	renewed := standInForKafka(t)
	config, err := handlertest.Decode(t, publish.Kind, settings{"factory": settings{"id": "kafka"}, "topic": "t"})
	require.NoError(t, err)
	require.NoError(t, handler.(handlers.Renewer).Renew(config))
	handle(t, handler, "after")
	assert.Equal(t, [][]string{{"before"}, {"after"}}, [][]string{former.bodies(), renewed.bodies()})
	assert.EqualValues(t, 1, former.closes.Load())
}

func TestABrokenConnectionIsReplacedAndClosedByItsLastUser(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, broker := openScripted(t, settings{"topic": "t"})
		assert.Equal(t, outcomes{handlers.Rejected, handlers.Done}, handle(t, handler, "refuse", "fine"))
		slow := make(chan outcomes)
		go func() { slow <- handle(t, handler, "hang") }()
		synctest.Wait()
		assert.Equal(t, outcomes{handlers.Done, handlers.Unavailable}, handle(t, handler, "fine", "break"))
		assert.Equal(t, 1, broker.connects)
		assert.Zero(t, broker.closes.Load())
		assert.Equal(t, outcomes{handlers.Unavailable}, <-slow)
		assert.EqualValues(t, 1, broker.closes.Load())

		broker.down = true
		var calls sync.WaitGroup
		for range 5 {
			calls.Go(func() { assert.Equal(t, outcomes{handlers.Unavailable}, handle(t, handler, "fine")) })
		}
		calls.Wait()
		assert.Equal(t, 2, broker.connects, "calls that come together share one failure")
		broker.down = false
		assert.Equal(t, outcomes{handlers.Done}, handle(t, handler, "fine"))
		handlertest.Close(t, handler)
		assert.EqualValues(t, 2, broker.closes.Load())
	})
}
