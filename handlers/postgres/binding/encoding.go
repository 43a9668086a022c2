package binding

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Encoding is what is known of a value beyond its JSON.
type Encoding struct {
	// Unit is what a number counts when it goes into a date, a time or an interval.
	Unit time.Duration
	// Strings is what a string stands for. Scale goes with UnscaledDecimal.
	Strings StringForm
	Scale   int
	// Debezium means that the value may have one of that program's own forms.
	Debezium bool
	// Round lets PostgreSQL drop the digits that the type cannot hold.
	Round bool
}

// StringForm is what a string stands for.
type StringForm uint8

const (
	// Plain stands for itself, so in a json column it is a JSON string.
	Plain StringForm = iota
	// JSONText is Plain, except that a json column takes it as the text of a document.
	JSONText
	// Base64 and Hex stand for bytes.
	Base64
	Hex
	// UnscaledDecimal is Kafka Connect's decimal: the base64 of a big-endian integer.
	UnscaledDecimal
	// Undeclared is a string of Debezium's that came without a schema.
	Undeclared
)

// These errors mean that a value could be read in several
// ways. Each handler has its own setting that decides.
var (
	ErrUnknownUnit  = errors.New("is a number, and its unit is not known")
	ErrUnknownScale = errors.New("may be a decimal in base64, and its scale is not known")
	ErrUnknownBytes = errors.New("is a string, and how it stands for bytes is not known")
)

const day = 24 * time.Hour

var namedEncodings = map[string]Encoding{
	"days": {Unit: day}, "seconds": {Unit: time.Second}, "milliseconds": {Unit: time.Millisecond},
	"microseconds": {Unit: time.Microsecond}, "nanoseconds": {Unit: time.Nanosecond},
	"text": {Strings: Plain}, "json": {Strings: JSONText}, "base64": {Strings: Base64}, "hex": {Strings: Hex},
}

// ParseEncoding reads an encoding as users name it.
func ParseEncoding(name string) (Encoding, error) {
	if encoding, known := namedEncodings[name]; known {
		return encoding, nil
	}
	scale, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimPrefix(name, "decimal("), ")"), 10, 16)
	if err != nil || name != fmt.Sprintf("decimal(%d)", scale) {
		return Encoding{}, errors.New("must be days, seconds, milliseconds, microseconds, nanoseconds, text, json, base64, hex, or decimal(N) with a scale for N")
	}
	return Encoding{Strings: UnscaledDecimal, Scale: int(scale)}, nil
}
