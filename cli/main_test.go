package cli_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/cli"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

const fleetFile = `
configurations:
  - id: stream
    factory: {id: jetstream}
    brokerConfig:
      brokerConnection: {urls: ["nats://localhost:4222"], username: app, password: marker}
subscribers:
  - id: orders
    config:
      $ref: [/configurations/stream]
      brokerConfig: {subscribeTopic: {stream: ORDERS}}
      handler: {log: {}}
`

// shell runs command lines with the same flags and standard input.
type shell struct {
	t     *testing.T
	flags []string
	stdin string
}

// startFleet returns a node that holds fleetFile, and its administrator's shell.
func startFleet(t *testing.T) (*apitest.Node, shell) {
	node := apitest.Start(t)
	sh := shellOf(t, node, auth.Admin)
	sh.piping(fleetFile).run(0, "import", "-")
	return node, sh
}

func shellOf(t *testing.T, node *apitest.Node, role auth.Role) shell {
	return shell{t: t, flags: []string{"--server", node.URL, "--token", node.Token("admin-1", role)}}
}

func (sh shell) piping(stdin string) shell {
	sh.stdin = stdin
	return sh
}

// result has the error that main would print at the end of its notes.
type result struct {
	out, notes string
	code       int
}

func (sh shell) try(args ...string) result {
	var commands cli.Commands
	var out, notes strings.Builder
	parsed, err := kong.Must(&commands, kong.BindTo(sh.t.Context(), (*context.Context)(nil))).Parse(append(args, sh.flags...))
	if err == nil {
		err = parsed.Run(commands.Session(strings.NewReader(sh.stdin), &out, &notes))
	}
	if err == nil {
		return result{out: out.String(), notes: notes.String()}
	}
	failed := result{out: out.String(), notes: notes.String() + err.Error(), code: 1}
	if coder := kong.ExitCoder(nil); errors.As(err, &coder) {
		failed.code = coder.ExitCode()
	}
	return failed
}

// run requires the exit code.
func (sh shell) run(code int, args ...string) result {
	sh.t.Helper()
	ran := sh.try(args...)
	require.Equal(sh.t, code, ran.code, "%v: %s", args, ran.notes)
	return ran
}

// meanwhile runs a command that waits for the test to act.
func (sh shell) meanwhile(args ...string) <-chan result {
	ended := make(chan result, 1)
	go func() { ended <- sh.try(args...) }()
	return ended
}
