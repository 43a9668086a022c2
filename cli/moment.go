package cli

import (
	"fmt"
	"time"
)

// moment is a time on the command line: RFC 3339, or how long ago.
type moment struct{ at time.Time }

// UnmarshalText is how kong reads it.
func (m *moment) UnmarshalText(text []byte) error {
	if ago, err := time.ParseDuration(string(text)); err == nil && ago > 0 {
		m.at = time.Now().Add(-ago)
		return nil
	}
	if m.at.UnmarshalText(text) != nil {
		return fmt.Errorf("%q is neither a time such as 2026-01-31T08:00:00Z nor an age such as 90m", text)
	}
	return nil
}

// period is the flags of a command that searches by time.
type period struct {
	Since moment `placeholder:"TIME" help:"From this time on, as 2026-01-31T08:00:00Z or an age such as 90m."`
	Until moment `placeholder:"TIME" help:"Before this time."`
}

func (p period) narrow(r request) request {
	for name, bound := range map[string]time.Time{"since": p.Since.at, "until": p.Until.at} {
		if !bound.IsZero() {
			r = r.with(name, bound.UTC().Format(time.RFC3339Nano))
		}
	}
	return r
}
