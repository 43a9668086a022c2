package rembus

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"subfleet/api/busapi"
	"subfleet/bus"
	"subfleet/db"
	"subfleet/handlers/reply"
	"subfleet/internal/setting"
	"subfleet/message/jsonscan"
)

// errNotReached means that the component cannot have seen the call.
var errNotReached = errors.New("no connection")

func (b *broker) call(ctx context.Context, r *busapi.Request) error {
	topic := r.Param("topic")
	switch topic {
	case "version":
		return busapi.Answer(r.Writer, http.StatusOK, b.options.Version)
	case "uptime":
		return busapi.Answer(r.Writer, http.StatusOK, "up for "+time.Since(b.startedAt).Round(time.Second).String())
	}
	body, err := r.JSON()
	if err != nil {
		return err
	}
	exposers, err := b.exposers(ctx, r, topic)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, b.options.CallTimeout)
	defer cancel()
	for _, exposer := range exposers {
		result, err := b.ask(ctx, exposer.Address, topic, r.Client, bus.RembusArguments(body))
		if errors.Is(err, errNotReached) {
			continue
		} else if err != nil {
			return err
		}
		return busapi.Answer(r.Writer, http.StatusOK, result)
	}
	return refuse("%s: method unavailable", topic)
}

// exposers returns those that can be asked, beginning with the one whose turn it is.
func (b *broker) exposers(ctx context.Context, r *busapi.Request, topic string) ([]db.ListBusExposersRow, error) {
	permitted, err := b.Queries.HasBusRight(ctx, db.HasBusRightParams{ClientID: r.Client, Topic: topic, Action: bus.Call})
	if err != nil || !permitted && !r.HasToken {
		return nil, cmp.Or(err, refuse("unauthorized"))
	}
	exposers, err := b.Queries.ListBusExposers(ctx, topic)
	if err != nil || len(exposers) == 0 {
		return nil, cmp.Or(err, refuse("%s: method unknown", setting.Shorten(topic)))
	}
	exposers = slices.DeleteFunc(exposers, func(e db.ListBusExposersRow) bool { return !e.Permitted || e.Address == "" })
	first := int(b.calls.Add(1)%math.MaxInt32) % max(len(exposers), 1)
	return slices.Concat(exposers[first:], exposers[:first]), nil
}

// ask is never repeated once there was a connection, since the method may have run.
func (b *broker) ask(ctx context.Context, address, topic, caller string, arguments []byte) (json.RawMessage, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(address, "/")+"/"+url.PathEscape(topic), bytes.NewReader(arguments))
	if err != nil {
		return nil, errNotReached
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Rembus-Call", "true")
	if caller != "" {
		request.Header.Set("Rembus-Caller", url.PathEscape(caller))
	}
	var answer []byte
	response, err := b.options.Client.Do(request)
	if err == nil {
		defer response.Body.Close()
		answer, err = io.ReadAll(io.LimitReader(response.Body, bus.MaxMessageBytes+1))
	}
	switch {
	case err != nil && !connected.Load():
		return nil, errNotReached
	case err != nil && ctx.Err() != nil:
		return nil, refuse("%s: no answer within %s", topic, b.options.CallTimeout)
	case err != nil:
		return nil, refuse("%s: the connection broke before the answer", topic)
	case len(answer) > bus.MaxMessageBytes:
		return nil, refuse("%s: the answer is over the limit of %s", topic, setting.ByteSize(bus.MaxMessageBytes))
	}
	return resultOf(topic, response.StatusCode, jsonscan.Trim(jsonscan.TrimBOM(answer)))
}

func resultOf(topic string, status int, answer []byte) (json.RawMessage, error) {
	switch {
	case status/100 != 2 && len(answer) == 0:
		return nil, refuse("%s: HTTP %d", topic, status)
	case status/100 != 2:
		text := string(answer)
		_ = json.Unmarshal(answer, &text) // Anything but a JSON string stays as it is.
		return nil, refuse("%s", reply.Clip(text, reply.MaxDetail))
	case len(answer) == 0:
		return json.RawMessage("null"), nil
	case !jsonscan.Valid(answer):
		return jsonscan.AppendString(nil, answer), nil
	}
	return answer, nil
}
