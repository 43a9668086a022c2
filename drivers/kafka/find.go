package kafka

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"subfleet/drivers"
)

// Find implements drivers.Finder.
func (c *config) Find(ctx context.Context, sub drivers.Subscription, id string) (drivers.Finding, error) {
	named, _ := parsePosition(id)
	records := named.Sorted()
	// Parked messages and dead letters are found only by the id's exact text.
	if len(records) != 1 || !strings.HasSuffix(id, string(appendID(nil, "", records[0].Partition, records[0].At))) {
		return drivers.Absent.Because("the id of a Kafka record is topic/partition/offset, such as orders/0/1500"), nil
	}
	record := records[0]
	g, err := c.openGroup(ctx, sub)
	if err != nil {
		return drivers.Finding{}, err
	}
	defer g.client.Close()
	found, err := g.survey(ctx)
	if err != nil {
		return drivers.Finding{}, err
	}
	partition, lane := partitionID{record.Topic, record.Partition}, fmt.Sprintf("%s/%d", record.Topic, record.Partition)
	if _, reads := found.topics[record.Topic].Partitions[record.Partition]; !reads {
		return drivers.Absent.Because("the subscriber reads no partition %s", lane), nil
	}
	if doubt, err := g.doubtAboutID(ctx, found, partition, id); err != nil || doubt != "" {
		return drivers.Untold.Because("%s", doubt), err
	}
	firsts, ends, err := g.firstsAndEnds(ctx, []string{record.Topic})
	if err != nil {
		return drivers.Finding{}, err
	}
	first, _ := firsts.Lookup(record.Topic, record.Partition)
	end, _ := ends.Lookup(record.Topic, record.Partition)
	_, committed := found.committed.Lookup(record.Topic, record.Partition)
	start := found.start(partition).offset
	switch {
	case record.At >= end.At:
		return g.findBeyondEnd(ctx, record, lane)
	case record.At < first.At && record.At >= start:
		return drivers.Absent.Because("%s begins at offset %d; Kafka removed the record before the subscriber acknowledged it", lane, first.At), nil
	case record.At < first.At:
		return drivers.Untold.Because("Kafka has removed it; state.gaps counts the records that were removed unread"), nil
	case record.At < start && !committed:
		return drivers.Absent.Because("it lies before offset %d, at which the subscriber will start", start), nil
	}
	const whyEmpty = "it is a transaction's marker or was aborted, or compaction has removed it"
	switch holds, err := c.holdsMessage(ctx, sub, partition, record.At); {
	case err != nil:
		return drivers.Finding{}, err
	case !holds && record.At < start:
		return drivers.Untold.Because("the subscriber is past that offset, which holds no message now: %s", whyEmpty), nil
	case !holds:
		return drivers.Absent.Because("that offset holds no message: %s", whyEmpty), nil
	case record.At < start:
		return drivers.Passed.Because("group %s has committed offset %d of %s", g.name, start, lane), nil
	}
	waiting := drivers.Unacknowledged.Because("group %s is at offset %d of %s", g.name, max(start, first.At), lane)
	waiting.Lane, waiting.Offset = lane, record.At
	return waiting, nil
}

// holdsMessage reports whether a consumer would get a message from that offset.
func (c *config) holdsMessage(ctx context.Context, sub drivers.Subscription, id partitionID, offset int64) (bool, error) {
	span := &peekSpan{start: offset, end: offset + 1}
	_, err := c.read(ctx, sub.ForPeek(), &drivers.Peek{From: drivers.Earliest, Limit: 1}, peekSpans{id: span})
	return span.messages > 0, err
}

// findBeyondEnd is for an offset that the subscriber cannot read yet.
func (g *group) findBeyondEnd(ctx context.Context, record kadm.Offset, lane string) (drivers.Finding, error) {
	written, err := g.admin.ListEndOffsets(ctx, record.Topic)
	end, _ := written.Lookup(record.Topic, record.Partition)
	if err = cmp.Or(err, end.Err); err != nil {
		return drivers.Finding{}, failure(err, "finding the end of %s", lane)
	}
	if record.At < end.Offset {
		return drivers.Untold.Because("it is in or behind an open transaction, which may yet be committed or aborted"), nil
	}
	return drivers.Absent.Because("the next offset of %s is %d", lane, end.Offset), nil
}

// doubtAboutID says why the record that has the id's offset now may be another; see idsNote.
func (g *group) doubtAboutID(ctx context.Context, found survey, partition partitionID, id string) (string, error) {
	var known map[string]string
	if _, err := g.sub.Notes.Load(ctx, idsNote, &known); err != nil {
		return "", err
	}
	topicID := found.topics[partition.topic].ID
	if known[truncationKey(partition, topicID)] != "" {
		return "the partition's log was truncated once, so the offset may belong to another record now", nil
	}
	markedTopic, current := partition.topic, topicIDText(topicID)
	if current != "" && current != cmp.Or(known[partition.topic], firstTopicIDIn(found.committed[partition.topic]), current) {
		markedTopic += "@" + current
	}
	if !strings.HasPrefix(id, markedTopic+"/") {
		return "the id is from another topic of that name; those of the present one begin with " + markedTopic + "/", nil
	}
	return "", nil
}
