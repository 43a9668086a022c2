package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"subfleet/api/wire"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// triedSubscriber names a subscriber, saved or in files.
type triedSubscriber struct {
	Subscriber []string `arg:"" name:"id-or-path" help:"A saved subscriber's id, or the files that hold one: paths with a slash, or that end in .yaml, .yml or .json, or - for standard input."`
	ID         string   `env:"-" help:"Which of the files' subscribers, if they hold several."`
	variableFlags
}

func isPath(argument string) bool {
	return argument == "-" || argument == "." || strings.Contains(argument, "/") || isDocumentFile(argument)
}

func (c triedSubscriber) document(s *Session) (json.RawMessage, error) {
	if len(c.Subscriber) == 1 && !isPath(c.Subscriber[0]) {
		return json.Marshal(map[string]string{"id": c.Subscriber[0]})
	}
	bundle, err := bundleArguments{c.Subscriber, c.variableFlags}.read(s)
	if err != nil {
		return nil, err
	}
	// This is what `subfleet get ID -o json` prints.
	var single struct{ Config json.RawMessage }
	if content := bundle.Files[0].Content; len(bundle.Files) == 1 && json.Unmarshal(content, &single) == nil && single.Config != nil {
		if len(bundle.Variables) > 0 {
			return nil, failf(exitInvalid, "variables are for files to import; list the subscriber under subscribers")
		}
		return content, nil
	}
	document, err := c.chooseFrom(bundle)
	if problems, atFault := errors.AsType[setting.Problems](err); atFault {
		return nil, refusal(wire.Error{Status: http.StatusBadRequest, Message: problems.Error(), Problems: problems})
	}
	return document, err
}

func (c triedSubscriber) chooseFrom(bundle spec.Bundle) (json.RawMessage, error) {
	file, err := bundle.Parse()
	if err != nil {
		return nil, err
	}
	if len(file.Problems) > 0 {
		return nil, file.Problems
	}
	var ids []string
	for _, entry := range file.Subscribers {
		ids = append(ids, entry.Value.ID)
	}
	switch chosen := slices.Index(ids, c.ID); {
	case chosen >= 0:
		return file.Standalone(file.Subscribers[chosen])
	case len(ids) == 0:
		return nil, failf(exitInvalid, "the files hold no subscriber")
	case len(ids) > 1 || c.ID != "":
		return nil, failf(exitInvalid, "choose one of the files' subscribers with --id: %s", shorten(strings.Join(ids, ", "), 500))
	}
	return file.Standalone(file.Subscribers[0])
}

// peekFlags say which of the broker's messages to read.
type peekFlags struct {
	Position string `env:"-" help:"earliest, latest (the newest messages), a time, an age such as 90m, or a position in the broker's own form. Left out, what the subscriber would get next."`
	Limit    int    `env:"-" help:"The most messages, up to 100. Left out, 10."`
	Wait     string `env:"-" placeholder:"DURATION" help:"How long to listen where the broker keeps nothing, up to 30s. Left out, 500ms."`
}

func (f peekFlags) request() *wire.Peek {
	if at := new(moment); at.UnmarshalText([]byte(f.Position)) == nil {
		text, _ := at.at.MarshalText() // It was read from such text, or is of these days.
		f.Position = string(text)
	}
	return &wire.Peek{Position: f.Position, Limit: f.Limit, Wait: f.Wait}
}

// tryRequest passes the samples on as they were written.
type tryRequest struct {
	wire.TryRequest
	Messages []json.RawMessage `json:"messages,omitempty"`
}

func (c triedSubscriber) try(ctx context.Context, s *Session, r tryRequest, forPeople func(*table, wire.Trial)) (trial wire.Trial, err error) {
	if r.Subscriber, err = c.document(s); err != nil {
		return trial, err
	}
	answer, err := sendJSON(ctx, s, post(subscribers, "try"), r)
	if err != nil {
		return trial, err
	}
	if trial, err = decode[wire.Trial](answer); err != nil {
		return trial, err
	}
	if err := show(s, answer, forPeople); err != nil {
		return trial, err
	}
	for _, problem := range trial.Problems {
		s.notef("Not tried: %s", setting.Problems{problem})
	}
	peeked := cmp.Or(trial.Peek, &wire.Peeked{})
	if peeked.Live && len(trial.Results) > 0 {
		s.notef("These were heard as they were published, and are not the messages that wait.")
	}
	if peeked.Note != "" {
		s.notef("Note: %s.", peeked.Note)
	}
	if late := slices.IndexFunc(trial.Results, func(r wire.TryResult) bool { return r.OutOfTime }); late >= 0 {
		return trial, failf(exitFailed, "the try ran out of time after %d of the %d messages; try fewer at once", late, len(trial.Results))
	}
	return trial, nil
}

type peekCommand struct {
	triedSubscriber
	peekFlags
}

func (c *peekCommand) Run(ctx context.Context, s *Session) error {
	_, err := c.try(ctx, s, tryRequest{TryRequest: wire.TryRequest{Peek: c.request(), Partial: true}}, peekTable)
	return err
}

type tryCommand struct {
	triedSubscriber
	sampleFlags
	Peek bool `env:"-" help:"Take the messages from the broker, moving no position. --position, --limit and --wait imply it."`
	peekFlags
	Send bool `env:"-" help:"Also make each call, once."`
}

func (c *tryCommand) Run(ctx context.Context, s *Session) (err error) {
	if c.Messages == "-" && slices.Contains(c.Subscriber, "-") {
		return failf(exitInvalid, "standard input can hold the subscriber or the messages, but not both")
	}
	r := tryRequest{TryRequest: wire.TryRequest{Send: c.Send}}
	if r.Messages, err = c.samples(s); err != nil {
		return err
	}
	if c.Peek || c.peekFlags != (peekFlags{}) {
		r.Peek = c.request()
	}
	if (r.Peek == nil) == (len(r.Messages) == 0) {
		return failf(exitInvalid, "give messages with --body or --messages, or else take them from the broker with --peek")
	}
	trial, err := c.try(ctx, s, r, trialTable)
	failed := slices.DeleteFunc(trial.Results, func(r wire.TryResult) bool { return r.Error == "" && (r.Answer == nil || r.Answer.Outcome == "done") })
	if err == nil && c.Send && len(failed) > 0 {
		return failf(exitFailed, "not delivered: %d of the messages", len(failed))
	}
	return err
}
