package binding

import (
	"bytes"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"
)

var (
	textType  = &pgtype.Type{Name: "text", OID: pgtype.TextOID, Codec: pgtype.TextCodec{}}
	textArray = &pgtype.ArrayCodec{ElementType: textType}
	textRange = &pgtype.RangeCodec{ElementType: textType}
)

// checkLiteral refuses an array or a range in PostgreSQL's own text, if it holds a
// value that would be refused alone.
func (t *Type) checkLiteral(text []byte, as Encoding) error {
	if err := t.checkText(text); err != nil {
		return err
	}
	var check func(text []byte, as Encoding) error
	switch {
	case t.element.isTemporal():
		check = t.element.checkTemporal
	case t.element.family == numeric || t.element.family == float:
		check = t.element.checkFraction
	case t.element.family == span:
		check = t.element.checkLiteral
	default:
		return nil
	}
	for _, part := range t.partsOf(bytes.TrimSpace(text)) {
		value := bytes.TrimSpace([]byte(part.String))
		if !part.Valid || bytes.EqualFold(value, []byte("null")) {
			continue
		}
		if err := check(value, as); err != nil {
			return fmt.Errorf("holds %.40q, which %w", value, err)
		}
	}
	return nil
}

// partsOf finds the elements or the bounds. It gives none for text that is not
// well formed, of which PostgreSQL names the fault.
func (t *Type) partsOf(literal []byte) []pgtype.Text {
	types := pgtype.NewMap()
	if t.family == span {
		var bounds pgtype.Range[pgtype.Text]
		_ = textRange.PlanScan(types, 0, pgtype.TextFormatCode, &bounds).Scan(literal, &bounds)
		return []pgtype.Text{bounds.Lower, bounds.Upper}
	}
	var elements pgtype.FlatArray[pgtype.Text]
	_ = textArray.PlanScan(types, 0, pgtype.TextFormatCode, &elements).Scan(literal, &elements)
	return elements
}
