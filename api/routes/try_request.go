package routes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/drivers"
	"subfleet/internal/setting"
	"subfleet/spec"
)

const (
	defaultPeekWait, maxPeekWait = 500 * time.Millisecond, 30 * time.Second
	maxPositionBytes             = 4 << 10
)

// parseTry checks all of a request but its subscriber, and returns the question that it comes to.
func parseTry(body []byte) (request wire.TryRequest, question wire.TryQuestion, err error) {
	written := struct {
		*wire.TryRequest
		Messages []json.RawMessage `json:"messages"`
	}{TryRequest: &request}
	var problems setting.Problems
	switch err := wire.DecodeStrictly(body, &written); {
	case err != nil:
		problems.Add("body", "%s", err)
	case request.Subscriber == nil:
		problems.Add("subscriber", "is required")
	case len(request.Subscriber) > spec.MaxDocumentBytes:
		problems.Add("subscriber", "has %d bytes; the limit is %d", len(request.Subscriber), spec.MaxDocumentBytes)
	case (written.Messages == nil) == (request.Peek == nil):
		problems.Add("messages", "give either messages or peek")
	case len(written.Messages) > wire.MaxSamples:
		problems.Add("messages", "has %d messages; the limit is %d", len(written.Messages), wire.MaxSamples)
	case request.Peek != nil:
		problems.Nest("peek", parsePeek(request.Peek, &question))
	default:
		for i, text := range written.Messages {
			sample, err := wire.ParseSample(text)
			if err != nil {
				problems.Add(fmt.Sprintf("messages[%d]", i), "%s", err)
			}
			question.Messages = append(question.Messages, sample)
		}
	}
	if len(problems) > 0 {
		failure := rest.Errorf(http.StatusBadRequest, "%s", problems)
		failure.Problems = problems
		return request, question, failure
	}
	return request, question, nil
}

func parsePeek(peek *wire.Peek, into *wire.TryQuestion) (problems setting.Problems) {
	into.Position, into.Limit, into.Wait = peek.Position, cmp.Or(peek.Limit, wire.DefaultPeekLimit), defaultPeekWait
	if into.Limit < 1 || into.Limit > wire.MaxSamples {
		problems.Add("limit", "must be from 1 to %d", wire.MaxSamples)
	}
	if len(peek.Position) > maxPositionBytes || !rest.IsText(peek.Position) {
		problems.Add("position", "must be text of at most %d bytes", maxPositionBytes)
	} else if drivers.Position(peek.Position).InFuture() {
		problems.Add("position", "%s lies in the future; check its time zone", peek.Position)
	}
	if peek.Wait != "" {
		var err error
		if into.Wait, err = time.ParseDuration(peek.Wait); err != nil || into.Wait <= 0 || into.Wait > maxPeekWait {
			problems.Add("wait", "must be a duration such as 5s, of at most %s", maxPeekWait)
		}
	}
	return problems
}
