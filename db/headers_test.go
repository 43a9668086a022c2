package db_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"subfleet/db"
	"subfleet/message"
)

func TestPackedHeadersKeepTheirTypes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		headers := rapid.SliceOfN(rapid.Make[message.Header](), 1, 5).Draw(t, "headers")
		packed := db.PackHeaders(headers)
		require.Equal(t, headers, db.UnpackHeaders(packed))
		for i, header := range headers {
			require.Equal(t, [][]byte{[]byte(header.Name), header.Value}, packed[2*i:2*i+2], "names and values stay in pairs")
		}
	})
}
