package decoders_test

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"pgregory.net/rapid"

	"subfleet/internal/setting"
	"subfleet/message/decoders"
)

const everyProtoType = `syntax = "proto3"; package t;
	import "google/protobuf/any.proto"; import "google/protobuf/duration.proto"; import "google/protobuf/empty.proto";
	import "google/protobuf/field_mask.proto"; import "google/protobuf/struct.proto";
	import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
	enum State { NEW = 0; PAID = 1; }
	message All {
		int32 a_int = 1; sint32 a_sint = 2; uint32 a_uint = 3; fixed32 a_fixed = 4; sfixed32 a_sfixed = 5;
		int64 b_int = 6; sint64 b_sint = 7; uint64 b_uint = 8; fixed64 b_fixed = 9; sfixed64 b_sfixed = 10;
		float single = 11; double wide = 12; bool flag = 13; string text = 14 [json_name = "Text"]; bytes blob = 15; State state = 16;
		optional int32 maybe = 17; All inner = 18; repeated All many = 19; repeated sint64 packed = 20;
		repeated float loose = 21 [packed = false]; repeated bytes blobs = 22;
		map<string, All> by_name = 23; map<int64, bytes> by_number = 24; map<bool, State> by_flag = 25;
		oneof choice { string word = 26; All thing = 27; }
		google.protobuf.Timestamp at = 300; google.protobuf.Duration took = 301; google.protobuf.Any any = 302;
		google.protobuf.Struct free = 303; google.protobuf.FieldMask mask = 304; google.protobuf.Int64Value boxed = 305;
		google.protobuf.Empty nothing = 306;
	}`

// libraryProto is a message as Google's library reads and writes it.
type libraryProto struct {
	descriptor protoreflect.MessageDescriptor
	types      *dynamicpb.Types
}

func compileProto(t testing.TB, text string) libraryProto {
	sources := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"t.proto": text})}
	files, err := (&protocompile.Compiler{Resolver: protocompile.WithStandardImports(sources)}).Compile(t.Context(), "t.proto")
	require.NoError(t, err)
	known := new(protoregistry.Files)
	require.NoError(t, known.RegisterFile(files[0]))
	for i := range files[0].Imports().Len() {
		require.NoError(t, known.RegisterFile(files[0].Imports().Get(i).FileDescriptor))
	}
	return libraryProto{files[0].Messages().Get(0), dynamicpb.NewTypes(known)}
}

func (p libraryProto) encode(t require.TestingT, json string) []byte {
	value := dynamicpb.NewMessage(p.descriptor)
	require.NoError(t, protojson.UnmarshalOptions{Resolver: p.types}.Unmarshal([]byte(json), value))
	data, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{}, value)
	require.NoError(t, err)
	return data
}

func (p libraryProto) toJSON(data []byte) (string, error) {
	value := dynamicpb.NewMessage(p.descriptor)
	if err := (proto.UnmarshalOptions{Resolver: p.types}).Unmarshal(data, value); err != nil {
		return "", err
	}
	text, err := protojson.MarshalOptions{EmitDefaultValues: true, Resolver: p.types}.Marshal(value)
	return string(text), err
}

var protoMembers = []string{
	`"aInt": -2147483648, "aSint": -1, "aUint": 4294967295, "aFixed": 4294967295, "aSfixed": -5`,
	fmt.Sprintf(`"bInt": "%d", "bSint": "%[1]d", "bUint": "%d", "bFixed": "%[2]d", "bSfixed": "-1"`, math.MinInt64, uint64(math.MaxUint64)),
	`"aInt": 1, "aSint": 2, "aUint": 3, "aFixed": 4, "aSfixed": 5, "bInt": "6", "bSint": "7", "bUint": "8", "bFixed": "9", "bSfixed": "10", ` +
		`"single": 11, "wide": 12.5, "flag": true, "Text": "14", "blob": "AA==", "state": "PAID"`,
	`"single": 0.1, "wide": 1e300`, `"single": "NaN", "wide": "-Infinity"`, `"flag": true, "Text": "\"é\u0000", "blob": "/w=="`,
	`"state": "PAID"`, `"state": 7`, `"maybe": 0`, `"packed": ["-1", "2"]`, `"loose": [1, 2.5]`, `"blobs": ["", "AA=="]`,
	`"byNumber": {"-1": "AQ==", "0": ""}`, `"byNumber": {"0": "Ag=="}`, `"byFlag": {"true": "PAID", "false": "NEW"}`, `"word": ""`,
	`"at": "0001-01-01T00:00:00Z"`, `"at": "2026-01-31T09:00:00.000120Z"`, `"took": "-0.500s"`, `"any": {}`,
	`"any": {"@type": "x/t.All", "bInt": "1"}`, `"free": {"b": [1, 2.5, null, {"c": true}], "a": "x"}`,
	`"mask": "aInt,inner.byName"`, `"boxed": "0"`, `"nothing": {}`,
}

