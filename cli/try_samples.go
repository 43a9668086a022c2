package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"subfleet/api/wire"
	"subfleet/message"
)

// sampleFlags give the messages of a try.
type sampleFlags struct {
	Body     []string `sep:"none" env:"-" placeholder:"TEXT" help:"A message's body, or @FILE for the bytes of a file. Repeat it for more messages."`
	Key      *string  `env:"-" help:"The key of each --body."`
	Topic    string   `env:"-" help:"The topic of each --body."`
	Header   []string `sep:"none" env:"-" placeholder:"NAME=VALUE" help:"A header of each --body."`
	Messages string   `env:"-" placeholder:"FILE" help:"Messages in JSON, as a list or one after another, or the output of peek -o json. - is standard input."`
}

func (f sampleFlags) samples(s *Session) (samples []json.RawMessage, err error) {
	if len(f.Body) == 0 && (f.Key != nil || f.Topic != "" || f.Header != nil) {
		return nil, failf(exitInvalid, "--key, --topic and --header describe a --body; give one")
	}
	msg := message.Message{Topic: f.Topic}
	if f.Key != nil {
		msg.Key = []byte(*f.Key)
	}
	for _, header := range f.Header {
		name, value, found := strings.Cut(header, "=")
		if !found {
			return nil, failf(exitInvalid, "--header takes NAME=VALUE")
		}
		msg.Headers = append(msg.Headers, message.Header{Name: name, Value: []byte(value)})
	}
	for _, body := range f.Body {
		if msg.Body = []byte(body); strings.HasPrefix(body, "@") {
			if msg.Body, err = s.readFile(body[1:]); err != nil {
				return nil, err
			}
		}
		sample, _ := json.Marshal(wire.NewSample(&msg, len(msg.Body))) // Text, bytes and numbers always marshal.
		samples = append(samples, sample)
	}
	if f.Messages == "" {
		return samples, nil
	}
	content, err := s.readFile(f.Messages)
	if err != nil {
		return nil, err
	}
	listed, err := parseSamples(content)
	if err != nil {
		return nil, failf(exitInvalid, "%s: message %d: %s", f.Messages, len(listed)+1, err)
	}
	return append(samples, listed...), nil
}

func parseSamples(content []byte) (samples []json.RawMessage, err error) {
	decoder := json.NewDecoder(transform.NewReader(bytes.NewReader(content), unicode.BOMOverride(transform.Nop)))
	for {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return samples, nil
		} else if err != nil {
			return samples, err
		}
		var list []json.RawMessage
		var trial struct {
			Results []struct{ Message json.RawMessage }
		}
		switch {
		case json.Unmarshal(value, &list) == nil:
			samples = append(samples, list...)
		case json.Unmarshal(value, &trial) == nil && trial.Results != nil:
			for _, result := range trial.Results {
				samples = append(samples, result.Message)
			}
		default:
			samples = append(samples, value)
		}
	}
}
