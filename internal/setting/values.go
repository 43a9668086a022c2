package setting

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// Mask stands for a secret wherever one would be shown.
const Mask = "********"

// Secret is a password, token, private key or header value. Users write it as
// text or as {secret: NAME}. By the time a driver or handler connects it holds
// the clear text, which string(secret) gives and printing does not.
type Secret string

func (Secret) String() string { return Mask }

// GoString hides the secret from %#v.
func (Secret) GoString() string { return Mask }

// Duration is written like "200ms" or "1m30s".
type Duration time.Duration

// Std converts the setting for use with package time.
func (d Duration) Std() time.Duration { return time.Duration(d) }

func (d Duration) String() string {
	text := d.Std().String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return errors.New("must be a duration with a unit, such as 200ms, 30s or 1h30m")
	}
	*d = Duration(parsed)
	return nil
}

// ByteSize is written as a number of bytes, or like "512KiB".
type ByteSize int64

// A unit comes before those that it ends in, and binary ones first, since
// String takes the first that divides the size.
var byteUnits = []struct {
	name string
	size ByteSize
}{
	{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10},
	{"GB", 1e9}, {"MB", 1e6}, {"kB", 1e3}, {"KB", 1e3}, {"B", 1},
}

func (b ByteSize) String() string {
	for _, unit := range byteUnits {
		if b >= unit.size && b%unit.size == 0 {
			return strconv.FormatInt(int64(b/unit.size), 10) + unit.name
		}
	}
	return strconv.FormatInt(int64(b), 10)
}

// MarshalText implements encoding.TextMarshaler.
func (b ByteSize) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *ByteSize) UnmarshalText(text []byte) error {
	digits, size := string(text), ByteSize(1)
	for _, unit := range byteUnits {
		if number, found := strings.CutSuffix(digits, unit.name); found {
			digits, size = strings.TrimSpace(number), unit.size
			break
		}
	}
	count, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || count < 0 || ByteSize(count) > math.MaxInt64/size {
		return errors.New("must be a whole number of bytes, or a size such as 512KiB or 16MiB")
	}
	*b = ByteSize(count) * size
	return nil
}
