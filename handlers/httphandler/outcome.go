package httphandler

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"subfleet/handlers"
	"subfleet/handlers/reply"
	"subfleet/internal/setting"
	"subfleet/message"
	"subfleet/message/jsonscan"
)

func (h *handler) outcomeOf(status int) handlers.Outcome {
	if outcome, chosen := h.outcomes[status]; chosen {
		return outcome
	}
	switch status {
	case 400, 413, 414, 415, 422, 431:
		return handlers.Rejected
	case 401, 403, 404, 405, 407, 429, 502, 503, 504:
		return handlers.Unavailable
	}
	switch status / 100 {
	case 2:
		return handlers.Done
	case 3:
		return handlers.Unavailable
	}
	return handlers.Failed
}

// judge fills in the call's results from the reply that x has just read, and
// returns the outcome of its status.
func (h *handler) judge(x *exchange, call *handlers.Call) handlers.Outcome {
	status, batched := x.reply.StatusCode(), h.env.Batched
	call.Stop = h.stopInstruction(x, call)
	if status == http.StatusUnauthorized && x.to.tokens != nil {
		x.to.tokens.Refused(x.token)
	}
	outcome := h.outcomeOf(status)
	// Where 409 means done, a server may have refused a whole batch for the one
	// message that it had already. So that batch is halved, like a rejected one.
	if len(call.Messages) > 1 && (outcome == handlers.Rejected || outcome == handlers.Done && status/100 != 2) {
		outcome = handlers.BatchRejected
	}
	switch {
	case outcome != handlers.Done:
		call.SetAll(handlers.Result{
			Outcome: outcome, Cause: "HTTP " + strconv.Itoa(status), Detail: detail(x),
			RetryAfter: retryAfter(string(x.reply.Header.Peek("Retry-After"))),
			Overloaded: outcome == handlers.Unavailable && (status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable),
		})
	case batched && x.clipped:
		call.SetAll(reply.Invalid("the reply is over %d MiB, so its results were not read", maxReplyBody>>20))
	case batched:
		judgeResults(x.reply.Body(), call)
	default:
		call.SetAll(handlers.Result{Outcome: handlers.Done})
	}
	return outcome
}

var (
	// ourResults finds the start of a list of answers, and notDone an answer
	// that asks for anything but an acknowledgement.
	ourResults = regexp.MustCompile(`(?i)"results"\s*:\s*\[`)
	notDone    = regexp.MustCompile(`(?i)"outcome"\s*:\s*"(retry|reject|unavailable)"|"results"\s*:\s*\[[^{\]]*"(retry|reject|unavailable)"`)
)

// judgeResults reads the 2xx reply to a batch. Many APIs have a member results of
// their own, so that counts as answers only if an item has an outcome. A reply
// that tries to answer and cannot be read acknowledges nothing.
func judgeResults(body []byte, call *handlers.Call) {
	body = jsonscan.Trim(jsonscan.TrimBOM(body))
	var loose struct {
		Results []struct{ Outcome json.RawMessage }
	}
	_ = json.Unmarshal(body, &loose) // What has another shape stays empty.
	answers := slices.ContainsFunc(loose.Results, func(item struct{ Outcome json.RawMessage }) bool { return item.Outcome != nil })
	var batch struct{ Results []reply.Answer }
	switch {
	case answers && json.Unmarshal(body, &batch) == nil:
		reply.SetEach(call, batch.Results)
	case answers, notDone.Match(body), bytes.HasPrefix(body, []byte("{")) && !jsonscan.Valid(body) && ourResults.Match(body):
		call.SetAll(reply.Invalid(`the reply has results or an outcome, but is not of the form {"results": [{"outcome": "done"}]}`))
	default:
		call.SetAll(handlers.Result{Outcome: handlers.Done})
	}
}

func (h *handler) stopInstruction(x *exchange, call *handlers.Call) handlers.Stop {
	stop := reply.Stop(string(x.reply.Header.Peek("Subfleet-Stop")))
	if stop == "" {
		stop = stopInBody(x, call)
	}
	if stop == "" || h.obeyStop {
		return stop
	}
	h.ignoredStop.Do(func() {
		h.env.Log.Warn("the handler asked to stop, and is ignored without handler.http.obeyStop", "stop", stop)
	})
	return ""
}

func stopInBody(x *exchange, call *handlers.Call) handlers.Stop {
	member, body := []byte(`"stop"`), x.reply.Body()
	if !bytes.Contains(body, member) {
		return ""
	}
	// A handler that echoes its input must not let a message stop the subscriber.
	// Only an array of CloudEvents is sure to hide a payload's members.
	mayEcho := func(msg *message.Decoded) bool { return mayHold(msg.Payload, member) }
	if x.to.requests.batchFormat != cloudEvents && slices.ContainsFunc(call.Messages, mayEcho) {
		return ""
	}
	var instruction struct {
		Stop string `json:"stop"`
	}
	_ = json.Unmarshal(body, &instruction) // Any other body is no instruction.
	return reply.Stop(instruction.Stop)
}

// mayHold allows for the escapes with which JSON can spell the same name.
func mayHold(payload, name []byte) bool {
	return bytes.Contains(payload, name) || bytes.Contains(payload, []byte(`\u007`)) || bytes.Contains(payload, []byte(`\u006`))
}

// detail is the start of the reply, without credentials that it may echo.
func detail(x *exchange) string {
	if x.reply.StatusCode()/100 == 3 {
		detail := "redirects are not followed"
		if location := setting.URL(x.reply.Header.Peek("Location")); strings.Contains(string(location), "://") {
			detail += "; this one is to " + location.SchemeAndHost()
		}
		return reply.Clip(detail, reply.MaxDetail)
	}
	secrets, body := x.to.secrets, x.reply.Body()
	if x.token != "" {
		secrets.Add(x.token)
	}
	// Whoever reads a signature can replay its request for a while.
	for signature := range strings.FieldsSeq(string(x.signature)) {
		secrets.AddSecret(setting.Secret(strings.TrimPrefix(signature, "v1,")))
	}
	return reply.Clip(secrets.Scrub(string(body[:min(len(body), maxReplyHead)])), reply.MaxDetail)
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 64); err == nil {
		return reply.Pause(float64(seconds))
	}
	if at, err := http.ParseTime(header); err == nil {
		return reply.Pause(time.Until(at).Seconds())
	}
	return 0
}

var errTimeout = errors.New("no reply within delivery.timeout")

// unsentError is why no request left at all.
type unsentError struct {
	cause string
	error
}

// failure is the result of a request that got no whole reply.
func failure(ctx context.Context, err error) handlers.Result {
	switch unsent, isUnsent := errors.AsType[*unsentError](err); {
	case ctx.Err() != nil, errors.Is(err, errCutOff):
		return handlers.Interruption
	case isUnsent:
		return unavailable(unsent.cause, err)
	case errors.Is(err, errUnmatched):
		return reply.Invalid("%s", err)
	case errors.Is(err, errTimeout):
		return handlers.Result{Outcome: handlers.Failed, Cause: "timeout", Detail: err.Error()}
	case errors.Is(err, errNoReply):
		// A port forwarder with nothing behind it accepts, and then closes.
		return unavailable("connection lost", err)
	}
	// The parser's error goes on to quote the reply.
	cause, _, _ := strings.Cut(err.Error(), `"`)
	return reply.Invalid("the reply is cut short, or is not HTTP/1: %s", reply.Clip(cause, reply.MaxDetail))
}

func unavailable(cause string, err error) handlers.Result {
	return handlers.Result{Outcome: handlers.Unavailable, Cause: cause, Detail: err.Error()}
}
