package decoders

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"

	"subfleet/internal/egress"
	"subfleet/internal/setting"
	"subfleet/message/decoders/schemaregistry"
	"subfleet/message/jsonscan"
)

var (
	textFormat = Format{Name: "text", Type: TextType, Settings: []string{"charset"}, check: checkCharset, open: openText}
	jsonFormat = Format{Name: "json", Type: JSONType, Settings: []string{"charset", "registry"}, check: checkCharset, open: openJSON}
)

type charset struct{ encoding.Encoding }

func findCharset(name string) (charset, error) {
	found, err := ianaindex.IANA.Encoding(cmp.Or(name, "UTF-8"))
	if err != nil || found == nil {
		return charset{}, fmt.Errorf("%.40q is not a known character set; use an IANA name such as UTF-16LE, ISO-8859-1, windows-1252 or IBM037", name)
	}
	return charset{found}, nil
}

func checkCharset(c *Config) (problems setting.Problems) {
	if _, err := findCharset(c.Charset); err != nil {
		problems.Add("charset", "%s", err)
	}
	return problems
}

func openText(c *Config, _ egress.Dial) (reader, error) {
	set, err := findCharset(c.Charset)
	return reader{read: set.readText}, err
}

func openJSON(c *Config, dial egress.Dial) (reader, error) {
	set, err := findCharset(c.Charset)
	if err != nil || c.Registry == nil {
		return reader{read: func(_ context.Context, in Input) (Output, error) { return set.readJSON(in.Data) }}, err
	}
	return openFramed(c, dial, sr.TypeJSON,
		func(schemaregistry.Document) (charset, error) { return set, nil },
		func(set charset, frame schemaregistry.Frame, _ int) (Output, error) { return set.readJSON(frame.Value) })
}

// toUTF8 converts data, and removes its byte order mark.
func (c charset) toUTF8(data []byte) ([]byte, error) {
	if c.Encoding == unicode.UTF8 || len(data) == 0 {
		return jsonscan.TrimBOM(data), nil
	}
	text, err := c.NewDecoder().Bytes(data)
	// The library puts U+FFFD for bytes that mean nothing, and reports no error.
	if err != nil || bytes.Contains(text, []byte("\uFFFD")) {
		return nil, errors.New("it is not text in the given charset")
	}
	return jsonscan.TrimBOM(text), nil
}

func (c charset) readText(_ context.Context, in Input) (Output, error) {
	text, err := c.toUTF8(in.Data)
	if err == nil && !utf8.Valid(text) {
		err = errors.New("it is not UTF-8; set charset")
	}
	return Output{Data: text}, err
}

func (c charset) readJSON(data []byte) (Output, error) {
	text, err := c.toUTF8(data)
	if err != nil {
		return Output{}, err
	}
	if err = jsonscan.Check(text); err != nil && schemaregistry.LooksFramed(data) {
		err = fmt.Errorf("%w; if it was written for a schema registry, set registry", err)
	}
	if err != nil {
		return Output{}, fmt.Errorf("it is not JSON: %w", err)
	}
	return Output{Data: jsonscan.Trim(text)}, nil
}
