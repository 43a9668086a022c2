package httphandler

import (
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"subfleet/handlers"
	"subfleet/message"
	"subfleet/message/jsonscan"
)

const (
	eventType  = "subfleet.message"
	jsonType   = "application/json"
	binaryType = "application/octet-stream"
)

// encoder turns calls into requests.
type encoder struct {
	// head is the start of every request, and eventHead of every event in a batch.
	head, eventHead []byte
	source          string
	batched         bool
	contentType     string
	signingKeys     [][]byte
}

func newEncoder(c *Config, env handlers.Env, route *route) *encoder {
	e := &encoder{source: "/subscribers/" + url.PathEscape(env.Subscriber), batched: env.Batched, contentType: c.ContentType}
	e.signingKeys, _ = signingKeys(c.SigningSecrets) // Open has checked them.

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
	e.head = appendHeader(route.requestLine(), "Host", fixed["Host"])
	delete(fixed, "Host")
	for _, name := range slices.Sorted(maps.Keys(fixed)) {
		e.head = appendHeader(e.head, name, fixed[name])
	}
	if route.forwarded() {
		e.head = route.appendProxyLogin(e.head)
	}
	if e.batched {
		e.head = appendHeader(e.head, "Content-Type", "application/cloudevents-batch+json")
		e.eventHead = jsonscan.AppendString([]byte(`{"specversion":"1.0","type":"`+eventType+`","source":`), []byte(e.source))
	} else {
		// Servers rewrite header names to this capitalisation, at a cost.
		e.head = appendHeader(e.head, "Ce-Specversion", "1.0")
		e.head = appendHeader(e.head, "Ce-Type", eventType)
		e.head = appendAttribute(e.head, "Ce-Source: ", e.source)
	}
	return e
}

func basicCredentials(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

// add appends the request for a call to x.
func (e *encoder) add(x *exchange, call *handlers.Call) {
	dst := append(x.out, e.head...)
	if x.token != "" {
		dst = append(append(append(dst, "Authorization: Bearer "...), x.token...), "\r\n"...)
	}
	var body []byte
	if e.batched {
		start := len(x.batches)
		x.batches = e.appendBatch(x.batches, call.Messages, &x.times)
		body = x.batches[start:]
	} else {
		dst = e.appendAttributes(dst, call.Messages[0], &x.times)
		body = call.Messages[0].Payload
	}
	dst = e.appendTrace(dst, call)
	if len(e.signingKeys) > 0 {
		dst = e.appendSignature(dst, call.Messages, body)
	}
	dst = strconv.AppendInt(append(dst, "Content-Length: "...), int64(len(body)), 10)
	x.out = append(dst, "\r\n\r\n"...)
	x.addBody(body)
}

// appendAttributes appends the headers of CloudEvents' binary mode.
func (e *encoder) appendAttributes(dst []byte, m *message.Decoded, times *timeWriter) []byte {
	dst = appendAttribute(dst, "Ce-Id: ", attribute(m.ID))
	if m.Topic != "" {
		dst = appendAttribute(dst, "Ce-Subject: ", attribute(m.Topic))
	}
	if hasTime(m) {
		dst = append(times.append(append(dst, "Ce-Time: "...), m.Time), "\r\n"...)
	}
	if isAttribute(m.Key) {
		dst = appendAttribute(dst, "Ce-Partitionkey: ", m.Key)
	} else if m.Key != nil {
		dst = append(base64.StdEncoding.AppendEncode(append(dst, "Ce-Keybase64: "...), m.Key), "\r\n"...)
	}
	if m.Attempt > 1 {
		dst = append(strconv.AppendInt(append(dst, "Ce-Attempt: "...), int64(m.Attempt), 10), "\r\n"...)
	}
	if m.Payload == nil {
		dst = append(dst, "Ce-Nullbody: true\r\n"...)
	}
	if len(m.Headers) > 0 {
		// Not a ce- header: some libraries percent-decode those and some do
		// not, and a form that is decoded twice cannot be read back.
		dst = append(appendForm(append(dst, "Subfleet-Headers: "...), m.Headers), "\r\n"...)
	}
	mediaType := e.declaredType(m)
	if mediaType == "" {
		mediaType = binaryType
		if m.IsJSON() {
			mediaType = jsonType
		}
	}
	return appendHeader(dst, "Content-Type", mediaType)
}

func appendAttribute[T text](dst []byte, prefix string, value T) []byte {
	return append(appendEscaped(append(dst, prefix...), value, plainInAttribute), "\r\n"...)
}

// declaredType is empty if no usable media type was given.
func (e *encoder) declaredType(m *message.Decoded) string {
	if e.contentType != "" {
		return e.contentType
	}
	if isPrintable(m.PayloadType) {
		return strings.TrimSpace(m.PayloadType)
	}
	return ""
}
