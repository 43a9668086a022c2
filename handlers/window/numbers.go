package window

import (
	"strconv"

	"subfleet/db"
	"subfleet/message/jsonscan"
)

const (
	// maxDepth is how deep in nested objects a field is looked for.
	maxDepth = 8
	// maxFieldBytes keeps a name well within an index entry.
	maxFieldBytes = 1000
	// maxDigits is beyond any decimal type that a sender is likely to have.
	maxDigits = 100
)

type number struct{ field, digits string }

// numbersOf returns the numeric fields of a JSON object, nested ones by their
// dotted paths. Any other payload has none.
func numbersOf(payload []byte) []number {
	return appendNumbers(nil, jsonscan.Trim(jsonscan.TrimBOM(payload)), "", 1)
}

func appendNumbers(numbers []number, object []byte, prefix string, depth int) []number {
	if len(object) == 0 || object[0] != '{' || depth > maxDepth {
		return numbers
	}
	members, err := jsonscan.Split(object, nil)
	if err != nil {
		return numbers
	}
	for _, member := range members {
		field, value := prefix+db.CleanText(jsonscan.Unquote(member.Name.Of(object))), member.Value.Of(object)
		switch {
		case len(field) > maxFieldBytes:
		case value[0] == '-' || '0' <= value[0] && value[0] <= '9':
			if digits, fits := fitDigits(string(value)); fits {
				numbers = append(numbers, number{field, digits})
			}
		default:
			numbers = appendNumbers(numbers, value, field+".", depth+1)
		}
	}
	return numbers
}

// fitDigits keeps a number exact, unless it is so written that PostgreSQL might
// refuse it. One beyond the range of a double does not fit.
func fitDigits(digits string) (string, bool) {
	value, err := strconv.ParseFloat(digits, 64)
	if value == 0 || len(digits) > maxDigits {
		digits = strconv.FormatFloat(value, 'g', -1, 64)
	}
	return digits, err == nil
}
