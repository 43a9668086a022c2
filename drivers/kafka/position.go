package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"subfleet/drivers"
)

// parsePosition reads message ids that commas separate.
func parsePosition(text string) (kadm.Offsets, error) {
	offsets := kadm.Offsets{}
	for place := range strings.SplitSeq(text, ",") {
		topic, numbers, _ := strings.Cut(strings.TrimSpace(place), "/")
		// A topic may carry a mark; see idsNote.
		topic, _, _ = strings.Cut(topic, "@")
		partitionText, offsetText, _ := strings.Cut(numbers, "/")
		partition, partitionErr := strconv.ParseUint(partitionText, 10, 31)
		offset, offsetErr := strconv.ParseUint(offsetText, 10, 63)
		if errors.Join(checkTopic(topic), partitionErr, offsetErr) != nil {
			return nil, fmt.Errorf("%.300q is not topic/partition/offset, such as orders/0/1500", place)
		}
		if _, twice := offsets.Lookup(topic, int32(partition)); twice {
			return nil, fmt.Errorf("%s/%d is given twice", topic, partition)
		}
		offsets.AddOffset(topic, int32(partition), int64(offset), -1)
	}
	return offsets, nil
}

func formatPosition(offsets []kadm.Offset) string {
	places := make([]string, len(offsets))
	for i, offset := range offsets {
		places[i] = string(appendID(nil, offset.Topic, offset.Partition, offset.At))
	}
	return strings.Join(places, ",")
}

// CheckPosition implements drivers.Seeker.
func (c *config) CheckPosition(text string) error {
	offsets, err := parsePosition(text)
	if err != nil {
		return err
	}
	wants, err := c.Topic.matcher()
	if err != nil {
		return err
	}
	for topic := range offsets {
		if !wants(topic) {
			return fmt.Errorf("this subscriber does not consume topic %s", topic)
		}
	}
	return nil
}

// Seek implements drivers.Seeker.
func (c *config) Seek(ctx context.Context, sub drivers.Subscription, to drivers.Position) error {
	g, err := c.openGroup(ctx, sub)
	if err != nil {
		return err
	}
	defer g.client.Close()
	found, err := g.survey(ctx)
	if err != nil {
		return err
	}
	offsets, err := g.resolve(ctx, to, found)
	if err != nil {
		return err
	}
	ours := g.replicasFrom(0, found.described)
	if len(ours) < len(found.described.Members) {
		return failure(errHasMembers, "seeking in group %s", g.name)
	}
	if err := g.evict(ctx, ours); err != nil {
		return err
	}
	return g.store(ctx, offsets)
}

func (g *group) resolve(ctx context.Context, to drivers.Position, found survey) (kadm.Offsets, error) {
	if to.Portable() {
		return g.offsetsAt(ctx, to, found.topics.Names())
	}
	named, err := parsePosition(string(to))
	if err != nil {
		return nil, drivers.Fatalf(drivers.CodeInvalidTopic, "seeking: %w", err)
	}
	firsts, ends, err := g.firstsAndEnds(ctx, found.topics.Names())
	if err != nil {
		return nil, err
	}
	// Once the group has an offset in a topic, startFrom no longer applies to
	// it, so the partitions that are not named get theirs now.
	offsets := found.starts
	for _, place := range named.Sorted() {
		first, _ := firsts.Lookup(place.Topic, place.Partition)
		end, exists := ends.Lookup(place.Topic, place.Partition)
		if !exists {
			return nil, drivers.Fatalf(drivers.CodeInvalidTopic, "seeking: topic %s has no partition %d", place.Topic, place.Partition)
		}
		offsets.Delete(place.Topic, place.Partition)
		offsets.AddOffset(place.Topic, place.Partition, min(max(place.At, first.At), end.At), -1)
	}
	return offsets, nil
}

// Forget implements drivers.Forgetter. An adopted group is not ours to delete.
func (c *config) Forget(ctx context.Context, sub drivers.Subscription) error {
	g, err := c.openGroup(ctx, sub)
	if err != nil {
		return err
	}
	defer g.client.Close()
	described, _, err := g.inspect(ctx)
	if err != nil {
		return err
	}
	if err := g.evict(ctx, g.replicasFrom(0, described)); err != nil || c.Topic.Group != "" {
		return err
	}
	if _, err := g.admin.DeleteGroup(ctx, g.name); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return failure(err, "deleting group %s", g.name)
	}
	return sub.Notes.Erase(ctx, g.topicsNote())
}

// Probe implements drivers.Config.
func (c *config) Probe(ctx context.Context, sub drivers.Subscription) (string, error) {
	g, err := c.openGroup(ctx, sub)
	if err != nil {
		return "", err
	}
	defer g.client.Close()
	found, err := g.survey(ctx)
	if err != nil {
		return "", err
	}
	if len(found.topics) == 0 {
		return "no topic matches topicPattern yet", nil
	}
	firsts, err := g.offsetsAt(ctx, drivers.Earliest, found.topics.Names())
	if err != nil {
		return "", err
	}
	places := firsts.Sorted()
	for i, first := range places {
		places[i].At = max(first.At, found.start(partitionID{first.Topic, first.Partition}).offset)
	}
	const shown = 64
	position := fmt.Sprintf("group %s at %s", g.name, formatPosition(places[:min(len(places), shown)]))
	if len(places) > shown {
		position += fmt.Sprintf(" and %d more partitions", len(places)-shown)
	}
	return position, nil
}

// firstsAndEnds finds where each partition of the topics begins and ends.
func (g *group) firstsAndEnds(ctx context.Context, topics []string) (firsts, ends kadm.Offsets, err error) {
	if firsts, err = g.offsetsAt(ctx, drivers.Earliest, topics); err == nil {
		ends, err = g.offsetsAt(ctx, drivers.Latest, topics)
	}
	return firsts, ends, err
}
