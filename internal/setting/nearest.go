package setting

import (
	"fmt"
	"strings"
)

// Unknown says that name is no valid name of a field, factory or the like, and
// which valid one is nearest. If none is near, it lists them all.
func Unknown(what, name string, valid []string) string {
	if len(valid) == 0 {
		return fmt.Sprintf("unknown %s; none is valid here", what)
	}
	if len(valid) == 1 {
		return fmt.Sprintf("unknown %s; only %q is valid here", what, valid[0])
	}
	if nearest, isClose := nearestName(name, valid); isClose {
		return fmt.Sprintf("unknown %s; did you mean %q?", what, nearest)
	}
	return fmt.Sprintf("unknown %s; the valid ones are %s", what, strings.Join(valid, ", "))
}

func unknownField(parent, name string, valid []string) Problem {
	problem := Problem{Path: Join(parent, Shorten(name)), Cause: Unknown("field", name, valid), Code: UnknownField}
	if _, isClose := nearestName(name, valid); isClose {
		problem.Code = MisspelledField
	}
	return problem
}

// nearestName also says whether name is close enough to be a misspelling of it.
func nearestName(name string, valid []string) (nearest string, isClose bool) {
	name = strings.ToLower(Shorten(name))
	least, isCutShort := 0, false
	for _, candidate := range valid {
		if strings.HasPrefix(name, "min") && strings.HasPrefix(candidate, "max") {
			// Two letters apart, they mean the opposite.
			continue
		}
		distance := editDistance(name, strings.ToLower(candidate))
		// A name cut short, as redis for redis-streams, counts as a small slip.
		begins := len(name) >= 3 && strings.HasPrefix(strings.ToLower(candidate), name)
		if begins {
			distance = min(distance, 2)
		}
		if nearest == "" || distance < least {
			nearest, least, isCutShort = candidate, distance, begins
		}
	}
	// Two slips make any name of three letters of another, as bus of sqs.
	allowed := min(max(2, len(name)/3), max(1, len(name)/2))
	return nearest, nearest != "" && (isCutShort || least <= allowed)
}

// Shorten cuts a user's text down to what an error message can quote.
func Shorten(text string) string {
	const most = 100
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
