package program

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"time"
	"unicode/utf8"

	"subfleet/handlers"
	"subfleet/handlers/reply"
	"subfleet/message"
	"subfleet/message/jsonscan"
)

// answer is a line from the program.
type answer struct {
	// ID may come back as a number, too.
	ID json.Number `json:"id"`
	reply.Answer
	Results []reply.Answer `json:"results"`
	Stop    string         `json:"stop"`
}

// An event is the members of a JSON object after its id, and the closing brace.

const stopEvent = `"type":"stop"}`

func eventOf(members any) []byte {
	object, _ := json.Marshal(members) // Strings, numbers and bools cannot fail.
	return object[1:]
}

func startEvent(c *Config, env handlers.Env) []byte {
	return eventOf(struct {
		Type           string `json:"type"`
		Subscriber     string `json:"subscriber"`
		Replica        int    `json:"replica"`
		Concurrency    int    `json:"concurrency"`
		Batched        bool   `json:"batched"`
		JavaPackage    string `json:"javaPackage,omitempty"`
		AdeliaPoolName string `json:"adeliaPoolName,omitempty"`
	}{"start", env.Subscriber, env.Replica, env.Concurrency, env.Batched, c.JavaPackage, c.AdeliaPoolName})
}

func errorEvent(code int, msg string, immediate bool) []byte {
	return eventOf(struct {
		Type      string `json:"type"`
		Code      int    `json:"code"`
		Message   string `json:"message"`
		Immediate bool   `json:"immediate"`
	}{"error", code, msg, immediate})
}

func appendMessageEvent(dst []byte, call *handlers.Call, batched bool) []byte {
	dst = append(dst, `"type":"message",`...)
	if call.Traceparent != "" {
		dst = append(appendText(dst, "traceparent", []byte(call.Traceparent)), ',')
	}
	if !batched {
		return appendMessage(dst, call.Messages[0])
	}
	dst = append(dst, `"messages":[`...)
	for i, msg := range call.Messages {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendMessage(append(dst, '{'), msg)
	}
	return append(dst, "]}"...)
}

// appendMessage appends a message's members and the closing brace.
func appendMessage(dst []byte, m *message.Decoded) []byte {
	dst = append(appendText(dst, "messageId", []byte(m.ID)), ',')
	dst = append(appendText(dst, "topic", []byte(m.Topic)), ',')
	dst = append(appendNullable(dst, "key", m.Key), `,"attempt":`...)
	dst = strconv.AppendInt(dst, int64(m.Attempt), 10)
	if !m.Time.IsZero() {
		dst = append(m.Time.UTC().AppendFormat(append(dst, `,"time":"`...), time.RFC3339Nano), '"')
	}
	if m.PayloadType != "" {
		dst = appendText(append(dst, ','), "contentType", []byte(m.PayloadType))
	}
	if encoding := m.PayloadEncoding(); encoding != "" {
		dst = appendText(append(dst, ','), "contentEncoding", []byte(encoding))
	}
	dst = append(dst, `,"headers":[`...)
	for i, header := range m.Headers {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendText(append(dst, '{'), "name", []byte(header.Name))
		dst = append(appendNullable(append(dst, ','), "value", header.Value), '}')
	}
	return append(appendNullable(append(dst, "],"...), "body", m.Payload), '}')
}

func appendNullable(dst []byte, name string, value []byte) []byte {
	if value == nil {
		return append(append(append(dst, '"'), name...), `":null`...)
	}
	return appendText(dst, name, value)
}

// appendText writes the member name if value is UTF-8, and otherwise nameBase64.
func appendText(dst []byte, name string, value []byte) []byte {
	dst = append(append(dst, '"'), name...)
	if utf8.Valid(value) {
		return jsonscan.AppendString(append(dst, `":`...), value)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `Base64":"`...), value), '"')
}
