package httphandler_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/httphandler"
	"subfleet/message"
)

func status(code int, headers ...string) string {
	return fmt.Sprintf("HTTP/1.1 %d X\r\n%sContent-Length: 3\r\n\r\nwhy", code, strings.Join(append(headers, ""), "\r\n"))
}

func TestStatusClasses(t *testing.T) {
	handler := open(t, serveBodies(t))
	for want, codes := range map[handlers.Outcome][]int{
		done: {200, 202, 299}, rejected: {400, 413, 414, 415, 422, 431}, failed: {408, 409, 500, 501},
		unavailable: {301, 307, 401, 403, 404, 405, 429, 502, 503, 504},
	} {
		for _, code := range codes {
			assert.Equal(t, want, handlertest.Send(t, handler, status(code)).Outcome, code)
		}
	}
	assert.Equal(t, handlers.Result{Outcome: unavailable, Cause: "HTTP 429", Detail: "why", RetryAfter: 7 * time.Second, Overloaded: true},
		handlertest.Send(t, handler, status(429, "Retry-After: 7")))
	date := time.Now().Add(30 * time.Minute).UTC().Format(http.TimeFormat)
	assert.InDelta(t, 30, handlertest.Send(t, handler, status(503, "Retry-After: "+date)).RetryAfter.Minutes(), 2)
	assert.Equal(t, time.Hour, handlertest.Send(t, handler, status(503, "Retry-After: 99999999999999")).RetryAfter)
	assert.Equal(t, "redirects are not followed; this one is to https://sso.example/********",
		handlertest.Send(t, handler, status(302, "Location: https://sso.example/login?token=x")).Detail)
}

func TestFormsOfReply(t *testing.T) {
	url := serveRaw(t, func(p peer) {
		body, _ := p.next()
		p.say(body)
	})
	for text, want := range map[string]handlers.Result{
		"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: x\r\n\r\nHTTP/1.1 204 None\r\n\r\n": {Outcome: done},
		"HTTP/1.1 422 X\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\nT: 1\r\n\r\n":   {Outcome: rejected, Cause: "HTTP 422", Detail: "ab"},
		"HTTP/1.0 500 X\r\n\r\nto the\x00end":                                                         {Outcome: failed, Cause: "HTTP 500", Detail: "to the\uFFFDend"},
		"HTTP/1.1 200 OK\r\nContent-Length: 9999999999\r\n\r\nlong":                                   {Outcome: done},
	} {
		assert.Equal(t, want, handlertest.Send(t, open(t, url), text), text)
	}
	for text, want := range map[string]string{
		"SSH-2.0\r\n\r\n": "invalid reply", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut": "invalid reply", "": "connection lost",
		"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 20000) + "\r\n\r\n": "invalid reply",
	} {
		assert.Equal(t, want, handlertest.Send(t, open(t, url), text).Cause, "%.50s", text)
	}
}

func TestASurplusReplyIsNotTakenForTheNext(t *testing.T) {
	handler := open(t, serveBodies(t))
	assert.Equal(t, done, handlertest.Send(t, handler, ok+ok).Outcome)
	assert.Equal(t, failed, handlertest.Send(t, handler, status(500)).Outcome)
}

func TestAConnectionClosedWhileIdleCostsNothing(t *testing.T) {
	for _, farewell := range []string{"", status(408, "Connection: close")} {
		idle, closed := make(chan bool, 1), make(chan bool, 1)
		handler := open(t, serveRaw(t, func(p peer) {
			p.next()
			p.say(ok)
			<-idle
			p.say(farewell)
			closed <- p.Close() == nil
		}))
		for _, size := range []int{1, 1, 1 << 20} {
			assert.Equal(t, handlers.Result{Outcome: done}, handlertest.Send(t, handler, strings.Repeat("x", size)))
			idle <- true
			<-closed
		}
	}
}

func TestARefusalBeforeTheBodyIsReadCounts(t *testing.T) {
	over := make(chan bool)
	defer close(over)
	handler := open(t, serveRaw(t, func(p peer) {
		p.say(status(413))
		<-over
	}))
	assert.Equal(t, rejected, handlertest.Send(t, handler, strings.Repeat("x", 16<<20)).Outcome)
}

func TestNoConnectionIsUnavailable(t *testing.T) {
	env := handlertest.Env()
	env.Dial = func(context.Context, string, string) (net.Conn, error) { return nil, io.ErrClosedPipe }
	result := handlertest.Send(t, handlertest.Open(t, httphandler.Kind, settings{"url": "http://localhost"}, env), "x")
	assert.Equal(t, handlers.Result{Outcome: unavailable, Cause: "no connection", Detail: io.ErrClosedPipe.Error()}, result)
}

