package program_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/program"
	"subfleet/message"
)

type outcomes = []handlers.Outcome

func TestEventsOfALifetime(t *testing.T) {
	t.Setenv("SUBFLEET_DATABASE_URL", "postgres://secret")
	t.Setenv("PGPASSWORD", "secret")
	p := newPuppet(t)
	handler := handlertest.Open(t, program.Kind, p.settings(ready, "$HOME; `x` *"), envIn("testdata"))
	assert.Equal(t, handlers.Done, handlertest.Send(t, handler, "hello").Outcome)
	handler.(handlers.ErrorListener).OnError(t.Context(), -5, "broker down", false)
	assert.Equal(t, handlers.Done, handlertest.Send(t, handler, "hello").Outcome)
	handlertest.Close(t, handler)
	p.awaitEnd(t, 0)

	require.Equal(t, []string{"process", "start", "message", "error", "message", "stop"}, p.types(t))
	events := p.events(t, "")
	assert.Equal(t, []string{"$HOME; `x` *"}, events[0].Args)
	assert.NotContains(t, events[0].Env, "SUBFLEET_DATABASE_URL")
	assert.NotContains(t, events[0].Env, "PGPASSWORD")
	assert.Equal(t, recorded{Type: "start", Subscriber: "orders", JavaPackage: "com.example"}, events[1])
	assert.Equal(t, recorded{Type: "error", Code: -5, Message: "broker down"}, events[3])
}

func TestRefusedStart(t *testing.T) {
	t.Parallel()
	env := envIn("testdata")
	env.ProgramCodes = drivers.ProgramCodes{CannotStart: -1, StartRefused: -2}
	for answer, code := range map[string]int{
		`{"outcome": "reject", "error": "no licence"}`: -2, `{"outcome": "done", "stop": "now"}`: -2, `{"outcome": "retry"}`: -1,
	} {
		p := newPuppet(t)
		_, err := handlertest.TryOpen(t, program.Kind, p.settings(answer), env)
		require.Error(t, err)
		if code == -2 {
			assert.ErrorIs(t, err, handlers.ErrStartRefused)
		} else {
			assert.NotErrorIs(t, err, handlers.ErrStartRefused)
		}
		require.Equal(t, []string{"process", "start", "error", "stop"}, p.types(t))
		assert.Equal(t, code, p.events(t, "error")[0].Code)
		assert.True(t, p.events(t, "error")[0].Immediate)
		p.awaitEnd(t, 0)
	}
}

func TestBytesAreExact(t *testing.T) {
	t.Parallel()
	p := newPuppet(t)
	handler := p.open(t, envIn("testdata"))
	either := func(text *string, binary []byte) []byte {
		if text != nil {
			return []byte(*text)
		}
		return binary
	}
	for i, want := range handlertest.Awkward() {
		handler.Handle(t.Context(), handlertest.NewCall(want))
		got := p.events(t, "message")[i]
		assert.Equal(t, want.Payload, either(got.Body, got.BodyBase64), want.ID)
		assert.Equal(t, want.Key, either(got.Key, got.KeyBase64), want.ID)
		var headers []message.Header
		for _, h := range got.Headers {
			headers = append(headers, message.Header{Name: cmp.Or(h.Name, string(h.NameBase64)), Value: []byte(cmp.Or(h.Value, string(h.ValueBase64)))})
		}
		assert.Equal(t, want.Headers, headers, want.ID)
	}
}

func TestAnswers(t *testing.T) {
	t.Parallel()
	env := envIn("testdata")
	env.Batched = true
	handler := newPuppet(t).open(t, env)
	assert.Equal(t, handlers.Result{Outcome: handlers.Unavailable, Cause: "ERP down", Detail: "why", RetryAfter: 1500 * time.Millisecond},
		handlertest.Send(t, handler, `say {"outcome": "unavailable", "cause": "ERP down", "error": "why", "retryAfter": 1.5}`))
	for answer, want := range map[string]outcomes{
		`{"outcome": "done"}`:   {handlers.Done, handlers.Done},
		`{"outcome": "retry"}`:  {handlers.Failed, handlers.Failed},
		`{"outcome": "reject"}`: {handlers.BatchRejected, handlers.BatchRejected},
		`{}`:                    {handlers.Failed, handlers.Failed},
		`{"results": [{"outcome": "reject"}, {"outcome": "done"}]}`: {handlers.Rejected, handlers.Done},
		`{"outcome": "done", "results": [{"outcome": "done"}]}`:     {handlers.Failed, handlers.Failed},
	} {
		call := handlertest.Bodies("say "+answer, "second")
		handler.Handle(t.Context(), call)
		assert.Equal(t, want, handlertest.Outcomes(*call), answer)
	}
	for _, stop := range []handlers.Stop{handlers.StopNow, handlers.StopAfterBatch, handlers.StopDurable} {
		call := handlertest.Bodies(`say {"outcome": "done", "stop": "` + string(stop) + `"}`)
		handler.Handle(t.Context(), call)
		assert.Equal(t, stop, call.Stop)
	}
}

