package publish

import (
	"context"
	"errors"

	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/message/expression"
)

type handler struct {
	mapping *mapping
	links   *links
}

func (h *handler) Close(context.Context) error {
	h.links.close()
	return nil
}

func (h *handler) Handle(ctx context.Context, call *handlers.Call) {
	outgoing := make([]drivers.Outgoing, 0, len(call.Messages))
	results := make([]*handlers.Result, 0, len(call.Messages))
	var in expression.Input
	for i, message := range call.Messages {
		out, setting, err := h.mapping.apply(message, &in)
		if err != nil {
			call.Results[i] = handlers.Result{Outcome: handlers.Rejected, Cause: "publish." + setting + " failed", Detail: err.Error()}
			continue
		}
		outgoing, results = append(outgoing, out), append(results, &call.Results[i])
	}
	if len(outgoing) == 0 {
		return
	}

	ctx, cancel := context.WithDeadline(ctx, call.Deadline)
	defer cancel()
	link, err := h.links.acquire(ctx)
	if err != nil {
		for _, result := range results {
			*result = unavailable(ctx, "no connection", err)
		}
		return
	}
	errs := make([]error, len(outgoing))
	link.Publish(ctx, outgoing, errs)
	broken := false
	for i, err := range errs {
		switch {
		case err == nil:
			*results[i] = handlers.Result{Outcome: handlers.Done}
		case errors.Is(err, drivers.ErrRefused):
			*results[i] = handlers.Result{Outcome: handlers.Rejected, Cause: "refused by the broker", Detail: err.Error()}
		default:
			*results[i], broken = unavailable(ctx, "not confirmed", err), true
		}
	}
	h.links.release(link, broken)
}

func unavailable(ctx context.Context, cause string, err error) handlers.Result {
	if errors.Is(ctx.Err(), context.Canceled) {
		return handlers.Result{Outcome: handlers.Interrupted, Cause: "interrupted"}
	}
	return handlers.Result{Outcome: handlers.Unavailable, Cause: cause, Detail: err.Error()}
}
