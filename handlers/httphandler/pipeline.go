package httphandler

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"subfleet/handlers"
)

// requestIDHeader numbers each request, and must come back in its reply. HTTP
// matches pipelined replies by their order alone, so a server that answers out of
// turn or skips a request would have one message acknowledged for another.
const requestIDHeader = "Subfleet-Request-Id"

// newRequestID returns a number that is above zero, and safe to count on from.
func newRequestID() uint64 { return 1 + rand.Uint64N(1<<52) }

// After a pipeline has gone wrong, requests go alone for firstRest. That doubles
// each further time.
const (
	firstRest   = time.Minute
	longestRest = time.Hour
)

// pipeline knows whether the server may be sent pipelines.
type pipeline struct {
	log *slog.Logger
	// echoes is whether the latest reply had its request's id.
	echoes  atomic.Bool
	noEcho  sync.Once
	resting atomic.Bool

	mu   sync.Mutex
	rest time.Duration
}

var errUnmatched = errors.New("a reply's " + requestIDHeader + " is missing, or is that of no waiting request")

// match returns the call that the reply in x answers.
func (p *pipeline) match(x *exchange) (*handlers.Call, error) {
	echo := x.reply.Header.Peek(requestIDHeader)
	if len(echo) == 0 && len(x.calls) == 1 {
		p.echoes.Store(false)
		if x.reply.StatusCode()/100 == 2 {
			p.noEcho.Do(func() {
				p.log.Warn("HTTP requests are not pipelined, since the server does not echo " + requestIDHeader)
			})
		}
		return x.answer(0), nil
	}
	id, err := strconv.ParseUint(string(echo), 10, 64)
	index := id - x.firstID
	if err != nil || index >= uint64(len(x.calls)) || x.calls[index] == nil {
		return nil, errUnmatched
	}
	if !p.echoes.Load() && x.reply.Header.IsHTTP11() && !x.isLastReply() {
		p.echoes.Store(true)
	}
	return x.answer(int(index)), nil
}

func (p *pipeline) startRest(why error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resting.Swap(true) {
		return
	}
	p.rest = min(max(2*p.rest, firstRest), longestRest)
	time.AfterFunc(p.rest, func() { p.resting.Store(false) })
	p.log.Info("HTTP requests go alone for a while, since a pipeline was not answered in full", "pause", p.rest, "error", failure(context.Background(), why).Detail)
}

// pipeliningHandler is a handler with the setting pipelining.
type pipeliningHandler struct{ *handler }

func (h pipeliningHandler) CanPipeline() bool {
	return h.pipeline.echoes.Load() && !h.pipeline.resting.Load()
}

// HandleAll lets only a reply with a call's own id decide that call. The others
// spend no attempt, since the fault may be another request's. They are sent again
// alone, each with the whole of delivery.timeout.
func (h pipeliningHandler) HandleAll(ctx context.Context, calls []handlers.Call) {
	if len(calls) == 1 || !h.CanPipeline() {
		h.Handle(ctx, &calls[0])
		setAll(calls[1:], handlers.Interruption)
		return
	}
	x := newExchange()
	defer x.release()
	if err := h.begin(ctx, x, &calls[0]); err != nil {
		setAll(calls, failure(ctx, err))
		return
	}
	for i := range calls {
		x.add(&calls[i])
	}
	if len(x.calls) == 0 {
		return
	}
	err := h.post(ctx, x)
	result := handlers.Interruption
	if _, unsent := errors.AsType[*unsentError](err); unsent {
		result = failure(ctx, err)
	} else if err != nil && ctx.Err() == nil {
		h.pipeline.startRest(err)
	}
	for _, call := range x.calls {
		if call != nil {
			call.SetAll(result)
		}
	}
}

func setAll(calls []handlers.Call, result handlers.Result) {
	for i := range calls {
		calls[i].SetAll(result)
	}
}
