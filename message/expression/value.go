package expression

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"subfleet/message"
	"subfleet/message/jsonscan"
)

// Kind is what a Value holds.
type Kind uint8

// The kinds of values. Only expressions make timestamps and durations; in a
// payload they are strings.
const (
	KindNull Kind = iota
	KindBool
	KindNumber
	KindString
	KindBytes
	KindTimestamp
	KindDuration
	KindList
	KindMap
)

// String names the kind for an error, as in "it is a list".
func (k Kind) String() string {
	return [...]string{"null", "a bool", "a number", "a string", "bytes", "a timestamp", "a duration", "a list", "a map"}[k]
}

// Value is the result of an expression, or a part of a payload. What was only
// selected from a payload is still that payload's text, so it keeps every digit.
// A Value stays valid after its Input is reset. The zero Value is null.
type Value struct {
	// text is checked JSON that begins at the index at of a document with these marks.
	text  []byte
	at    uint32
	marks []message.Mark
	// computed is set in place of those for a value that an expression made.
	computed ref.Val
}

func valueOf(value ref.Val) Value {
	switch v := orNull(value).(type) {
	case *selected:
		return v.source
	case *object:
		return v.source
	case *array:
		return v.source
	case types.Null:
		return Value{}
	default:
		return Value{computed: v}
	}
}

func (v Value) part(span jsonscan.Span) Value {
	return Value{text: span.Of(v.text), at: v.at + span.Start, marks: v.marks}
}

// digits is the text of a number of the payload.
func (v Value) digits() []byte {
	if v.text[0] == '"' {
		return v.text[1 : len(v.text)-1]
	}
	return v.text
}

func (v Value) meaning() message.Meaning {
	if len(v.marks) == 0 {
		return message.Plain
	}
	i, marked := slices.BinarySearchFunc(v.marks, v.at, func(m message.Mark, at uint32) int { return cmp.Compare(m.At, at) })
	if !marked {
		return message.Plain
	}
	return v.marks[i].Meaning
}

// Kind says what the value holds. Bytes of Avro or Protobuf are KindBytes,
// and Protobuf's long integers are KindNumber, though the payload shows both as strings.
func (v Value) Kind() Kind {
	if v.text == nil {
		return computedKind(v.computed)
	}
	switch v.text[0] {
	case '{':
		return KindMap
	case '[':
		return KindList
	case 't', 'f':
		return KindBool
	case 'n':
		return KindNull
	case '"':
		switch v.meaning() {
		case message.Base64:
			return KindBytes
		case message.Digits:
			return KindNumber
		default:
			return KindString
		}
	}
	return KindNumber
}

func computedKind(value ref.Val) Kind {
	switch value.(type) {
	case types.String:
		return KindString
	case types.Int, types.Uint, types.Double:
		return KindNumber
	case types.Bool:
		return KindBool
	case types.Bytes:
		return KindBytes
	case types.Timestamp:
		return KindTimestamp
	case types.Duration:
		return KindDuration
	case traits.Lister:
		return KindList
	case traits.Mapper:
		return KindMap
	}
	return KindNull
}

// Unit is what a number counts, if its schema says that it is a date, a time or
// a duration: a day, a millisecond, a microsecond or a nanosecond. Else it is 0.
func (v Value) Unit() time.Duration {
	return [...]time.Duration{
		message.Days: 24 * time.Hour, message.Milliseconds: time.Millisecond,
		message.Microseconds: time.Microsecond, message.Nanoseconds: time.Nanosecond,
	}[v.meaning()]
}

// Timestamp is the value of KindTimestamp.
func (v Value) Timestamp() time.Time {
	moment, _ := v.computed.(types.Timestamp)
	return moment.Time
}

// Duration is the value of KindDuration.
func (v Value) Duration() time.Duration {
	length, _ := v.computed.(types.Duration)
	return length.Duration
}

// Elements yields the elements of a list, and nothing for any other kind.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		switch {
		case v.Kind() != KindList:
		case v.computed == nil:
			for parts := jsonscan.Walk(v.text); parts.More() && yield(v.part(parts.Next().Value)); {
			}
		default:
			for element := range elements(v.computed) {
				if !yield(valueOf(element)) {
					return
				}
			}
		}
	}
}

// Members yields the names and values of a map, and nothing for any other kind.
// A payload's members come as written, so a name may repeat; the last counts.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		switch built, isRecord := v.computed.(*record); {
		case v.Kind() != KindMap:
		case v.computed == nil:
			for parts := jsonscan.Walk(v.text); parts.More(); {
				if part := parts.Next(); !yield(jsonscan.Unquote(part.Name.Of(v.text)), v.part(part.Value)) {
					return
				}
			}
		case isRecord:
			for i := 0; i < len(built.names) && yield(built.names[i], valueOf(built.values[i])); i++ {
			}
		default:
			for _, member := range membersOf(v.computed.(traits.Mapper)) {
				if !yield(member.name, valueOf(member.value)) {
					return
				}
			}
		}
	}
}

// Member returns a map's member of that name, if it has one.
func (v Value) Member(name string) (member Value, found bool) {
	switch {
	case v.Kind() != KindMap:
	case v.computed == nil:
		for parts := jsonscan.Walk(v.text); parts.More(); {
			if part := parts.Next(); jsonscan.Equal(part.Name.Of(v.text), name) {
				member, found = v.part(part.Value), true
			}
		}
	default:
		if value, has := v.computed.(traits.Mapper).Find(types.String(name)); has {
			return valueOf(value), true
		}
	}
	return member, found
}

type member struct {
	name  string
	value ref.Val
}

// membersOf sorts a map that has no order, such as headers, so that a result is the same on every attempt.
func membersOf(byKey traits.Mapper) []member {
	members := make([]member, 0, byKey.Size().(types.Int))
	for key := range elements(byKey) {
		name, _ := scalarText(key) // Every key is a scalar.
		members = append(members, member{name, byKey.Get(key)})
	}
	if _, hasOrder := byKey.(*dictionary); !hasOrder {
		slices.SortFunc(members, func(a, b member) int { return cmp.Compare(a.name, b.name) })
	}
	return members
}
