package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
)

// unknown is the offset of a partition that is read from wherever its log
// starts, and the epoch of a place that no record was read at.
const unknown = -1

type partitionID struct {
	topic string
	index int32
}

// place is the offset after a record, and that record's leader epoch. By the epoch
// a broker tells whether its log still has the record, or was truncated below it.
type place struct {
	offset int64
	epoch  int32
}

func after(record *kgo.Record) place { return place{record.Offset + 1, record.LeaderEpoch} }

// partition is one assignment of a partition. Each of its places is the one
// after the last record that has come that far.
type partition struct {
	partitionID
	topicID kadm.TopicID
	number  int32
	queue   []*kgo.Record
	// passed has left the queue; given is the same without transaction markers.
	fetched, passed, given, settled, committed place
	// epochText is the epoch of given, as receipts carry it, and markedTopic the
	// topic as ids have it in that epoch.
	epochText, markedTopic string
	// caughtUp is when fetched was last at the end of the log.
	caughtUp time.Time
}

// finished is the place to commit.
func (p *partition) finished() place {
	if p.settled == p.given {
		return p.passed
	}
	return p.settled
}

func (p *partition) resumeAt() kgo.Offset {
	if p.fetched.offset == unknown {
		return kgo.NewOffset().AtStart()
	}
	return kgo.NewOffset().At(p.fetched.offset).WithEpoch(p.fetched.epoch)
}

// gap is a run of records that the broker removed before they were read. One that
// runs backwards means that the log ends before the place that was reached.
type gap struct {
	partitionID
	from, to int64
}

func (c *consumer) report(gaps []gap) {
	for _, g := range gaps {
		if g.to < g.from {
			c.group.sub.Events.Gap(0, fmt.Sprintf("%s/%d has lost records: its log no longer reaches offset %d, so it is read again from %d", g.topic, g.index, g.from, g.to))
			continue
		}
		c.group.sub.Events.Gap(g.to-g.from,
			fmt.Sprintf("retention or a deletion removed offsets %d to %d of %s/%d before they were read", g.from, g.to-1, g.topic, g.index))
	}
}

// own begins to read the partitions, but for those of a head start, which go on.
// The caller holds mu.
func (c *consumer) own(partitions kadm.TopicsSet, committed, firsts kadm.Offsets) (gaps []gap) {
	known := survey{committed: committed, starts: c.found.starts}
	partitions.Each(func(topic string, index int32) {
		id := partitionID{topic, index}
		if c.owned[id] != nil {
			return
		}
		start := known.start(id)
		if first, ok := firsts.Lookup(topic, index); ok && first.At > start.offset {
			if start.offset != unknown {
				gaps = append(gaps, gap{id, start.offset, first.At})
			}
			start = place{first.At, unknown}
		}
		// Nothing counts as committed, so that the start is committed with our signature.
		p := &partition{
			partitionID: id, topicID: c.topicIDs[topic], number: c.nextNumber,
			fetched: start, passed: start, given: start, settled: start, committed: place{unknown, unknown},
		}
		c.nextNumber++
		c.owned[id], c.numbered[p.number] = p, p
		c.group.sub.Events.Assign(p.number, fmt.Sprintf("%s/%d", topic, index))
	})
	c.sizer.setPartitions(len(c.owned))
	c.wakeCommitter()
	return gaps
}

// logStarts returns nothing if it fails: one partition without a leader must not
// hold up the rest, and the first fetch reveals a gap too.
func (g *group) logStarts(ctx context.Context, partitions kadm.TopicsSet) kadm.Offsets {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	firsts, _ := g.offsetsAt(ctx, drivers.Earliest, partitions.Topics())
	return firsts
}

func put[T any](byTopic map[string]map[int32]T, id partitionID, value T) {
	if byTopic[id.topic] == nil {
		byTopic[id.topic] = map[int32]T{}
	}
	byTopic[id.topic][id.index] = value
}

