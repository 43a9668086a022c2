package prepare_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/message"
	"subfleet/message/expression"
	"subfleet/message/prepare"
)

// shape is a kind of message that costs the most memory for its size.
type shape struct {
	name, decoder, filter string
	body                  func(t *testing.T, size int) []byte
	// refusal is the cause of its dead letter, or "" if it must be delivered.
	refusal string
}

// filled is a body of at most the given size that repeats its middle.
func filled(start, middle, end string) func(*testing.T, int) []byte {
	return func(_ *testing.T, size int) []byte {
		return slices.Concat([]byte(start), bytes.Repeat([]byte(middle), (size-len(start)-len(end))/len(middle)), []byte(end))
	}
}

// avroItems is an Avro array or map that holds one item for each so many bytes of the limit.
func avroItems(item string, bytesEach int) func(*testing.T, int) []byte {
	return func(_ *testing.T, size int) []byte {
		count := (size - 16) / bytesEach
		return slices.Concat(binary.AppendVarint(nil, int64(count)), bytes.Repeat([]byte(item), count), []byte{0})
	}
}

func avroOf(schema string) string { return `{"format": "avro", "schema": ` + schema + `}` }

const (
	smallRecords = `{"type": "array", "items": {"type": "record", "name": "R", "fields": [{"name": "a", "type": "int"}]}}`
	protobufTree = `{"format": "protobuf", "schema": "message M { repeated M m = 1; repeated bytes b = 2; optional M one = 3; optional string s = 4; }"}`
	tooLarge     = "message too large"
)

var shapes = []shape{
	{name: "JSON numbers", filter: `json.all(x, x > 0)`, body: filled("[", "1,", "1]")},
	{name: "JSON objects", filter: `json.all(x, !has(x.a))`, body: filled("[", "{},", "{}]")},
	{name: "JSON members", filter: `size(json) == 1`, body: filled("{", `"":0,`, `"":0}`)},
	{name: "JSON list mapped", filter: `size(json.map(x, {"a": x})) > 0`, body: filled("[", "1,", "1]"), refusal: "delivery.filter failed"},
	{name: "text split", filter: `size(body.split(",")) > 0`, body: filled("", ",", ""), refusal: "delivery.filter failed"},
	{name: "text as characters", filter: `body.reverse().lowerAscii() != ""`, body: filled("", "a", "")},
	{name: "text that triples", decoder: `{"format": "text", "charset": "windows-1252"}`, body: filled("", "\x80", ""), refusal: tooLarge},
	{name: "Avro records that fit", decoder: avroOf(smallRecords), filter: `json.all(x, x.a == 1)`, body: avroItems("\x02", 8)},
	{name: "Avro records", decoder: avroOf(smallRecords), body: avroItems("\x02", 1), refusal: tooLarge},
	{name: "Avro bytes", decoder: avroOf(`{"type": "array", "items": "bytes"}`), body: avroItems("\x00", 3)},
	{name: "Avro map", decoder: avroOf(`{"type": "map", "values": "int"}`), body: avroItems("\x00\x00", 5)},
	{name: "Avro nulls", decoder: avroOf(`{"type": "array", "items": "null"}`), body: avroItems("", 1), refusal: tooLarge},
	{name: "Protobuf messages", decoder: protobufTree, body: filled("", "\x0a\x00", ""), refusal: tooLarge},
	{name: "Protobuf scattered", decoder: protobufTree, body: filled("", "\x0a\x00\x12\x00", ""), refusal: tooLarge},
	{name: "Protobuf merged", decoder: protobufTree, body: filled("", "\x1a\x04\x1a\x02\x22\x00", "")},
	{name: "Protobuf escapes", decoder: protobufTree, refusal: tooLarge, body: func(_ *testing.T, size int) []byte {
		return append(binary.AppendUvarint([]byte{0x22}, uint64(size-16)), make([]byte, size-16)...)
	}},
	{name: "gzip", decoder: `{"compression": "gzip"}`, refusal: tooLarge, body: func(t *testing.T, _ int) []byte {
		return zipped(t, make([]byte, 1<<20), 1000)
	}},
	{name: "zstd", decoder: `{"compression": "zstd"}`, refusal: tooLarge, body: func(*testing.T, int) []byte {
		return bytes.Repeat(zstd.EncodeTo(nil, make([]byte, 1<<20)), 1000)
	}},
}

// TestMemoryIsInProportionToTheMessage runs in a process of its own, under a cap,
// so that the kernel's figure for the peak is that of these messages alone.
func TestMemoryIsInProportionToTheMessage(t *testing.T) {
	const inChild = "SUBFLEET_MEMORY_CHILD"
	if os.Getenv(inChild) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
		child.Env = append(os.Environ(), inChild+"=1")
		output, err := child.CombinedOutput()
		t.Logf("%s", output)
		require.NoError(t, err)
		return
	}
	size, slack := messageSize()
	debug.SetMemoryLimit(int64(8*size + 16<<20))
	for _, s := range shapes {
		steps := prepare.Steps{MaxBytes: size}
		if s.decoder != "" {
			steps.Decoder = decoder(t, s.decoder)
		}
		if s.filter != "" {
			steps.Filter = program(t, s.filter, expression.Bool)
		}
		body := s.body(t, size)
		var result prepare.Result
		grown := peakGrowth(t, func() { _, result = apply(t, steps, message.Message{Body: body}) })
		t.Logf("%-22s %4d MiB", s.name, grown>>20)
		assert.Less(t, grown, slack*(10*size+16<<20), s.name)
		if s.refusal == "" {
			assert.Equal(t, prepare.Result{}, result, s.name)
		} else if assert.NotNil(t, result.Refusal, s.name) {
			assert.Equal(t, s.refusal, result.Refusal.Cause, s.name)
		}
	}
}

// messageSize is the default delivery.maxMessageBytes. It is less under the race
// detector, which takes twenty times the time, and several times the memory.
func messageSize() (size, slack int) {
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 1 << 20, 3
	}
	return 16 << 20, 1
}

// peakGrowth is how far run raises the process's resident memory.
func peakGrowth(t *testing.T, run func()) int {
	self, err := procfs.Self()
	require.NoError(t, err)
	debug.FreeOSMemory()
	// This resets the peak to the present size.
	require.NoError(t, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	before, err := self.NewStatus()
	require.NoError(t, err)
	run()
	after, err := self.NewStatus()
	require.NoError(t, err)
	return int(after.VmHWM) - int(before.VmRSS)
}
