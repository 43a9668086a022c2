package protobuf

import (
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"subfleet/message/decoders/jsonout"
)

// Message is what the reader needs of a message's descriptor, in a form that is
// quick to consult. It is safe for concurrent use.
type Message struct {
	name   protoreflect.FullName
	file   *File
	fields []field
	// low and high hold one more than the index of the field with a number.
	low  []int32
	high map[protowire.Number]int32
	// oneofs is how many it has.
	oneofs int
	// streams means that serializers write its fields in the order in which they are declared.
	streams bool
	// special writes a well-known type, and is nil for any other.
	special func(*reader, *Message, frame)
}

// maxLowNumber bounds the table that spares most fields a look into a map.
const maxLowNumber = 256

type field struct {
	name   protoreflect.Name
	number protowire.Number
	// written is its name as JSON, with the colon.
	written  string
	kind     protoreflect.Kind
	wireType protowire.Type
	// tag is the one byte before its value. It is -1 for a list, and for a longer tag.
	tag int
	// oneof is the index of its oneof, or -1.
	oneof                                  int
	repeated, isMap, hasPresence, required bool
	message                                *Message
	// symbols holds an enum's values as JSON, and absent is its default.
	symbols map[int32]string
	absent  uint64
}

func (m *Message) indexOf(number protowire.Number) int {
	if int(number) < len(m.low) {
		return int(m.low[number]) - 1
	}
	return int(m.high[number]) - 1
}

// builder makes the Messages of a file and of all that it imports.
type builder struct {
	*File
	protoNames bool
	seen       map[string]bool
	fields     []protoreflect.FieldDescriptor
	enums      map[protoreflect.FullName]map[int32]string
}

func newFile(descriptor protoreflect.FileDescriptor, protoNames, listsMapEntries bool) *File {
	b := builder{
		File:       &File{descriptor: descriptor, listsMapEntries: listsMapEntries, messages: map[protoreflect.FullName]*Message{}},
		protoNames: protoNames, seen: map[string]bool{}, enums: map[protoreflect.FullName]map[int32]string{},
	}
	b.addFile(descriptor)
	for _, f := range b.fields {
		b.addField(f)
	}
	for name, m := range b.messages {
		m.special = specialOf(m, name)
	}
	return b.File
}

func (b *builder) addFile(file protoreflect.FileDescriptor) {
	if b.seen[file.Path()] {
		return
	}
	b.seen[file.Path()] = true
	for i := range file.Imports().Len() {
		b.addFile(file.Imports().Get(i))
	}
	b.addScope(file.Messages(), file.Extensions())
}

func (b *builder) addScope(messages protoreflect.MessageDescriptors, extensions protoreflect.ExtensionDescriptors) {
	for i := range messages.Len() {
		m := messages.Get(i)
		b.messages[m.FullName()] = &Message{name: m.FullName(), file: b.File, oneofs: m.Oneofs().Len(), streams: true, high: map[protowire.Number]int32{}}
		for j := range m.Fields().Len() {
			b.fields = append(b.fields, m.Fields().Get(j))
		}
		b.addScope(m.Messages(), m.Extensions())
	}
	for i := range extensions.Len() {
		b.fields = append(b.fields, extensions.Get(i))
	}
}

func (b *builder) addField(d protoreflect.FieldDescriptor) {
	f := field{
		name: d.Name(), number: d.Number(), written: jsonout.Name(d.JSONName()), kind: d.Kind(), wireType: wireTypeOf(d.Kind()), oneof: -1, tag: -1,
		repeated: d.Cardinality() == protoreflect.Repeated, isMap: d.IsMap(), hasPresence: d.HasPresence(),
		required: d.Cardinality() == protoreflect.Required,
	}
	if tag := protowire.EncodeTag(f.number, f.wireType); tag < 0x80 && !f.repeated {
		f.tag = int(tag)
	}
	if d.IsExtension() {
		f.written = jsonout.Name("[" + string(d.FullName()) + "]")
	} else if b.protoNames {
		f.written = jsonout.Name(d.TextName())
	}
	if oneof := d.ContainingOneof(); oneof != nil {
		f.oneof = oneof.Index()
	}
	if inner := d.Message(); inner != nil {
		f.message = b.messages[inner.FullName()]
	}
	if enum := d.Enum(); enum != nil {
		f.symbols, f.absent = b.symbolsOf(enum), uint64(enum.Values().Get(0).Number())
	}
	m := b.messages[d.ContainingMessage().FullName()]
	// Serializers go by the numbers, but some put the members of a oneof last. A map needs a scan for repeated keys.
	inOneof := f.oneof >= 0 && !d.ContainingOneof().IsSynthetic()
	if inOneof || f.isMap || d.IsExtension() || len(m.fields) > 0 && m.fields[len(m.fields)-1].number > f.number {
		m.streams = false
	}
	m.fields = append(m.fields, f)
	if number := int(d.Number()); number < maxLowNumber {
		m.low = append(m.low, make([]int32, max(0, number+1-len(m.low)))...)
		m.low[number] = int32(len(m.fields))
	} else {
		m.high[d.Number()] = int32(len(m.fields))
	}
}

func (b *builder) symbolsOf(enum protoreflect.EnumDescriptor) map[int32]string {
	if enum.FullName() == "google.protobuf.NullValue" {
		return map[int32]string{0: "null"}
	}
	if b.enums[enum.FullName()] == nil {
		symbols := map[int32]string{}
		// Backwards, since of the names for one number the first counts.
		for i := enum.Values().Len() - 1; i >= 0; i-- {
			value := enum.Values().Get(i)
			symbols[int32(value.Number())] = strconv.Quote(string(value.Name()))
		}
		b.enums[enum.FullName()] = symbols
	}
	return b.enums[enum.FullName()]
}

func wireTypeOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.Fixed32Type
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type
	}
	return protowire.VarintType
}
