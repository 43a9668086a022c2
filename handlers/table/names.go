package table

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"subfleet/message/expression"
)

// name is a table's name as it was given. The schema may be empty.
type name struct {
	schema, table identifier
}

// identifier is exact if it was quoted. One that was not may also stand for
// its lower case, as it would in SQL.
type identifier struct {
	text  string
	exact bool
}

func (n name) sql(fold bool) string {
	var parts pgx.Identifier
	for _, part := range []identifier{n.schema, n.table} {
		if fold && !part.exact {
			part.text = strings.ToLower(part.text)
		}
		if part.text != "" {
			parts = append(parts, part.text)
		}
	}
	return parts.Sanitize()
}

var twoPartName = regexp.MustCompile(`^(?:("(?:[^"]|"")+"|[^".]+)\.)?("(?:[^"]|"")+"|[^".]+)$`)

func parseName(text string) (name, error) {
	parts := twoPartName.FindStringSubmatch(text)
	if parts == nil {
		return name{}, errors.New("must be TABLE or SCHEMA.TABLE, with double quotes around a part that has a dot")
	}
	unquote := func(part string) identifier {
		if strings.HasPrefix(part, `"`) {
			return identifier{strings.ReplaceAll(part[1:len(part)-1], `""`, `"`), true}
		}
		return identifier{text: part}
	}
	n := name{unquote(parts[1]), unquote(parts[2])}
	return n, errors.Join(checkIdentifier(n.schema.text), checkIdentifier(n.table.text))
}

// checkIdentifier refuses what PostgreSQL would cut short, and so take for another name.
func checkIdentifier(text string) error {
	const maxBytes = 63
	if len(text) > maxBytes || strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
		return fmt.Errorf("must have at most %d bytes of UTF-8, and no NUL character", maxBytes)
	}
	return nil
}

// nameOf reads what nameExpression gave.
func nameOf(value expression.Value) (name, error) {
	if value.Kind() == expression.KindString {
		text, _ := value.AppendText(nil) // A string always has a text.
		return parseName(string(text))
	}
	var parts []identifier
	for part := range value.Elements() {
		text, err := part.AppendText(nil)
		if err = errors.Join(err, checkIdentifier(string(text))); err != nil {
			return name{}, err
		}
		parts = append(parts, identifier{string(text), true})
	}
	if len(parts) != 2 || parts[0].text == "" || parts[1].text == "" {
		return name{}, errors.New("must be a string, or a list of a schema and a table")
	}
	return name{parts[0], parts[1]}, nil
}

// selection matches how an expression picks a member of the row: json.name,
// json.?name or json["name"], and the same after before or after.
var selection = regexp.MustCompile(`\b(?:json|before|after)\s*(?:\.\??(\w+)|\[\??(?:"([^"]*)"|'([^']*)')\])`)

// selectedNames finds the members that expressions read. They are of use without a column.
func selectedNames(columns map[string]string, nameExpression string) map[string]bool {
	names := map[string]bool{}
	for _, text := range append(slices.Collect(maps.Values(columns)), nameExpression) {
		// Matches may overlap, as in json.after.name.
		for at := selection.FindStringIndex(text); at != nil; at = selection.FindStringIndex(text) {
			names[strings.Join(selection.FindStringSubmatch(text)[1:], "")] = true
			text = text[at[0]+len("json"):]
		}
	}
	return names
}
