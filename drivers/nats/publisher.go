package nats

import (
	"cmp"
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
)

// Target is the brokerConnection of the publish handler.
type Target struct {
	natsconn.Settings
}

// Connect implements drivers.Target.
func (t *Target) Connect(ctx context.Context, env drivers.Env) (drivers.Publisher, error) {
	conn, err := t.Dial(ctx, env)
	if err != nil {
		return nil, err
	}
	return publisher{conn}, nil
}

type publisher struct{ conn *natsconn.Conn }

// Publish can confirm only that the server has read the messages.
func (p publisher) Publish(ctx context.Context, messages []drivers.Outgoing, errs []error) {
	for i := range messages {
		msg, err := natsconn.ToMsg(&messages[i].Message)
		if errs[i] = err; err == nil {
			errs[i] = natsconn.PublishError(p.conn.PublishMsg(msg))
		}
	}
	err := p.conn.Sync(ctx)
	// Only the last refusal is kept, so it casts doubt on every message.
	if last := p.conn.LastError(); errors.Is(last, nats.ErrPermissionViolation) {
		err = last
	}
	for i := range errs {
		errs[i] = cmp.Or(errs[i], natsconn.PublishError(err))
	}
}

// KeepsOrder implements drivers.OrderKeeper. The server turns away only a whole
// subject, or the connection.
func (publisher) KeepsOrder() bool { return true }

func (p publisher) Close() error {
	p.conn.Close()
	return nil
}
