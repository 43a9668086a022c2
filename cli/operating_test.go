package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api"
	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/wire"
	"subfleet/spec"
)

func TestDeadLetterCommands(t *testing.T) {
	t.Parallel()
	node, sh := startFleet(t)
	node.AddDeadLetters("orders", "HTTP 422", 1200)
	node.AddDeadLetters("orders", "HTTP 500", 2)

	assert.Regexp(t, `1200 +HTTP 422.*\n2 +HTTP 500`, sh.run(0, "dead-letters", "causes", "orders").out)
	assert.Contains(t, sh.run(0, "dead-letters", "orders").notes, "first 50")
	var letters []wire.DeadLetter
	require.NoError(t, json.Unmarshal([]byte(sh.run(0, "dead-letters", "orders", "--cause", "HTTP 422", "--limit", "0", "-o", "json").out), &letters))
	require.Len(t, letters, 1200)
	assert.EqualValues(t, 1200, letters[1199].ID)
	assert.Regexp(t, `Key: +key-2\n`, sh.run(0, "dead-letters", "show", "orders", "2").out)
	assert.JSONEq(t, `{"n":2}`, sh.run(0, "dead-letters", "show", "orders", "2", "--body").out)

	sh.run(5, "dead-letters", "purge", "orders")
	sh.run(80, "dead-letters", "purge", "orders", "--cause", "", "--topic", "orders")
	assert.Regexp(t, `Deleted: +0\n`, sh.run(0, "dead-letters", "purge", "orders", "--until", "1h").out)
	assert.Regexp(t, `Deleted: +2\n`, sh.run(0, "dead-letters", "purge", "orders", "--key", "key-1").out)
	assert.Regexp(t, `Deleted: +1200\n`, sh.run(0, "dead-letters", "purge", "orders", "--all").out)
}

func TestRedriveFollowsToTheEnd(t *testing.T) {
	t.Parallel()
	node, sh := startFleet(t)
	node.AddDeadLetters("orders", "a", 4)
	node.AddDeadLetters("orders", "b", 2)
	assert.NotZero(t, sh.try("redrive", "orders", "--no-wait", "--id", "").code)

	ended := sh.meanwhile("redrive", "orders", "--cause", "a", "--rate", "5")
	node.Await(`SELECT EXISTS (SELECT FROM redrives WHERE total = 4 AND rate = 5)`)
	node.Exec(`UPDATE redrives SET succeeded = 3, failed = 1, status = 'done', finished_at = now()`)
	ran := <-ended
	assert.Equal(t, 1, ran.code)
	assert.Contains(t, ran.notes, "#] 4/4, 1 failed\n1 of 4 letters were not delivered")
	assert.Regexp(t, `done +4 +3 +1`, ran.out)

	assert.Regexp(t, `running +2`, sh.run(0, "redrive", "orders", "--id", "5,6", "--no-wait").out)
	node.Exec(`UPDATE redrives SET succeeded = 2, status = 'done', finished_at = now() WHERE id = 2`)
	sh.run(0, "redrive", "follow", "orders", "2")
	sh.run(0, "redrive", "orders", "--no-wait")
	sh.run(0, "redrive", "cancel", "orders", "3")
	assert.Regexp(t, `(?s)cancelled.*done.*done`, sh.run(0, "redrive", "list", "orders").out)
	assert.Contains(t, sh.run(0, "redrive", "orders", "--cause", "mistyped").notes, "No dead letter was chosen")
}

func TestWorkersDrainAndSkip(t *testing.T) {
	t.Parallel()
	node, sh := startFleet(t)
	worker := node.AddWorker("w1")
	worker.Report("orders", "stalled", `{"blocked": [{"id": "m1"}]}`)
	assert.Regexp(t, `w1 +active +1 +1 +10 +0% +test`, sh.run(0, "workers").out)

	skipped := sh.meanwhile("skip", "orders", "m1")
	worker.Answer("skip", `{}`)
	assert.Zero(t, (<-skipped).code)

	assert.Regexp(t, `orders +stop: no other worker is active\n\nPlan: +\w+`, sh.run(0, "drain", "w1", "--dry-run").out)
	drained := sh.meanwhile("drain", "w1", "--wait")
	node.Await(`SELECT draining FROM live_workers`)
	assert.Regexp(t, `w1 +draining`, sh.run(0, "get", "workers").out)
	assert.Empty(t, drained)
	worker.Release("orders")
	assert.Zero(t, (<-drained).code)
	sh.run(0, "undrain", "w1")
	assert.Regexp(t, `w1 +active +0`, sh.run(0, "workers").out)
}

