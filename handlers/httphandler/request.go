package httphandler

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"subfleet/handlers"
	"subfleet/handlers/shaping"
	"subfleet/message"
	"subfleet/message/expression"
	"subfleet/message/jsonscan"
)

// builder turns calls into requests. It does no I/O.
type builder struct {
	shape shape
	// path and query are the URL's own, escaped. query is empty or starts with "?".
	path, query string
	parameters  url.Values
	// fixedHeaders ends the request line, and holds what every request has.
	fixedHeaders []byte
	events       eventWriter
	// batchFormat is empty for a request a message.
	batchFormat string
	signingKeys [][]byte
}

// scratch is the memory in which a builder works on one message.
type scratch struct {
	input expression.Input
	// shaped is the message with the payload that the setting body gave it.
	shaped message.Decoded
	// text holds one value on its way into the request.
	text      []byte
	members   []jsonscan.Part
	forwarded []message.Header
	times     timeWriter
}

// release lets go of the last message.
func (m *scratch) release() {
	m.input.Reset(nil)
	m.shaped = message.Decoded{}
	clear(m.forwarded[:cap(m.forwarded)])
}

// request is one request, apart from the headers that belong to its sending.
type request struct {
	// head is the request line and headers, without the empty line after them.
	head, body []byte
}

// newBuilder takes settings that have passed Check.
func newBuilder(c *Config, env handlers.Env, route *route) *builder {
	b := &builder{events: newEventWriter(c, env.Subscriber), parameters: route.target.Query()}
	b.shape, _ = c.shape()
	b.signingKeys, _ = signingKeys(c.SigningSecrets)
	if env.Batched {
		b.batchFormat = cmp.Or(c.BatchFormat, cloudEvents)
	}
	target := route.requestTarget()
	b.path, _, _ = strings.Cut(target, "?")
	b.query = target[len(b.path):]

	fixed := map[string]string{"Host": route.target.Host, "User-Agent": "subfleet"}
	if user := route.target.User; user != nil {
		fixed["Authorization"] = "Basic " + basicCredentials(user)
	}
	if c.BearerToken != "" {
		fixed["Authorization"] = "Bearer " + strings.TrimSpace(string(c.BearerToken))
	}
	if !c.KeepAlive {
		fixed["Connection"] = "close"
	}
	for name, value := range c.Headers {
		fixed[http.CanonicalHeaderKey(name)] = strings.TrimSpace(string(value))
	}
	for name := range c.HeaderExpressions {
		delete(fixed, http.CanonicalHeaderKey(name))
	}
	b.fixedHeaders = appendHeader([]byte(" HTTP/1.1\r\n"), "Host", fixed["Host"])
	delete(fixed, "Host")
	for _, name := range slices.Sorted(maps.Keys(fixed)) {
		b.fixedHeaders = appendHeader(b.fixedHeaders, name, fixed[name])
	}
	if route.forwarded() {
		b.fixedHeaders = route.appendProxyLogin(b.fixedHeaders)
	}
	return b
}

func basicCredentials(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

// build makes the request for a call. It appends the head to heads and, unless
// the body is a message's own payload, the body to *bodies. If some of the call's
// messages cannot be sent, it rejects those and builds nothing.
func (b *builder) build(call *handlers.Call, heads []byte, bodies *[]byte, m *scratch) (r request, built bool) {
	method := b.shape.fixedMethod
	if b.batchFormat != "" {
		if r, built = b.buildBatch(call, heads, bodies, m); !built {
			return r, false
		}
	} else {
		var err error
		if r, method, err = b.buildSingle(call.Messages[0], heads, bodies, m); err != nil {
			call.SetAll(shaping.Rejection(Kind.Name, err))
			return r, false
		}
	}
	r.head = b.appendTrace(r.head, call, m)
	if len(b.signingKeys) > 0 {
		r.head = b.appendSignature(r.head, call.Messages, r.body)
	}
	// Some servers refuse a GET or DELETE that states a length, even of zero.
	if len(r.body) > 0 || method != http.MethodGet && method != http.MethodDelete {
		r.head = append(strconv.AppendInt(append(r.head, "Content-Length: "...), int64(len(r.body)), 10), "\r\n"...)
	}
	return r, true
}

func (b *builder) buildSingle(msg *message.Decoded, head []byte, bodies *[]byte, m *scratch) (r request, method string, err error) {
	s := &b.shape
	if s.readsMessages() {
		m.input.Reset(msg)
	}
	if method, err = s.methodOf(&m.input); err != nil {
		return r, "", err
	}
	if head, err = b.appendTarget(append(append(head, method...), ' '), m); err != nil {
		return r, "", err
	}
	if head, err = s.appendHeaders(append(head, b.fixedHeaders...), m); err != nil {
		return r, "", err
	}
	switch {
	case s.body != nil:
		m.shaped, msg = *msg, &m.shaped
		if *bodies, err = s.body.ReplacePayload(msg, &m.input, *bodies); err != nil {
			return r, "", err
		}
	case method == http.MethodGet:
		m.shaped, msg = *msg, &m.shaped
		msg.Payload = nil
	}
	// A null body that is posted as it came keeps its type, as any other does.
	typed := msg.Payload != nil || s.body == nil && method == http.MethodPost
	return request{b.events.appendHeaders(head, msg, typed, m), msg.Payload}, method, nil
}

func (b *builder) appendTarget(dst []byte, m *scratch) (_ []byte, err error) {
	s := &b.shape
	if dst = append(dst, b.path...); s.path != nil {
		if dst, err = s.appendPath(dst, m); err != nil {
			return nil, s.path.Blame(err)
		}
	}
	if dst = append(dst, b.query...); s.query == nil {
		return dst, nil
	}
	separator := byte('&')
	if b.query == "" {
		separator = '?'
	}
	dst, err = s.appendQuery(dst, separator, b.parameters, m)
	return dst, s.query.Blame(err)
}
