package prepare

import "time"

// isPlausible reports whether t is from 1971 to 2199. A time outside that comes
// from a producer that counts in the wrong unit, or from an id such as Redis's 1-0
// that is no time at all. Handlers would fail on it, or store it as true.
func isPlausible(t time.Time) bool {
	const year1971, year2200 = 31536000, 7258118400
	return t.Unix() >= year1971 && t.Unix() < year2200
}
