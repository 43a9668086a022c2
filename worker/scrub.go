package worker

import (
	"cmp"
	"slices"
	"strings"

	"subfleet/db"
	"subfleet/spec/setting"
)

const (
	maxTextBytes = 2048
	// Header values such as "1" count as secrets. Masking each of their
	// occurrences would garble every message, and so give them away.
	minSecretBytes = 4
)

// secrets is the clear text that must not leave the worker, longest first.
type secrets []string

func (s *secrets) add(more []string) {
	for _, secret := range more {
		if len(secret) >= minSecretBytes && !slices.Contains(*s, secret) {
			*s = append(*s, secret)
		}
	}
	slices.SortFunc(*s, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
}

// scrub makes text from a library, broker or handler fit to log and to store.
func (s secrets) scrub(text string) string {
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, setting.Mask)
	}
	if len(text) > maxTextBytes {
		text = text[:maxTextBytes] + "…"
	}
	return db.CleanText(text)
}