func TestAStopCanBeIgnoredAndAnEncodingIsLabelled(t *testing.T) {
	t.Parallel()
	p := newPuppet(t)
	settings := p.settings(ready)
	settings["obeyStop"] = false
	call := handlertest.Bodies(`say {"outcome": "done", "stop": "durable"}`)
	call.Messages[0].ContentEncoding = "gzip"
	handlertest.Open(t, program.Kind, settings, envIn("testdata")).Handle(t.Context(), call)
	assert.Equal(t, handlers.Done, call.Results[0].Outcome)
	assert.Empty(t, call.Stop)
	assert.Equal(t, "gzip", p.events(t, "message")[0].ContentEncoding)
}

func TestAnswersMayComeInAnyOrder(t *testing.T) {
	t.Parallel()
	p := newPuppet(t)
	handler := p.open(t, envIn("testdata"))
	held := make(chan handlers.Result)
	go func() { held <- handlertest.Send(t, handler, "hold") }()
	p.awaitMessages(t, 1)
	assert.Equal(t, handlers.Done, handlertest.Send(t, handler, strings.Repeat("large", 1<<20)).Outcome)
	assert.Equal(t, handlers.Rejected, (<-held).Outcome)
}

func TestOnlyTheProgramsFolderIsRun(t *testing.T) {
	for _, name := range []string{"../x", "/bin/sh", "a/b", "..", `a\b`} {
		_, err := handlertest.Decode(t, program.Kind, handlertest.Settings{"name": name})
		assert.ErrorContains(t, err, "name: must be the name of a file", name)
	}
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "outside")
	for path, text := range map[string]string{
		outside: "#!/bin/sh\n", dir + "/crlf": "#!/bin/sh\r\n", dir + "/broken": "#!/bin/sh\necho no module >&2; exit 3\n",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o700))
	}
	require.NoError(t, os.Symlink(outside, dir+"/link"))
	require.NoError(t, os.Symlink("broken", dir+"/alias"))
	for name, want := range map[string]string{
		"link": "leads out of --programs-dir", "sh": "no such file", "crlf": "end its lines with LF",
		"alias": "exit status 3; its last line on standard error: no module",
	} {
		_, err := handlertest.TryOpen(t, program.Kind, handlertest.Settings{"name": name}, envIn(dir))
		assert.ErrorContains(t, err, want)
	}
	_, err := handlertest.TryOpen(t, program.Kind, handlertest.Settings{"name": "sh"}, envIn(""))
	assert.ErrorContains(t, err, "no --programs-dir")
}

const examples = "../../examples/programs"

// exampleDirs maps each example's name to its folder.
func exampleDirs(t testing.TB) map[string]string {
	built := t.TempDir()
	output, err := exec.Command("go", "build", "-o", built+"/orders", examples+"/go").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return map[string]string{"orders.py": examples, "orders.js": examples, "orders": built}
}

func TestExamples(t *testing.T) {
	t.Parallel()
	for name, dir := range exampleDirs(t) {
		env := envIn(dir)
		single := handlertest.Open(t, program.Kind, handlertest.Settings{"name": name}, env)
		assert.Equal(t, handlers.Done, handlertest.Send(t, single, "{\"id\": 1, \"note\": \"a\u2028b\"}").Outcome, name)
		assert.Equal(t, "not an order", handlertest.Send(t, single, "\xff").Detail, name)

		env.Batched = true
		call := handlertest.Bodies(`{"id": 1}`, `[]`, `{"id": "a"}`)
		handlertest.Open(t, program.Kind, handlertest.Settings{"name": name}, env).Handle(t.Context(), call)
		assert.Equal(t, outcomes{handlers.Done, handlers.Rejected, handlers.Done}, handlertest.Outcomes(*call), name)
	}
}

func BenchmarkExamples(b *testing.B) {
	body := `{"id": 1, "text": "` + strings.Repeat("x", 1000) + `"}`
	for name, dir := range exampleDirs(b) {
		handler := handlertest.Open(b, program.Kind, handlertest.Settings{"name": name}, envIn(dir))
		for _, concurrency := range []int{1, 64} {
			b.Run(name+"/concurrency="+strconv.Itoa(concurrency), func(b *testing.B) {
				var callers sync.WaitGroup
				for first := range concurrency {
					callers.Go(func() {
						call := handlertest.Bodies(body)
						for i := first; i < b.N; i += concurrency {
							if handler.Handle(b.Context(), call); call.Results[0].Outcome != handlers.Done {
								b.Error(call.Results[0])
							}
						}
					})
				}
				callers.Wait()
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
			})
		}
	}
}
