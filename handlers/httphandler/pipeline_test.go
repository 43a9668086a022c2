package httphandler_test

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
)

type outcomes = []handlers.Outcome

func warm(t *testing.T, url string) handlers.Handler {
	handler := open(t, url, pipelining)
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

func TestPipeliningNeedsTheSettingTheEchoAndHTTP11(t *testing.T) {
	url, silent := serveBodies(t), serve(t, func(http.ResponseWriter, *http.Request) {})
	for reply, handler := range map[string]handlers.Handler{
		ok: open(t, url), "no echo": open(t, silent, pipelining), status(200, "Connection: close"): open(t, url, pipelining),
		"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n": open(t, url, pipelining),
	} {
		assert.Equal(t, done, handlertest.Send(t, handler, reply).Outcome)
		assert.False(t, canPipeline(handler), reply)
	}
}

func TestPipelineOfLargeBodiesDoesNotDeadlock(t *testing.T) {
	handler := warm(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Subfleet-Request-Id"] = r.Header["Subfleet-Request-Id"]
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	assert.Equal(t, slices.Repeat(outcomes{done}, 16), pipeline(t, handler, slices.Repeat([]string{strings.Repeat("x", 3<<20), "small"}, 8)...))
}

// serveScripted answers a lone request with its body. It reads the requests that
// come together, and has script write the replies that it would give to them.
func serveScripted(t *testing.T, script func(p peer, replies []string)) handlers.Handler {
	env := handlertest.Env()
	env.Dial = func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			p, replies := newPeer(server), []string{}
			for body, more := p.next(); more; body, more = p.next() {
				if replies = append(replies, p.echo(body)); p.reader.Buffered() > 0 {
					continue
				}
				if len(replies) == 1 {
					p.say(replies[0])
				} else {
					script(p, replies)
				}
				replies = nil
			}
		}()
		return client, nil
	}
	handler := openIn(t, env, "http://localhost", pipelining)
	require.Equal(t, done, handlertest.Send(t, handler, ok).Outcome)
	return handler
}

// The server may answer in any order, and leave out, repeat or strip any reply.
func TestACallIsDecidedOnlyByItsOwnReply(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			handler := serveScripted(t, func(p peer, replies []string) {
				random.Shuffle(len(replies), func(i, j int) { replies[i], replies[j] = replies[j], replies[i] })
				for _, reply := range replies {
					if seed%2 == 1 {
						reply = []string{"", reply + reply, ok, reply, reply, reply}[random.IntN(6)]
					}
					if reply != "" {
						p.say(reply)
					}
				}
			})
			want := outcomes{done, failed, rejected, done}
			for i, got := range pipeline(t, handler, ok, status(500), status(422), ok) {
				if got != interrupted || seed%2 == 0 {
					assert.Equal(t, want[i], got, "seed %d", seed)
				}
			}
		})
	}
}

func TestAServerThatMishandlesPipelinesCostsNoAttempt(t *testing.T) {
	for name, c := range map[string]struct {
		script func(p peer, replies []string)
		want   outcomes
	}{
		"closes after one": {func(p peer, r []string) { p.say(r[0]); _ = p.Close() }, outcomes{done, interrupted, interrupted}},
		"closes at once":   {func(p peer, _ []string) { _ = p.Close() }, outcomes{interrupted, interrupted, interrupted}},
		"answers 400":      {func(p peer, _ []string) { p.say(status(400, "Connection: close")) }, outcomes{interrupted, interrupted, interrupted}},
		"skips a request":  {func(p peer, r []string) { p.say(r[0] + r[2]) }, outcomes{done, interrupted, done}},
		"answers none":     {func(peer, []string) {}, outcomes{interrupted, interrupted, interrupted}},
	} {
		synctest.Test(t, func(t *testing.T) {
			handler := serveScripted(t, c.script)
			assert.Equal(t, c.want, pipeline(t, handler, ok, ok, ok), name)
			assert.False(t, canPipeline(handler), name)
			assert.Equal(t, outcomes{done, interrupted}, pipeline(t, handler, ok, ok), "%s: requests go alone", name)
			time.Sleep(2 * time.Minute)
			assert.True(t, canPipeline(handler), name)
		})
	}
}

func TestAPipelineEndsAtTheDeadlineOfACallThatStillWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := serveScripted(t, func(p peer, replies []string) {
			p.say(replies[0])
			time.Sleep(5 * time.Second)
			p.say(replies[1])
		})
		began, calls := time.Now(), []handlers.Call{*handlertest.Bodies(ok), *handlertest.Bodies(ok), *handlertest.Bodies(ok)}
		calls[0].Deadline, calls[2].Deadline = began.Add(time.Second), began.Add(10*time.Second)
		handler.(handlers.Pipeliner).HandleAll(t.Context(), calls)
		assert.Equal(t, outcomes{done, done, interrupted}, handlertest.Outcomes(calls...))
		assert.Equal(t, 10*time.Second, time.Since(began))
	})
}

func TestAPipelineLeavesOutWhatCannotBeShaped(t *testing.T) {
	handler := open(t, serveBodies(t), pipelining, settings{"path": `[body == "bad" ? ".." : "in"]`})
	require.Equal(t, done, handlertest.Send(t, handler, ok).Outcome)
	assert.Equal(t, outcomes{failed, rejected, done}, pipeline(t, handler, status(500), "bad", ok))
}
