package httphandler

import (
	"bytes"
	"maps"
	"net/url"
	"slices"
	"strings"

	"subfleet/message"
	"subfleet/message/jsonscan"
)

// A message that is a CloudEvent already is posted as that event. This file
// tells such messages from others.

var requiredAttributes = [...]string{"specversion", "id", "source", "type"}

// maxSplitBytes bounds the memory for the index of an object's members.
const maxSplitBytes = 256 << 10

// holdsEvent reports whether the payload is a JSON object with the attributes that
// every event has. It also spares a later IsJSON its scan.
func holdsEvent(msg *message.Decoded, m *scratch) bool {
	text := jsonscan.Trim(msg.Payload)
	if len(text) == 0 || text[0] != '{' {
		return false
	}
	// The search is fast while its first byte is rare, as a quote is in a long string.
	if msg.KnownJSON && !bytes.Contains(text, []byte(`"specversion"`)) && !bytes.Contains(text, []byte(`\u`)) {
		return false
	}
	if !msg.KnownJSON && len(text) <= maxSplitBytes {
		var err error
		if m.members, err = jsonscan.Split(text, m.members[:0]); err != nil {
			return false
		}
		msg.KnownJSON = true
		if !slices.ContainsFunc(m.members, func(p jsonscan.Part) bool { return jsonscan.Equal(p.Name.Of(text), "specversion") }) {
			return false
		}
	}
	if msg.KnownJSON = msg.IsJSON(); !msg.KnownJSON {
		return false
	}
	var found [len(requiredAttributes)]bool
	for members := jsonscan.Walk(text); members.More(); {
		member := members.Next()
		for i, name := range requiredAttributes {
			found[i] = found[i] || jsonscan.Equal(member.Name.Of(text), name) && text[member.Value.Start] == '"'
		}
	}
	return !slices.Contains(found[:], false)
}

// ownEvent is the attributes that a producer has put into a message's headers.
type ownEvent struct {
	attributes []message.Header
	dataType   string
}

// The bindings for Kafka, NATS and AMQP put one of these before an attribute's
// name. MQTT's has none.
var attributePrefixes = []string{"ce_", "ce-", "cloudevents_", "cloudevents:", ""}

// Without a prefix, only these can be told from a broker's other headers.
var standardAttributes = append(requiredAttributes[:], "subject", "time", "dataschema", "datacontenttype")

// binaryEvent returns nil unless the headers hold an event in binary mode.
func binaryEvent(headers []message.Header) *ownEvent {
	const marker = "specversion"
	for _, header := range headers {
		cut := len(header.Name) - len(marker)
		if cut < 0 || !strings.EqualFold(header.Name[cut:], marker) {
			continue
		}
		if prefix := strings.ToLower(header.Name[:cut]); slices.Contains(attributePrefixes, prefix) {
			return readAttributes(headers, prefix)
		}
	}
	return nil
}

func readAttributes(headers []message.Header, prefix string) *ownEvent {
	event, values := &ownEvent{}, map[string][]byte{}
	for _, header := range headers {
		name, prefixed := strings.CutPrefix(strings.ToLower(header.Name), prefix)
		if !prefixed || !isAttributeName(name) || prefix == "" && !slices.Contains(standardAttributes, name) {
			continue
		}
		values[name] = header.Value
		// NATS's binding percent-encodes values, as HTTP's does.
		if decoded, err := url.PathUnescape(string(header.Value)); prefix == "ce-" && err == nil {
			values[name] = []byte(decoded)
		}
	}
	if slices.ContainsFunc(requiredAttributes[:], func(name string) bool { return len(values[name]) == 0 }) {
		return nil
	}
	if dataType := values["datacontenttype"]; isPrintable(dataType) {
		event.dataType = string(dataType)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		// These describe the payload, and are written with it.
		if !slices.Contains([]string{"data", "datacontenttype", "contenttype", "contentencoding", "nullbody"}, name) {
			event.attributes = append(event.attributes, message.Header{Name: name, Value: values[name]})
		}
	}
	return event
}

func isAttributeName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
}
