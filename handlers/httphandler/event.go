package httphandler

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"subfleet/message"
	"subfleet/message/jsonscan"
)

const (
	eventType  = "subfleet.message"
	jsonType   = "application/json"
	binaryType = "application/octet-stream"
)

// eventWriter writes a message as a CloudEvent: as headers beside its payload,
// or as JSON in a batch.
type eventWriter struct {
	source string
	// commonHeaders and commonMembers hold the attributes that all our events share.
	commonHeaders, commonMembers []byte
	contentType                  string
	// setsEncoding means that the settings give Content-Encoding. A second one would
	// say that the body was compressed twice.
	setsEncoding bool
	// forward names the broker's headers that go along, unless forwardAll.
	forward    []string
	forwardAll bool
}

func newEventWriter(c *Config, subscriber string) eventWriter {
	w := eventWriter{
		source: (&url.URL{Path: "/subscribers/" + subscriber}).EscapedPath(), contentType: c.ContentType, forward: c.ForwardHeaders,
		// Whoever needs a signature is an outsider, and brokers' headers often hold tokens.
		forwardAll: c.ForwardHeaders == nil && len(c.SigningSecrets) == 0 || slices.Contains(c.ForwardHeaders, "*"),
	}
	w.setsEncoding = len(c.settingsOfHeader("Content-Encoding")) > 0
	// Servers rewrite header names to this capitalisation, at a cost.
	w.commonHeaders = appendAttribute([]byte("Ce-Specversion: 1.0\r\nCe-Type: "+eventType+"\r\n"), "Ce-Source: ", w.source)
	w.commonMembers = appendMember(nil, `{"specversion":"1.0","type":"`+eventType+`","source":`, w.source)
	return w
}

// forwarded returns the broker's headers that the receiver may see.
func (w *eventWriter) forwarded(msg *message.Decoded, m *scratch) []message.Header {
	if w.forwardAll {
		return msg.Headers
	}
	m.forwarded = m.forwarded[:0]
	for _, header := range msg.Headers {
		if slices.ContainsFunc(w.forward, func(name string) bool { return strings.EqualFold(name, header.Name) }) {
			m.forwarded = append(m.forwarded, header)
		}
	}
	return m.forwarded
}

// appendHeaders appends the headers that describe a request's one message. With
// typed, those of its body are among them.
func (w *eventWriter) appendHeaders(dst []byte, msg *message.Decoded, typed bool, m *scratch) []byte {
	mediaType, structured := w.mediaTypeOf(msg, m)
	switch own := binaryEvent(msg.Headers); {
	case structured:
	case own != nil:
		for _, attribute := range own.attributes {
			dst = appendAttribute(dst, "Ce-"+attribute.Name+": ", attribute.Value)
		}
		mediaType = cmp.Or(mediaType, own.dataType)
	default:
		dst = w.appendAttributes(dst, msg, &m.times)
	}
	if msg.Payload == nil {
		dst = append(dst, "Ce-Nullbody: true\r\n"...)
	}
	if headers := w.forwarded(msg, m); len(headers) > 0 {
		// Not a ce- header: some libraries percent-decode those and some do
		// not, and a form that is decoded twice cannot be read back.
		dst = append(appendForm(append(dst, "Subfleet-Headers: "...), headers), "\r\n"...)
	}
	if !typed {
		return dst
	}
	if coding := contentCoding(msg); coding != "" && !w.setsEncoding {
		dst = appendHeader(dst, "Content-Encoding", coding)
	}
	if mediaType == "" && msg.IsJSON() {
		mediaType = jsonType
	}
	return appendHeader(dst, "Content-Type", cmp.Or(mediaType, binaryType))
}

func (w *eventWriter) appendAttributes(dst []byte, msg *message.Decoded, times *timeWriter) []byte {
	dst = appendAttribute(append(dst, w.commonHeaders...), "Ce-Id: ", attribute(msg.ID))
	if msg.Topic != "" {
		dst = appendAttribute(dst, "Ce-Subject: ", attribute(msg.Topic))
	}
	if !msg.Time.IsZero() {
		dst = append(times.append(append(dst, "Ce-Time: "...), msg.Time), "\r\n"...)
	}
	if isAttribute(msg.Key) {
		dst = appendAttribute(dst, "Ce-Partitionkey: ", msg.Key)
	} else if msg.Key != nil {
		dst = append(base64.StdEncoding.AppendEncode(append(dst, "Ce-Keybase64: "...), msg.Key), "\r\n"...)
	}
	if msg.Attempt > 1 {
		dst = append(strconv.AppendInt(append(dst, "Ce-Attempt: "...), int64(msg.Attempt), 10), "\r\n"...)
	}
	return dst
}

