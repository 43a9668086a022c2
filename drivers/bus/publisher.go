package bus

import (
	"context"
	"fmt"
	"sync"

	"subfleet/bus"
	"subfleet/drivers"
)

// target has no settings, since the bus is in subfleet's own database.
type target struct{}

type publisher struct {
	shared  *sharedPublisher
	release func()
	allows  func(topic string) bool
}

// sharedPublisher serves all of a worker's handlers with one connection.
type sharedPublisher struct {
	*bus.Publisher
	stop    context.CancelFunc
	running sync.WaitGroup
}

var publishers drivers.Pool[*sharedPublisher]

// Connect implements drivers.Target.
func (*target) Connect(ctx context.Context, env drivers.Env) (drivers.Publisher, error) {
	key := drivers.Connection{}.PoolKey(fmt.Sprintf("%p", env.Database))
	shared, release, err := publishers.Acquire(ctx, key, func(ctx context.Context) (*sharedPublisher, error) {
		p := &sharedPublisher{Publisher: bus.NewPublisher(env.Database)}
		ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
		p.running.Go(func() { p.Run(ctx) })
		return p, nil
	})
	if err != nil {
		return nil, err
	}
	return &publisher{shared, release, env.AllowsBusTopic}, nil
}

func (*sharedPublisher) Broken() bool { return false }

func (p *sharedPublisher) Close() {
	p.stop()
	p.running.Wait()
}

// Publish leaves a full queue and an unknown topic to be tried again.
func (p *publisher) Publish(ctx context.Context, messages []drivers.Outgoing, errs []error) {
	publications, places := make([]bus.Publication, 0, len(messages)), make([]int, 0, len(messages))
	for i, m := range messages {
		if p.allows != nil && !p.allows(m.Topic) {
			errs[i] = fmt.Errorf("%w: the topic %q is not in the namespace's allow.busTopics", drivers.ErrRefused, m.Topic)
			continue
		}
		places = append(places, i)
		publications = append(publications, bus.Publication{Trusted: true, Confined: p.allows != nil, Message: bus.Message{
			Topic: m.Topic, Key: m.Key, Body: m.Body, ContentType: m.ContentType, Tags: m.Headers,
		}})
	}
	if len(publications) == 0 {
		return
	}
	for published, outcome := range p.shared.Publish(ctx, publications...) {
		i := places[published]
		errs[i] = outcome.Err
		if reason := bus.ReasonOf(outcome.Err); reason == bus.Invalid || reason == bus.TooLarge {
			errs[i] = fmt.Errorf("%w: %w", drivers.ErrRefused, outcome.Err)
		}
	}
}

// KeepsOrder implements drivers.OrderKeeper. A call's messages share one transaction.
func (*publisher) KeepsOrder() bool { return true }

func (p *publisher) Close() error {
	p.release()
	return nil
}
