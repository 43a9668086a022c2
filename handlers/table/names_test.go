package table

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The SQL of a name that was accepted names the same table, and nothing more.
func FuzzParseName(f *testing.F) {
	for _, seed := range []string{"t", "Sales.Orders", `"a.b"."c""d"`, `t"; DROP TABLE t; --`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		given, err := parseName(text)
		if err != nil {
			return
		}
		again, err := parseName(given.sql(false))
		require.NoError(t, err)
		assert.Equal(t, [2]string{given.schema.text, given.table.text}, [2]string{again.schema.text, again.table.text})
	})
}
