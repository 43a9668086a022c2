package try

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/auth"
	"subfleet/cli"
)

// run returns all that a command line prints.
func (s *scene) run(stdin string, args ...string) (string, error) {
	var commands cli.Commands
	var out, notes strings.Builder
	args = append(args, "--server", s.URL, "--token", s.Token("admin-1", auth.Admin))
	parsed, err := kong.Must(&commands, kong.BindTo(s.t.Context(), (*context.Context)(nil))).Parse(args)
	require.NoError(s.t, err)
	err = parsed.Run(commands.Session(strings.NewReader(stdin), &out, &notes))
	return out.String() + notes.String(), err
}

func (s *scene) output(stdin string, args ...string) string {
	s.t.Helper()
	out, err := s.run(stdin, args...)
	require.NoError(s.t, err)
	return out
}

func TestTheCommandLineTriesFilesAndSavedSubscribers(t *testing.T) {
	s := newScene(t)
	url, requests := newReceiver(t)
	s.write("fleet.yaml", `
configurations:
  - {id: bus, factory: {id: bus}, subscribeTopic: {topics: [orders]}, delivery: {filter: json.total > 10}}
subscribers:
  - id: orders
    startOnCreation: false
    config: {$ref: [/configurations/bus], handler: {http: {url: "${HOOK}", path: "[json.total]"}}}
  - {id: other, startOnCreation: false, config: {$ref: [/configurations/bus], handler: {log: {}}}}`)
	file, hook := filepath.Join(s.folder, "fleet.yaml"), "--var=HOOK="+url

	_, err := s.run("", "try", file, hook, "--body", "{}")
	require.ErrorContains(t, err, "--id: orders, other")
	out := s.output("", "try", file, hook, "--id", "orders", "--key", "k", "--body", `{"total": 11}`, "--body", `{"total": 1}`, "--body", "\x1b[2J")
	assert.Regexp(t, `(?s)Outcome: +call.*Call: +POST `+url+`/11.*Outcome: +filtered.*Setting: +config.delivery.filter`, out)
	assert.NotContains(t, out, "\x1b")
	_, err = s.run("", "peek", file, hook, "--id", "orders")
	require.ErrorContains(t, err, "subfleet tail")

	s.output("", "import", file, hook)
	s.Do("PUT bus/topics/orders", `{}`).Is(201)
	for _, total := range []string{"1", "12", "13"} {
		require.Less(t, s.Do("POST bus/topics/orders/messages", `{"total": `+total+`}`).Status, 300)
	}
	assert.Regexp(t, `filtered +{"total":1}\n.* call +{"total":12}\n$`, s.output("", "peek", "orders", "--limit", "2"))
	newest := s.output("", "peek", "orders", "--position", "latest", "--limit", "1", "-o", "json")
	assert.Empty(t, requests)

	out, err = s.run("\uFEFF"+newest+`{"body": {"total": 2}}`, "try", "orders", "--messages", "-", "--send")
	require.ErrorContains(t, err, "not delivered: 1 ")
	assert.Regexp(t, `Answer: +reject after .*HTTP 422`, out)
	assert.Equal(t, "/13", (<-requests).RequestURI)
	assert.Contains(t, s.output(s.Do("GET subscribers/other").Body, "try", "-", "--peek"), "a line in the worker's log")
}
