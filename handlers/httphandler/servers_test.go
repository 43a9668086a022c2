package httphandler_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// startScript runs a server from testdata, and returns its address.
func startScript(t *testing.T, interpreter, script string, args ...string) (string, *servers.Process) {
	path, err := filepath.Abs("testdata/" + script)
	require.NoError(t, err)
	port := strconv.Itoa(servers.FreePort(t))
	process := servers.Run(t, servers.Command{Path: servers.Program(t, interpreter), Args: append([]string{path, port}, args...)})
	servers.AwaitPort(t, "127.0.0.1:"+port)
	return "127.0.0.1:" + port, process
}

func startNode(t *testing.T) (string, *servers.Process) {
	return startScript(t, "node", "server.js", "0")
}

// startNginx puts nginx before Node.js. It ends each connection after 7 requests.
func startNginx(t *testing.T) (string, *servers.Process) {
	upstream, _ := startNode(t)
	dir, address := servers.Dir(t, "nginx"), "127.0.0.1:"+strconv.Itoa(servers.FreePort(t))
	require.NoError(t, os.WriteFile(dir+"/nginx.conf", fmt.Appendf(nil, `
		daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
		http {
			access_log off; keepalive_requests 7; client_max_body_size 2m;
			client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
			client_body_buffer_size 2m;
			server { listen %s; location / { proxy_pass http://%s; } }
		}`, address, upstream), 0o600))
	process := servers.Run(t, servers.Command{Path: servers.Program(t, "nginx"), Args: []string{"-p", dir, "-c", "nginx.conf", "-e", "stderr"}})
	servers.AwaitPort(t, address)
	return address, process
}

// deliver sends 24 messages as the engine would, and checks that each got its own reply.
func deliver(t *testing.T, handler handlers.Handler) {
	var calls []handlers.Call
	for i := range 24 {
		calls = append(calls, *handlertest.Bodies([]string{"200", "422", "500"}[i%3] + strings.Repeat("x", []int{i, 1000, 1 << 20, 0}[i%4])))
	}
	for pending := slices.Clone(calls); len(pending) > 0; {
		if canPipeline(handler) {
			handler.(handlers.Pipeliner).HandleAll(t.Context(), pending[:min(len(pending), 5)])
		} else {
			handler.Handle(t.Context(), &pending[0])
		}
		pending = slices.DeleteFunc(pending, func(call handlers.Call) bool {
			return call.Results[0].Cause != "interrupted" && call.Results[0] != handlers.Result{}
		})
	}
	for i, call := range calls {
		assert.Equal(t, outcomes{done, rejected, failed}[i%3], call.Results[0].Outcome, "%d: %+v", i, call.Results[0])
		if i%3 > 0 {
			assert.Equal(t, fmt.Sprint("read ", len(call.Messages[0].Payload)), call.Results[0].Detail)
		}
	}
}

func TestOrdinaryServers(t *testing.T) {
	python := func(args ...string) func(*testing.T) (string, *servers.Process) {
		return func(t *testing.T) (string, *servers.Process) { return startScript(t, "python3", "server.py", args...) }
	}
	for name, c := range map[string]struct {
		start     func(*testing.T) (string, *servers.Process)
		settings  settings
		pipelines bool
	}{
		"nginx":                      {startNginx, nil, true},
		"Node.js":                    {startNode, nil, true},
		"Node.js with a limit":       {func(t *testing.T) (string, *servers.Process) { return startScript(t, "node", "server.js", "7") }, nil, true},
		"Python HTTP/1.0":            {python("HTTP/1.0", "HTTPServer"), nil, false},
		"Python HTTP/1.1":            {python("HTTP/1.1", "ThreadingHTTPServer"), nil, true},
		"Python HTTP/1.1, no thread": {python("HTTP/1.1", "HTTPServer"), settings{"keepAlive": false}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address, process := c.start(t)
			handler := open(t, "http://"+address, pipelining, c.settings)
			var callers sync.WaitGroup
			for range 3 {
				callers.Go(func() { deliver(t, handler) })
			}
			callers.Wait()
			assert.Equal(t, c.pipelines, canPipeline(handler))

			process.Kill()
			process.Start(t)
			servers.AwaitPort(t, address)
			assert.Equal(t, done, handlertest.Send(t, handler, "200").Outcome, "its old connections are dead")
		})
	}
}
