package table

import (
	"bytes"
	"fmt"
	"slices"

	"subfleet/handlers/postgres"
)

// leastCopiedRows is where COPY saves more than its two further round trips cost.
const leastCopiedRows = 100

// writing gives the statement that writes the rows.
func (b *batch) writing(set *rowSet) postgres.Statement {
	if set.rows[0].action != insert || !set.takesCopy || len(set.rows) < leastCopiedRows {
		return b.statement(set, set.writeSQL())
	}
	written := set.written()
	// One look at all the text spares each value its own.
	isPlain := !slices.ContainsFunc([]byte("\\\t\n\r"), func(c byte) bool { return bytes.IndexByte(b.text, c) >= 0 })
	start := len(b.params)
	for _, row := range set.rows {
		for _, i := range written {
			switch text := b.textOf(row.cells[i]); {
			case text == nil:
				b.params = append(b.params, `\N`...)
			case isPlain:
				b.params = append(b.params, text...)
			default:
				b.params = appendCopyText(b.params, text)
			}
			b.params = append(b.params, '\t')
		}
		b.params[len(b.params)-1] = '\n'
	}
	return postgres.Statement{SQL: fmt.Sprintf("COPY %s (%s) FROM STDIN", set.sql, set.names(written)), Rows: b.params[start:], Message: postgres.NoMessage}
}

var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func appendCopyText(dst, text []byte) []byte {
	start := 0
	for i, c := range text {
		if escape := copyEscapes[c]; escape != 0 {
			dst, start = append(append(dst, text[start:i]...), '\\', escape), i+1
		}
	}
	return append(dst, text[start:]...)
}
