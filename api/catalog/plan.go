package catalog

import (
	"fmt"
	"strconv"
	"strings"
)

// plan stands for what a dry run showed, and ties the real write to that.
type plan struct {
	// fingerprint covers all that must be the same.
	fingerprint string
	// losses count the messages that the write discards, place by place. They change
	// all the time, so they are kept apart: the write may discard fewer, and never more.
	losses []int64
}

// String is the fingerprint, and then .PLACE-COUNT for each place that loses anything.
func (p plan) String() string {
	parts := []string{p.fingerprint}
	for place, messages := range p.losses {
		if messages > 0 {
			parts = append(parts, fmt.Sprintf("%d-%d", place, messages))
		}
	}
	return strings.Join(parts, ".")
}

// check refuses a write that the plan which was shown does not cover. Without one it refuses nothing.
func (p plan) check(write, shown string) error {
	if shown == "" {
		return nil
	}
	parts := strings.Split(shown, ".")
	if parts[0] != p.fingerprint {
		return refuse(Stale, "the %s would not do what the plan showed, since the request or the fleet has changed; preview it again", write)
	}
	agreed := map[string]int64{}
	for _, part := range parts[1:] {
		place, count, _ := strings.Cut(part, "-")
		if most, err := strconv.ParseInt(count, 10, 64); err == nil {
			agreed[place] = most
		}
	}
	for place, messages := range p.losses {
		if messages > agreed[strconv.Itoa(place)] {
			return refuse(Stale, "the %s would discard more messages than the plan showed; preview it again", write)
		}
	}
	return nil
}

// Consent is for a write that can first say what it would do.
type Consent struct {
	// DryRun reports what the write would do, and changes nothing.
	DryRun bool
	// Plan is that of a dry run. If it is given, the write does just that, or nothing.
	Plan string
}
