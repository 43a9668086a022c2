// Package handlertest stands in for the delivery engine in tests of handlers.
package handlertest

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/internal/setting"
	"subfleet/message"
)

// Patience is how long a test waits for something that should happen.
const Patience = time.Minute

// Settings is a handler's part of the document.
type Settings map[string]any

// Env is what a worker with no rules on destinations would lend.
func Env() handlers.Env {
	return handlers.Env{
		Env:        drivers.Env{Dial: new(net.Dialer).DialContext, Log: slog.New(slog.DiscardHandler)},
		Subscriber: "orders", Concurrency: 1,
	}
}

// Decode returns the decoded settings, or their problems.
func Decode(t testing.TB, kind handlers.Kind, settings Settings) (handlers.Config, error) {
	t.Helper()
	text, err := json.Marshal(settings)
	require.NoError(t, err)
	config := kind.NewConfig()
	return config, setting.Decode(text, config)
}

// TryOpen opens a handler with valid settings. The test's end closes it.
func TryOpen(t testing.TB, kind handlers.Kind, settings Settings, env handlers.Env) (handlers.Handler, error) {
	t.Helper()
	config, err := Decode(t, kind, settings)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	handler, err := config.Open(ctx, env)
	if err == nil {
		t.Cleanup(func() { Close(t, handler) })
	}
	return handler, err
}

// Open is TryOpen for a handler that must open.
func Open(t testing.TB, kind handlers.Kind, settings Settings, env handlers.Env) handlers.Handler {
	t.Helper()
	handler, err := TryOpen(t, kind, settings, env)
	require.NoError(t, err)
	return handler
}

// Close closes a handler, which must go well.
func Close(t testing.TB, handler handlers.Handler) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	assert.NoError(t, handler.Close(ctx))
}

// Message readies a broker's message for a subscriber with no decoder.
func Message(msg message.Message) *message.Decoded {
	return &message.Decoded{Message: msg, Payload: msg.Body, PayloadType: msg.ContentType, Attempt: 1}
}

// NewCall makes a call of the messages.
func NewCall(messages ...*message.Decoded) *handlers.Call {
	return &handlers.Call{Messages: messages, Results: make([]handlers.Result, len(messages)), Deadline: time.Now().Add(Patience)}
}

// Bodies makes a call of a message for each body, with the ids m0, m1 and so on.
func Bodies(bodies ...string) *handlers.Call {
	messages := make([]*message.Decoded, len(bodies))
	for i, body := range bodies {
		messages[i] = Message(message.Message{ID: "m" + strconv.Itoa(i), Topic: "orders.eu", Body: []byte(body)})
	}
	return NewCall(messages...)
}

// Send makes a call of one message, and returns its result.
func Send(t testing.TB, handler handlers.Handler, body string) handlers.Result {
	call := Bodies(body)
	handler.Handle(t.Context(), call)
	return call.Results[0]
}

// Outcomes lists the outcomes of the calls' messages.
func Outcomes(calls ...handlers.Call) (outcomes []handlers.Outcome) {
	for _, call := range calls {
		for _, result := range call.Results {
			outcomes = append(outcomes, result.Outcome)
		}
	}
	return outcomes
}

// Awkward returns messages whose bytes are easily lost or confused on the way.
func Awkward() []*message.Decoded {
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	var messages []*message.Decoded
	for i, msg := range []message.Message{
		{},
		{Body: []byte{}, Key: []byte{}},
		{Body: []byte("null"), Key: []byte(`a "b" 100%25 é`)},
		{Body: every, Key: every, Headers: []message.Header{{Name: string(every), Value: every}}},
		{Body: []byte(`{"n": 9007199254740993, "s": "<\u00e9>"}`), Time: time.Unix(1700000000, 5)},
		{Body: []byte("{}\n"), ContentType: "application/json"},
		{Body: []byte(`{"a":1}`), ContentType: "application/vnd.order+json"},
		{Body: []byte("\"é\"\r\n\x00"), ContentType: "text/plain; charset=utf-8"},
		{Body: []byte("{broken"), ContentType: "application/json"},
		{Body: []byte("x"), Key: []byte("k\r\nInjected: 1"), ContentType: "a/b\r\nInjected: 1", Headers: []message.Header{
			{Name: "a", Value: []byte("1\r\nInjected: 1")}, {Name: "", Value: []byte{}}, {Name: "a", Value: []byte("%41+&=")},
			{Name: "traceparent", Value: []byte("x\r\nInjected: 1")},
		}},
	} {
		msg.ID, msg.Topic = "m"+strconv.Itoa(i), "orders.eu"
		messages = append(messages, Message(msg))
	}
	return messages
}
