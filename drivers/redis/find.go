package redis

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"subfleet/drivers"
)

// Find implements drivers.Finder.
func (c *StreamsConfig) Find(ctx context.Context, sub drivers.Subscription, id string) (found drivers.Finding, err error) {
	stream, rest := splitPosition(drivers.Position(id))
	entry, isID := parseID(string(rest))
	// Parked messages and dead letters are found only by the id's exact text.
	if !isID || entry.String() != string(rest) || !slices.Contains(c.Topic.Streams, stream) {
		return drivers.Absent.Because("an id is one of the subscriber's streams and an entry's id, such as %s/1767225600000-0", c.Topic.Streams[0]), nil
	}
	err = c.eachGroup(ctx, sub, "looking up", func(g group) (err error) {
		if g.stream == stream {
			found, err = g.find(ctx, entry, strings.TrimPrefix(id, stream+"/"+string(rest)))
		}
		return err
	})
	return found, err
}

func (g group) find(ctx context.Context, entry entryID, suffix string) (drivers.Finding, error) {
	var generations map[string]generation
	if _, err := g.sub.Notes.Load(ctx, generationsNote(g.name), &generations); err != nil {
		return drivers.Finding{}, err
	}
	if present := idSuffixOf(generations[g.stream].Number); suffix != present {
		return drivers.Untold.Because("the id is from another generation of the stream or its group; the present one would call it %s/%s%s", g.stream, entry, present), nil
	}
	state, err := g.state(ctx)
	if err != nil || !state.exists {
		return drivers.Untold.Because("%s does not exist until the subscriber starts", g), err
	}
	pending, err := g.master.XPendingExt(ctx, &redis.XPendingExtArgs{Stream: g.stream, Group: g.name, Start: entry.String(), End: entry.String(), Count: 1}).Result()
	if err != nil {
		return drivers.Finding{}, err
	}
	exists, err := g.hasEntry(ctx, entry.String(), entry.String())
	switch waits := len(pending) > 0 || entry.after(state.lastDelivered); {
	case waits && exists:
		return drivers.Unacknowledged.Because("%s has not acknowledged it", g), nil
	case waits:
		return drivers.Absent.Because("the stream %q has no entry %s", g.stream, entry), err
	case exists:
		return drivers.Passed.Because("%s has read up to %s, and the entry is not pending", g, state.lastDelivered), nil
	}
	return drivers.Untold.Because("the subscriber is beyond that id, where the stream has no entry; it was removed, or never existed"), err
}
