package httphandler

import (
	"strings"

	"subfleet/handlers"
	"subfleet/message"
)

// appendTrace appends the headers that continue the call's span or, if the
// worker does not trace, the producer's.
func (b *builder) appendTrace(dst []byte, call *handlers.Call, m *scratch) []byte {
	var parent, state []byte
	if len(call.Messages) == 1 {
		parent, state = traceContext(b.events.forwarded(call.Messages[0], m))
	}
	switch {
	case call.Traceparent != "":
		dst = appendHeader(dst, "Traceparent", call.Traceparent)
	case parent != nil && b.batchFormat == "":
		dst = appendHeader(dst, "Traceparent", parent)
	default:
		return dst
	}
	if len(state) > 0 {
		dst = appendHeader(dst, "Tracestate", state)
	}
	return dst
}

// traceContext returns the message's W3C trace headers, if they are valid.
func traceContext(headers []message.Header) (parent, state []byte) {
	for _, header := range headers {
		if strings.EqualFold(header.Name, "traceparent") {
			parent = header.Value
		} else if strings.EqualFold(header.Name, "tracestate") && len(header.Value) <= 512 && isPrintable(header.Value) {
			state = header.Value
		}
	}
	if !isTraceparent(parent) {
		return nil, nil
	}
	return parent, state
}

// isTraceparent checks version-trace-span-flags, in which ids are not zero.
func isTraceparent(value []byte) bool {
	const zeros = "00-00000000000000000000000000000000-0000000000000000-00"
	if len(value) != len(zeros) {
		return false
	}
	for i, c := range value {
		isHex := c-'0' <= 9 || c-'a' <= 5
		if zeros[i] == '-' && c != '-' || zeros[i] == '0' && !isHex {
			return false
		}
	}
	return string(value[:2]) != "ff" && string(value[3:35]) != zeros[3:35] && string(value[36:52]) != zeros[36:52]
}
