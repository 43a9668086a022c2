package httphandler

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"subfleet/handlers"
	"subfleet/handlers/reply"
	"subfleet/internal/setting"
)

func outcomeOf(status int) handlers.Outcome {
	switch status {
	case 400, 413, 415, 422, 431:
		return handlers.BatchRejected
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

// judge fills in the call's results from the reply that x has just read.
func (h *handler) judge(x *exchange, call *handlers.Call) {
	status, body := x.reply.StatusCode(), x.reply.Body()
	call.Stop = h.stopInstruction(x, call)
	outcome := outcomeOf(status)
	switch {
	case outcome != handlers.Done:
		if outcome == handlers.BatchRejected && len(call.Messages) == 1 {
			outcome = handlers.Rejected
		}
		if status == http.StatusUnauthorized && h.tokens != nil {
			h.tokens.Refused(x.token)
		}
		call.SetAll(handlers.Result{
			Outcome: outcome, Cause: "HTTP " + strconv.Itoa(status), Detail: h.detail(x),
			RetryAfter: retryAfter(string(x.reply.Header.Peek("Retry-After"))),
		})
	case h.encoder.batched && x.clipped:
		call.SetAll(reply.Invalid("the reply is over %d MiB, so its results were not read", maxReplyBody>>20))
	case h.encoder.batched && (bytes.Contains(body, []byte(`"results"`)) || bytes.Contains(body, []byte(`"outcome"`))):
		judgeResults(body, call)
	default:
		call.SetAll(handlers.Result{Outcome: handlers.Done})
	}
}

// judgeResults acknowledges nothing if it cannot tell what was meant.
func judgeResults(body []byte, call *handlers.Call) {
	var batch struct {
		Results []reply.Answer `json:"results"`
	}
	if err := json.Unmarshal(body, &batch); err != nil || batch.Results == nil {
		call.SetAll(reply.Invalid(`the reply mentions results or outcome, but is not of the form {"results": [{"outcome": "done"}]}`))
		return
	}
	reply.SetEach(call, batch.Results)
}

func (h *handler) stopInstruction(x *exchange, call *handlers.Call) handlers.Stop {
	if stop := x.reply.Header.Peek("Subfleet-Stop"); len(stop) > 0 {
		return reply.Stop(string(stop))
	}
	// A handler that echoes its input must not let a message stop the subscriber.
	member, body := []byte(`"stop"`), x.reply.Body()
	if !bytes.Contains(body, member) || !h.encoder.batched && mayHold(call.Messages[0].Payload, member) {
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
func (h *handler) detail(x *exchange) string {
	if x.reply.StatusCode()/100 == 3 {
		location, _, _ := strings.Cut(string(x.reply.Header.Peek("Location")), "?")
		return reply.Clip("redirects are not followed; this one is to "+setting.URL(location).String(), reply.MaxDetail)
	}
	body := x.reply.Body()
	text := string(body[:min(len(body), maxReplyHead)])
	for _, secret := range append([]string{x.token}, h.secrets...) {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, setting.Mask)
		}
	}
	return reply.Clip(text, reply.MaxDetail)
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

var (
	interrupted = handlers.Result{Outcome: handlers.Interrupted, Cause: "interrupted"}
	errTimeout  = errors.New("no reply within delivery.timeout")
)

// brokenResult is for a request that got no whole reply.
func brokenResult(err error) handlers.Result {
	switch {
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