// inMemory serves over pipes, so that synctest's clock governs. A body is the
// time that the server takes over it.
func inMemory(t *testing.T) (handler handlers.Handler, dialled, ended *atomic.Int32) {
	dialled, ended = new(atomic.Int32), new(atomic.Int32)
	env := handlertest.Env()
	env.Dial = func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		dialled.Add(1)
		go func() {
			defer ended.Add(1)
			p := newPeer(server)
			for body, more := p.next(); more; body, more = p.next() {
				if delay, err := time.ParseDuration(body); err == nil {
					time.Sleep(delay)
					p.say(ok)
				} else if strings.HasPrefix(body, "HTTP/") {
					p.say(body)
				}
			}
		}()
		return client, nil
	}
	return handlertest.Open(t, httphandler.Kind, settings{"url": "http://localhost"}, env), dialled, ended
}

func TestEachCallHasItsOwnDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, dialled, _ := inMemory(t)
		for range 4 {
			call := handlertest.Bodies("9s")
			call.Deadline = time.Now().Add(10 * time.Second)
			handler.Handle(t.Context(), call)
			assert.Equal(t, done, call.Results[0].Outcome)
		}
		assert.EqualValues(t, 1, dialled.Load())

		call := handlertest.Bodies("never")
		call.Deadline = time.Now().Add(time.Second)
		handler.Handle(t.Context(), call)
		assert.Equal(t, "timeout", call.Results[0].Cause)
		assert.Equal(t, failed, call.Results[0].Outcome)
		assert.Zero(t, time.Since(call.Deadline))
	})
}

func TestABusyConnectionIsReplacedWhenItIsOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, dialled, _ := inMemory(t)
		for range 150 {
			assert.Equal(t, done, handlertest.Send(t, handler, "1s").Outcome)
		}
		assert.EqualValues(t, 3, dialled.Load())
	})
}

func TestUnavailableClosesTheKeptConnections(t *testing.T) {
	for code, closed := range map[int]int{503: 3, 404: 3, 429: 0, 500: 0} {
		synctest.Test(t, func(t *testing.T) {
			handler, _, ended := inMemory(t)
			for range 3 {
				go handlertest.Send(t, handler, "1s")
			}
			time.Sleep(2 * time.Second)
			handlertest.Send(t, handler, status(code))
			synctest.Wait()
			assert.EqualValues(t, closed, ended.Load(), code)
		})
	}
}

func TestIdleConnectionsAreClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, _, ended := inMemory(t)
		for range 2 {
			go handlertest.Send(t, handler, "1s")
		}
		for range 10 {
			time.Sleep(5 * time.Second)
			handlertest.Send(t, handler, "0s")
		}
		assert.EqualValues(t, 1, ended.Load(), "one connection is enough now")
		time.Sleep(30 * time.Second)
		assert.EqualValues(t, 2, ended.Load())
	})
}

func TestSubscribersShareConnectionsOnlyWhereNothingDiffers(t *testing.T) {
	url, requests := record(t)
	peerOf := func(handler handlers.Handler) string { return post(t, handler, requests, message.Message{}).RemoteAddr }
	first := open(t, url+"/orders")
	shared := peerOf(first)
	second := open(t, url+"/returns", settings{"bearerToken": "its own"})
	assert.Equal(t, shared, peerOf(second))

	team := handlertest.Env()
	team.DialRules = "payments"
	assert.NotEqual(t, shared, peerOf(openIn(t, team, url)), "another namespace")
	assert.NotEqual(t, shared, peerOf(open(t, url, settings{"keepAlive": false})))

	require.NoError(t, first.Close(t.Context()))
	assert.Equal(t, shared, peerOf(second), "the connection outlasts the subscriber that opened it")
}

func TestTheEndOfTheContextClosesEveryConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, dialled, ended := inMemory(t)
		ctx, cancel := context.WithCancel(t.Context())
		handlertest.Send(t, handler, "0s")
		hung := handlertest.Bodies("never")
		go handler.Handle(ctx, hung)
		synctest.Wait()
		handler.Handle(ctx, handlertest.Bodies("0s"))
		cancel()
		synctest.Wait()
		assert.Equal(t, interrupted, hung.Results[0].Outcome)
		assert.EqualValues(t, 2, dialled.Load())
		assert.EqualValues(t, 2, ended.Load())
		assert.Equal(t, done, handlertest.Send(t, handler, "0s").Outcome)
	})
}

// BenchmarkCall has a server that allocates nothing, so all that is counted is ours.
func BenchmarkCall(b *testing.B) {
	handler := open(b, serveRaw(b, func(p peer) {
		answer := []byte(ok)
		for _, err := p.reader.ReadSlice('}'); err == nil; _, err = p.reader.ReadSlice('}') {
			_, _ = p.Write(answer)
		}
	}))
	call := handlertest.Bodies(`{"text":"` + strings.Repeat("x", 1000) + `"}`)
	call.Messages[0].Key, call.Messages[0].Time = []byte("customer-7"), time.Now()
	b.ReportAllocs()
	for ctx := b.Context(); b.Loop(); {
		handler.Handle(ctx, call)
	}
	require.Equal(b, done, call.Results[0].Outcome)
}
