package binding

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"time"

	"subfleet/message/expression"
)

func (t *Type) isTemporal() bool { return t.family >= date && t.family <= interval }

func (t *Type) appendTemporal(dst []byte, value expression.Value, as Encoding) (_ []byte, err error) {
	start, kind := len(dst), value.Kind()
	if kind == expression.KindDuration {
		dst, err = t.appendCount(dst, value.Duration().Nanoseconds(), time.Nanosecond)
	} else {
		dst, err = value.AppendText(dst)
	}
	if err != nil {
		return nil, err
	}
	unit := cmp.Or(as.Unit, value.Unit())
	if text := dst[start:]; kind == expression.KindNumber || unit != 0 && len(text) > 0 && allDigits(text) {
		if dst, err = t.appendNumber(dst[:start], text, unit); err != nil {
			return nil, err
		}
	}
	return dst, t.checkTemporal(dst[start:], as)
}

// appendNumber may overwrite text.
func (t *Type) appendNumber(dst, text []byte, unit time.Duration) ([]byte, error) {
	if unit == 0 {
		return nil, ErrUnknownUnit
	}
	count, err := wholeNumber(text, 0, 64)
	// 1701011212.5 seconds are a whole number of a smaller unit.
	for shift := 3; errors.Is(err, errFraction) && unit > time.Nanosecond; shift += 3 {
		count, err = wholeNumber(text, shift, 64)
		unit /= 1000
	}
	if err != nil {
		return nil, err
	}
	return t.appendCount(dst, count, unit)
}

// mostSeconds lies past the year 5874897, where PostgreSQL's dates end.
const mostSeconds = 2e14

func splitSeconds(count int64, unit time.Duration) (seconds, nanoseconds int64, err error) {
	if unit < time.Second && time.Second%unit == 0 {
		perSecond := int64(time.Second / unit)
		return count / perSecond, count % perSecond * int64(unit), nil
	}
	if size := float64(count) * unit.Seconds(); unit%time.Second != 0 || max(size, -size) > mostSeconds {
		return 0, 0, errRange
	}
	return count * int64(unit/time.Second), 0, nil
}

// appendCount takes so many units since 1970, since midnight, or as a length of time.
func (t *Type) appendCount(dst []byte, count int64, unit time.Duration) ([]byte, error) {
	if t.family == interval || t.family == timeOfDay || t.family == zonedTimeOfDay {
		dst, err := appendDuration(dst, count, unit)
		if t.family == zonedTimeOfDay {
			dst = append(dst, 'Z')
		}
		return dst, err
	}
	seconds, nanoseconds, err := splitSeconds(count, unit)
	moment := time.Unix(seconds, nanoseconds).UTC()
	year, era := moment.Year(), ""
	if year < 1 {
		year, era = 1-year, " BC"
	}
	dst = moment.AppendFormat(fmt.Appendf(dst, "%04d", year), "-01-02 15:04:05.999999999Z")
	return append(dst, era...), err
}

// appendDuration writes hours, minutes and seconds, which both an interval and a time read.
func appendDuration(dst []byte, count int64, unit time.Duration) ([]byte, error) {
	seconds, nanoseconds, err := splitSeconds(count, unit)
	if count < 0 {
		dst, seconds, nanoseconds = append(dst, '-'), -seconds, -nanoseconds
	}
	dst = fmt.Appendf(dst, "%02d:%02d:%02d.%09d", seconds/3600, seconds/60%60, seconds%60, nanoseconds)
	return bytes.TrimSuffix(bytes.TrimRight(dst, "0"), []byte(".")), err
}

// definiteDate matches the dates that mean the same under every DateStyle and on
// every day. PostgreSQL also reads 01/02/03, tomorrow, and 1701011212 as a year.
var definiteDate = regexp.MustCompile(`(?i)^\s*(\d{4,7}[-/]\d\d?[-/]\d|\d{8}($|[T ])|[-+]?infinity|epoch|.*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\d{4})`)

// noZone matches what may follow the time of day in a type that has no zone.
var noZone = regexp.MustCompile(`(?i)^\s*([AP]M)?\s*(Z|UTC|GMT|[-+]00(:?00)?)?\s*(BC|AD)?\s*$`)

// secondsFraction finds the decimal places in PT1.5S and in 1.5 seconds.
var secondsFraction = regexp.MustCompile(`\.(\d+)\s*[sS]`)

// minuteToSecond is the upper half of that interval's modifier.
const minuteToSecond = 1<<11 | 1<<12

