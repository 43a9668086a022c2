package program

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"subfleet/handlers"
	"subfleet/handlers/reply"
)

// A program that keeps failing is started at most this often, after a first few times.
const (
	restartPause = 100 * time.Millisecond
	restartBurst = 10
)

type handler struct {
	config  *Config
	env     handlers.Env
	current atomic.Pointer[process]
	// restarting is a lock that a caller can stop waiting for.
	restarting chan struct{}
	restarts   *rate.Limiter
}

// Open implements handlers.Config.
func (c *Config) Open(ctx context.Context, env handlers.Env) (handlers.Handler, error) {
	h := &handler{config: c, env: env, restarting: make(chan struct{}, 1), restarts: rate.NewLimiter(rate.Every(restartPause), restartBurst)}
	if _, err := h.start(ctx); err != nil {
		return nil, err
	}
	return h, nil
}

func (h *handler) start(ctx context.Context) (*process, error) {
	cmd, err := h.config.command(h.env.ProgramsDir)
	var p *process
	if err == nil {
		p, err = spawn(cmd, h.env.Log.With("program", h.config.Name))
	}
	if err == nil {
		err = h.greet(ctx, p)
	}
	if err != nil {
		return nil, fmt.Errorf("starting the program %s: %w", h.config.Name, err)
	}
	h.current.Store(p)
	return p, nil
}

// greet sends the start event. After an error, p is gone.
func (h *handler) greet(ctx context.Context, p *process) error {
	responses := make(chan response, 1)
	p.ask(verbatim(startEvent(h.config, h.env)), responses)
	var got response
	select {
	case got = <-responses:
	case <-ctx.Done():
		p.kill(interrupted)
		<-p.gone
		return errors.New(`it did not answer the start event; it must print {"id": ..., "outcome": "done"} and flush its output`)
	}
	if got.lost != nil {
		<-p.gone
		return errors.New(p.blame.Detail)
	}
	result := got.answer.Result()
	reason := cmp.Or(result.Detail, result.Cause, "it asked to stop")
	var err error
	code := h.env.ProgramCodes.CannotStart
	switch {
	case result.Outcome == handlers.Rejected || reply.Stop(got.answer.Stop) != "":
		err, code = fmt.Errorf("%w: %s", handlers.ErrStartRefused, reason), h.env.ProgramCodes.StartRefused
	case result.Outcome != handlers.Done:
		err = fmt.Errorf("it is not ready: %s", reason)
	default:
		return nil
	}
	p.tell(errorEvent(code, err.Error(), true))
	p.stop(ctx)
	return err
}

// running returns the process, and first replaces it if it has ended.
func (h *handler) running(ctx context.Context, deadline time.Time) (*process, error) {
	if p := h.current.Load(); p.isOpen() {
		return p, nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	select {
	case h.restarting <- struct{}{}:
		defer func() { <-h.restarting }()
	case <-ctx.Done():
		return nil, errors.New("the program is still starting")
	}
	p := h.current.Load()
	if p.isOpen() {
		return p, nil
	}
	<-p.gone
	if err := h.restarts.Wait(ctx); err != nil {
		return nil, errors.New("the program keeps ending; waiting to start it again")
	}
	h.env.Log.Warn("starting the program again", "program", h.config.Name, "cause", p.blame.Cause, "detail", p.blame.Detail)
	return h.start(ctx)
}

// caller is the reusable memory of one call.
type caller struct {
	responses chan response
	timer     *time.Timer
}

var callers = sync.Pool{New: func() any {
	return &caller{responses: make(chan response, 1), timer: time.NewTimer(time.Hour)}
}}

func (h *handler) Handle(ctx context.Context, call *handlers.Call) {
	p, err := h.running(ctx, call.Deadline)
	if ctx.Err() != nil {
		call.SetAll(interrupted)
		return
	}
	if err != nil {
		call.SetAll(handlers.Result{Outcome: handlers.Unavailable, Cause: "program cannot start", Detail: err.Error()})
		if errors.Is(err, handlers.ErrStartRefused) {
			call.Stop = handlers.StopNow
		}
		return
	}
	got := h.exchange(ctx, p, call)
	if h.config.ObeyStop {
		call.Stop = reply.Stop(got.answer.Stop)
	}
	switch {
	case got.lost != nil:
		call.SetAll(*got.lost)
	case got.answer.Results != nil:
		reply.SetEach(call, got.answer.Results)
	default:
		result := got.answer.Result()
		if result.Outcome == handlers.Rejected && len(call.Messages) > 1 {
			result.Outcome = handlers.BatchRejected
		}
		call.SetAll(result)
	}
}

// exchange kills the program if it gives up on it: an event cannot be taken
// back, and would otherwise run beside its own retry.
func (h *handler) exchange(ctx context.Context, p *process, call *handlers.Call) (got response) {
	c, _ := callers.Get().(*caller)
	p.ask(func(dst []byte) []byte { return appendMessageEvent(dst, call, h.env.Batched) }, c.responses)
	c.timer.Reset(time.Until(call.Deadline))
	select {
	case got = <-c.responses:
	case <-ctx.Done():
		p.kill(interrupted)
		got = <-c.responses
	case <-c.timer.C:
		p.kill(handlers.Result{Outcome: handlers.Failed, Cause: "timeout", Detail: "the program did not answer within delivery.timeout, and was killed"})
		got = <-c.responses
	}
	c.timer.Stop()
	callers.Put(c)
	return got
}

// errorRestartTimeout bounds a restart whose only purpose is to report an error.
const errorRestartTimeout = 10 * time.Second

func (h *handler) OnError(ctx context.Context, code int, message string, immediate bool) {
	if p, err := h.running(ctx, time.Now().Add(errorRestartTimeout)); err == nil {
		p.tell(errorEvent(code, message, immediate))
	}
}

func (h *handler) Close(ctx context.Context) error {
	h.current.Load().stop(ctx)
	return nil
}
