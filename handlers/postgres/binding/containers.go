package binding

import (
	"errors"
	"fmt"
	"slices"

	"subfleet/message/expression"
)

func (t *Type) appendArray(dst []byte, list expression.Value, as Encoding) (_ []byte, err error) {
	if t.element.family == jsonText && !as.Debezium {
		// The strings of a list are values, and not the texts of documents.
		as.Strings = Plain
	}
	// A list in a list is a further dimension, unless an element can be a list.
	nests := t.element.family != jsonText && t.element.family != array
	dst = append(dst, '{')
	count := 0
	var text []byte
	for element := range list.Elements() {
		if count++; count > 1 {
			dst = append(dst, t.delimiter)
		}
		switch kind := element.Kind(); {
		case kind == expression.KindNull:
			dst = append(dst, "NULL"...)
		case kind == expression.KindList && nests:
			dst, err = t.appendArray(dst, element, as)
		default:
			text, err = t.element.Append(text[:0], element, as)
			dst = appendQuoted(dst, text)
		}
		if err != nil {
			return nil, fmt.Errorf("has an element, number %d, that %w", count, err)
		}
	}
	return append(dst, '}'), nil
}

func (t *Type) appendComposite(dst []byte, members expression.Value, as Encoding) ([]byte, error) {
	values := make([]expression.Value, len(t.fields))
	for name, value := range members.Members() {
		i := slices.IndexFunc(t.fields, func(f field) bool { return f.name == name })
		if i < 0 {
			return nil, fmt.Errorf("has the member %q, which the type %s lacks", name, t.Name)
		}
		values[i] = value
	}
	dst = append(dst, '(')
	for i, value := range values {
		if i > 0 {
			dst = append(dst, ',')
		}
		if value.Kind() == expression.KindNull {
			continue
		}
		text, err := t.fields[i].Append(nil, value, Encoding{Round: as.Round})
		if err == nil {
			err = t.fields[i].checkKeptFields(text, as)
		}
		if err != nil {
			return nil, fmt.Errorf("has a member %q that %w", t.fields[i].name, err)
		}
		dst = appendQuoted(dst, text)
	}
	return append(dst, ')'), nil
}

func appendHstore(dst []byte, members expression.Value) ([]byte, error) {
	start, seen := len(dst), map[string]bool{}
	for name, value := range members.Members() {
		if seen[name] {
			// hstore would keep either of the two.
			return nil, errors.New("has a member twice")
		}
		if seen[name] = true; len(dst) > start {
			dst = append(dst, ',')
		}
		dst = append(appendQuoted(dst, []byte(name)), "=>"...)
		if value.Kind() == expression.KindNull {
			dst = append(dst, "NULL"...)
			continue
		}
		text, err := value.AppendText(nil)
		if err != nil {
			return nil, err
		}
		dst = appendQuoted(dst, text)
	}
	return dst, nil
}

// appendQuoted quotes as arrays, composites and hstore all understand.
func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}
