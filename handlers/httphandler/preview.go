package httphandler

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"subfleet/handlers"
	"subfleet/handlers/shaping"
	"subfleet/internal/setting"
	"subfleet/message"
)

// Previews implements handlers.Previewer. It leaves out any proxy, and asks for no token.
func (c *Config) Previews(env handlers.Env) (func(context.Context, *message.Decoded) handlers.Preview, error) {
	target, err := parseTarget(c.URL)
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	b := newBuilder(c, env, &route{target: target})
	if len(c.SigningSecrets) > 0 {
		// Any key will do, since the signature is masked.
		b.signingKeys = [][]byte{[]byte(setting.Mask)}
	}
	return func(_ context.Context, msg *message.Decoded) handlers.Preview {
		var m scratch
		call := handlers.Call{Messages: []*message.Decoded{msg}, Results: make([]handlers.Result, 1)}
		r, built := b.build(&call, nil, new([]byte), &m)
		if !built {
			return shaping.Refused(Kind.Name, b.faultOf(msg, &m))
		}
		if c.OAuth2 != nil {
			r.head = appendHeader(r.head, "Authorization", "Bearer "+setting.Mask)
		}
		return showRequest(target, r)
	}, nil
}

// faultOf repeats the step of build that failed, for the error that names its setting.
func (b *builder) faultOf(msg *message.Decoded, m *scratch) (err error) {
	if b.batchFormat != "" {
		_, err = b.appendItem(nil, true, msg, new(lastSubject), m)
	} else {
		_, _, err = b.buildSingle(msg, nil, new([]byte), m)
	}
	return err
}

func showRequest(target *url.URL, r request) handlers.Preview {
	lines := strings.Split(strings.TrimSuffix(string(r.head), "\r\n"), "\r\n")
	method, path, _ := strings.Cut(strings.TrimSuffix(lines[0], " HTTP/1.1"), " ")
	preview := handlers.Preview{Result: handlers.Callable, Method: method, URL: target.Scheme + "://" + target.Host + path, Body: r.body}
	preview.Summary = method + " " + preview.URL
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ": ")
		switch {
		case name == "webhook-signature":
			value = "v1," + setting.Mask
		case name == "Authorization" && target.User != nil:
			value = "Basic " + setting.Mask
		}
		preview.Headers = append(preview.Headers, message.Header{Name: name, Value: []byte(value)})
	}
	return preview
}
