package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// requireKnownFlags checks a command and its flags against the command's help.
func requireKnownFlags(t *testing.T, args []string) {
	help, err := exec.Command(fleet.Binary(t), args[0], "--help").CombinedOutput()
	require.NoError(t, err, "%s", help)
	for _, arg := range args {
		if strings.HasPrefix(arg, "--") {
			require.Regexp(t, arg+`[= \n]`, string(help))
		}
	}
}

// complaintsOfSystemd returns what systemd finds wrong with a unit. It only warns
// of some faults, so its exit status would not tell.
func complaintsOfSystemd(t *testing.T, name, unit string) (complaints []string) {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(unit, "/usr/local/bin/subfleet", fleet.Binary(t))), 0o644))
	output, err := exec.Command(servers.Program(t, "systemd-analyze"), "verify", "--man=no", path).CombinedOutput()
	for line := range strings.Lines(string(output)) {
		// It also reads the machine's own units.
		if err != nil || strings.Contains(line, name) {
			complaints = append(complaints, line)
		}
	}
	return complaints
}

func TestSystemdFindsNothingWrongWithTheUnits(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"subfleet-api.service", "subfleet-worker.service"} {
		content, err := os.ReadFile(filepath.Join("../../deploy/systemd", name))
		require.NoError(t, err)
		unit := string(content)
		assert.Empty(t, complaintsOfSystemd(t, name, unit))
		assert.NotEmpty(t, complaintsOfSystemd(t, name, strings.Replace(unit, "RestartSec", "RestartSeconds", 1)))
		requireKnownFlags(t, strings.Fields(regexp.MustCompile(`ExecStart=\S+ (.*)`).FindStringSubmatch(unit)[1]))
	}
}
