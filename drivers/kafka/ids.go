package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
)

// A record's id is topic/partition/offset. Kafka uses those again after a topic
// is made anew or a log is truncated, and a handler would take the new records
// for repeats. From then on the topic in an id carries a mark: "@" and the
// topic's id, or "@e" and the record's leader epoch.
//
// idsNote maps a topic's name to the id that it had when it was first read, and
// a truncated partition to the last epoch before that. It is never erased, since
// a handler may remember ids for ever.
const idsNote = "kafka/ids"

// topicIDText is the form in which Kafka's own tools print a topic's id. Before
// Kafka 2.8 every topic has the zero id.
func topicIDText(id kadm.TopicID) string {
	if id == (kadm.TopicID{}) {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}

func truncationKey(id partitionID, topicID kadm.TopicID) string {
	return fmt.Sprintf("%s/%d/%s", id.topic, id.index, topicIDText(topicID))
}

// identify learns how the records of the topics are named.
func (c *consumer) identify(ctx context.Context, topics kadm.TopicDetails) error {
	var known map[string]string
	if _, err := c.group.sub.Notes.Load(ctx, idsNote, &known); err != nil {
		return err
	}
	added := map[string]string{}
	for name, topic := range topics {
		// The group's commits have it too, for a fleet that was restored from an export.
		if first := cmp.Or(firstTopicIDIn(c.found.committed[name]), topicIDText(topic.ID)); known[name] == "" && first != "" {
			added[name] = first
		}
	}
	if len(added) > 0 {
		var err error
		if known, err = c.group.sub.Notes.Extend(ctx, idsNote, added); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.idsNote, known)
	for name, topic := range topics {
		c.topicIDs[name] = topic.ID
	}
	return nil
}

// identifyAssigned is identify for topics that have come to match the pattern.
// It also learns of truncations that the partitions' former reader saw.
func (c *consumer) identifyAssigned(ctx context.Context, partitions kadm.TopicsSet) error {
	if c.knowsTopics(partitions) {
		if c.positioned.isOpen() {
			// A rebalance must work without PostgreSQL, and what is known will nearly always do.
			_ = c.identify(ctx, nil)
		}
		return nil
	}
	topics, err := c.group.topics(ctx)
	if err == nil {
		err = c.identify(ctx, topics)
	}
	if err == nil && !c.knowsTopics(partitions) {
		err = fmt.Errorf("one of the topics %s has gone", strings.Join(partitions.Topics(), ", "))
	}
	return err
}

func (c *consumer) knowsTopics(partitions kadm.TopicsSet) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for topic := range partitions {
		if _, known := c.topicIDs[topic]; !known && c.group.wants(topic) {
			return false
		}
	}
	return true
}

// noteTruncation makes the ids of a partition's later epochs differ from all before.
func (c *consumer) noteTruncation(p *partition, lastEpoch int32) error {
	entry := map[string]string{truncationKey(p.partitionID, p.topicID): strconv.Itoa(int(lastEpoch))}
	known, err := c.group.sub.Notes.Extend(c.reading, idsNote, entry)
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.idsNote, known)
	return err
}

// enterEpoch works out what the records of one leader epoch share. The caller holds mu.
func (c *consumer) enterEpoch(p *partition, epoch int32) {
	p.epochText, p.markedTopic = strconv.Itoa(int(epoch)), p.topic
	if current := topicIDText(p.topicID); current != "" && current != c.idsNote[p.topic] {
		p.markedTopic += "@" + current
	}
	lastUnmarked, err := strconv.Atoi(c.idsNote[truncationKey(p.partitionID, p.topicID)])
	if err != nil {
		lastUnmarked = math.MaxInt32
	}
	if int(epoch) > lastUnmarked {
		p.markedTopic += "@e" + p.epochText
	}
}

// appendID writes a place in the log: a message's id, and a seek's position.
func appendID(text []byte, topic string, partition int32, offset int64) []byte {
	text = append(append(text, topic...), '/')
	text = append(strconv.AppendInt(text, int64(partition), 10), '/')
	return strconv.AppendInt(text, offset, 10)
}
