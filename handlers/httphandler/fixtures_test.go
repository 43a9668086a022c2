package httphandler_test

import (
	"bufio"
	"cmp"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/httphandler"
	"subfleet/message"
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
	return openIn(t, handlertest.Env(), url, more...)
}

func openBatched(t testing.TB, url string, more ...settings) handlers.Handler {
	env := handlertest.Env()
	env.Batched = true
	return openIn(t, env, url, more...)
}

func openIn(t testing.TB, env handlers.Env, url string, more ...settings) handlers.Handler {
	all := settings{"url": url}
	for _, extra := range more {
		maps.Copy(all, extra)
	}
	return handlertest.Open(t, httphandler.Kind, all, env)
}

// received is a request as a server saw it.
type received struct {
	*http.Request
	body string
}

// record returns the address of a server that answers 200, and its requests.
func record(t testing.TB) (string, <-chan received) {
	requests := make(chan received, 100)
	return serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- received{r.Clone(r.Context()), string(body)}
	}), requests
}

// post delivers messages in one call that must succeed, and returns its request.
func post(t testing.TB, handler handlers.Handler, requests <-chan received, messages ...message.Message) received {
	t.Helper()
	var decoded []*message.Decoded
	for _, msg := range messages {
		msg.ID = cmp.Or(msg.ID, "m0")
		decoded = append(decoded, handlertest.Message(msg))
	}
	call := handlertest.NewCall(decoded...)
	handler.Handle(t.Context(), call)
	for _, result := range call.Results {
		require.Equal(t, handlers.Result{Outcome: done}, result)
	}
	return <-requests
}

func headers(namesAndValues ...string) (headers []message.Header) {
	for pair := range slices.Chunk(namesAndValues, 2) {
		headers = append(headers, message.Header{Name: pair[0], Value: []byte(pair[1])})
	}
	return headers
}

// peer is the server's end of a connection.
type peer struct {
	net.Conn
	reader *bufio.Reader
	// id is the Subfleet-Request-Id of the last request.
	id *string
}

func newPeer(conn net.Conn) peer { return peer{conn, bufio.NewReader(conn), new(string)} }

// next returns the next request's body, or false at the end of the connection.
func (p peer) next() (string, bool) {
	request, err := http.ReadRequest(p.reader)
	if err != nil {
		return "", false
	}
	*p.id = request.Header.Get("Subfleet-Request-Id")
	body, err := io.ReadAll(request.Body)
	return string(body), err == nil
}

func (p peer) say(text string) { _, _ = io.WriteString(p, text) }

// echo adds the last request's id, if it had one, to a reply.
func (p peer) echo(reply string) string {
	if *p.id == "" {
		return reply
	}
	return strings.Replace(reply, "\r\n", "\r\nSubfleet-Request-Id: "+*p.id+"\r\n", 1)
}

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
			p.say(p.echo(body))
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

func canPipeline(handler handlers.Handler) bool {
	pipeliner, is := handler.(handlers.Pipeliner)
	return is && pipeliner.CanPipeline()
}

var pipelining = settings{"pipelining": true}