// checkTemporal refuses text of which PostgreSQL would guess or drop a part.
func (t *Type) checkTemporal(text []byte, as Encoding) error {
	isISO := len(text) >= 10 && text[4] == '-' && text[7] == '-'
	if hasDate := t.family == date || t.family == timestamp || t.family == zonedTimestamp; hasDate && !isISO && !definiteDate.Match(text) {
		if _, isNumber := parseDecimal(text); isNumber {
			return ErrUnknownUnit
		}
		return errors.New("is not a date in a form such as 2026-01-31T08:00:00Z")
	}
	clock, fraction, zone := splitClock(text)
	if t.family == interval && clock == nil {
		if number, isNumber := parseDecimal(text); isNumber && len(number.digits) > 0 {
			return ErrUnknownUnit
		}
		if found := secondsFraction.FindSubmatch(text); found != nil {
			fraction = bytes.TrimRight(found[1], "0")
		}
	}
	keepsZone := t.family == zonedTimestamp || t.family == zonedTimeOfDay || t.family == interval
	precision := 6
	if t.modifier >= 0 {
		precision = min(precision, int(t.modifier&0xffff))
	}
	switch {
	case t.family == date && !as.Round && len(bytes.Trim(clock, "0:."))+len(fraction) > 0:
		return rounded("has a time of day, which a date lacks")
	case !keepsZone && t.family != date && len(zone) > 0 && string(zone) != "Z" && !noZone.Match(zone):
		return fmt.Errorf("has a time zone, which %s would drop; timestamp(...) in an expression converts it to UTC", t.Name)
	case t.family == interval && t.modifier>>16 == minuteToSecond && bytes.Count(clock, []byte(":")) == 1 && len(fraction) == 0:
		return errors.New("may be hours and minutes, or minutes and seconds; write all three, as in 00:01:30")
	case len(fraction) > precision && !as.Round:
		return rounded("has more than %d decimal places in its seconds", precision)
	}
	return t.checkText(text)
}

// intervalUnits go from the largest, each with its bit in an interval's modifier.
var intervalUnits = []struct {
	name string
	bit  int32
}{{"year", 1 << 18}, {"mon(th)?", 1 << 17}, {"day", 1 << 19}, {"hour", 1 << 26}, {"min(ute)?", 1 << 27}}

// wholeUnits has, by the bit of a unit, the pattern of whole counts of it and of larger ones.
var wholeUnits = sync.OnceValue(func() map[int32]*regexp.Regexp {
	patterns, names := map[int32]*regexp.Regexp{}, ""
	for _, unit := range intervalUnits {
		names += "|" + unit.name
		patterns[unit.bit] = regexp.MustCompile(`(?i)^[\s{}",]*(([-+]?\d+\s*(` + names[1:] + `)s?|null)[\s{}",]*)*$`)
	}
	return patterns
})

// checkKeptFields is for a field of a composite type that DropsFields. No statement
// sees its value before it is cut, so only what plainly fits is taken.
func (t *Type) checkKeptFields(text []byte, as Encoding) error {
	if as.Round || !t.DropsFields() {
		return nil
	}
	for bit, pattern := range wholeUnits() {
		if t.Modifier()&bit != 0 && pattern.Match(text) {
			return nil
		}
	}
	return rounded(`is not whole units of its interval type, as in "2 days"`)
}

// splitClock finds the time of day, the fraction of its seconds without zeros at
// the end, and what follows.
func splitClock(text []byte) (clock, fraction, rest []byte) {
	colon := bytes.IndexByte(text, ':')
	if colon < 0 {
		return nil, nil, nil
	}
	start, end := colon, colon
	for start > 0 && allDigits(text[start-1:start]) {
		start--
	}
	for end < len(text) && (text[end] == ':' || text[end] == '.' || allDigits(text[end:end+1])) {
		end++
	}
	clock, fraction, _ = bytes.Cut(text[start:end], []byte("."))
	return clock, bytes.TrimRight(fraction, "0"), text[end:]
}

func appendMomentIdentity(dst, text []byte) []byte {
	standard := string(bytes.Replace(text, []byte(" "), []byte("T"), 1))
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z07", time.DateOnly} {
		if moment, err := time.Parse(layout, standard); err == nil {
			return strconv.AppendInt(dst, moment.Round(time.Microsecond).UnixMicro(), 10)
		}
	}
	return append(dst, text...)
}