func appendAttribute[T text](dst []byte, prefix string, value T) []byte {
	return append(appendEscaped(append(dst, prefix...), value, plainInAttribute), "\r\n"...)
}

// appendJSON appends the message as one event of a batch.
func (w *eventWriter) appendJSON(dst []byte, msg *message.Decoded, subject *lastSubject, m *scratch) []byte {
	mediaType, structured := w.mediaTypeOf(msg, m)
	if structured && holdsEvent(msg, m) {
		return append(dst, jsonscan.Trim(msg.Payload)...)
	}
	if own := binaryEvent(msg.Headers); own != nil {
		before := `{"`
		for _, a := range own.attributes {
			dst, before = appendMember(dst, before+a.Name+`":`, attribute(string(a.Value))), `,"`
		}
		mediaType = cmp.Or(mediaType, own.dataType)
	} else {
		dst = w.appendMembers(dst, msg, subject, m)
	}
	return append(appendData(dst, msg, mediaType), '}')
}

// lastSubject is where the previous event's subject stands, which most events repeat.
type lastSubject struct {
	topic      string
	start, end int
}

func (s *lastSubject) append(dst []byte, topic string) []byte {
	if topic == s.topic {
		return append(dst, dst[s.start:s.end]...)
	}
	start := len(dst)
	dst = appendMember(dst, `,"subject":`, attribute(topic))
	*s = lastSubject{topic, start, len(dst)}
	return dst
}

func (w *eventWriter) appendMembers(dst []byte, msg *message.Decoded, subject *lastSubject, m *scratch) []byte {
	dst = appendMember(append(dst, w.commonMembers...), `,"id":`, attribute(msg.ID))
	if msg.Topic != "" {
		dst = subject.append(dst, msg.Topic)
	}
	if !msg.Time.IsZero() {
		dst = append(m.times.append(append(dst, `,"time":"`...), msg.Time), '"')
	}
	if isAttribute(msg.Key) {
		dst = appendMember(dst, `,"partitionkey":`, msg.Key)
	} else if msg.Key != nil {
		dst = append(base64.StdEncoding.AppendEncode(append(dst, `,"keybase64":"`...), msg.Key), '"')
	}
	if msg.Attempt > 1 {
		dst = strconv.AppendInt(append(dst, `,"attempt":`...), int64(msg.Attempt), 10)
	}
	if headers := w.forwarded(msg, m); len(headers) > 0 {
		dst = append(appendForm(append(dst, `,"headers":"`...), headers), '"')
		parent, state := traceContext(headers)
		if parent != nil {
			dst = appendMember(dst, `,"traceparent":`, parent)
		}
		if len(state) > 0 {
			dst = appendMember(dst, `,"tracestate":`, state)
		}
	}
	return dst
}

// appendData picks the most readable form that gives the exact bytes back.
func appendData(dst []byte, msg *message.Decoded, declared string) []byte {
	payload := msg.Payload
	if payload == nil {
		return append(dst, `,"nullbody":true`...)
	}
	mediaType := essence(declared)
	mayBeJSON := mediaType == "" || mediaType == jsonType || mediaType == "text/json" || strings.HasSuffix(mediaType, "+json")
	switch coding := contentCoding(msg); {
	case coding != "":
		dst = appendMember(appendMember(dst, `,"datacontenttype":`, cmp.Or(declared, binaryType)), `,"contentencoding":`, coding)
	case mayBeJSON && msg.IsJSON():
		// Libraries embed JSON only under this very type.
		dst = append(dst, `,"datacontenttype":"application/json"`...)
		if declared != "" && declared != jsonType {
			dst = appendMember(dst, `,"contenttype":`, declared)
		}
		// Parsers drop the space around a value, and take null for no data.
		if len(jsonscan.Trim(payload)) == len(payload) && string(payload) != "null" {
			return append(append(dst, `,"data":`...), payload...)
		}
	case !mayBeJSON && strings.HasPrefix(mediaType, "text/") && utf8.Valid(payload):
		return appendMember(appendMember(dst, `,"datacontenttype":`, declared), `,"data":`, payload)
	default:
		dst = appendMember(dst, `,"datacontenttype":`, cmp.Or(declared, binaryType))
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `,"data_base64":"`...), payload), '"')
}

func appendMember[T text](dst []byte, prefix string, value T) []byte {
	return jsonscan.AppendString(append(dst, prefix...), []byte(value))
}