// assigned is called at the start of each generation of the group.
func (c *consumer) assigned(_ context.Context, member *kgo.Client, added map[string][]int32) {
	defer drivers.Recover(c.log, c.endMembership)
	<-c.begun.done
	if !c.joined.isOpen() {
		c.mu.Lock()
		c.source = member
		c.joined.open()
		c.mu.Unlock()
		c.interruptPoll()
		c.surveyClient.Close()
		c.giveUp(func(id partitionID) bool { return !slices.Contains(added[id.topic], id.index) }, false)
	}
	var readable, stale bool
	for topic, indexes := range added {
		readable = readable || len(indexes) > 0 && c.group.wants(topic)
		stale = stale || !c.group.wants(topic)
	}
	if stale {
		// A static member gets its former assignment back, even after an edit.
		member.ForceRebalance()
	}
	if !readable {
		c.positioned.open()
	}
}

// startOffsets is given the group's offsets in the partitions just assigned, and
// says where to fetch from.
func (c *consumer) startOffsets(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (_ map[string]map[int32]kgo.Offset, err error) {
	defer drivers.Recover(c.log, func(panicked error) { err = panicked })
	partitions, committed := kadm.TopicsSet{}, kadm.Offsets{}
	for topic, byIndex := range offsets {
		for index, offset := range byIndex {
			partitions.Add(topic, index)
			if stored := offset.EpochOffset(); stored.Offset >= 0 {
				committed.AddOffset(topic, index, stored.Offset, stored.Epoch)
			}
		}
	}
	if err := c.identifyAssigned(ctx, partitions); err != nil {
		return nil, err
	}
	c.report(c.ownAssigned(offsets, partitions, committed, c.group.logStarts(ctx, partitions)))
	c.positioned.open()
	return offsets, nil
}

// ownAssigned is own, and writes where to fetch from into offsets.
func (c *consumer) ownAssigned(offsets map[string]map[int32]kgo.Offset, partitions kadm.TopicsSet, committed, firsts kadm.Offsets) []gap {
	c.mu.Lock()
	defer c.mu.Unlock()
	gaps := c.own(partitions, committed, firsts)
	partitions.Each(func(topic string, index int32) { offsets[topic][index] = c.owned[partitionID{topic, index}].resumeAt() })
	return gaps
}

// revoked hands partitions over: the group waits while their work is finished.
func (c *consumer) revoked(_ context.Context, _ *kgo.Client, taken map[string][]int32) {
	defer drivers.Recover(c.log, c.endMembership)
	if c.membership.Err() == nil {
		c.giveUp(func(id partitionID) bool { return slices.Contains(taken[id.topic], id.index) }, true)
	}
}

// lost is told that others may be reading our partitions already.
func (c *consumer) lost(context.Context, *kgo.Client, map[string][]int32) {
	defer drivers.Recover(c.log, c.endMembership)
	<-c.begun.done
	c.giveUp(func(partitionID) bool { return true }, false)
}

// stopReading returns the numbers of the partitions that it has stopped.
func (c *consumer) stopReading(taken func(partitionID) bool, drain bool) (numbers []int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, p := range c.owned {
		if taken(id) {
			numbers = append(numbers, p.number)
			p.queue = nil
			delete(c.owned, id)
			if !drain {
				delete(c.numbered, p.number)
			}
		}
	}
	c.waiting = slices.DeleteFunc(c.waiting, func(p *partition) bool { return len(p.queue) == 0 })
	c.sizer.setPartitions(len(c.owned))
	return numbers
}

func (c *consumer) giveUp(taken func(partitionID) bool, drain bool) {
	numbers := c.stopReading(taken, drain)
	if len(numbers) == 0 {
		return
	}
	// Records that a poll has in hand must not pass for those of a later assignment.
	c.interruptPoll()
	// After an error or in Close, nobody is left to finish the work.
	c.group.sub.Events.Revoke(numbers, drain && c.reading.Err() == nil)
	if !drain {
		return
	}
	ctx, cancel := context.WithTimeout(c.membership, requestTimeout)
	defer cancel()
	if err := c.flush(ctx); err != nil {
		// A commit that is in doubt must not land after the next owner's.
		c.endMembership(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, number := range numbers {
		delete(c.numbered, number)
	}
}
