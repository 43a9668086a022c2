package httphandler

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"subfleet/handlers"
)

// The first pipeline is a trial, and the only one until it has ended, so that a
// server which cannot cope delays few messages.
const (
	untried int32 = iota
	onTrial
	proven
	off
)

// trialPatience is how long a trial waits for each reply after the first. Only
// fast handlers get pipelines, so a longer silence means a dropped request.
const trialPatience = 3 * time.Second

type pipelining struct {
	state atomic.Int32
	// keepsAlive is whether the newest connection's first reply was HTTP/1.1
	// and left it open.
	keepsAlive atomic.Bool
	log        *slog.Logger
}

func (p *pipelining) giveUp(why string) {
	if p.state.Swap(off) != off {
		p.log.Info("HTTP pipelining is off for this handler", "reason", why)
	}
}

func (h *handler) CanPipeline() bool {
	state := h.pipeline.state.Load()
	return (state == proven || state == untried) && h.pipeline.keepsAlive.Load()
}

func (h *handler) HandleAll(ctx context.Context, calls []handlers.Call) {
	p := &h.pipeline
	switch {
	case len(calls) == 0:
	case len(calls) > 1 && p.state.Load() == proven:
		h.settle(ctx, calls, h.post(ctx, calls, 0))
	case len(calls) > 1 && h.CanPipeline() && p.state.CompareAndSwap(untried, onTrial):
		h.try(ctx, calls)
		p.state.CompareAndSwap(onTrial, untried)
	default:
		h.Handle(ctx, &calls[0])
		setAll(calls[1:], interrupted)
	}
}

func (h *handler) try(ctx context.Context, calls []handlers.Call) {
	end := h.post(ctx, calls, trialPatience)
	switch garbled := end.refused && end.closed; {
	case end.unsent != "":
		h.settle(ctx, calls, end)
	case end.answered == len(calls) && !garbled:
		h.pipeline.state.Store(proven)
	case end.answered > 1 && end.err == nil && !garbled:
		// The server reached its limit of requests on a connection, and said so.
		h.settle(ctx, calls, end)
	default:
		// If the server skipped a request, later replies belong to other calls
		// than they seem to. Only the first can be trusted, and only if it is good.
		trusted := min(end.answered, 1)
		if garbled && calls[0].Results[0].Outcome != handlers.Done {
			trusted = 0
		}
		setAll(calls[trusted:], interrupted)
		if ctx.Err() == nil {
			h.pipeline.giveUp("the server did not answer every request of a pipeline")
		}
	}
}

// settle gives results to the calls that got no reply.
func (h *handler) settle(ctx context.Context, calls []handlers.Call, end ending) {
	rest := calls[end.answered:]
	setAll(rest, interrupted)
	switch {
	case end.err == nil || ctx.Err() != nil:
	case end.unsent != "":
		setAll(rest, end.result(ctx))
	case end.answered > 0:
		h.pipeline.giveUp("the server broke off in the middle of a pipeline")
	case errors.Is(end.err, errTimeout):
		calls[0].SetAll(end.result(ctx))
	default:
		// A new connection broke at once. A lone request shows whether the
		// server is down, or only objects to pipelines.
		if h.Handle(ctx, &calls[0]); calls[0].Results[0].Outcome == handlers.Done {
			h.pipeline.giveUp("the server closed the connection on a pipeline")
		}
	}
}

func setAll(calls []handlers.Call, result handlers.Result) {
	for i := range calls {
		calls[i].SetAll(result)
	}
}
