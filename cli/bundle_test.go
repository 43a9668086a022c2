package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/wire"
)

func writeFiles(t *testing.T, files map[string]string) string {
	folder := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
	return folder
}

const withVariables = `subscribers:
  - id: orders-${STAGE}
    config:
      $ref: [/configurations/nats]
      brokerConfig: {subscribeTopic: {subjects: ["${STAGE}.$${literal}"]}}
      delivery:
        concurrency: ${CALLS}
      adeliaPoolName: ${TEXT}
      handler: {log: {}}
`

func TestAFolderIsOneImportWithItsVariablesFilledIn(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	sh := shellOf(t, node, auth.Admin)
	folder := writeFiles(t, map[string]string{
		"a/orders.yaml":  withVariables,
		"nats.JSON":      `{"configurations": [{"id": "nats", "factory": {"id": "nats"}}]}`,
		".github/ci.yml": "on: push",
		"stage.env":      "\uFEFF# Staging\r\nexport STAGE=staging # the stage\rCALLS = '7'\r\nTEXT=outranked\r\nEMPTY=\r\n",
		"broken.env":     "A=1\nB=\"MARKER\n",
	})
	variables := filepath.Join(folder, "stage.env")
	nowhere := shell{t: t, flags: []string{"--server", "not a server"}}
	for _, ran := range []result{
		sh.run(5, "import", folder, "--var", "STAGE=x", "--var", "TEXT=x"),
		nowhere.run(5, "validate", "--offline", folder, "--var", "STAGE=x", "--var", "TEXT=x"),
	} {
		assert.Contains(t, ran.notes, "orders.yaml: line 7: subscribers[orders-x].config.delivery.concurrency: uses the variable CALLS")
	}
	assert.Contains(t, sh.run(5, "import", folder).notes, "No variable was given")
	broken := sh.run(5, "import", folder, "--var-file", filepath.Join(folder, "broken.env")).notes
	assert.Contains(t, broken, "broken.env: line 2")
	assert.NotContains(t, broken, "MARKER")
	assert.Equal(t, "[]", node.Do("GET configurations").Body)
	nowhere.run(0, "validate", "--offline", folder, "--var-file", variables)
	assert.Contains(t, nowhere.run(5, "validate", "--offline", filepath.Join(folder, "a"), "--var-file", variables).notes, `no configuration "nats"`)

	for _, text := range []string{"null", "010", "a,b", "x\nreplicas: 9", "{secret: other}", "${STAGE}"} {
		sh.run(0, "import", folder, filepath.Join(folder, "nats.JSON"), "--restart", "--var-file", variables, "--var", "TEXT="+text)
		stored := node.Do("GET subscribers/orders-staging").Is(200)
		assert.Equal(t, text, apitest.Decode[struct {
			Config struct{ AdeliaPoolName string }
		}](stored).Config.AdeliaPoolName)
		assert.Contains(t, stored.Body, `"staging.${literal}"`)
		assert.Contains(t, stored.Body, `"concurrency":7`)
	}

	twice := writeFiles(t, map[string]string{"one.yaml": fleetFile, "two.yaml": fleetFile})
	assert.Regexp(t, `two.yaml: line 3: .* is given twice; the first is at line 3 of .*one.yaml`, sh.run(5, "diff", twice).notes)
	sh.run(5, "import", t.TempDir(), "--set", "shop", "--prune")
}

func TestAChangeIsAwaitedComparedAndRolledBack(t *testing.T) {
	t.Parallel()
	node, sh := startFleet(t)
	edited := sh.piping(strings.Replace(fleetFile, "ORDERS", "RETURNS", 1))
	_, plan, _ := strings.Cut(edited.run(2, "diff", "-").notes, "--plan ")
	edited.run(6, "import", "-", "--restart", "--plan", "another")
	edited.run(5, "import", "-", "--restart", "--plan", "")
	late := edited.run(1, "import", "-", "--restart", "--plan", strings.Fields(plan)[0], "--wait", "--timeout", "1ms")
	assert.Contains(t, late.notes, "orders is pending: no worker is running")

	assert.Contains(t, sh.run(0, "revisions", "orders").out, "config.brokerConfig.subscribeTopic.stream")
	assert.Contains(t, sh.run(0, "revisions", "orders", "--from", "2", "--to", "1").out, `"RETURNS" -> "ORDERS"`)
	worker := node.AddWorker("w1")
	waiting := sh.meanwhile("rollback", "orders", "--restart", "--wait")
	node.Await(`SELECT count(*) = 1 FROM audit_log WHERE action = 'rollback'`)
	worker.Report("orders", wire.PhaseRunning, `{}`)
	ended := <-waiting
	assert.Zero(t, ended.code, ended.notes)
	assert.Contains(t, ended.out, `"RETURNS" -> "ORDERS"`)

	assert.Contains(t, sh.run(0, "pause").out, "pause subscriber orders")
	assert.Contains(t, sh.run(0, "resume").out, "resume subscriber orders")
}
