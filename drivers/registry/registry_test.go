package registry_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/registry"
)

// capabilityTable has a column for each thing that leaves a conformance case out.
func capabilityTable() string {
	var table strings.Builder
	table.WriteString("| `factory.id` | Keeps | Keys | Headers | Repeated headers | Binary headers | Null body | Stable ids " +
		"| `startFrom` | Lag | Seek | Purge | Confirmed publish |\n" + strings.Repeat("|---", 13) + "|\n")
	for _, factory := range registry.All {
		can := factory.Capabilities
		_, forgets := factory.NewConfig().(drivers.Forgetter)
		fmt.Fprintf(&table, "| `%s` |", factory.ID)
		for _, has := range []bool{
			can.Keeps, can.Keys, can.Headers, can.RepeatedHeaders, can.BinaryHeaders, can.NullBody, can.StableIDs,
			can.StartFrom, can.Lag, can.Seek, forgets, can.ConfirmedPublish,
		} {
			table.WriteString(map[bool]string{true: " yes |", false: " - |"}[has])
		}
		table.WriteString("\n")
	}
	return table.String()
}

func TestDocsListEveryCapability(t *testing.T) {
	page, err := os.ReadFile("../../docs/brokers.md")
	require.NoError(t, err)
	if table := capabilityTable(); !strings.Contains(string(page), "\n"+table+"\n") {
		t.Errorf("the table in docs/brokers.md should be:\n%s", table)
	}
}

func TestEveryFactoryIsComplete(t *testing.T) {
	for _, factory := range registry.All {
		found, ok := registry.Find(factory.ID)
		require.True(t, ok)
		assert.Equal(t, factory.Title, found.Title, "the id %s is used twice", factory.ID)
		assert.NotNil(t, factory.NewTarget(), factory.ID)
	}
}
