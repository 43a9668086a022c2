package expression

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"subfleet/message"
	"subfleet/message/jsonscan"
)

// parse checks a document. An object is indexed in the same pass, into root.
func parse(document []byte, marks []message.Mark, root *object) (_ ref.Val, err error) {
	if document == nil {
		return types.NullValue, nil
	}
	whole := Value{text: jsonscan.Trim(jsonscan.TrimBOM(document)), marks: marks}
	if len(whole.text) > 0 && len(whole.text) < countFirstBytes && whole.text[0] == '{' {
		root.source, root.indexed = whole, true
		root.members, err = jsonscan.Split(whole.text, root.members)
		return root, err
	}
	if err := jsonscan.Check(whole.text); err != nil {
		return nil, err
	}
	return whole.asCEL(), nil
}

// asCEL converts a value for CEL. Objects and arrays stay text until used.
func (v Value) asCEL() ref.Val {
	switch v.text[0] {
	case '{':
		return &object{container: container{source: v}}
	case '[':
		return &array{container: container{source: v}}
	case 't':
		return types.True
	case 'f':
		return types.False
	case 'n':
		return types.NullValue
	}
	scalar, isExact := scalarOf(v.text)
	if isExact && v.meaning() == message.Plain {
		return scalar
	}
	return &selected{Val: scalar, source: v}
}

// scalarOf converts a string or a number, and reports whether that lost nothing.
func scalarOf(text []byte) (_ ref.Val, isExact bool) {
	if text[0] == '"' {
		var buffer [64]byte
		unquoted, isExact := jsonscan.Unquoted(buffer[:0], text)
		return types.String(unquoted), isExact
	}
	if !slices.ContainsFunc(text, func(c byte) bool { return c == '.' || c > '9' }) {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return types.Int(n), true
		}
		if n, err := strconv.ParseUint(string(text), 10, 64); err == nil {
			return types.Uint(n), true
		}
	}
	n, _ := strconv.ParseFloat(string(text), 64) // Out of range is an infinity.
	return types.Double(n), false
}

// container is what JSON objects and arrays have in common. They keep only
// where their parts are, and convert a part each time it is used.
type container struct {
	source Value
	// large holds the parts that a loop could not afford to convert again.
	large map[uint32]ref.Val
}

const (
	largePartBytes = 512
	// countFirstBytes is the size from which parts are counted before they are
	// indexed. An index that grows by appending leaves five times its size as garbage.
	countFirstBytes = 1 << 20
)

// part converts the value that begins the span. An object's spans hold nothing else.
func (c *container) part(within jsonscan.Span) ref.Val {
	isLarge := within.End-within.Start >= largePartBytes
	if isLarge && c.large[within.Start] != nil {
		return c.large[within.Start]
	}
	if c.source.text[0] == '[' {
		within = jsonscan.ValueAt(c.source.text, int(within.Start))
	}
	value := c.source.part(within).asCEL()
	if isLarge {
		if c.large == nil {
			c.large = map[uint32]ref.Val{}
		}
		c.large[within.Start] = value
	}
	return value
}

// capacity is the room to make for an index of the parts.
func (c *container) capacity() int {
	if len(c.source.text) < countFirstBytes {
		return 8
	}
	count := 1
	for parts := jsonscan.Walk(c.source.text); parts.More(); parts.Next() {
		count++
	}
	return count
}

// object is a JSON object as a CEL map. Of members with one name, the last counts.
type object struct {
	mapKind
	container
	members         []jsonscan.Part
	indexed, sorted bool
	lookups         int
	// found is nil except in the payload's own object, whose members several expressions read.
	found *foundMembers
}

// foundMembers holds the first members that were asked for, so that each is converted once.
type foundMembers struct {
	count  int
	names  [8]string
	values [8]ref.Val
}

// maxLookups is when sorting the members becomes cheaper than going through
// them each time, as a loop would.
const maxLookups = 32

