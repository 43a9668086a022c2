// Package spec is the subscriber document: parsing, merging, validation,
// secrets and YAML. It does no I/O.
//
// A document has three forms. As written, it keeps the user's spelling, with
// its secrets sealed. Normalised, each setting has one place. Deduced, it is
// merged with the configurations that it references.
package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"subfleet/internal/setting"
)

// Limits of one configuration or subscriber.
const (
	MaxDocumentBytes = 1 << 20
	MaxDepth         = 32
	// maxNumberLength is above any float64 in digits.
	maxNumberLength = 400
)

// object is parsed JSON. Its numbers are json.Number, so that they stay exact.
type object = map[string]any

// parseObject reads JSON from a user. Its error is a setting.Problems.
func parseObject(data []byte) (object, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	switch {
	case len(data) > MaxDocumentBytes:
		return nil, problem("", "the document has %d bytes; the limit is %d", len(data), MaxDocumentBytes)
	case !utf8.Valid(data):
		return nil, problem("", "the document is not valid UTF-8")
	case len(bytes.TrimSpace(data)) == 0:
		return nil, problem("", "the document is empty; it must be a JSON object")
	}
	reader := jsonReader{json.NewDecoder(bytes.NewReader(data)), data}
	reader.tokens.UseNumber()
	value, err := reader.value(nil)
	if err != nil {
		return nil, err
	}
	if _, err := reader.tokens.Token(); !errors.Is(err, io.EOF) {
		return nil, reader.malformed(errors.New("more text follows the object"))
	}
	document, isObject := value.(object)
	if !isObject {
		return nil, problem("", "the document %s", setting.Mismatch("an object", value))
	}
	return document, nil
}

// jsonReader goes token by token, since encoding/json lets a later key
// overwrite an earlier one in silence.
type jsonReader struct {
	tokens *json.Decoder
	data   []byte
}

func (r jsonReader) value(at valuePath) (any, error) {
	if len(at) > MaxDepth {
		return nil, problem(at.String(), "is nested more than %d levels deep", MaxDepth)
	}
	token, err := r.tokens.Token()
	if err != nil {
		return nil, r.malformed(err)
	}
	switch token := token.(type) {
	case json.Delim:
		if token == '[' {
			return r.list(at)
		}
		return r.object(at)
	case json.Number:
		number, err := plainNumber(string(token))
		if err != nil {
			return nil, problem(at.String(), "%s", err)
		}
		return number, nil
	case string:
		if strings.ContainsRune(token, 0) {
			return nil, problem(at.String(), "%s", errNUL)
		}
	}
	return token, nil
}

var errNUL = errors.New("must not hold a NUL character")

func (r jsonReader) list(at valuePath) (any, error) {
	items := []any{}
	for r.tokens.More() {
		item, err := r.value(append(at, step{index: len(items), inList: true}))
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, r.end()
}

func (r jsonReader) object(at valuePath) (any, error) {
	members := object{}
	for r.tokens.More() {
		token, err := r.tokens.Token()
		if err != nil {
			return nil, r.malformed(err)
		}
		name, _ := token.(string)
		if strings.ContainsRune(name, 0) {
			return nil, problem(at.String(), "a field's name %s", errNUL)
		}
		inner := append(at, step{name: name}) //nolint:gocritic // Siblings may share the array: each is done before the next.
		if _, repeated := members[name]; repeated {
			return nil, problem(inner.String(), "is given twice")
		}
		if members[name], err = r.value(inner); err != nil {
			return nil, err
		}
	}
	return members, r.end()
}

func (r jsonReader) end() error {
	if _, err := r.tokens.Token(); err != nil {
		return r.malformed(err)
	}
	return nil
}

func (r jsonReader) malformed(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return problem("", "malformed JSON: the document ends too early")
	}
	line := 1 + bytes.Count(r.data[:r.tokens.InputOffset()], []byte("\n"))
	return problem("", "malformed JSON at line %d: %s", line, err)
}

// plainNumber writes a JSON number as jsonb gives it back, so that a stored
// document equals the one that was sent.
func plainNumber(text string) (json.Number, error) {
	number, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || len(text) > maxNumberLength:
		return "", errors.New("is out of range")
	case number == 0:
		return "0", nil
	case strings.ContainsAny(text, "eE"):
		return json.Number(strconv.FormatFloat(number, 'f', -1, 64)), nil
	}
	return json.Number(text), nil
}

// readStored reads JSON that this package wrote. No data gives an empty object.
func readStored(data json.RawMessage) (object, error) {
	document := object{}
	if len(data) == 0 {
		return document, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&document); err != nil {
		return nil, fmt.Errorf("reading a stored document: %w", err)
	}
	return document, nil
}

// encode cannot fail, since a value holds only what JSON can.
func encode(value any) json.RawMessage {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Sprintf("spec: encoding a document: %v", err))
	}
	return bytes.TrimSpace(buffer.Bytes())
}

func problem(path, format string, args ...any) setting.Problems {
	var problems setting.Problems
	problems.Add(path, format, args...)
	return problems
}