func drawProto(t *rapid.T, depth int) string {
	if depth < 3 && rapid.Bool().Draw(t, "nested") {
		form := rapid.SampledFrom([]string{`{"inner": %s}`, `{"many": [{}, %s]}`, `{"byName": {"z": {}, "a": %s}}`, `{"thing": %s}`}).Draw(t, "form")
		return fmt.Sprintf(form, drawProto(t, depth+1))
	}
	return "{" + rapid.SampledFrom(protoMembers).Draw(t, "members") + "}"
}

// Messages that are joined end to end merge, so their fields come in every order, and repeat.
func TestProtobufGivesTheStandardMapping(t *testing.T) {
	library, decoder := compileProto(t, everyProtoType), open(t, direct, object{"format": "protobuf", "schema": everyProtoType})
	rapid.Check(t, func(r *rapid.T) {
		data := []byte{}
		for range rapid.IntRange(0, 20).Draw(r, "parts") {
			data = append(data, library.encode(r, drawProto(r, 0))...)
		}
		library.assertDecodedAlike(r, decoder, data)
	})
}

// A message with no map or oneof is read in one pass, until a field comes out of turn.
var streamedProtoType = regexp.MustCompile(`(?m)^\s*(map<|oneof ).*$`).ReplaceAllString(everyProtoType, "")

var streamedProtoMembers = slices.DeleteFunc(slices.Clone(protoMembers), func(members string) bool {
	return strings.HasPrefix(members, `"by`) || strings.HasPrefix(members, `"word"`)
})

func TestProtobufReadInOnePassGivesTheStandardMapping(t *testing.T) {
	library, decoder := compileProto(t, streamedProtoType), open(t, direct, object{"format": "protobuf", "schema": streamedProtoType})
	forms := []string{`{%s}`, `{%s}`, `{"inner": {%s}}`, `{"many": [{}, {%s}]}`}
	const unknownField = "\xf8\x06\x01"
	rapid.Check(t, func(r *rapid.T) {
		data := []byte{}
		for range rapid.IntRange(0, 4).Draw(r, "parts") {
			part := fmt.Sprintf(rapid.SampledFrom(forms).Draw(r, "form"), rapid.SampledFrom(streamedProtoMembers).Draw(r, "members"))
			data = append(append(data, library.encode(r, part)...), rapid.SampledFrom([]string{"", unknownField}).Draw(r, "after")...)
		}
		library.assertDecodedAlike(r, decoder, data)
	})
}

func (p libraryProto) assertDecodedAlike(t *rapid.T, decoder decoders.Decoder, data []byte) {
	want, err := p.toJSON(data)
	require.NoError(t, err)
	out, err := decoder.Decode(t.Context(), input(data))
	require.NoError(t, err)
	assert.JSONEq(t, want, string(out.Data))
	assertMarksFit(t, out)
}

func TestProtobufOfOtherKinds(t *testing.T) {
	const second = `syntax = "proto2"; package t;
		message Old { required int32 id = 1; optional string name = 2 [default = "x"]; repeated group Part = 3 { optional int32 n = 4; } extensions 10 to 20; }
		extend Old { optional string note = 10; }`
	const written = `{"id":1,"part":[{"n":2}],"[t.note]":"n"}`
	old := open(t, direct, object{"format": "protobuf", "schema": second})
	assert.Equal(t, written, decode(t, old, string(compileProto(t, second).encode(t, written))))
	refuse(t, old, "", "field id: it is required")

	imported := open(t, direct, object{
		"format": "protobuf", "message": "Line", "protoNames": true,
		"imports": object{"a/unit.proto": `syntax = "proto3"; import "confluent/type/decimal.proto"; message Unit { confluent.type.Decimal net_price = 1; }`},
		"schema": `edition = "2023"; package shop; import "a/unit.proto"; import "confluent/meta.proto"; import "google/type/date.proto";
			message Other {} message Line { Unit the_unit = 1 [(confluent.field_meta) = {tags: "PII"}]; google.type.Date due = 2; }`,
	})
	assert.Equal(t, `{"the_unit":{"net_price":-0.10}}`, decode(t, imported, "\x0a\x07\x0a\x05\x0a\x01\xf6\x18\x02"+"\x48\x01"))

	refuse(t, open(t, direct, object{"format": "protobuf", "schema": `package google.protobuf; message Struct { optional Struct s = 1; }`}), "", "nested more than")

	all := open(t, direct, object{"format": "protobuf", "schema": everyProtoType})
	assert.Contains(t, decode(t, all, "\xf2\x12\x08\x0a\x03x/y\x12\x01\xff"), `"any":{"@type":"x/y","value":"/w=="}`)
	assert.Contains(t, decode(t, all, string(compileProto(t, everyProtoType).encode(t, `{"any": {"@type": "x/google.protobuf.Duration", "value": "1s"}}`))), `"value":"1s"`)
	refuse(t, all, "\x08\x80\x80\x80\x80\x10", "field a_int: 4294967296 is too large for int32")
	refuse(t, all, "\x0a\x00", "field a_int is not written as int32")
	refuse(t, all, "\x72\x01\xff", "field text: a string is not UTF-8")
	refuse(t, all, "\x72\x05ab", "ends too soon")
	refuse(t, all, "\x00\x00\x00\x00\x01\x00", "set registry")
}

func TestBadProtobufSettingsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`"schema": {"type": "record"}`:                    "schema: must be the text of a .proto file",
		`"schema": "message A { int32 a = }"`:             "schema: is not a valid .proto file: schema:1:",
		`"schema": "import \"/etc/hosts\"; message A {}"`: `the import "/etc/hosts" is missing`,
		`"schema": "message A {} message B {}"`:           "message: must name one of the schema's messages: A, B",
	} {
		assert.ErrorContains(t, setting.Decode([]byte(`{"format": "protobuf", `+text+`}`), new(decoders.Config)), want)
	}
}

func TestMessageIndexes(t *testing.T) {
	const inner = `message A { int32 a = 1; } message B { int32 b = 1; }`
	registry := srfake.New()
	defer registry.Close()
	for id, text := range map[int]string{
		1: `message M { map<string, string> tags = 1; ` + inner + ` } message N { int32 n = 1; }`,
		2: `message M { repeated TagsEntry tags = 1; message TagsEntry { option map_entry = true; string key = 1; string value = 2; } ` + inner + ` }`,
	} {
		registry.SeedSchema(fmt.Sprint(id), 1, id, sr.Schema{Schema: `syntax = "proto3"; ` + text, Type: sr.TypeProtobuf})
	}
	settings := object{"format": "protobuf", "registry": object{"url": registry.URL()}}
	decoder := open(t, direct, settings)
	const implied, listed, value = "\x00\x00\x00\x00\x01", "\x00\x00\x00\x00\x02", "\x08\x07"
	for body, want := range map[string]string{
		implied + "\x02\x02" + value: `{"n":7}`, implied + "\x01\x01" + value: `{"n":7}`, implied + "\x04\x00\x00" + value: `{"a":7}`,
		implied + "\x04\x00\x04" + value: `{"b":7}`, listed + "\x04\x00\x02" + value: `{"a":7}`,
		listed + "\x00\x0a\x06\x0a\x01k\x12\x01v": `{"tags":{"k":"v"}}`,
	} {
		assert.Equal(t, want, decode(t, decoder, body), "%q", body)
	}
	refuse(t, decoder, implied, "no message indexes")
	refuse(t, decoder, implied+"\x02\x08", "no message at the indexes [4]")
	refuse(t, decoder, implied+"\x04\x00\x02"+value, "mean M.B to Java's serializer and M.A to others; set message")
	settings["message"] = "M.B"
	assert.Equal(t, `{"b":7}`, decode(t, open(t, direct, settings), implied+"\x04\x00\x02"+value))
}

func TestAGUIDDoesNotStallBehindARegistryThatHasNone(t *testing.T) {
	routes := http.NewServeMux()
	routes.HandleFunc("/schemas/types", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `["AVRO"]`) })
	registry := httptest.NewServer(routes)
	defer registry.Close()
	decoder := open(t, direct, object{"format": "avro", "registry": object{"url": registry.URL}})
	refuse(t, decoder, strings.Repeat("\x01", 20), "the registry does not have it")
}

// A decoder may refuse more than the library does, and what it takes must be the same.
func FuzzProtobuf(f *testing.F) { fuzzProtobuf(f, everyProtoType, protoMembers) }

func FuzzStreamedProtobuf(f *testing.F) { fuzzProtobuf(f, streamedProtoType, streamedProtoMembers) }

func fuzzProtobuf(f *testing.F, schema string, seeds []string) {
	library, decoder := compileProto(f, schema), open(f, direct, object{"format": "protobuf", "schema": schema})
	for _, members := range seeds {
		f.Add(library.encode(f, `{"many": [{`+members+`}]}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		out, err := decoder.Decode(t.Context(), input(data))
		if err != nil || data == nil {
			return
		}
		assertMarksFit(t, out)
		if want, err := library.toJSON(data); err == nil {
			assert.JSONEq(t, want, string(out.Data))
		}
	})
}
