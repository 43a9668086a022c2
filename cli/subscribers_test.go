package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/wire"
	"subfleet/test/servers"
)

func TestImportDiffAndPrune(t *testing.T) {
	t.Parallel()
	_, sh := startFleet(t)
	assert.Equal(t, "0 to change, 2 unchanged\n", sh.piping(fleetFile).run(0, "diff", "-").out)

	edited := sh.piping(strings.Replace(fleetFile, "ORDERS", "SALES", 1))
	preview := edited.run(2, "diff", "-").out
	assert.Contains(t, preview, "update subscriber orders (started)")
	assert.Contains(t, preview, `stream: "ORDERS" -> "SALES"`)
	assert.Contains(t, edited.run(0, "import", "-", "--dry-run").out, "needs --restart")
	edited.run(6, "import", "-")
	assert.Contains(t, edited.run(0, "apply", "-", "--restart", "--set", "shop").out, "2 changed")

	withoutOrders, _, _ := strings.Cut(fleetFile, "subscribers:")
	assert.Contains(t, sh.piping(withoutOrders).run(0, "import", "-", "--set", "shop", "--prune", "--restart").out, "delete subscriber orders")
	sh.run(4, "get", "orders")
}

func TestExportRestoresAnEmptyFleet(t *testing.T) {
	t.Parallel()
	_, sh := startFleet(t)
	export := sh.run(0, "export").out
	assert.NotContains(t, export, "marker")
	file := filepath.Join(t.TempDir(), "fleet.yaml")
	require.NoError(t, os.WriteFile(file, []byte(export), 0o600))

	byCommand, atStart := shellOf(t, apitest.Start(t), auth.Admin), apitest.Start(t)
	byCommand.run(0, "import", file)
	assert.Equal(t, export, byCommand.run(0, "export").out)
	require.NoError(t, atStart.ImportFile(t.Context(), file))
	assert.Equal(t, export, atStart.Do("GET export").Body)
	assert.Regexp(t, `Secrets resealed: +0`, sh.run(0, "reseal").out)
}

func TestValidate(t *testing.T) {
	t.Parallel()
	node, sh := startFleet(t)
	assert.Equal(t, "- is valid\n", sh.piping(fleetFile).run(0, "validate", "-").out)
	faulty := strings.NewReplacer("username", "usrname", "handler", "handlr").Replace(fleetFile)
	assert.Regexp(t, `(?s)\nline 6: .*usrname.*\nline 12: .*handlr`, sh.piping(faulty).run(5, "validate", "-").notes)

	assert.Contains(t, sh.piping(fleetFile).run(5, "validate", "-", "--connect").notes, "subfleet get ID -o json")
	read := sh.piping(sh.run(0, "get", "orders", "-o", "json").out)
	assert.Contains(t, read.run(1, "validate", "-", "--connect").notes, "no active worker")
	worker, ended := node.AddWorker("w1"), read.meanwhile("validate", "-", "--connect")
	worker.Answer("probe", `{"position": "sequence 7"}`)
	assert.Equal(t, result{out: "It would start at:  sequence 7\n"}, <-ended)
}

func TestATokenMayKeepItsScheme(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	sh := shell{t: t, flags: []string{"--server", node.URL, "--token", "Bearer " + node.Token("user-1", auth.User)}}
	assert.Contains(t, sh.run(0, "whoami").out, "user-1")
}

func TestGetDescribeAndFormats(t *testing.T) {
	t.Parallel()
	node, sh := startFleet(t)
	node.AddWorker("w1").Report("orders", "stalled",
		`{"reason": "stuck", "lag": 9007199254740993, "blocked": [{"id": "m1", "key": "true", "age": "5s", "attempts": 3, "lastAnswer": "HTTP 500"}]}`)

	for _, args := range [][]string{{"get"}, {"get", "subscribers"}, {"get", "orders"}, {"get", "subscriber", "orders"}, {"get", "--match", `or\w+`, "--phase", "stalled"}} {
		assert.Regexp(t, `^ID +PHASE.*\norders +stalled +w1 +9007199254740993 +0 +0 +0 +stuck\n$`, sh.run(0, args...).out)
	}
	assert.JSONEq(t, `[]`, sh.run(0, "get", "--phase", "running", "-o", "json").out)
	assert.Regexp(t, `stream +brokerConfig, factory`, sh.run(0, "get", "configurations").out)
	assert.Contains(t, sh.run(0, "get", "configuration", "stream").out, "password: '********'")
	assert.NotContains(t, sh.run(0, "get", "orders", "--no-resolved", "-o", "json").out, "jetstream")
	assert.Regexp(t, `(?s)Phase: +stalled.*m1 +true +5s +3 +HTTP 500.*stalled +w1 +stuck.*factory.id +stream +"jetstream"`, sh.run(0, "describe", "orders").out)

	var fromYAML any
	require.NoError(t, yaml.Load([]byte(sh.run(0, "get", "-o", "yaml").out), &fromYAML))
	asJSON, err := json.Marshal(fromYAML)
	require.NoError(t, err)
	assert.JSONEq(t, sh.run(0, "get", "-o", "json").out, string(asJSON))
	assert.Contains(t, string(asJSON), "9007199254740993")
}

func TestStartStopSeekDeleteAndTheirExitCodes(t *testing.T) {
	t.Parallel()
	node, sh := startFleet(t)
	user := shellOf(t, node, auth.User)

	sh.run(6, "start", "orders")
	sh.run(6, "delete", "orders")
	partly := user.run(4, "stop", "missing", "orders", "--after-batch")
	assert.Regexp(t, `orders +stopped`, partly.out)
	assert.Equal(t, "afterBatch", apitest.Value[string](node, `SELECT stop_mode FROM subscribers`))
	sh.run(5, "seek", "orders", "somewhere")
	sh.run(0, "seek", "orders", "earliest")
	assert.Equal(t, "earliest", apitest.Value[string](node, `SELECT seek FROM subscribers`))
	assert.Regexp(t, `orders +pending .* no worker is running`, user.run(0, "start", "orders").out)
	user.run(0, "stop", "orders")

	user.run(3, "delete", "orders")
	assert.Contains(t, shell{t: t}.run(3, "get", "--server", node.URL).notes, "SUBFLEET_TOKEN")
	shell{t: t}.run(7, "get", "--server", fmt.Sprintf("http://127.0.0.1:%d", servers.FreePort(t)))
	sh.run(0, "delete", "orders", "--purge")
	sh.run(0, "delete", "configuration", "stream")

	var entries []wire.AuditEntry
	require.NoError(t, json.Unmarshal([]byte(sh.run(0, "audit", "subscribers/orders", "--action", "stop", "--since", "1h", "-o", "json").out), &entries))
	assert.Len(t, entries, 2)
	assert.Regexp(t, `admin-1 +delete +configurations/stream +-\n$`, sh.run(0, "audit", "--limit", "1").out)
}
