// Package imports checks the limits that docs/architecture.md sets on who depends on whom.
package imports

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layers lists the top-level folders, lowest first.
var layers = [][]string{
	{"internal"}, {"message"}, {"db", "migrations"}, {"drivers", "bus"}, {"handlers"}, {"spec"},
	{"api", "worker", "cli"}, {"cmd"}, {"test", "examples", "scripts"},
}

// testSupport may import anything, and only tests may import it.
var testSupport = []string{"api/apitest", "drivers/drivertest", "handlers/handlertest"}

func TestImportsRunOneWay(t *testing.T) {
	for from, imports := range importsByPackage(t) {
		require.NotEqual(t, -1, layerOf(from), "%s is in no layer", from)
		if slices.Contains(testSupport, from) || folderOf(from) == "test" {
			continue
		}
		for _, to := range imports {
			assert.LessOrEqual(t, layerOf(to), layerOf(from), "%s imports %s, which is above it", from, to)
			assert.NotContains(t, testSupport, to, "%s imports test support", from)
		}
	}
}

func TestRolesShareOnlyTheWireTypes(t *testing.T) {
	roles := layers[layerOf("api")]
	for from, imports := range importsByPackage(t) {
		if !slices.Contains(roles, folderOf(from)) || slices.Contains(testSupport, from) {
			continue
		}
		for _, to := range imports {
			shared := to == "api/wire" || from == "cli" && to == "api/auth"
			if slices.Contains(roles, folderOf(to)) && !shared {
				assert.Equal(t, folderOf(from), folderOf(to), "%s imports %s", from, to)
			}
			if from == "api/wire" || from == "api/auth" {
				assert.True(t, shared || layerOf(to) < layerOf("api"), "%s imports %s, and so brings the server into the CLI", from, to)
			}
		}
	}
}

func folderOf(path string) string {
	folder, _, _ := strings.Cut(path, "/")
	return folder
}

func layerOf(path string) int {
	return slices.IndexFunc(layers, func(folders []string) bool { return slices.Contains(folders, folderOf(path)) })
}

// importsByPackage leaves out other modules' packages, and the imports of tests.
func importsByPackage(t *testing.T) map[string][]string {
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "subfleet/...")
	list.Stderr = t.Output()
	lines, err := list.Output()
	require.NoError(t, err)
	packages := map[string][]string{}
	for line := range strings.Lines(string(lines)) {
		var ours []string
		for path := range strings.FieldsSeq(line) {
			if inside, isOurs := strings.CutPrefix(path, "subfleet/"); isOurs {
				ours = append(ours, inside)
			}
		}
		packages[ours[0]] = ours[1:]
	}
	require.Contains(t, packages["worker"], "worker/delivery")
	return packages
}
