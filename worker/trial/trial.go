// Package trial finds out what a subscriber would make of some messages. It runs
// the subscriber's own steps and its handler's own code, without the engine.
package trial

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"subfleet/api/wire"
	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/internal/setting"
	"subfleet/message"
	"subfleet/message/expression"
	"subfleet/message/prepare"
	"subfleet/spec"
)

// Trial tries one message after another.
type Trial struct {
	draft   *spec.Draft
	plan    *spec.Plan
	env     handlers.Env
	steps   *prepare.Steps
	preview previews
	// handler is nil unless calls are made.
	handler handlers.Handler
	secrets setting.Scrubber
	shown   int
}

// Open takes the plans of Draft.Load. The caller closes the trial.
func Open(ctx context.Context, draft *spec.Draft, shown, unmasked *spec.Plan, env handlers.Env) (t *Trial, err error) {
	t = &Trial{draft: draft, plan: shown, env: env, secrets: cmp.Or(unmasked, shown).Secrets}
	if t.steps, err = shown.OpenSteps(env.Dial); err != nil {
		return nil, err
	}
	if draft.Has(spec.PartHandler) {
		t.preview, err = previewsOf(shown, unmasked, env)
	}
	if err == nil && draft.Send {
		t.handler, err = unmasked.Handler.Open(ctx, env)
	}
	if err != nil {
		t.steps.Close()
		return nil, fmt.Errorf("handler.%s: %w", shown.Kind.Name, err)
	}
	return t, nil
}

type previews = func(context.Context, *message.Decoded) handlers.Preview

// previewsOf lets the settings with their secrets decide whether there is a call, since a
// hidden part of a URL can prevent one. The call that is shown is built without them.
func previewsOf(shown, unmasked *spec.Plan, env handlers.Env) (previews, error) {
	previewer, can := shown.Handler.(handlers.Previewer)
	if !can {
		return nil, nil
	}
	show, err := previewer.Previews(env)
	if err != nil || unmasked == nil {
		return show, err
	}
	judge, err := previewsOf(unmasked, nil, env)
	return func(ctx context.Context, msg *message.Decoded) handlers.Preview {
		if verdict := judge(ctx, msg); verdict.Result.Outcome != handlers.Done {
			return handlers.Preview{Result: verdict.Result, Setting: verdict.Setting, OrderingKey: verdict.OrderingKey}
		}
		return show(ctx, msg)
	}, err
}

// Close frees everything even if ctx has ended.
func (t *Trial) Close(ctx context.Context) {
	t.steps.Close()
	if t.handler != nil {
		// Every call has its answer by now.
		_ = t.handler.Close(ctx)
	}
}

// Try takes a message as far as the draft's valid parts allow.
func (t *Trial) Try(ctx context.Context, given message.Message) wire.TryResult {
	if ctx.Err() != nil {
		return outOfTime(wire.NewSample(&given, wire.MaxPeekBytes))
	}
	result := t.follow(ctx, given)
	if result.Outcome == wire.OutcomeWaits && ctx.Err() != nil {
		// The step was cut off, which says nothing of the setting or of the server that it asked.
		return outOfTime(result.Message)
	}
	return result
}

func outOfTime(sample wire.Sample) wire.TryResult {
	return wire.TryResult{Message: sample, OutOfTime: true, Error: "the try ran out of time before this message had an outcome; try fewer messages at once"}
}

func (t *Trial) follow(ctx context.Context, given message.Message) (result wire.TryResult) {
	result.Message = wire.NewSample(&given, wire.MaxPeekBytes)
	if !t.draft.Has(spec.PartDecoder, spec.PartKeyDecoder) {
		return result
	}
	msg := &message.Decoded{Message: given, Attempt: 1}
	// No handler may take a trial for progress in the broker's log.
	msg.ID, msg.Receipt = cmp.Or(msg.ID, "try-"+rand.Text()[:16]), message.Receipt{Offset: -1}
	var in expression.Input
	found, err := t.steps.Apply(ctx, msg, &in)
	if err != nil {
		t.stop(&result, wire.OutcomeWaits, "decoder", "the decoder is unavailable", err.Error())
		return result
	}
	if found.Refusal == nil || found.Refusal.Decoded {
		t.showDecoded(&result, msg, &in)
	}
	switch {
	case found.Refusal != nil:
		t.stop(&result, wire.OutcomeDeadLetter, found.Refusal.Setting, found.Refusal.Cause, found.Refusal.Err.Error())
	case found.Filtered:
		result.Outcome = wire.OutcomeFiltered
	default:
		t.handle(ctx, &result, msg)
	}
	if !t.draft.Has(spec.PartFilter) && result.Error == "" {
		result.Outcome = ""
	}
	return result
}

func (t *Trial) stop(result *wire.TryResult, outcome wire.Outcome, path, cause, detail string) {
	if detail != "" {
		cause += ": " + detail
	}
	result.Outcome, result.Setting, result.Error = outcome, "config."+path, t.text(result, t.secrets.Scrub(cause))
}

func (t *Trial) handle(ctx context.Context, result *wire.TryResult, msg *message.Decoded) {
	result.Outcome = wire.OutcomeCall
	preview := handlers.Preview{Result: handlers.Callable}
	if t.preview != nil {
		preview = t.preview(ctx, msg)
	}
	if t.plan.Delivery.Ordering == spec.OrderByKey && t.draft.Has(spec.PartKey) {
		key := msg.OrderingKey
		if t.steps.Key == nil {
			key = cmp.Or(preview.OrderingKey, msg.KeyName(t.env.Sharing == drivers.ByPartition))
		}
		result.Key = new(t.text(result, key))
	}
	if refusal := preview.Result; refusal.Outcome != handlers.Done {
		outcome := wire.OutcomeWaits
		if refusal.Outcome == handlers.Rejected && !t.env.RetriesRejected {
			outcome = wire.OutcomeDeadLetter
		}
		path := "handler." + t.plan.Kind.Name
		if preview.Setting != "" {
			path += "." + preview.Setting
		}
		t.stop(result, outcome, path, refusal.Cause, refusal.Detail)
		return
	}
	if t.preview != nil {
		result.Call = t.showCall(result, &preview)
	}
	if t.handler != nil {
		result.Answer = t.send(ctx, msg)
	}
}

// send makes one attempt. A handler's instruction to stop concerns no subscriber here.
func (t *Trial) send(ctx context.Context, msg *message.Decoded) *wire.Answer {
	began := time.Now()
	call := handlers.Call{Messages: []*message.Decoded{msg}, Results: make([]handlers.Result, 1), Deadline: began.Add(t.plan.Delivery.Timeout.Std())}
	t.handler.Handle(ctx, &call)
	got := call.Results[0]
	answer := &wire.Answer{
		Outcome: "retry", Cause: t.secrets.Scrub(got.Cause), Detail: t.secrets.Scrub(got.Detail),
		Duration: time.Since(began).Round(100 * time.Microsecond).String(),
	}
	switch got.Outcome {
	case handlers.Done:
		answer.Outcome = "done"
	case handlers.Rejected, handlers.BatchRejected:
		answer.Outcome = "reject"
	case handlers.Unavailable:
		answer.Outcome = "unavailable"
	case handlers.Failed, handlers.Interrupted, handlers.Waiting:
	}
	return answer
}
