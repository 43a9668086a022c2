package httphandler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"subfleet/handlers"
)

type handler struct {
	env         handlers.Env
	destination atomic.Pointer[destination]
	// pipeline is nil without pipelining.
	pipeline  *pipeline
	keepAlive bool
	// outcomes replaces the usual outcome of some statuses.
	outcomes    map[int]handlers.Outcome
	obeyStop    bool
	ignoredStop sync.Once
}

// Open implements handlers.Config.
func (c *Config) Open(_ context.Context, env handlers.Env) (handlers.Handler, error) {
	h := &handler{env: env, keepAlive: c.KeepAlive, obeyStop: c.ObeyStop}
	if err := h.Renew(c); err != nil {
		return nil, err
	}
	h.outcomes, _ = c.outcomes()
	if c.Pipelining && c.KeepAlive && !env.Batched {
		h.pipeline = &pipeline{log: env.Log}
		return pipeliningHandler{h}, nil
	}
	return h, nil
}

// Renew implements handlers.Renewer.
func (h *handler) Renew(config handlers.Config) error {
	next, err := newDestination(config.(*Config), h.env)
	if err != nil {
		return fmt.Errorf("in handler.http: %w", err)
	}
	if former := h.destination.Swap(next); former != nil {
		former.close()
	}
	return nil
}

func (h *handler) Close(context.Context) error {
	h.destination.Load().close()
	return nil
}

func (h *handler) Handle(ctx context.Context, call *handlers.Call) {
	x := newExchange()
	defer x.release()
	switch err := h.begin(ctx, x, call); {
	case err != nil:
		call.SetAll(failure(ctx, err))
	case !x.add(call):
		h.handleRest(ctx, call)
	default:
		if err := h.post(ctx, x); err != nil {
			call.SetAll(failure(ctx, err))
		}
	}
}

// begin readies x for requests, the first of which is that of call.
func (h *handler) begin(ctx context.Context, x *exchange, call *handlers.Call) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	x.to, x.cutoff = h.destination.Load(), call.Cutoff
	if h.pipeline != nil {
		x.firstID = newRequestID()
	}
	if x.to.tokens != nil {
		if x.token, err = x.to.tokens.Token(ctx, call.Deadline); err != nil {
			return &unsentError{"no OAuth2 token", err}
		}
	}
	return nil
}

// handleRest sends the messages of a batch that were not rejected while it was built.
func (h *handler) handleRest(ctx context.Context, call *handlers.Call) {
	rest := handlers.Call{Deadline: call.Deadline, Cutoff: call.Cutoff, Traceparent: call.Traceparent}
	var places []int
	held := map[uint64]bool{}
	for i, result := range call.Results {
		switch {
		case result.Outcome == handlers.Rejected:
			held[call.Queue(i)] = h.env.RetriesRejected
		case held[call.Queue(i)]:
			call.Results[i] = handlers.Interruption
		default:
			rest.Messages, places = append(rest.Messages, call.Messages[i]), append(places, i)
		}
	}
	if len(places) == 0 {
		return
	}
	rest.Results = make([]handlers.Result, len(places))
	h.Handle(ctx, &rest)
	call.Stop = rest.Stop
	// A rejection beside a failure of the whole would tell the engine that each
	// message had been judged by itself, and so make all of them dead letters.
	if !slices.ContainsFunc(rest.Results, func(r handlers.Result) bool { return r.Outcome == handlers.Done || r.Outcome == handlers.Rejected }) {
		call.SetAll(rest.Results[0])
		return
	}
	for i, place := range places {
		call.Results[place] = rest.Results[i]
	}
}

// post sends the requests of x on one connection, and gives each call that is
// answered its results. The error is why the others were not. It is nil if the
// server said that it closes the connection.
func (h *handler) post(ctx context.Context, x *exchange) error {
	if c := x.to.idle.take(ctx); c != nil {
		// The server may have closed it while it lay idle, which is nobody's fault.
		err := h.converse(x, c)
		if x.answered > 0 || errors.Is(err, errTimeout) || errors.Is(err, errUnmatched) || errors.Is(err, errCutOff) || ctx.Err() != nil {
			return err
		}
	}
	c, err := x.to.route.dial(ctx, x.deadline())
	if err != nil {
		return &unsentError{"no connection", err}
	}
	return h.converse(x, c)
}

// errIdleTimeout stands for the 408 with which some servers close an idle connection.
var errIdleTimeout = errors.New("the server timed the connection out")

var errCutOff = errors.New("the call was cut off")

// converse writes the requests and reads the replies, then keeps or closes c.
func (h *handler) converse(x *exchange, c *connection) (err error) {
	x.cutoff.Watch(c.socket)
	c.socket.writeBy(x.deadline())
	x.send(c)
	reusable, unavailable := true, false
	for reusable && x.answered < len(x.calls) {
		var call *handlers.Call
		if call, err = h.awaitReply(x, c); err != nil {
			reusable = false
			break
		}
		c.used, reusable = true, !x.isLastReply()
		outcome := h.judge(x, call)
		unavailable = unavailable || outcome == handlers.Unavailable && x.reply.StatusCode() != http.StatusTooManyRequests
	}
	if x.cutoff.Unwatch() {
		if reusable = false; err != nil {
			err = errCutOff
		}
	}
	accepted := x.answered == len(x.calls) && x.reply.StatusCode()/100 == 2
	if x.finish(c, accepted) && reusable && !unavailable && h.keepAlive {
		x.to.idle.put(c)
	} else {
		c.close()
	}
	if unavailable {
		// The handler's name may lead to another server by now.
		x.to.idle.Close()
	}
	return err
}

// awaitReply reads a reply into x, and returns the call that it answers.
func (h *handler) awaitReply(x *exchange, c *connection) (*handlers.Call, error) {
	c.socket.readBy(x.deadline())
	switch err := x.readReply(); {
	case c.socket.timedOut:
		return nil, errTimeout
	case err != nil:
		return nil, err
	case c.used && x.answered == 0 && x.reply.StatusCode() == http.StatusRequestTimeout && x.isLastReply():
		return nil, errIdleTimeout
	case h.pipeline != nil:
		return h.pipeline.match(x)
	}
	return x.answer(0), nil
}
