package httphandler

import (
	"cmp"
	"encoding/base64"
	"strconv"
	"strings"
	"unicode/utf8"

	"subfleet/message"
	"subfleet/message/jsonscan"
)

// appendBatch appends a JSON array of CloudEvents.
func (e *encoder) appendBatch(dst []byte, messages []*message.Decoded, times *timeWriter) []byte {
	dst = append(dst, '[')
	var subject lastSubject
	for i, msg := range messages {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(e.appendData(e.appendEvent(dst, msg, &subject, times), msg), '}')
	}
	return append(dst, ']')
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

func (e *encoder) appendEvent(dst []byte, m *message.Decoded, subject *lastSubject, times *timeWriter) []byte {
	dst = appendMember(append(dst, e.eventHead...), `,"id":`, attribute(m.ID))
	if m.Topic != "" {
		dst = subject.append(dst, m.Topic)
	}
	if hasTime(m) {
		dst = append(times.append(append(dst, `,"time":"`...), m.Time), '"')
	}
	if isAttribute(m.Key) {
		dst = appendMember(dst, `,"partitionkey":`, m.Key)
	} else if m.Key != nil {
		dst = append(base64.StdEncoding.AppendEncode(append(dst, `,"keybase64":"`...), m.Key), '"')
	}
	if m.Attempt > 1 {
		dst = strconv.AppendInt(append(dst, `,"attempt":`...), int64(m.Attempt), 10)
	}
	if len(m.Headers) > 0 {
		dst = append(appendForm(append(dst, `,"headers":"`...), m.Headers), '"')
		parent, state := traceContext(m.Headers)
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
func (e *encoder) appendData(dst []byte, m *message.Decoded) []byte {
	payload, declared := m.Payload, e.declaredType(m)
	if payload == nil {
		return append(dst, `,"nullbody":true`...)
	}
	mediaType, _, _ := strings.Cut(declared, ";")
	mediaType = strings.ToLower(strings.TrimSpace(mediaType))
	mayBeJSON := mediaType == "" || mediaType == jsonType || mediaType == "text/json" || strings.HasSuffix(mediaType, "+json")
	switch {
	case mayBeJSON && m.IsJSON():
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
