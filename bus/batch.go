package bus

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/db"
)

// capMargin is how far below its cap a queue must stay for a batch to need no
// lock: room for sixteen other full batches that have not committed yet.
const capMargin = 16 * batchMessages

// batch is the publications of one commit.
type batch struct {
	entries []entry
	// routes holds the route of each entry.
	routes []*route
	queues map[int32]*target
}

type entry struct {
	*Publication
	outcome *Outcome
}

// route is where one sender's messages to one topic go.
type route struct {
	declared, known, senderKnown, permitted bool
	targets                                 []*target
}

// target is a queue, and what the batch does to it.
type target struct {
	db.RouteBusMessagesRow
	added  int64
	missed bool
}

func (t *target) full() bool { return t.Depth+t.added >= t.MaxMessages }

func (b *batch) store(ctx context.Context, pool *pgxpool.Pool) error {
	if len(b.entries) == 0 {
		return nil
	}
	queries := db.New(pool)
	if err := b.route(ctx, queries); err != nil {
		return err
	}
	var nearlyFull []int32
	for id, queue := range b.queues {
		if queue.Status == Live && queue.Depth+int64(len(b.entries))+capMargin > queue.MaxMessages {
			nearlyFull = append(nearlyFull, id)
		}
	}
	if len(nearlyFull) == 0 {
		return b.insert(ctx, queries)
	}
	return db.InTransaction(ctx, pool, func(queries *db.Queries) error {
		if err := queries.LockBusQueues(ctx, nearlyFull); err != nil {
			return err
		}
		if err := b.route(ctx, queries); err != nil {
			return err
		}
		return b.insert(ctx, queries)
	})
}

func (b *batch) route(ctx context.Context, queries *db.Queries) error {
	var pairs db.RouteBusMessagesParams
	var distinct []*route
	byPair := map[[2]string]*route{}
	b.routes, b.queues = make([]*route, len(b.entries)), map[int32]*target{}
	for i, entry := range b.entries {
		pair := [2]string{entry.Topic, entry.Sender}
		if byPair[pair] == nil {
			byPair[pair] = &route{}
			distinct = append(distinct, byPair[pair])
			pairs.Topics, pairs.Senders = append(pairs.Topics, entry.Topic), append(pairs.Senders, entry.Sender)
		}
		b.routes[i] = byPair[pair]
	}
	rows, err := queries.RouteBusMessages(ctx, pairs)
	for _, row := range rows {
		r := distinct[row.Pair]
		r.known, r.senderKnown, r.permitted = row.Declared || row.QueueID != 0, row.SenderKnown, row.Permitted
		r.declared = row.Declared
		if row.QueueID == 0 || row.ClientID != "" && row.ClientID == pairs.Senders[row.Pair] {
			continue
		}
		if b.queues[row.QueueID] == nil {
			b.queues[row.QueueID] = &target{RouteBusMessagesRow: row}
		}
		r.targets = append(r.targets, b.queues[row.QueueID])
	}
	return err
}

// refusal covers all queues, so that sending again cannot repeat a message in some.
func (r *route) refusal(p *Publication) error {
	switch {
	case !r.senderKnown:
		return unknownClient(p.Sender)
	case !r.known && !p.AnyTopic:
		return Refuse(Unknown, "the bus has no topic %q; declare it, or create a subscriber of it", p.Topic)
	case !r.known, p.Trusted, !r.declared && p.ByAdmin:
	case !r.declared:
		return Refuse(Forbidden, "the topic %q is not declared, and so is private; an administrator can declare it, and grant the right to publish", p.Topic)
	case !r.permitted:
		return lacksRight(p.Sender, Publish, p.Topic)
	}
	for _, queue := range r.targets {
		if queue.Status == Live && queue.full() {
			return Refuse(Full, "the queue of %s for the topic %q is full, at %d messages; send again later, or raise its maxMessages",
				queue.ownerAsToldTo(p), p.Topic, queue.MaxMessages)
		}
	}
	return nil
}

// ownerAsToldTo keeps the names of one namespace from another.
func (t *target) ownerAsToldTo(p *Publication) string {
	switch inNamespace := strings.Contains(t.SubscriberID, "/"); {
	case p.Confined, inNamespace && !p.ByAdmin:
		return "a reader (a fleet ADMIN can see which)"
	case t.ClientID == "":
		return fmt.Sprintf("the subscriber %q", t.SubscriberID)
	}
	return fmt.Sprintf("the client %q", t.ClientID)
}

// insert narrows sizes and places, which are bounded far below 2^31.
func (b *batch) insert(ctx context.Context, queries *db.Queries) error {
	var rows db.StoreBusMessagesParams
	var stored []*Outcome
	var missed []int32
	for i, entry := range b.entries {
		if entry.outcome.Err = b.routes[i].refusal(entry.Publication); entry.outcome.Err != nil {
			continue
		}
		for _, queue := range b.routes[i].targets {
			switch {
			case !queue.full():
				queue.added++
				entry.outcome.Copies++
				rows.CopyQueues, rows.CopyPlaces = append(rows.CopyQueues, queue.QueueID), append(rows.CopyPlaces, int32(len(stored)+1))
			case !queue.missed:
				queue.missed, missed = true, append(missed, queue.QueueID)
			}
		}
		if entry.outcome.Copies == 0 {
			continue
		}
		stored = append(stored, entry.outcome)
		rows.Priorities, rows.Sizes = append(rows.Priorities, entry.Priority), append(rows.Sizes, int32(entry.Size()))
		rows.Senders, rows.ContentTypes = append(rows.Senders, entry.Sender), append(rows.ContentTypes, []byte(entry.ContentType))
		rows.Keys, rows.Tags = append(rows.Keys, entry.Key), append(rows.Tags, packTags(entry.Tags))
		rows.Bodies, rows.Attachments = append(rows.Bodies, entry.Body), append(rows.Attachments, entry.Attachment)
	}
	if len(missed) > 0 {
		if err := queries.MarkBusQueuesMissed(ctx, missed); err != nil {
			return err
		}
	}
	if len(stored) == 0 {
		return nil
	}
	inserted, err := queries.StoreBusMessages(ctx, rows)
	for i, id := range inserted.Ids {
		stored[i].ID = newID(0, id, inserted.PublishedAt)
	}
	return err
}

// consumedQueues are those that got copies which a worker may be waiting for.
func (b *batch) consumedQueues() (ids []int32) {
	for id, queue := range b.queues {
		if queue.added > 0 && (queue.SubscriberID != "" || queue.Callback != "") {
			ids = append(ids, id)
		}
	}
	return ids
}
