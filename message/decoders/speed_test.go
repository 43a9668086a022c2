package decoders_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
)

const (
	orderInAvro = `{"type": "record", "name": "Order", "fields": [
		{"name": "id", "type": "long"}, {"name": "customer", "type": "string"}, {"name": "paid", "type": "boolean"},
		{"name": "lines", "type": {"type": "array", "items": {"type": "record", "name": "Line", "fields": [
			{"name": "sku", "type": "string"}, {"name": "title", "type": "string"}, {"name": "quantity", "type": "int"}, {"name": "price", "type": "double"}]}}}]}`
	orderInProto = `syntax = "proto3"; message Order {
		message Line { string sku = 1; string title = 2; int32 quantity = 3; double price = 4; }
		int64 id = 1; string customer = 2; bool paid = 3; repeated Line lines = 4; }`
)

// BenchmarkDecode decodes the same order in each format. The sizes are those in Avro.
func BenchmarkDecode(b *testing.B) {
	for _, size := range []int{100, 1 << 10, 64 << 10} {
		var lines []object
		for i := range size / 64 {
			lines = append(lines, object{
				"sku": fmt.Sprintf("SKU-%06d", i), "title": "A product with a title of some usual length", "quantity": i%9 + 1, "price": float64(i%500) + 0.99,
			})
		}
		order := object{"id": 9007199254, "customer": "a-customer@mail.example.com", "paid": true, "lines": lines}
		asJSON, err := json.Marshal(order)
		require.NoError(b, err)
		asAvro, err := avro.MustParse(orderInAvro).Encode(order)
		require.NoError(b, err)
		for _, c := range []struct {
			format, schema string
			data           []byte
		}{{"avro", orderInAvro, asAvro}, {"protobuf", orderInProto, compileProto(b, orderInProto).encode(b, string(asJSON))}} {
			b.Run(fmt.Sprint(c.format, "/", size), func(b *testing.B) {
				decoder := open(b, direct, object{"format": c.format, "schema": c.schema})
				b.ReportAllocs()
				for b.Loop() {
					if _, err := decoder.Decode(b.Context(), input(c.data)); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
