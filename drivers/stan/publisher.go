package stan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"subfleet/drivers"
	"subfleet/message"
)

type publisher struct{ *session }

// Connect implements drivers.Target.
func (c *connection) Connect(ctx context.Context, env drivers.Env) (drivers.Publisher, error) {
	s, err := c.open(ctx, env, temporaryClientID(), func(error) {})
	if err != nil {
		return nil, err
	}
	return publisher{s}, nil
}

// Publish implements drivers.Publisher. Only a message's body has a place.
func (p publisher) Publish(ctx context.Context, messages []drivers.Outgoing, errs []error) {
	confirmations := make([]chan error, len(messages))
	for i := range confirmations {
		// The library can report a failure both ways: returned, and to the callback.
		confirmations[i] = make(chan error, 2)
	}
	messages = slices.Clone(messages)
	p.calls.Go(func() {
		for i := range messages {
			if err := p.send(ctx, &messages[i].Message, confirmations[i]); err != nil {
				confirmations[i] <- err
			}
		}
	})
	for i, confirmation := range confirmations {
		select {
		case errs[i] = <-confirmation:
		case <-ctx.Done():
			errs[i] = ctx.Err()
		}
		if errs[i] != nil && !errors.Is(errs[i], drivers.ErrRefused) {
			errs[i] = drivers.Errorf(codeLost, "publishing to channel %s: %w", messages[i].Topic, errs[i])
		}
	}
}

func (p publisher) send(ctx context.Context, msg *message.Message, confirmation chan<- error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := checkChannel(msg.Topic); err != nil {
		return fmt.Errorf("%w: %w", drivers.ErrRefused, err)
	}
	_, err := p.stream.PublishAsync(msg.Topic, msg.Body, func(_ string, err error) { confirmation <- err })
	if errors.Is(err, nats.ErrMaxPayload) {
		return fmt.Errorf("%w: %d bytes and their envelope exceed the server's max_payload of %d", drivers.ErrRefused, len(msg.Body), p.nats.MaxPayload())
	}
	return err
}

// Close implements drivers.Publisher.
func (p publisher) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	return p.close(ctx)
}
