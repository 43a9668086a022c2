package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/message/charset"
)

// maxRespelled bounds the text that is also looked for in other spellings, since
// PostgreSQL refuses a very long pattern.
const maxRespelled = 500

// AnyLetter is the filter that every dead letter matches.
var AnyLetter = json.RawMessage("{}")

// letterFilter is what the SQL function dead_letter_matches reads.
type letterFilter struct {
	wire.DeadLetterFilter
	// Escaped is a pattern for Text as JSON may write it.
	Escaped string `json:"escaped,omitempty"`
	// Encoded is Text by character set. The name "" is for bodies that declare none.
	Encoded map[string][]byte `json:"encoded,omitempty"`
}

// EncodeFilter checks a filter on a subscriber's letters, and writes it as the queries take it.
func (c *Catalog) EncodeFilter(ctx context.Context, id string, f wire.DeadLetterFilter) (json.RawMessage, error) {
	if f.Text != "" && f.Search != "" {
		return nil, refuse(Invalid, "search: finds all that text does; give one of them")
	}
	f.Text += f.Search
	if text := strings.Join([]string{f.Cause, f.Text, f.Key, f.Topic}, " "); db.CleanText(text) != text {
		return nil, refuse(Invalid, "filter: holds a NUL; select such letters by id")
	}
	f.Since, f.Until = f.Since.UTC(), f.Until.UTC()
	if min(f.Since.Year(), f.Until.Year()) < 1 || max(f.Since.Year(), f.Until.Year()) > 9999 {
		return nil, refuse(Invalid, "since and until must lie in the years 1 to 9999")
	}
	filter := letterFilter{DeadLetterFilter: f}
	if f.Text != "" && utf8.RuneCountInString(f.Text) <= maxRespelled {
		decoded, err := db.New(c.pool).GetDecoderCharset(ctx, id)
		if err != nil {
			return nil, err
		}
		filter.Escaped, filter.Encoded = escapedPattern(f.Text), charset.Spellings(f.Text)
		if spelling, differs := filter.Encoded[strings.ToLower(decoded)]; differs {
			filter.Encoded[""] = spelling
		}
	}
	return json.Marshal(filter)
}

var shortEscapes = map[rune]rune{'"': '"', '\\': '\\', '/': '/', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}

// escapedPattern matches text in a body that is read as Latin-1, whichever of
// its characters a JSON writer chose to escape.
func escapedPattern(text string) string {
	var pattern strings.Builder
	for _, character := range text {
		pattern.WriteString("(?:")
		for _, b := range utf8.AppendRune(nil, character) {
			fmt.Fprintf(&pattern, `\u%04x`, b)
		}
		pattern.WriteString("|")
		for _, unit := range utf16.AppendRune(nil, character) {
			pattern.WriteString(`\\u`)
			for shift := 12; shift >= 0; shift -= 4 {
				fmt.Fprintf(&pattern, "[%x%[1]X]", unit>>shift&15)
			}
		}
		if short, has := shortEscapes[character]; has {
			fmt.Fprintf(&pattern, `|\\\u%04x`, short)
		}
		pattern.WriteString(")")
	}
	return pattern.String()
}

// maskFilter hides the conditions that quote a payload, for the audit log.
func maskFilter(f wire.DeadLetterFilter) wire.DeadLetterFilter {
	for _, quote := range []*string{&f.Text, &f.Search, &f.Key} {
		if *quote != "" {
			*quote = setting.Mask
		}
	}
	return f
}
