package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"subfleet/api/wire"
	"subfleet/spec"
)

const (
	subscribers    = "subscribers"
	configurations = "configurations"
	workers        = "workers"
	namespaces     = "namespaces"
)

// splitKind takes a leading kind, singular or plural, off a command's arguments.
// Without one, they are about subscribers.
func splitKind(arguments []string) (kind string, ids []string) {
	for _, kind := range []string{subscribers, configurations, namespaces, workers} {
		if len(arguments) > 0 && strings.TrimSuffix(arguments[0], "s")+"s" == kind {
			return kind, arguments[1:]
		}
	}
	return subscribers, arguments
}

// subscriber is what the tables show of a deduced subscriber.
type subscriber struct {
	ID    string
	State wire.State
}

type getCommand struct {
	What     []string `arg:"" optional:"" help:"subscribers (the default), configurations, namespaces or workers; then an id, to read one."`
	Match    string   `placeholder:"PATTERN" help:"Only ids that this regular expression matches whole."`
	Phase    string   `help:"Only subscribers in this phase, such as stalled."`
	Resolved bool     `default:"true" negatable:"" help:"Show a subscriber merged with its configurations."`
}

func (c *getCommand) Run(ctx context.Context, s *Session) error {
	kind, ids := splitKind(c.What)
	if len(ids) > 1 || kind == workers && len(ids) > 0 {
		return failf(exitInvalid, "get takes subscribers, configurations or namespaces and at most one id, or workers")
	}
	read := get(append([]string{kind}, ids...)...).with("id", c.Match).with("state.phase", c.Phase)
	if !c.Resolved {
		read = read.with("resolved", "false")
	}
	switch {
	case kind == workers:
		return new(workersCommand).Run(ctx, s)
	case kind == subscribers && len(ids) == 0:
		return sendAndShow(ctx, s, read, subscriberTable)
	case kind == subscribers:
		return sendAndShow(ctx, s, read, func(t *table, one subscriber) { subscriberTable(t, []subscriber{one}) })
	case kind == namespaces && len(ids) == 0:
		return sendAndShow(ctx, s, read, namespaceTable)
	case len(ids) == 0:
		return sendAndShow(ctx, s, read, configurationTable)
	}
	answer, err := s.send(ctx, read)
	if err != nil {
		return err
	}
	return s.printData(answer, strings.Replace(s.format, "table", "yaml", 1))
}

func subscriberTable(t *table, all []subscriber) {
	t.row("ID", "PHASE", "WORKERS", "LAG", "DELIVERED", "FILTERED", "DEAD-LETTERED", "REASON")
	for _, one := range all {
		state := one.State
		t.row(one.ID, state.Phase, orDash(shorten(strings.Join(state.Workers, ","), 40)), optionalNumber(state.Lag),
			number(state.Delivered), number(state.Filtered), number(state.DeadLetters), shorten(cmp.Or(state.Reason, state.ErrorMessage), 100))
	}
}

func configurationTable(t *table, all []map[string]json.RawMessage) {
	t.row("ID", "SETS")
	for _, fields := range all {
		id := strings.Trim(string(fields["id"]), `"`)
		delete(fields, "id")
		t.row(id, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
	}
}

func namespaceTable(t *table, all []wire.Namespace) {
	ofLimit := func(used int64, limit *int64) string {
		return strings.TrimSuffix(number(used)+" of "+optionalNumber(limit), " of -")
	}
	t.row("ID", "SUBSCRIBERS", "REPLICAS")
	for _, one := range all {
		t.row(one.ID, ofLimit(one.Usage.Subscribers, one.Limits.Subscribers), ofLimit(one.Usage.Replicas, one.Limits.Replicas))
	}
}

const describedChanges = 10

type describeCommand struct {
	What []string `arg:"" name:"subscriber" help:"The subscriber's id."`
}

func (c *describeCommand) Run(ctx context.Context, s *Session) error {
	kind, ids := splitKind(c.What)
	if kind != subscribers || len(ids) != 1 {
		return failf(exitInvalid, "describe takes the id of one subscriber")
	}
	answer, err := s.send(ctx, get(subscribers, ids[0]))
	if err != nil {
		return err
	}
	history, err := fetch[wire.History](ctx, s, get(subscribers, ids[0], "history"))
	if err != nil {
		return err
	}
	origins, err := fetch[[]spec.Origin](ctx, s, get(subscribers, ids[0], "origins"))
	if err != nil {
		return err
	}
	return show(s, answer, func(t *table, one subscriber) {
		t.field("Subscriber", one.ID)
		describeState(t, one.State)
		if len(history.States) > 0 {
			t.section("SINCE", "REPLICA", "PHASE", "WORKER", "REASON")
		}
		for _, change := range history.States[max(0, len(history.States)-describedChanges):] {
			t.row(clock(change.Time), number(change.Replica), change.Phase, orDash(bytesOf(change.Worker, nil)), bytesOf(change.Reason, nil))
		}
		t.section("SETTING", "FROM", "VALUE")
		for _, origin := range origins {
			t.row(origin.Path, orDash(origin.Configuration), shorten(string(origin.Value), 100))
		}
	})
}

func describeState(t *table, state wire.State) {
	t.field("Phase", state.Phase)
	t.field("Reason", state.Reason)
	if state.ErrorCode != 0 {
		t.field("Error code", number(state.ErrorCode))
	}
	if state.ErrorMessage != state.Reason {
		t.field("Error", state.ErrorMessage)
	}
	t.field("Warning", state.Warning)
	if seek := state.Seek; seek != nil && seek.DoneAt == nil {
		t.field("Seek", "to "+seek.Position+", waiting")
	} else if seek != nil {
		t.field("Seek", "to "+seek.Position+", done at "+clock(*seek.DoneAt))
	}
	t.field("Replicas", number(state.Replicas))
	t.field("Workers", strings.Join(state.Workers, ", "))
	t.field("Lag", optionalNumber(state.Lag))
	t.field("Delivered", number(state.Delivered))
	t.field("Filtered", number(state.Filtered))
	t.field("Failures", number(state.Failures))
	t.field("Dead letters", number(state.DeadLetters))
	t.field("Parked", number(state.Parked))
	t.field("Blocked keys", number(state.BlockedKeys))
	if len(state.Blocked) > 0 {
		t.section("BLOCKING", "KEY", "AGE", "ATTEMPTS", "LAST ANSWER")
	}
	for _, message := range state.Blocked {
		t.row(message.ID, shorten(message.Key, 40), message.Age, number(message.Attempts), shorten(message.LastAnswer, 100))
	}
}
