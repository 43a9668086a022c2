package decoders

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"

	"subfleet/message/jsonscan"
)

// text gives UTF-8 without a byte order mark and, if asked, checks that it is JSON.
type text struct {
	charset encoding.Encoding
	isJSON  bool
}

func findCharset(name string) (encoding.Encoding, error) {
	charset, err := ianaindex.IANA.Encoding(cmp.Or(name, "UTF-8"))
	if err != nil || charset == nil {
		return nil, fmt.Errorf("%.40q is not a known character set; use an IANA name such as UTF-16LE, ISO-8859-1, windows-1252 or IBM037", name)
	}
	return charset, nil
}

func newText(name string, isJSON bool) (*text, error) {
	charset, err := findCharset(name)
	return &text{charset: charset, isJSON: isJSON}, err
}

func (t *text) Decode(ctx context.Context, in Input) (Output, error) {
	data, err := t.decode(ctx, in.Data)
	return Output{Data: data, Type: t.outputType()}, err
}

func (t *text) decode(_ context.Context, body []byte) ([]byte, error) {
	if body == nil {
		return nil, nil
	}
	if t.charset != unicode.UTF8 && len(body) > 0 {
		var err error
		// The library puts U+FFFD for bytes that mean nothing, and reports no error.
		if body, err = t.charset.NewDecoder().Bytes(body); err != nil || bytes.Contains(body, []byte("\uFFFD")) {
			return nil, errors.New("the body is not text in decoder.charset")
		}
	}
	body = jsonscan.TrimBOM(body)
	if !t.isJSON {
		if !utf8.Valid(body) {
			return nil, errors.New("the body is not UTF-8; set decoder.charset")
		}
		return body, nil
	}
	if err := jsonscan.Check(body); err != nil {
		return nil, fmt.Errorf("the body is not JSON: %w", err)
	}
	return jsonscan.Trim(body), nil
}

func (t *text) outputType() string {
	if t.isJSON {
		return JSONType
	}
	return TextType
}

func (*text) Close() {}
