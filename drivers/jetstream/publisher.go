package jetstream

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/nats-io/nats.go/jetstream"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
)

// Connect implements drivers.Target.
func (c *Connection) Connect(ctx context.Context, env drivers.Env) (drivers.Publisher, error) {
	conn, err := c.Dial(ctx, env)
	if err != nil {
		return nil, err
	}
	// The callers bound what is pending, as each waits for its own messages.
	js, err := c.api(conn, jetstream.WithPublishAsyncMaxPending(math.MaxInt32))
	if err != nil {
		conn.Close()
		return nil, &drivers.Error{Code: codeContext, Err: err}
	}
	p := &publisher{conn: conn, js: js}
	p.alive, p.end = context.WithCancelCause(context.Background())
	conn.Watch(p)
	return p, nil
}

type publisher struct {
	conn *natsconn.Conn
	js   jetstream.JetStream
	// alive ends when confirmations can no longer be expected.
	alive context.Context
	end   context.CancelCauseFunc
}

func (p *publisher) Lost(err error)    { p.end(err) }
func (p *publisher) Trouble(err error) { p.end(err) }

func (p *publisher) Publish(ctx context.Context, messages []drivers.Outgoing, errs []error) {
	futures := make([]jetstream.PubAckFuture, len(messages))
	for i := range messages {
		msg, err := natsconn.ToMsg(&messages[i].Message)
		if errs[i] = err; err == nil {
			// The library's own retry would put a message behind later ones.
			futures[i], err = p.js.PublishMsgAsync(msg, jetstream.WithRetryAttempts(0))
			errs[i] = natsconn.PublishError(err)
		}
	}
	for i, future := range futures {
		if errs[i] != nil {
			continue
		}
		select {
		case <-future.Ok():
		case err := <-future.Err():
			errs[i] = storeError(messages[i].Topic, err)
		case <-p.alive.Done():
			errs[i] = context.Cause(p.alive)
		case <-ctx.Done():
			errs[i] = fmt.Errorf("waiting for the server to confirm: %w", ctx.Err())
		}
	}
}

func storeError(subject string, err error) error {
	const messageTooLarge, headersTooLarge = 10054, 10097
	if reply, ok := errors.AsType[*jetstream.APIError](err); ok && (reply.ErrorCode == messageTooLarge || reply.ErrorCode == headersTooLarge) {
		return fmt.Errorf("%w: %w", drivers.ErrRefused, err)
	}
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		return fmt.Errorf("no stream takes the subject %q", subject)
	}
	return fmt.Errorf("publishing to %q: %w", subject, err)
}

func (p *publisher) Close() error {
	p.conn.Close()
	p.js.CleanupPublisher()
	return nil
}
