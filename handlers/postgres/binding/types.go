// Package binding writes a message's values in the text forms that PostgreSQL
// reads, by the catalog's type of each column or parameter. It refuses a value
// that PostgreSQL would accept but store changed.
package binding

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Type is a type of the catalog. A domain has the Type of its base.
type Type struct {
	// Name is how psql shows it.
	Name string
	// Cast names it in SQL with no length or scale. A cast to those would cut a
	// value short, while an assignment reports it.
	Cast string

	family family
	// modifier is the catalog's length, scale or precision, or -1 for none.
	modifier int32
	// maxBytes, if not 0, is where the type cuts text short without an error.
	maxBytes int
	// maxDigits, if not 0, is how many digits PostgreSQL keeps of a float that becomes this numeric.
	maxDigits int
	// bits is the width of an integer or a float.
	bits      int
	element   *Type
	delimiter byte
	fields    []field
}

// DropsFields reports whether it is an interval that ends before the seconds, such
// as interval day, or an array of those. PostgreSQL cuts the rest off without a word.
func (t *Type) DropsFields() bool {
	if t.family == array {
		return t.element.DropsFields()
	}
	const hasSeconds = 1 << 28
	return t.family == interval && t.modifier >= 0 && t.modifier&hasSeconds == 0
}

// Modifier is the catalog's length, scale or precision of the type or its elements.
func (t *Type) Modifier() int32 {
	if t.family == array {
		return t.element.Modifier()
	}
	return t.modifier
}

// IsArray reports whether it is an array.
func (t *Type) IsArray() bool { return t.family == array }

// CastTo is the type that a value of t must also fit, if PostgreSQL casts it, or each
// of its elements, to target. It is nil if that cast cannot drop a part of the value.
func (t *Type) CastTo(target *Type) *Type {
	narrowed := *target
	switch {
	case t.family == array:
		if target.family == array {
			target = target.element
		}
		narrowed = *t
		if narrowed.element = t.element.CastTo(target); narrowed.element == nil {
			return nil
		}
	case t.family == float && target.family == numeric:
		narrowed.maxDigits = t.safeDigits()
	case t.family == integer && target.family == integer:
		return nil
	case t.isNumber() && target.isNumber(), t.isTemporal() && target.isTemporal():
	case t.family != characters && t.family != paddedCharacters:
		return nil
	}
	return &narrowed
}

type field struct {
	name string
	*Type
}

// family is a group of types whose values are written alike.
type family uint8

const (
	// other leaves the reading to PostgreSQL, so every type works.
	other family = iota
	characters
	paddedCharacters
	caseless
	uuid
	integer
	// unsigned is an identifier such as an oid, which PostgreSQL wraps round.
	unsigned
	float
	numeric
	bytea
	jsonText
	date
	timeOfDay
	zonedTimeOfDay
	timestamp
	zonedTimestamp
	interval
	bitString
	varyingBitString
	point
	// numbers is any other type that is written as several numbers of its element's type.
	numbers
	hstore
	array
	composite
	// span is a range or a multirange, whose element is the type of its bounds.
	span
)

var (
	oidType    = &Type{Name: "oid", family: unsigned, bits: 32}
	coordinate = &Type{Name: "double precision", family: float, bits: 64}
	shape      = Type{family: numbers, element: coordinate}
)

var builtIn = map[uint32]Type{
	pgtype.TextOID: {family: characters}, pgtype.VarcharOID: {family: characters}, pgtype.BPCharOID: {family: paddedCharacters},
	pgtype.Int2OID: {family: integer, bits: 16}, pgtype.Int4OID: {family: integer, bits: 32}, pgtype.Int8OID: {family: integer, bits: 64},
	pgtype.Float4OID: {family: float, bits: 32}, pgtype.Float8OID: {family: float, bits: 64},
	pgtype.NumericOID: {family: numeric}, moneyOID: {family: numeric},
	pgtype.ByteaOID: {family: bytea}, pgtype.UUIDOID: {family: uuid}, pgtype.JSONOID: {family: jsonText}, pgtype.JSONBOID: {family: jsonText},
	pgtype.DateOID: {family: date}, pgtype.TimeOID: {family: timeOfDay}, pgtype.TimetzOID: {family: zonedTimeOfDay},
	pgtype.TimestampOID: {family: timestamp}, pgtype.TimestamptzOID: {family: zonedTimestamp}, pgtype.IntervalOID: {family: interval},
	pgtype.BitOID: {family: bitString}, pgtype.VarbitOID: {family: varyingBitString},
	pgtype.OIDOID: *oidType, pgtype.XIDOID: *oidType, pgtype.CIDOID: *oidType, pgtype.XID8OID: {family: unsigned, bits: 64},
	pgtype.PointOID: {family: point, element: coordinate}, pgtype.LsegOID: shape, pgtype.PathOID: shape, pgtype.BoxOID: shape,
	pgtype.PolygonOID: shape, pgtype.LineOID: shape, pgtype.CircleOID: shape,
	pgtype.TIDOID: {family: numbers, element: oidType}, oidVectorOID: {family: numbers, element: oidType},
	pgtype.NameOID: {maxBytes: 63}, pgtype.QCharOID: {maxBytes: 1},
}

