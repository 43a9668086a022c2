package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

const (
	// A batch takes no further request once it has reached one of these.
	batchMessages, batchBytes = 500, 8 << 20
	// storeTimeout must stay well below the two minutes for which a dropped
	// queue is kept.
	storeTimeout = 30 * time.Second
)

// ErrClosed is for what is published after Run has ended.
var ErrClosed = errors.New("the bus's publisher has stopped")

// Publication is a message, and the rules that it is published by.
type Publication struct {
	Message
	// Trusted needs no right.
	Trusted bool
	// ByAdmin needs no right on a topic that is not declared, where none can be granted.
	ByAdmin bool
	// Confined comes from a namespace, which must not learn who else reads the topic.
	Confined bool
	// AnyTopic accepts a topic that is neither declared nor subscribed to.
	AnyTopic bool
}

// Outcome is how one publication fared.
type Outcome struct {
	// ID is zero if there are no copies, since nothing is stored then.
	ID     ID
	Copies int
	Err    error
}

// Publisher stores together whatever arrived while its last commit was under
// way. So it adds no wait when idle, and uses one connection under any load.
type Publisher struct {
	pool      *pgxpool.Pool
	requests  chan *request
	ended     chan struct{}
	announcer *announcer
}

type request struct {
	publications []Publication
	outcomes     []Outcome
	// abandoned is closed when the caller has given up, and done when the
	// outcomes are set.
	abandoned <-chan struct{}
	done      chan struct{}
}

// NewPublisher returns a Publisher that works while Run does.
func NewPublisher(pool *pgxpool.Pool) *Publisher {
	return &Publisher{pool: pool, requests: make(chan *request, batchMessages), ended: make(chan struct{}), announcer: newAnnouncer(pool)}
}

// Publish returns once the publications are committed, in order, or refused.
// After an error that is no Refusal, one may have been stored all the same.
func (p *Publisher) Publish(ctx context.Context, publications ...Publication) []Outcome {
	r := &request{publications: publications, outcomes: make([]Outcome, len(publications)), abandoned: ctx.Done(), done: make(chan struct{})}
	for i := range publications {
		r.outcomes[i].Err = publications[i].check()
	}
	for queue := p.requests; ; queue = nil {
		var err error
		select {
		case queue <- r:
			continue
		case <-r.done:
			return r.outcomes
		case <-ctx.Done():
			err = fmt.Errorf("waiting for the bus to commit: %w", ctx.Err())
		case <-p.ended:
			err = ErrClosed
		}
		return slices.Repeat([]Outcome{{Err: err}}, len(publications))
	}
}

func (p *Publication) check() error {
	if err := CheckTopicID(p.Topic); err != nil {
		return Refuse(Invalid, "the topic %s", err)
	}
	if p.Sender != "" && CheckClientID(p.Sender) != nil {
		return unknownClient(p.Sender)
	}
	if size := p.Size(); size > MaxMessageBytes {
		return Refuse(TooLarge, "the message has %d bytes; the limit is %s", size, setting.ByteSize(MaxMessageBytes))
	}
	return nil
}

// Run stores what is published until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	defer close(p.ended)
	var announcing sync.WaitGroup
	defer announcing.Wait()
	announcing.Go(func() { p.announcer.run(ctx) })
	for {
		select {
		case first := <-p.requests:
			p.commit(ctx, p.gather(first))
		case <-ctx.Done():
			return
		}
	}
}

func (p *Publisher) gather(next *request) (requests []*request) {
	for messages, bytes := 0, 0; ; next = <-p.requests {
		select {
		case <-next.abandoned:
		default:
			requests = append(requests, next)
			for i := range next.publications {
				messages, bytes = messages+1, bytes+next.publications[i].Size()
			}
		}
		if len(p.requests) == 0 || messages >= batchMessages || bytes >= batchBytes {
			return requests
		}
	}
}

func (p *Publisher) commit(ctx context.Context, requests []*request) {
	var b batch
	for _, r := range requests {
		for i := range r.publications {
			if r.outcomes[i].Err == nil {
				b.entries = append(b.entries, entry{&r.publications[i], &r.outcomes[i]})
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := p.store(ctx, &b); err != nil {
		for _, entry := range b.entries {
			*entry.outcome = Outcome{Err: fmt.Errorf("storing a message on the bus: %w", err)}
		}
	} else {
		p.announcer.add(b.consumedQueues())
	}
	for _, r := range requests {
		close(r.done)
	}
}

// store fails only its batch if it panics.
func (p *Publisher) store(ctx context.Context, b *batch) (err error) {
	defer drivers.Recover(slog.Default(), func(failure error) { err = failure })
	return b.store(ctx, p.pool)
}
