// Package imports checks the limits that docs/architecture.md sets on who depends on whom.
package imports

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPackagesKeepToTheirSide(t *testing.T) {
	for from, forbidden := range map[string][]string{
		"api/...":      {"worker", "cli"},
		"worker/...":   {"api", "cli"},
		"cli":          {"worker"},
		"spec/...":     {"api", "worker"},
		"bus":          {"api", "worker"},
		"drivers/...":  {"api", "worker", "handlers"},
		"handlers/...": {"api", "worker"},
		"cmd/subfleet": {"test", "api/apitest", "drivers/drivertest", "handlers/handlertest"},
	} {
		t.Run(from, func(t *testing.T) {
			list := exec.CommandContext(t.Context(), "go", "list", "-deps", "subfleet/"+from)
			list.Stderr = t.Output()
			dependencies, err := list.Output()
			require.NoError(t, err)
			require.Contains(t, string(dependencies), "subfleet/"+strings.TrimSuffix(from, "/...")+"\n")
			for _, dependency := range strings.Fields(string(dependencies)) {
				for _, tree := range forbidden {
					assert.False(t, strings.HasPrefix(dependency+"/", "subfleet/"+tree+"/"), "%s depends on %s", from, dependency)
				}
			}
		})
	}
}
