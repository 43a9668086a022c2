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

// unknown is the offset of a partition that is read from wherever its log starts.
const unknown = -1

type partitionID struct {
	topic string
	index int32
}

// partition is one assignment of a partition. Each of its offsets is the one
// after the last record that has come that far.
type partition struct {
	partitionID
	number int32
	queue  []*kgo.Record
	// passed has left the queue; given is the same without transaction markers.
	fetched, passed, given, settled, committed int64
}

// finished is the offset to commit.
func (p *partition) finished() int64 {
	if p.settled == p.given {
		return p.passed
	}
	return p.settled
}

func (p *partition) resumeAt() kgo.Offset {
	if p.fetched == unknown {
		return kgo.NewOffset().AtStart()
	}
	return kgo.NewOffset().At(p.fetched)
}

// gap is a run of records that the broker removed before they were read.
type gap struct {
	partitionID
	from, to int64
}

func (c *consumer) report(gaps []gap) {
	for _, g := range gaps {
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
		if first, ok := firsts.Lookup(topic, index); ok && first.At > start {
			if start != unknown {
				gaps = append(gaps, gap{id, start, first.At})
			}
			start = first.At
		}
		p := &partition{partitionID: id, number: c.nextNumber, fetched: start, passed: start, given: start, settled: start, committed: unknown}
		if stored, ok := committed.Lookup(topic, index); ok {
			p.committed = stored.At
		}
		c.nextNumber++
		c.owned[id], c.numbered[p.number] = p, p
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
	<-c.begun.done
	if !c.joined.isOpen() {
		c.mu.Lock()
		c.source = member
		c.joined.open()
		c.mu.Unlock()
		c.interruptPoll()
		c.scout.Close()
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
func (c *consumer) startOffsets(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	partitions, committed := kadm.TopicsSet{}, kadm.Offsets{}
	for topic, byIndex := range offsets {
		for index, offset := range byIndex {
			partitions.Add(topic, index)
			if at := offset.EpochOffset().Offset; at >= 0 {
				committed.AddOffset(topic, index, at, -1)
			}
		}
	}
	firsts := c.group.logStarts(ctx, partitions)

	c.mu.Lock()
	gaps := c.own(partitions, committed, firsts)
	partitions.Each(func(topic string, index int32) {
		// An offset that stands is left alone, as its epoch can reveal a truncation.
		if p := c.owned[partitionID{topic, index}]; p.fetched != offsets[topic][index].EpochOffset().Offset || p.fetched == unknown {
			offsets[topic][index] = p.resumeAt()
		}
	})
	c.mu.Unlock()
	c.report(gaps)
	c.positioned.open()
	return offsets, nil
}

// revoked hands partitions over: the group waits while their work is finished.
func (c *consumer) revoked(_ context.Context, _ *kgo.Client, taken map[string][]int32) {
	if c.membership.Err() == nil {
		c.giveUp(func(id partitionID) bool { return slices.Contains(taken[id.topic], id.index) }, true)
	}
}

// lost is told that others may be reading our partitions already.
func (c *consumer) lost(context.Context, *kgo.Client, map[string][]int32) {
	<-c.begun.done
	c.giveUp(func(partitionID) bool { return true }, false)
}

func (c *consumer) giveUp(taken func(partitionID) bool, drain bool) {
	var numbers []int32
	c.mu.Lock()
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
	c.mu.Unlock()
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
	ctx, cancel := context.WithTimeout(c.membership, patience)
	defer cancel()
	if err := c.flush(ctx); err != nil {
		// A commit that is in doubt must not land after the next owner's.
		c.resign(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, number := range numbers {
		delete(c.numbered, number)
	}
}
