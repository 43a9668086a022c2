package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// show prints an answer as JSON or YAML, or lets forPeople lay it out.
func show[T any](s *Session, answer []byte, forPeople func(*table, T)) error {
	if s.format != "table" {
		return s.printData(answer, s.format)
	}
	value, err := decode[T](answer)
	if err != nil {
		return err
	}
	rows := newTable(s.out)
	forPeople(rows, value)
	return rows.Flush()
}

// sendAndShow is the whole of a simple command.
func sendAndShow[T any](ctx context.Context, s *Session, r request, forPeople func(*table, T)) error {
	answer, err := s.send(ctx, r)
	if err != nil {
		return err
	}
	return show(s, answer, forPeople)
}

func (s *Session) printData(answer []byte, format string) error {
	var text bytes.Buffer
	if err := json.Indent(&text, bytes.TrimSpace(answer), "", "  "); err != nil {
		return failf(exitFailed, "the answer is not JSON (%s); check --server", err)
	}
	if format == "json" {
		_, err := fmt.Fprintln(s.out, escapeControls(text.String()))
		return err
	}
	converted, err := toYAML(answer)
	if err != nil {
		return fmt.Errorf("converting the answer to YAML: %w", err)
	}
	_, err = fmt.Fprint(s.out, escapeControls(string(converted)))
	return err
}

// toYAML converts a list one element at a time, since the library keeps some
// hundred bytes for each token of a document.
func toYAML(answer []byte) (converted []byte, err error) {
	parts := [][]byte{answer}
	var elements []json.RawMessage
	if json.Unmarshal(answer, &elements) == nil && len(elements) > 0 {
		parts = parts[:0]
		for _, element := range elements {
			parts = append(parts, fmt.Appendf(nil, "[%s]", element))
		}
	}
	for _, part := range parts {
		decoder := json.NewDecoder(bytes.NewReader(part))
		decoder.UseNumber()
		tree, err := yamlTree(decoder)
		if err != nil {
			return nil, err
		}
		text, err := yaml.Dump(tree)
		if err != nil {
			return nil, err
		}
		converted = append(converted, text...)
	}
	return converted, nil
}

// yamlTree reads one JSON value, and keeps its order and its digits.
func yamlTree(decoder *json.Decoder) (*yaml.Node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch token := token.(type) {
	case nil:
		node.Value = "null"
	case string:
		node.Tag, node.Value = "!!str", token
		if strings.ContainsFunc(token, isControl) {
			node.Style = yaml.DoubleQuotedStyle
		}
	case json.Delim:
		node.Kind = map[json.Delim]yaml.Kind{'{': yaml.MappingNode, '[': yaml.SequenceNode}[token]
		for decoder.More() {
			child, err := yamlTree(decoder)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = decoder.Token()
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}

// escapeControls escapes the controls that JSON and YAML allow between double
// quotes, which is the only place where they can be.
func escapeControls(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if r == '\n' || !isControl(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String()
}

// isControl reports whether a terminal would act on the character.
func isControl(r rune) bool {
	return (r < ' ' || r > '~') && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// printable makes any bytes one line of text that cannot command a terminal.
func printable(text string) string {
	var safe strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if character := text[:size]; isControl(r) || r == utf8.RuneError {
			safe.WriteString(strings.Trim(strconv.Quote(character), `"`))
		} else {
			safe.WriteString(character)
		}
		text = text[size:]
	}
	return safe.String()
}

// notef tells the person at the terminal something that is not the result.
func (s *Session) notef(format string, args ...any) {
	_, _ = fmt.Fprintln(s.notes, printable(fmt.Sprintf(format, args...)))
}

// table aligns rows. A failure to write shows in Flush.
type table struct {
	*tabwriter.Writer
	// out gathers the cells, which the Writer writes one by one.
	out *bufio.Writer
}

func newTable(out io.Writer) *table {
	buffered := bufio.NewWriter(out)
	return &table{tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0), buffered}
}

func (t *table) Flush() error { return cmp.Or(t.Writer.Flush(), t.out.Flush()) }

func (t *table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable(cell)
	}
	_, _ = fmt.Fprintln(t, strings.TrimRight(strings.Join(cells, "\t"), " "))
}

// field is a labelled row, left out if it has no value.
func (t *table) field(label, value string) {
	if value != "" {
		t.row(label+":", value)
	}
}

// section starts another table under the same output.
func (t *table) section(headings ...string) {
	t.row()
	t.row(headings...)
}

func number[N int | int32 | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

func optionalNumber(n *int64) string {
	if n == nil {
		return "-"
	}
	return number(*n)
}

func orDash(text string) string { return cmp.Or(text, "-") }

func clock(at time.Time) string { return at.Local().Format(time.DateTime) }

// shorten keeps a row on one line of a terminal.
func shorten(text string, most int) string {
	if utf8.RuneCountInString(text) <= most {
		return text
	}
	return fmt.Sprintf("%.*s…", most-1, text)
}
