package avro

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"subfleet/message"
)

type logicalKind uint8

const (
	notLogical logicalKind = iota
	decimal
	bigDecimal
	uuidBytes
	duration
	date
	timeOfDay
	timestamp
	localTimestamp
)

// logical is a logical type that fits the type that it annotates.
type logical struct {
	kind logicalKind
	// perSecond is the unit of a time or timestamp.
	perSecond int64
	scale     int
}

type annotation struct {
	on          kind
	logicalType string
}

var logicalTypes = map[annotation]logical{
	{byteString, "big-decimal"}:      {kind: bigDecimal},
	{integer, "date"}:                {kind: date},
	{integer, "time-millis"}:         {kind: timeOfDay, perSecond: 1e3},
	{long, "time-micros"}:            {kind: timeOfDay, perSecond: 1e6},
	{long, "timestamp-millis"}:       {kind: timestamp, perSecond: 1e3},
	{long, "timestamp-micros"}:       {kind: timestamp, perSecond: 1e6},
	{long, "timestamp-nanos"}:        {kind: timestamp, perSecond: 1e9},
	{long, "local-timestamp-millis"}: {kind: localTimestamp, perSecond: 1e3},
	{long, "local-timestamp-micros"}: {kind: localTimestamp, perSecond: 1e6},
	{long, "local-timestamp-nanos"}:  {kind: localTimestamp, perSecond: 1e9},
}

// connectUnits holds the integers whose unit Kafka Connect gives by connect.name.
var connectUnits = map[string]message.Meaning{
	"io.debezium.time.Date":                   message.Days,
	"io.debezium.time.Time":                   message.Milliseconds,
	"io.debezium.time.Timestamp":              message.Milliseconds,
	"io.debezium.time.MicroTime":              message.Microseconds,
	"io.debezium.time.MicroTimestamp":         message.Microseconds,
	"io.debezium.time.MicroDuration":          message.Microseconds,
	"io.debezium.time.NanoTime":               message.Nanoseconds,
	"io.debezium.time.NanoTimestamp":          message.Nanoseconds,
	"io.debezium.time.NanoDuration":           message.Nanoseconds,
	"org.apache.kafka.connect.data.Date":      message.Days,
	"org.apache.kafka.connect.data.Time":      message.Milliseconds,
	"org.apache.kafka.connect.data.Timestamp": message.Milliseconds,
}

// annotate ignores a logical type that is unknown or not valid, as Avro's
// specification says.
func (s *Schema) annotate(written attributes) {
	name, _ := written["logicalType"].(string)
	connectName, _ := written["connect.name"].(string)
	s.meaning = connectUnits[connectName]
	switch {
	case s.kind == byteString && connectName == "org.apache.kafka.connect.data.Decimal":
		// Connect's scale may pass the precision, or be negative.
		parameters, _ := written["connect.parameters"].(attributes)
		text, _ := parameters["scale"].(string)
		if scale, err := strconv.ParseInt(text, 10, 32); err == nil {
			s.logical = logical{kind: decimal, scale: int(scale)}
			return
		}
		s.logical = s.decimalOf(written)
	case name == "decimal" && (s.kind == byteString || s.kind == fixed):
		s.logical = s.decimalOf(written)
	case name == "uuid" && s.kind == fixed && s.size == 16:
		s.logical.kind = uuidBytes
	case name == "duration" && s.kind == fixed && s.size == 12:
		s.logical.kind = duration
	default:
		s.logical = logicalTypes[annotation{s.kind, name}]
	}
}

func (s *Schema) decimalOf(written attributes) logical {
	precision, valid := wholeNumber(written["precision"])
	scale, hasScale := wholeNumber(written["scale"])
	fits := s.kind != fixed || float64(precision) <= math.Floor(math.Log10(2)*float64(8*s.size-1))
	if !valid || precision == 0 || !fits || scale > precision || !hasScale && written["scale"] != nil {
		return logical{}
	}
	return logical{kind: decimal, scale: scale}
}

// appendTemporal writes an int or long that is a date, a time or a timestamp.
func (l logical) appendTemporal(dst []byte, n int64) []byte {
	const secondsPerDay = 24 * 60 * 60
	if l.kind == date {
		return time.Unix(n*secondsPerDay, 0).UTC().AppendFormat(dst, time.RFC3339)
	}
	seconds, nanos := n/l.perSecond, n%l.perSecond*(1e9/l.perSecond)
	switch l.kind {
	case timestamp:
		return time.Unix(seconds, nanos).UTC().AppendFormat(dst, time.RFC3339Nano)
	case localTimestamp:
		return time.Unix(seconds, nanos).UTC().AppendFormat(dst, "2006-01-02T15:04:05.999999999")
	}
	// MySQL's times may be negative, or longer than a day.
	if n < 0 {
		dst, seconds, nanos = append(dst, '-'), -seconds, -nanos
	}
	return time.Unix(seconds%3600, nanos).UTC().AppendFormat(fmt.Appendf(dst, "%02d", seconds/3600), ":04:05.999999")
}
