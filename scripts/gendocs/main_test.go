package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generate("../..")
	require.NoError(t, err)
	for path, want := range files {
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got), "%s is stale; run make generate", path)
	}
}

func TestFillReplacesOnlyTheBlock(t *testing.T) {
	filled, err := fill([]byte("before\n<!-- settings: delivery -->\nstale\n<!-- end settings -->\nafter\n"))
	require.NoError(t, err)
	assert.Regexp(t, `(?s)^before\n<!-- settings: delivery -->\n\| Setting .*\|\n<!-- end settings -->\nafter\n$`, string(filled))
	assert.Contains(t, string(filled), "| `retry.maxAttempts` | integer, from 1 | `10` |")
	assert.NotContains(t, string(filled), "stale")

	_, err = fill([]byte("<!-- settings: broker none -->\n<!-- end settings -->\n"))
	require.ErrorContains(t, err, "broker none")
	_, err = fill([]byte("<!-- settings: tls -->\ntext\n<!-- settings: delivery -->\n<!-- end settings -->\n"))
	require.ErrorContains(t, err, "end settings")
}
