package postgres

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"subfleet/drivers"
	"subfleet/message"
)

// sampleEvery is how often a Pruner picks messages whose acknowledgement to watch.
const sampleEvery = time.Second

// Pruner removes the records that one broker connection has got past. When a
// message is acknowledged with all before it, the broker can repeat none that
// stands lower in its log, whichever owner applied it.
type Pruner struct {
	records *Records
	// replicas returns their present number.
	replicas func() int
	// grace is how long it waits after that. It outlasts a broker's loss of an
	// acknowledgement, and any call that a frozen former owner may still commit.
	grace time.Duration

	mu        sync.Mutex
	sampledAt time.Time
	watched   map[message.Receipt]progress
	// watchedLogs keeps that to one message for each log of each partition.
	watchedLogs map[watchedLog]struct{}
	// passed is in the order of time.
	passed []progress
}

type watchedLog struct {
	partition int32
	log       string
}

// progress is a position in a log, and when it was acknowledged.
type progress struct {
	log      string
	position int64
	at       time.Time
}

// NewPruner returns a pruner that has seen nothing yet.
func (r *Records) NewPruner(replicas func() int, grace time.Duration) *Pruner {
	return &Pruner{records: r, replicas: replicas, grace: grace, watched: map[message.Receipt]progress{}, watchedLogs: map[watchedLog]struct{}{}}
}

// Received takes messages in the broker's order.
func (p *Pruner) Received(messages []message.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.sampledAt) < sampleEvery {
		return
	}
	p.sampledAt = time.Now()
	for i := len(messages) - 1; i >= 0; i-- {
		log, position := p.records.positionOf(&messages[i])
		key := watchedLog{messages[i].Receipt.Partition, log}
		if _, has := p.watchedLogs[key]; !has {
			p.watchedLogs[key], p.watched[messages[i].Receipt] = struct{}{}, progress{log: log, position: position}
		}
	}
}

// Settled takes what the broker was told to forget.
func (p *Pruner) Settled(acks drivers.Acks) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, receipt := range acks.Prefix {
		if reached, was := p.stopWatching(receipt); was {
			reached.at = time.Now()
			p.passed = append(p.passed, reached)
		}
	}
	for _, receipt := range acks.Ahead {
		p.stopWatching(receipt)
	}
}

func (p *Pruner) stopWatching(receipt message.Receipt) (reached progress, was bool) {
	if reached, was = p.watched[receipt]; was {
		delete(p.watched, receipt)
		delete(p.watchedLogs, watchedLog{receipt.Partition, reached.log})
	}
	return reached, was
}

// ripe takes the progress whose grace is over.
func (p *Pruner) ripe() map[string]int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	byLog := map[string]int64{}
	for ; len(p.passed) > 0 && time.Since(p.passed[0].at) >= p.grace; p.passed = p.passed[1:] {
		byLog[p.passed[0].log] = p.passed[0].position
	}
	return byLog
}

// Where replicas share single messages, each knows only of its own, and answers
// for those of the replicas that were removed.
const pruneRecords = `
DELETE FROM subfleet_applied
WHERE subscriber = $1 AND log = $2 AND position < $3 AND replica % $4 = $5
  AND recorded_at < clock_timestamp() - $6 * interval '1 second' AND name <> ALL ($7::bytea[])`

// Prune removes what is ripe. stored yields the ids of the messages that were
// acknowledged and may come again all the same: parked ones and dead letters.
func (p *Pruner) Prune(ctx context.Context, stored func(ctx context.Context, yield func(id string)) error) error {
	ripe, r := p.ripe(), p.records
	if len(ripe) == 0 {
		return nil
	}
	kept, seen := [][]byte{}, map[recordKey]bool{}
	if err := stored(ctx, func(id string) {
		if key, _ := r.locate(id); !seen[key] {
			seen[key], kept = true, append(kept, []byte(key.name()))
		}
	}); err != nil {
		return fmt.Errorf("listing the stored messages: %w", err)
	}
	replica, replicas := 0, 1
	if r.sharing == drivers.ByMessage {
		replica, replicas = r.replica, p.replicas()
	}
	for log, position := range ripe {
		_, err := r.pool.Exec(ctx, pruneRecords, pgx.QueryExecModeExec, r.subscriber, []byte(log), position, replicas, replica, p.grace.Seconds(), kept)
		if err != nil && !hasCode(err, undefinedTable) {
			return fmt.Errorf("pruning the records of exactlyOnce: %w", err)
		}
	}
	return nil
}
