package spec

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Export is stored documents, in the order in which they are written out.
type Export struct {
	Namespaces, Configurations []json.RawMessage
	Subscribers                []ExportedSubscriber
	Bus                        BusSection
}

// ExportedSubscriber is a stored subscriber, and whether it is to start.
type ExportedSubscriber struct {
	Document json.RawMessage
	Started  bool
}

// YAML writes a file that ParseFile reads back. Fields come in the order of the
// reference pages, so the same documents always give the same bytes.
func (e Export) YAML() ([]byte, error) {
	var w yamlWriter
	if err := w.namespaces(e.Namespaces); err != nil {
		return nil, err
	}
	w.section("configurations", len(e.Configurations))
	if err := w.items(e.Configurations, configurationOutline()); err != nil {
		return nil, err
	}
	w.section("subscribers", len(e.Subscribers))
	for _, stored := range e.Subscribers {
		document, err := readStored(stored.Document)
		if err != nil {
			return nil, err
		}
		document["startOnCreation"] = stored.Started
		w.item(document, subscriberOutline(), 1)
	}
	err := w.bus(e.Bus)
	return w.Bytes(), err
}

// yamlWriter writes JSON values in block style. It quotes all text that any
// version of YAML could read as something else.
type yamlWriter struct{ bytes.Buffer }

func (w *yamlWriter) section(name string, entries int) {
	if entries == 0 {
		name += ": []\n"
	} else {
		name += ":\n"
	}
	w.WriteString(name)
}

func (w *yamlWriter) items(stored []json.RawMessage, at *outline) error {
	for _, data := range stored {
		document, err := readStored(data)
		if err != nil {
			return err
		}
		w.item(document, at, 1)
	}
	return nil
}

func (w *yamlWriter) indent(depth int) {
	for range depth {
		w.WriteString("  ")
	}
}

func (w *yamlWriter) item(value any, at *outline, depth int) {
	w.indent(depth)
	w.WriteString("-")
	if members, isObject := value.(object); isObject && len(members) > 0 {
		w.WriteString(" ")
		w.members(members, at, depth+1, true)
		return
	}
	w.value(value, at, depth+1)
}

func (w *yamlWriter) members(members object, at *outline, depth int, afterDash bool) {
	names := sortedNames(members)
	if at != nil {
		slices.SortStableFunc(names, func(a, b string) int { return slices.Index(at.names, a) - slices.Index(at.names, b) })
	}
	for i, name := range names {
		if i > 0 || !afterDash {
			w.indent(depth)
		}
		// YAML limits a key that stands before its colon to 1,024 characters.
		if key := yamlText(name); len(key) < 1000 {
			w.WriteString(key)
		} else {
			w.WriteString("? " + key + "\n")
			w.indent(depth)
		}
		w.WriteString(":")
		w.value(members[name], at.field(name), depth+1)
	}
}

// value follows a colon or dash, and ends its last line.
func (w *yamlWriter) value(value any, at *outline, depth int) {
	members, _ := value.(object)
	items, _ := value.([]any)
	text, isText := value.(string)
	switch {
	case len(members) > 0:
		w.WriteString("\n")
		w.members(members, at, depth, false)
	case len(items) > 0:
		w.WriteString("\n")
		for _, item := range items {
			w.item(item, at.items(), depth)
		}
	case isText && strings.Contains(text, "\n") && blockText.MatchString(text):
		w.block(text, depth)
	case isText:
		w.WriteString(" " + yamlText(text) + "\n")
	default:
		w.WriteString(" " + string(encode(value)) + "\n")
	}
}

// blockText is lines, such as a certificate's or a statement's, that need no
// escapes and no hints on their indentation.
var blockText = regexp.MustCompile(`^[!-~]([ -~]*[!-~])?(\n[ -~]*[!-~])*\n?$`)

func (w *yamlWriter) block(text string, depth int) {
	text, endsLine := strings.CutSuffix(text, "\n")
	if endsLine {
		w.WriteString(" |\n")
	} else {
		w.WriteString(" |-\n")
	}
	for line := range strings.SplitSeq(text, "\n") {
		w.indent(depth)
		w.WriteString(line + "\n")
	}
}

func yamlText(text string) string {
	if isPlain(text) {
		return text
	}
	// Go's escapes are all YAML's too.
	return strconv.Quote(text)
}

func isPlain(text string) bool {
	for i, c := range []byte(text) {
		letter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '/' || c == '_' || c == '$'
		if !letter && (i == 0 || !strings.ContainsRune("0123456789.:@+=-", rune(c))) {
			return false
		}
	}
	lower := strings.ToLower(text)
	_, isTruth := truths[lower]
	return text != "" && !strings.HasSuffix(text, ":") && !isTruth && lower != "null" && lower != "y" && lower != "n"
}
