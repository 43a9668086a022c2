package trial

import (
	"encoding/json"
	"unicode/utf8"

	"subfleet/api/wire"
	"subfleet/handlers"
	"subfleet/message"
	"subfleet/message/expression"
)

// A decoder or an expression can make much of little. So one value is shown up to
// maxValueBytes, and only up to leastValueBytes once a trial has shown maxShownBytes.
const (
	maxShownBytes   = 8 << 20
	maxValueBytes   = 512 << 10
	leastValueBytes = 256
)

// cut returns as much of value as may be shown, and marks the result if that is not all.
func (t *Trial) cut(result *wire.TryResult, value []byte) []byte {
	end := min(len(value), maxValueBytes, max(maxShownBytes-t.shown, leastValueBytes))
	for back := 1; back < utf8.UTFMax && end < len(value) && !utf8.RuneStart(value[end]); back++ {
		end--
	}
	t.shown += end
	result.Truncated = result.Truncated || end < len(value)
	return value[:end]
}

func (t *Trial) text(result *wire.TryResult, value string) string {
	return string(t.cut(result, []byte(value)))
}

func (t *Trial) showDecoded(result *wire.TryResult, msg *message.Decoded, in *expression.Input) {
	in.Reset(msg)
	if result.JSON = t.showJSON(result, in.JSON); result.JSON == nil && msg.Inflated {
		result.Text, _ = wire.TextOrBytes(t.cut(result, msg.Payload))
	}
	if msg.Key != nil {
		result.JSONKey = t.showJSON(result, in.JSONKey)
	}
}

// showJSON returns nil for what is not JSON, or cannot be shown whole.
func (t *Trial) showJSON(result *wire.TryResult, variable func() (expression.Value, error)) json.RawMessage {
	value, err := variable()
	if err != nil {
		return nil
	}
	text, err := value.AppendJSON(nil)
	if err != nil || len(t.cut(result, text)) < len(text) || !json.Valid(text) {
		return nil
	}
	return text
}

func (t *Trial) showCall(result *wire.TryResult, p *handlers.Preview) *wire.Call {
	call := &wire.Call{
		Handler: t.plan.Kind.Name, Summary: t.text(result, p.Summary), Method: p.Method, URL: t.text(result, p.URL),
		Topic: t.text(result, p.Topic), Statement: t.text(result, p.Statement), Table: p.Table, Action: p.Action,
	}
	call.Key, call.KeyBase64 = wire.TextOrBytes(t.cut(result, p.Key))
	call.Body, call.BodyBase64 = wire.TextOrBytes(t.cut(result, p.Body))
	var headers []message.Header
	for _, header := range firstOf(result, p.Headers) {
		headers = append(headers, message.Header{Name: t.text(result, header.Name), Value: t.cut(result, header.Value)})
	}
	call.Headers = wire.ShowHeaders(headers)
	for _, value := range firstOf(result, p.Values) {
		shown := wire.Value{Name: t.text(result, value.Name), Type: value.Type}
		if value.Text != nil {
			shown.Value = new(string(t.cut(result, value.Text)))
		}
		call.Values = append(call.Values, shown)
	}
	return call
}

// maxItems is as many columns as a table can have.
const maxItems = 1600

func firstOf[T any](result *wire.TryResult, items []T) []T {
	result.Truncated = result.Truncated || len(items) > maxItems
	return items[:min(len(items), maxItems)]
}

// Shown is how many bytes the results so far have, apart from the messages themselves.
func (t *Trial) Shown() int { return t.shown }
