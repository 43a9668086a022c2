package httphandler

import (
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"subfleet/message"
)

const structuredJSON = "application/cloudevents+json"

// mediaTypeOf returns the payload's media type, or "" if no usable one was given,
// and whether the payload is a whole CloudEvent.
func (w *eventWriter) mediaTypeOf(msg *message.Decoded, m *scratch) (mediaType string, structured bool) {
	switch {
	case w.contentType != "":
		mediaType = w.contentType
	case msg.ContentType == "" && holdsEvent(msg, m):
		// MQTT 3.1.1 and many producers have no way to say so.
		return structuredJSON, true
	case msg.PayloadType == jsonType && essence(msg.ContentType) == structuredJSON:
		// The JSON decoder has read it, and it is the same event still.
		mediaType = structuredJSON
	case isPrintable(msg.PayloadType):
		mediaType = strings.TrimSpace(msg.PayloadType)
	}
	return mediaType, msg.Payload != nil && strings.HasPrefix(essence(mediaType), "application/cloudevents")
}

// essence is a media type without its parameters, in lower case.
func essence(mediaType string) string {
	mediaType, _, _ = strings.Cut(mediaType, ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

var notACoding = regexp.MustCompile(`^(utf|iso|ucs|(us-?)?ascii|latin|windows-|cp\d|binary$|identity$|[78]bit$)`)

// contentCoding is the payload's compression as HTTP names it, or "" for none.
// Celery and Spring put a character set into AMQP's content encoding, alone or
// after the compression. Servers refuse a request that is labelled so.
func contentCoding(msg *message.Decoded) string {
	if msg.PayloadEncoding() == "" {
		return ""
	}
	var codings []string
	for name := range strings.FieldsFuncSeq(strings.ToLower(msg.PayloadEncoding()), func(r rune) bool { return !httpguts.IsTokenRune(r) }) {
		if !notACoding.MatchString(name) {
			codings = append(codings, name)
		}
	}
	return strings.Join(codings, ", ")
}
