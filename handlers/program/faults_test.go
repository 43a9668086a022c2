package program_test

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/program"
)

func TestAFaultFailsTheMessageAndRestartsTheProgram(t *testing.T) {
	t.Parallel()
	p := newPuppet(t)
	handler := p.open(t, envIn("testdata"))
	for i, c := range []struct{ body, cause, detail string }{
		{"hang", "timeout", "was killed"},
		{"exit", "program exited", "exit status 1; its last line on standard error: out of luck"},
		{"print hello", "invalid reply", `printed "hello"`},
		{`print {"id": "999", "outcome": "done"}`, "invalid reply", "not an answer to an event"},
		{"flood", "invalid reply", "a line of over 4 MiB"},
	} {
		call := handlertest.Bodies(c.body)
		if c.body == "hang" {
			call.Deadline = time.Now().Add(200 * time.Millisecond)
		}
		handler.Handle(t.Context(), call)
		assert.Equal(t, handlers.Failed, call.Results[0].Outcome, c.body)
		assert.Equal(t, c.cause, call.Results[0].Cause)
		assert.Contains(t, call.Results[0].Detail, c.detail)
		p.awaitEnd(t, i)
		assert.Equal(t, handlers.Done, handlertest.Send(t, handler, "again").Outcome)
	}
}

func TestOnlyTheOldestEventIsBlamed(t *testing.T) {
	t.Parallel()
	p := newPuppet(t)
	handler := p.open(t, envIn("testdata"))
	oldest := make(chan handlers.Result)
	go func() { oldest <- handlertest.Send(t, handler, "hang") }()
	p.awaitMessages(t, 1)
	// This one does not even fit into the pipe.
	queued := handlertest.Bodies(string(bytes.Repeat([]byte("x"), 1<<20)))
	queued.Deadline = time.Now().Add(100 * time.Millisecond)
	handler.Handle(t.Context(), queued)
	assert.Equal(t, handlers.Interrupted, queued.Results[0].Outcome)
	assert.Equal(t, handlers.Failed, (<-oldest).Outcome)
}

func TestACancelledCallEndsTheProgram(t *testing.T) {
	t.Parallel()
	p := newPuppet(t)
	handler := p.open(t, envIn("testdata"))
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		p.awaitMessages(t, 1)
	}()
	call := handlertest.Bodies("hang")
	handler.Handle(ctx, call)
	assert.Equal(t, handlers.Interrupted, call.Results[0].Outcome)
	p.awaitEnd(t, 0)
}

func TestAProgramThatNeverAnswersStartIsEnded(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/mute", []byte("#!/bin/sh\nsleep 120\n"), 0o700))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := (&program.Config{Name: "mute"}).Open(ctx, envIn(dir))
	assert.ErrorContains(t, err, "did not answer the start event")
}

func TestStandardErrorIsLoggedWithinBounds(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	env := envIn("testdata")
	env.Log = slog.New(slog.NewTextHandler(&log, nil))
	handler := newPuppet(t).open(t, env)
	assert.Equal(t, handlers.Done, handlertest.Send(t, handler, "shout").Outcome)
	handlertest.Close(t, handler)
	assert.Contains(t, log.String(), "line=xxxx")
	assert.Contains(t, log.String(), "left out lines")
	assert.Less(t, log.Len(), 500_000)
}

// The test runs itself again, as the worker that is killed.
func TestNothingOutlivesAKilledWorker(t *testing.T) {
	t.Parallel()
	const variable = "PUPPET_RECORD"
	if record := os.Getenv(variable); record != "" {
		handlertest.Send(t, puppet(record).open(t, envIn("testdata")), "hang")
		return
	}
	p := newPuppet(t)
	worker := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	worker.Env = append(os.Environ(), variable+"="+string(p))
	require.NoError(t, worker.Start())
	p.awaitMessages(t, 1)
	require.True(t, p.alive(t, 0))
	require.NoError(t, worker.Process.Kill())
	require.Error(t, worker.Wait())
	p.awaitEnd(t, 0)
}

func TestLargeEventsThatWaitTheirTurnAllGetAResult(t *testing.T) {
	t.Parallel()
	p := newPuppet(t)
	handler := p.open(t, envIn("testdata"))
	sendLarge := func(patience time.Duration) []handlers.Outcome {
		got := make([]handlers.Outcome, 8)
		var calls sync.WaitGroup
		for i := range got {
			calls.Go(func() {
				call := handlertest.Bodies(string(bytes.Repeat([]byte("x"), 1<<20)))
				call.Deadline = time.Now().Add(patience)
				handler.Handle(t.Context(), call)
				got[i] = call.Results[0].Outcome
			})
		}
		calls.Wait()
		return got
	}
	assert.Equal(t, slices.Repeat(outcomes{handlers.Done}, 8), sendLarge(time.Minute))

	oldest := make(chan handlers.Result)
	go func() { oldest <- handlertest.Send(t, handler, "hang") }()
	p.awaitMessages(t, 9)
	assert.Equal(t, slices.Repeat(outcomes{handlers.Interrupted}, 8), sendLarge(time.Second))
	assert.Equal(t, handlers.Failed, (<-oldest).Outcome)
}