// ofExtensions goes by name, since their OIDs differ between databases.
var ofExtensions = map[string]family{"hstore": hstore, "citext": caseless}

const (
	oidVectorOID, moneyOID = 30, 790
	// modifierOffset is what the catalog adds to a length or to a numeric's modifier.
	modifierOffset = 4
)

// MaxAge is how long a Type may be used. The fields of a composite type can
// change with no sign in the tables and statements that use it.
const MaxAge = time.Minute

// Declared is a type as a column or a parameter has it.
type Declared struct {
	OID      uint32
	Modifier int32
}

// entry is a row of pg_type.
type entry struct {
	OID               uint32
	Name, Shown, Cast string
	Base, Element     uint32
	Bound             uint32
	Modifier          int32
	Delimiter         string
	FieldNames        []string
	FieldTypes        []uint32
	FieldModifiers    []int32
}

const entriesQuery = `
SELECT t.oid, t.typname::text, format_type(t.oid, NULL), format('%I.%I', n.nspname, t.typname), t.typbasetype,
       CASE WHEN t.typinput = 'array_in'::regproc THEN t.typelem ELSE 0 END,
       coalesce((SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)), 0),
       CASE WHEN t.oid = 'money'::regtype THEN scale(0::money::numeric) + 4 ELSE t.typtypmod END,
       t.typdelim::text, f.names, f.types, f.modifiers
FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace,
LATERAL (SELECT array_agg(attname::text ORDER BY attnum) AS names, array_agg(atttypid ORDER BY attnum) AS types,
                array_agg(atttypmod ORDER BY attnum) AS modifiers
         FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped) f
WHERE t.oid = ANY ($1::oid[])`

// Load reads the types, and those that they are made of, from the catalog.
func Load(ctx context.Context, conn *pgx.Conn, declared []Declared) ([]*Type, error) {
	var wanted []uint32
	for _, d := range declared {
		wanted = append(wanted, d.OID)
	}
	entries := catalog{0: {}}
	for len(wanted) > 0 {
		rows, _ := conn.Query(ctx, entriesQuery, pgx.QueryExecModeExec, wanted) // CollectRows returns its error.
		found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[entry])
		if err != nil {
			return nil, fmt.Errorf("reading types from the catalog: %w", err)
		}
		wanted = nil
		for _, e := range found {
			entries[e.OID] = e
			wanted = append(append(wanted, e.Base, e.Element, e.Bound), e.FieldTypes...)
		}
		wanted = slices.DeleteFunc(wanted, func(oid uint32) bool { _, known := entries[oid]; return known })
	}
	types := make([]*Type, len(declared))
	for i, d := range declared {
		types[i] = entries.build(d)
	}
	return types, nil
}

type catalog map[uint32]entry

func (c catalog) build(d Declared) *Type {
	e := c[d.OID]
	if e.Base != 0 {
		return c.build(Declared{e.Base, e.Modifier})
	}
	t, isBuiltIn := builtIn[d.OID]
	t.Name, t.Cast, t.modifier = e.Shown, e.Cast, max(d.Modifier, e.Modifier)
	switch {
	case e.Element != 0:
		t.family, t.element, t.delimiter = array, c.build(Declared{e.Element, d.Modifier}), e.Delimiter[0]
	case e.Bound != 0:
		t.family, t.element = span, c.build(Declared{e.Bound, -1})
	case len(e.FieldNames) > 0:
		t.family = composite
		for i, name := range e.FieldNames {
			t.fields = append(t.fields, field{name, c.build(Declared{e.FieldTypes[i], e.FieldModifiers[i]})})
		}
	case !isBuiltIn:
		t.family = ofExtensions[e.Name]
	}
	return &t
}
