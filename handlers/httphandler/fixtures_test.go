package httphandler_test

import (
	"bufio"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/httphandler"
)

type settings = handlertest.Settings

const (
	done        = handlers.Done
	failed      = handlers.Failed
	rejected    = handlers.Rejected
	unavailable = handlers.Unavailable
	interrupted = handlers.Interrupted

	ok = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
)

func serve(t testing.TB, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func open(t testing.TB, url string, more ...settings) handlers.Handler {
	all := settings{"url": url}
	for _, extra := range more {
		maps.Copy(all, extra)
	}
	return handlertest.Open(t, httphandler.Kind, all, handlertest.Env())
}

func openBatched(t testing.TB, url string) handlers.Handler {
	env := handlertest.Env()
	env.Batched = true
	return handlertest.Open(t, httphandler.Kind, settings{"url": url}, env)
}

// peer is the server's end of a connection.
type peer struct {
	net.Conn
	reader *bufio.Reader
}

func newPeer(conn net.Conn) peer { return peer{conn, bufio.NewReader(conn)} }

// next returns the next request's body, or false at the end of the connection.
func (p peer) next() (string, bool) {
	request, err := http.ReadRequest(p.reader)
	if err != nil {
		return "", false
	}
	body, err := io.ReadAll(request.Body)
	return string(body), err == nil
}

func (p peer) say(text string) { _, _ = io.WriteString(p, text) }

// serveRaw runs script on each connection, and then closes it.
func serveRaw(t testing.TB, script func(peer)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() {
				defer conn.Close()
				script(newPeer(conn))
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return "http://" + listener.Addr().String()
}

// serveBodies answers each request with its own body, as the whole reply.
func serveBodies(t testing.TB) string {
	return serveRaw(t, func(p peer) {
		for body, more := p.next(); more; body, more = p.next() {
			p.say(body)
		}
	})
}

// pipeline sends a call for each body in one go.
func pipeline(t testing.TB, handler handlers.Handler, bodies ...string) []handlers.Outcome {
	calls := make([]handlers.Call, len(bodies))
	for i, body := range bodies {
		calls[i] = *handlertest.Bodies(body)
	}
	handler.(handlers.Pipeliner).HandleAll(t.Context(), calls)
	return handlertest.Outcomes(calls...)
}

func canPipeline(handler handlers.Handler) bool { return handler.(handlers.Pipeliner).CanPipeline() }