func (o *object) index() []jsonscan.Part {
	if !o.indexed {
		o.members, _ = jsonscan.Split(o.source.text, make([]jsonscan.Part, 0, o.capacity())) // It was checked.
		o.indexed = true
	}
	return o.members
}

// byName returns the members in order, with each name once.
func (o *object) byName() []jsonscan.Part {
	if !o.sorted {
		slices.SortFunc(o.index(), func(a, b jsonscan.Part) int {
			return cmp.Or(o.compareNames(a, b), cmp.Compare(b.Name.Start, a.Name.Start))
		})
		o.members = slices.CompactFunc(o.members, func(a, b jsonscan.Part) bool { return o.compareNames(a, b) == 0 })
		o.sorted = true
	}
	return o.members
}

func (o *object) compareNames(a, b jsonscan.Part) int {
	var buffer [64]byte
	name, _ := jsonscan.Unquoted(buffer[:0], b.Name.Of(o.source.text))
	return o.compareName(a, name)
}

func (o *object) compareName(member jsonscan.Part, name []byte) int {
	var buffer [64]byte
	own, _ := jsonscan.Unquoted(buffer[:0], member.Name.Of(o.source.text))
	return bytes.Compare(own, name)
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, isString := key.(types.String)
	if !isString {
		return nil, false
	}
	return o.member(string(name))
}

func (o *object) member(name string) (ref.Val, bool) {
	found := o.found
	if found == nil {
		return o.search(name)
	}
	if i := slices.Index(found.names[:found.count], name); i >= 0 {
		return found.values[i], true
	}
	value, exists := o.search(name)
	if exists && found.count < len(found.names) {
		found.names[found.count], found.values[found.count] = name, value
		found.count++
	}
	return value, exists
}

func (o *object) search(name string) (ref.Val, bool) {
	if o.lookups++; o.lookups > maxLookups {
		if i, found := slices.BinarySearchFunc(o.byName(), []byte(name), o.compareName); found {
			return o.part(o.members[i].Value), true
		}
		return nil, false
	}
	for _, member := range slices.Backward(o.index()) {
		if jsonscan.Equal(member.Name.Of(o.source.text), name) {
			return o.part(member.Value), true
		}
	}
	return nil, false
}

func (o *object) Get(key ref.Val) ref.Val      { return get(o, key) }
func (o *object) Contains(key ref.Val) ref.Val { return has(o, key) }
func (o *object) Size() ref.Val                { return types.Int(len(o.byName())) }
func (o *object) IsZeroValue() bool            { return len(o.index()) == 0 }

func (o *object) Iterator() traits.Iterator {
	return &iterator{size: len(o.byName()), at: func(i int) ref.Val { return plain(o.part(o.members[i].Name)) }}
}

// array is a JSON array as a CEL list.
type array struct {
	listKind
	container
	// starts holds where each element begins, and then where the text ends.
	starts []uint32
}

func (a *array) length() int {
	if a.starts == nil {
		a.starts = make([]uint32, 0, a.capacity())
		for parts := jsonscan.Walk(a.source.text); parts.More(); {
			a.starts = append(a.starts, parts.Next().Value.Start)
		}
		a.starts = append(a.starts, uint32(len(a.source.text)))
	}
	return len(a.starts) - 1
}

func (a *array) at(i int) ref.Val {
	return a.part(jsonscan.Span{Start: a.starts[i], End: a.starts[i+1]})
}

func (a *array) Get(index ref.Val) ref.Val {
	if i, isInt := index.(types.Int); isInt && i >= 0 && int(i) < a.length() {
		return a.at(int(i))
	}
	return faultf("the list has no such element")
}

func (a *array) Size() ref.Val             { return types.Int(a.length()) }
func (a *array) IsZeroValue() bool         { return a.length() == 0 }
func (a *array) Iterator() traits.Iterator { return &iterator{size: a.length(), at: a.at} }