func TestUsersTextCannotCommandTheTerminal(t *testing.T) {
	t.Parallel()
	node, sh := startFleet(t)
	const controls = "\x1b\a\r\u009b\u202e\x7f"
	const text = "a" + controls + "\n\tb"
	quoted, err := json.Marshal(text)
	require.NoError(t, err)
	node.AddWorker(text).Report("orders", "stalled", strings.ReplaceAll(`{"reason": ?, "blocked": [{"id": ?, "key": ?, "lastAnswer": ?}]}`, "?", string(quoted)))
	node.AddDeadLetters("orders", text, 1)
	node.Exec(`UPDATE dead_letters SET detail = cause, body = $1, key = $1, headers = ARRAY[$1, $1]::bytea[]`, []byte(text+"\x9b"))
	sh.run(0, "drain", text)
	edited := sh.piping(strings.Replace(fleetFile, "username: app", `username: "a\e\x9b\u202e"`, 1))

	for _, args := range [][]string{
		{"get"}, {"describe", "orders"}, {"workers"}, {"audit"}, {"dead-letters", "orders"}, {"dead-letters", "causes", "orders"},
		{"dead-letters", "show", "orders", "1"}, {"undrain", text}, {"get", text}, {"diff", "-"}, {"import", "-", "--restart"}, {"export"},
	} {
		for _, format := range []string{"table", "json", "yaml"} {
			ran := edited.try(append(args, "-o", format)...)
			assert.NotEmpty(t, ran.out+ran.notes)
			assert.False(t, strings.ContainsAny(ran.out+ran.notes, controls+"\t\ufffd"), "%q as %s: %q", args, format, ran.out+ran.notes)
		}
	}
	var workers []wire.Worker
	require.NoError(t, json.Unmarshal([]byte(sh.run(0, "workers", "-o", "json").out), &workers))
	assert.Equal(t, text, workers[0].Name)
}

func TestKeysAndTokensOpenANode(t *testing.T) {
	t.Parallel()
	local, name := shell{t: t}, filepath.Join(t.TempDir(), "team")
	local.run(0, "keygen", "jwt", name)
	local.run(1, "keygen", "jwt", name)
	private, err := os.Stat(name + ".key")
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), private.Mode())
	public, err := os.ReadFile(name + ".pub")
	require.NoError(t, err)

	keys, err := spec.NewKeyring(strings.Fields(local.run(0, "keygen", "encryption").out))
	require.NoError(t, err)
	node := apitest.Start(t, func(options *api.Options) { options.Auth, options.Keys = auth.Settings{PublicKeys: public}, keys })
	token := local.run(0, "token", "--private-key", name+".key", "--subject", "admin-2", "--role", "ADMIN").out
	sh := shell{t: t, flags: []string{"--server", node.URL + "/", "--token", token}}
	assert.Equal(t, "Name:  admin-2\nRole:  ADMIN\n", sh.run(0, "whoami").out)
	sh.piping(fleetFile).run(0, "import", "-")
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	local := shell{t: t}
	for line, want := range map[string]string{
		"subfleet st":                          "start\nstop\n",
		"subfleet comp":                        "completion\n",
		"subfleet completion ":                 "bash\nzsh\nfish\n",
		"subfleet dead-letters p":              "purge\n",
		"subfleet dead-letters orders --ca":    "--cause\n",
		"subfleet get -o ":                     "table\njson\nyaml\n",
		"subfleet import fleet.yaml --server ": "",
	} {
		assert.Equal(t, want, local.run(0, "complete", "--", line).out, line)
	}
	assert.Contains(t, local.run(0, "completion", "bash").out, "subfleet complete --")
}
