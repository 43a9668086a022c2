package cli

import (
	"cmp"
	"strings"

	"subfleet/api/wire"
)

// payloadOf prefers what the decoder made of the body.
func payloadOf(result wire.TryResult) string {
	return cmp.Or(string(result.JSON), bytesOf(cmp.Or(result.Text, result.Message.Body), result.Message.BodyBase64))
}

func peekTable(t *table, trial wire.Trial) {
	t.row("MESSAGE", "PUBLISHED", "TOPIC", "KEY", "OUTCOME", "BODY")
	for _, result := range trial.Results {
		m, published := result.Message, ""
		if m.PublishedAt != nil {
			published = clock(*m.PublishedAt)
		}
		t.row(orDash(bytesOf(m.MessageID, m.MessageIDBase64)), orDash(published), orDash(bytesOf(m.Topic, m.TopicBase64)),
			orDash(shorten(bytesOf(m.Key, m.KeyBase64), 30)), orDash(string(result.Outcome)), shorten(payloadOf(result), 100))
	}
}

func trialTable(t *table, trial wire.Trial) {
	for i, result := range trial.Results {
		if i > 0 {
			t.row()
		}
		t.field("Message", cmp.Or(bytesOf(result.Message.MessageID, result.Message.MessageIDBase64), number(i+1)))
		t.field("Payload", payloadOf(result))
		t.field("Outcome", string(result.Outcome))
		t.field("Key", bytesOf(result.Key, nil))
		t.field("Setting", result.Setting)
		t.field("Error", result.Error)
		if result.Call != nil {
			callRows(t, result.Call)
		}
		if answer := result.Answer; answer != nil {
			t.field("Answer", strings.Trim(answer.Outcome+" after "+answer.Duration+": "+strings.Trim(answer.Cause+": "+answer.Detail, ": "), ": "))
		}
		if result.Truncated {
			t.field("Note", "something was too large, and is cut short")
		}
	}
}

func callRows(t *table, call *wire.Call) {
	t.field("Call", call.Summary)
	t.field("  Key", bytesOf(call.Key, call.KeyBase64))
	for _, header := range call.Headers {
		t.field("  Header", bytesOf(header.Name, header.NameBase64)+": "+bytesOf(header.Value, header.ValueBase64))
	}
	for _, value := range call.Values {
		name := value.Name
		if value.Type != "" {
			name += " (" + value.Type + ")"
		}
		t.row("  "+name+":", *cmp.Or(value.Value, new("NULL")))
	}
	t.field("  Body", bytesOf(call.Body, call.BodyBase64))
}
