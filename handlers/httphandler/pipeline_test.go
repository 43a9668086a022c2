package httphandler_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
)

type outcomes = []handlers.Outcome

func warm(t *testing.T, url string) handlers.Handler {
	handler := open(t, url)
	require.False(t, canPipeline(handler))
	require.Equal(t, done, handlertest.Send(t, handler, ok).Outcome)
	require.True(t, canPipeline(handler))
	return handler
}

func TestPipelineGivesEachCallItsReply(t *testing.T) {
	handler := warm(t, serveBodies(t))
	for range 2 {
		assert.Equal(t, outcomes{rejected, done, failed, done}, pipeline(t, handler, status(400), ok, status(500), ok))
	}
	assert.Equal(t, outcomes{done, done, interrupted}, pipeline(t, handler, ok, status(200, "Connection: close"), ok))
	assert.True(t, canPipeline(handler), "a close that is announced is in order")
}

func TestRepliesThatAreShorterThanBeforeAreNotWaitedFor(t *testing.T) {
	handler, long := open(t, serveBodies(t)), status(200, "X-Padding: "+strings.Repeat("x", 1000))
	require.Equal(t, done, handlertest.Send(t, handler, long).Outcome)
	assert.Equal(t, outcomes{done, done, done}, pipeline(t, handler, long, long, long))
	assert.Equal(t, outcomes{done, done, done}, pipeline(t, handler, ok, ok, ok))
	assert.Equal(t, done, handlertest.Send(t, handler, ok).Outcome)
	assert.True(t, canPipeline(handler))
}

func TestPipeliningNeedsTheSettingAndHTTP11(t *testing.T) {
	url := serveBodies(t)
	for reply, handler := range map[string]handlers.Handler{
		ok: open(t, url, settings{"pipelining": false}), status(200, "Connection: close"): open(t, url),
		"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n": open(t, url),
	} {
		assert.Equal(t, done, handlertest.Send(t, handler, reply).Outcome)
		assert.False(t, canPipeline(handler), reply)
		assert.Equal(t, outcomes{done, interrupted}, pipeline(t, handler, reply, reply))
	}
}

func TestPipelineOfLargeBodiesDoesNotDeadlock(t *testing.T) {
	handler := warm(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	assert.Equal(t, slices.Repeat(outcomes{done}, 16), pipeline(t, handler, slices.Repeat([]string{strings.Repeat("x", 3<<20), "small"}, 8)...))
}

func TestAServerThatMishandlesPipelinesCostsNoAttempt(t *testing.T) {
	for name, c := range map[string]struct {
		onPipeline func(p peer) (goOn bool)
		want       outcomes
	}{
		"closes after one": {func(p peer) bool { p.say(ok); return false }, outcomes{done, interrupted, interrupted}},
		"closes at once":   {func(peer) bool { return false }, outcomes{interrupted, interrupted, interrupted}},
		"answers 400":      {func(p peer) bool { p.say(status(400, "Connection: close")); return false }, outcomes{interrupted, interrupted, interrupted}},
		"skips a request":  {func(p peer) bool { p.say(ok); p.next(); return true }, outcomes{done, interrupted, interrupted}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			handler := warm(t, serveRaw(t, func(p peer) {
				for _, more := p.next(); more; _, more = p.next() {
					if p.reader.Buffered() == 0 {
						p.say(ok)
					} else if !c.onPipeline(p) {
						return
					}
				}
			}))
			assert.Equal(t, c.want, pipeline(t, handler, "a", "b", "c"))
			assert.Equal(t, done, handlertest.Send(t, handler, "d").Outcome)
			assert.False(t, canPipeline(handler))
		})
	}
}

func TestABreakInAProvenPipelineEndsPipelining(t *testing.T) {
	handler := warm(t, serveRaw(t, func(p peer) {
		for body, more := p.next(); more && body != "crash"; body, more = p.next() {
			p.say(ok)
		}
	}))
	require.Equal(t, outcomes{done, done}, pipeline(t, handler, "a", "b"))
	assert.Equal(t, outcomes{unavailable, interrupted}, pipeline(t, handler, "crash", "b"))
	assert.True(t, canPipeline(handler), "that message breaks a lone request too")
	assert.Equal(t, outcomes{done, done, interrupted}, pipeline(t, handler, "a", "b", "crash"))
	assert.False(t, canPipeline(handler))
}
