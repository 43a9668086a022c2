package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

// StreamsConfig is the brokerConfig of redis-streams.
type StreamsConfig struct {
	Connection Connection   `json:"brokerConnection" doc:"How to reach Redis."`
	Topic      StreamsTopic `json:"subscribeTopic" doc:"What to read."`
}

// StreamsTopic is the subscribeTopic of redis-streams.
type StreamsTopic struct {
	Streams []string `json:"streams" required:"true" doc:"Keys of the streams. A missing one is created."`
	Group   string   `json:"group" doc:"Consumer group, new or existing. Left out, it is derived from the subscriber id."`
	drivers.Start
	BodyField  string           `json:"bodyField" default:"body" doc:"The field that holds the body; the others become headers. An entry without it is delivered as a JSON object of all its fields."`
	ClaimAfter setting.Duration `json:"claimAfter" default:"1m" min:"1s" max:"8760h" doc:"How long an entry may be pending with another consumer of the group before it is taken over."`
}

// maxStreams is a limit because each stream takes a connection.
const maxStreams = 256

// Check implements setting.Checker.
func (t *StreamsTopic) Check() setting.Problems {
	problems := t.CheckStart()
	checkNames(&problems, "streams", t.Streams)
	if len(t.Streams) > maxStreams {
		problems.Add("streams", "lists %d streams, and the limit is %d; divide them among subscribers", len(t.Streams), maxStreams)
	}
	return problems
}

// Traits implements drivers.Config.
func (c *StreamsConfig) Traits() drivers.Traits { return drivers.Traits{Sharing: drivers.ByMessage} }

// groups returns the subscriber's group on each stream.
func (c *StreamsConfig) groups(server *server, sub drivers.Subscription) ([]group, error) {
	groups := make([]group, len(c.Topic.Streams))
	for i, stream := range c.Topic.Streams {
		groups[i] = group{
			server: server, sub: sub, stream: stream, name: cmp.Or(c.Topic.Group, sub.DurableName()),
			countingTime: countingTime / time.Duration(len(groups)),
		}
		var err error
		if groups[i].master, err = server.nodeFor(stream); err != nil {
			return nil, drivers.Errorf(codeConnect, "looking for the stream %q: %w", stream, err)
		}
	}
	return groups, nil
}

// eachGroup connects, and takes each step for all groups before the next.
func (c *StreamsConfig) eachGroup(ctx context.Context, sub drivers.Subscription, doing string, steps ...func(group) error) error {
	server, release, err := c.Connection.acquire(ctx, sub.Env)
	if err != nil {
		return err
	}
	defer release()
	groups, err := c.groups(server, sub)
	if err != nil {
		return err
	}
	for _, step := range steps {
		for _, g := range groups {
			if err := step(g); err != nil {
				return g.setupFailure(doing, err)
			}
		}
	}
	return nil
}

// Probe implements drivers.Config.
func (c *StreamsConfig) Probe(ctx context.Context, sub drivers.Subscription) (string, error) {
	var positions []string
	err := c.eachGroup(ctx, sub, "looking up", func(g group) error {
		state, err := g.state(ctx)
		position := fmt.Sprintf("%s: %s, in a new group", g.stream, c.Topic.StartFrom)
		if state.exists {
			position = fmt.Sprintf("%s: %d pending entries, then those after %s", g.stream, state.pending, state.lastDelivered)
		}
		positions = append(positions, position)
		return err
	})
	return strings.Join(positions, "; "), err
}

// Forget implements drivers.Forgetter. A group that the user named stays, and so
// does one that another fleet is reading.
func (c *StreamsConfig) Forget(ctx context.Context, sub drivers.Subscription) error {
	if err := sub.Notes.Erase(ctx, generationsNote(cmp.Or(c.Topic.Group, sub.DurableName()))); err != nil || c.Topic.Group != "" {
		return err
	}
	return c.eachGroup(ctx, sub, "removing", func(g group) error {
		consumers, err := g.consumers(ctx)
		if err != nil || consumers == nil || g.otherFleetAmong(consumers) {
			return err
		}
		return g.master.XGroupDestroy(ctx, g.stream, g.name).Err()
	})
}

// CheckPosition implements drivers.Seeker.
func (c *StreamsConfig) CheckPosition(text string) error {
	stream, id := splitPosition(drivers.Position(text))
	if _, ok := parseID(string(id)); !ok {
		return errors.New("a position in a stream is an entry id such as 1767225600000-0, or STREAM/ID for one of several streams")
	}
	if stream != "" && !slices.Contains(c.Topic.Streams, stream) {
		return fmt.Errorf("the subscriber does not read the stream %q", stream)
	}
	return nil
}

// splitPosition takes apart a position that is written like a message's id.
func splitPosition(position drivers.Position) (stream string, rest drivers.Position) {
	slash := strings.LastIndexByte(string(position), '/')
	id, _, _ := strings.Cut(string(position[slash+1:]), generationMark)
	return string(position[:max(slash, 0)]), drivers.Position(id)
}

// Seek implements drivers.Seeker. It moves no group unless it may move all.
func (c *StreamsConfig) Seek(ctx context.Context, sub drivers.Subscription, to drivers.Position) error {
	if !to.Portable() {
		if err := c.CheckPosition(string(to)); err != nil {
			return drivers.Fatalf(drivers.CodeInvalidTopic, "seeking: %w", err)
		}
	}
	only, to := splitPosition(to)
	target := firstIDAt(to)
	// Producers that choose their own ids may be ahead of the clock.
	reached := !target.after(lastIDAt(time.Now().Add(drivers.ClockSkew)))
	check := func(g group) error {
		if only != "" && only != g.stream {
			return nil
		}
		stream, err := g.describeStream(ctx)
		reached = reached || !target.after(stream.last)
		return cmp.Or(err, g.refuseOtherFleet(ctx))
	}
	move := func(g group) error {
		if !reached || only != "" && only != g.stream {
			return nil
		}
		return g.move(ctx, to)
	}
	if err := c.eachGroup(ctx, sub, "moving", check, move); err != nil || reached {
		return err
	}
	return drivers.Fatalf(drivers.CodeInvalidTopic, "the position lies in the future, beyond the last entry; the subscriber has not moved")
}
