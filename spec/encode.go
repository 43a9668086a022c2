package spec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// encode writes what encoding/json does without escaping HTML. It walks parsed JSON
// itself, since an edit of a configuration encodes three documents for each subscriber.
func encode(value any) json.RawMessage {
	var room []byte
	if _, isDocument := value.(object); isDocument {
		room = make([]byte, 0, 512)
	}
	return appendJSON(room, value)
}

func appendJSON(text []byte, value any) []byte {
	switch value := value.(type) {
	case string:
		return appendText(text, value)
	case object:
		if len(value) > 0 {
			return appendMembers(text, value)
		}
	case []any:
		if len(value) > 0 {
			separator := byte('[')
			for _, item := range value {
				text, separator = appendJSON(append(text, separator), item), ','
			}
			return append(text, ']')
		}
	}
	return appendByReflection(text, value)
}

func appendMembers(text []byte, members object) []byte {
	names := slices.AppendSeq(make([]string, 0, 8), maps.Keys(members))
	slices.Sort(names)
	separator := byte('{')
	for _, name := range names {
		text, separator = appendText(append(text, separator), name), ','
		text = appendJSON(append(text, ':'), members[name])
	}
	return append(text, '}')
}

func appendText(text []byte, value string) []byte {
	if strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c > '~' || c == '"' || c == '\\' }) {
		return appendByReflection(text, value)
	}
	return append(append(append(text, '"'), value...), '"')
}

// appendByReflection cannot fail, since a value holds only what JSON can.
func appendByReflection(text []byte, value any) []byte {
	buffer := bytes.NewBuffer(text)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Sprintf("spec: encoding a document: %v", err))
	}
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}
