package binding

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"strings"
)

// checkWritten refuses PostgreSQL's own text of a value, if the type would change
// the value or any that it holds. Of text that is not well formed, PostgreSQL names the fault.
func (t *Type) checkWritten(text []byte, as Encoding) error {
	switch {
	case t.family == numeric || t.family == float:
		return t.checkFraction(text, as)
	case t.family == unsigned:
		return t.checkUnsigned(text)
	case t.isTemporal():
		return t.checkTemporal(text, as)
	}
	if err := t.checkText(text); err != nil {
		return err
	}
	switch t.family {
	case composite:
		return t.checkFields(text, as)
	case array:
		if text = bytes.TrimSpace(text); bytes.HasPrefix(text, []byte("[")) {
			// These are the bounds, as in [0:1]={1,2}.
			_, text, _ = bytes.Cut(text, []byte("="))
		}
		return t.checkElements(text, "{}"+string(t.delimiter), "null", as)
	case span:
		return t.checkElements(text, "{}[](),", "empty", as)
	case point, numbers:
		return t.checkElements(text, "{}[]()<>, ", "", as)
	}
	return nil
}

// checkElements passes over the word that stands for no element.
func (t *Type) checkElements(text []byte, separators, none string, as Encoding) error {
	for element, quoted := range partsOf(text, separators) {
		if !quoted {
			if element = bytes.TrimSpace(element); len(element) == 0 || strings.EqualFold(string(element), none) {
				continue
			}
		}
		if err := t.element.checkWritten(element, as); err != nil {
			return fmt.Errorf("holds %.40q, which %w", element, err)
		}
	}
	return nil
}

func (t *Type) checkFields(text []byte, as Encoding) error {
	text = bytes.TrimSuffix(bytes.TrimPrefix(bytes.TrimSpace(text), []byte("(")), []byte(")"))
	fields := t.fields
	for value, quoted := range partsOf(text, ",") {
		if len(fields) == 0 {
			break
		}
		if f := fields[0]; quoted || len(value) > 0 {
			if err := cmp.Or(f.checkWritten(value, as), f.checkKeptFields(value, as)); err != nil {
				return fmt.Errorf("has %.40q for the field %q, which %w", value, f.name, err)
			}
		}
		fields = fields[1:]
	}
	return nil
}

// partsOf yields what lies between separators, without its quotes and escapes, and
// whether it had any. The scanners of pgx take only the forms that PostgreSQL
// writes, and it reads many more.
func partsOf(text []byte, separators string) iter.Seq2[[]byte, bool] {
	return func(yield func([]byte, bool) bool) {
		var part []byte
		var inQuotes, quoted bool
		for i := 0; i < len(text); i++ {
			switch c := text[i]; {
			case i+1 < len(text) && (c == '\\' || inQuotes && c == '"' && text[i+1] == '"'):
				i++
				part, quoted = append(part, text[i]), true
			case c == '"':
				if !quoted && len(bytes.TrimSpace(part)) == 0 {
					part = part[:0]
				}
				inQuotes, quoted = !inQuotes, true
			case inQuotes || strings.IndexByte(separators, c) < 0:
				part = append(part, c)
			case !yield(part, quoted):
				return
			default:
				part, quoted = part[:0], false
			}
		}
		yield(part, quoted)
	}
}
