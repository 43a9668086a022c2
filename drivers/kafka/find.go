package kafka

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"subfleet/drivers"
)

// Find implements drivers.Finder.
func (c *config) Find(ctx context.Context, sub drivers.Subscription, id string) (drivers.Finding, error) {
	named, _ := parsePosition(id)
	if len(named.Sorted()) != 1 {
		return drivers.Absent.Because("the id of a Kafka record is topic/partition/offset, such as orders/0/1500"), nil
	}
	record := named.Sorted()[0]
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
	firsts, err := g.offsetsAt(ctx, drivers.Earliest, []string{record.Topic})
	if err != nil {
		return drivers.Finding{}, err
	}
	ends, err := g.offsetsAt(ctx, drivers.Latest, []string{record.Topic})
	if err != nil {
		return drivers.Finding{}, err
	}
	first, _ := firsts.Lookup(record.Topic, record.Partition)
	end, _ := ends.Lookup(record.Topic, record.Partition)
	_, committed := found.committed.Lookup(record.Topic, record.Partition)
	start := found.start(partition).offset
	switch {
	case record.At >= end.At:
		return drivers.Absent.Because("the next offset of %s is %d", lane, end.At), nil
	case record.At < first.At && record.At >= start:
		return drivers.Absent.Because("%s begins at offset %d; Kafka removed the record before the subscriber acknowledged it", lane, first.At), nil
	case record.At < first.At:
		return drivers.Untold.Because("Kafka has removed it; state.gaps counts the records that were removed unread"), nil
	case record.At < start && committed:
		return drivers.Passed.Because("group %s has committed offset %d of %s", g.name, start, lane), nil
	case record.At < start:
		return drivers.Absent.Because("it lies before offset %d, at which the subscriber will start", start), nil
	}
	waiting := drivers.Unacknowledged.Because("group %s is at offset %d of %s", g.name, max(start, first.At), lane)
	waiting.Lane, waiting.Offset = lane, record.At
	return waiting, nil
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
