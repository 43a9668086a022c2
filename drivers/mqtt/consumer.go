package mqtt

import (
	"context"
	"errors"
	"slices"

	"subfleet/drivers"
)

// consumer reads the replica's session, and any that it has adopted. The index
// of a session is the partition of its messages.
type consumer struct {
	*drivers.Inbox
	sessions []*session
	// adoptsFrom is the number of replicas for which it has adopted the sessions
	// of removed ones. It is 0 for a consumer that adopts none.
	adoptsFrom int
}

// Rescale implements drivers.Rescaler. Sessions are adopted, and given up to their
// replicas again, only between connections, so that none changes hands in mid-message.
func (c *consumer) Rescale(ctx context.Context, replicas int) error {
	if c.adoptsFrom == 0 {
		return nil
	}
	if replicas < c.adoptsFrom || len(c.sessions) > 1 {
		return drivers.ErrResubscribe
	}
	if err := c.sessions[0].sub.enlist(ctx, replicas); err != nil {
		return err
	}
	c.adoptsFrom = replicas
	return nil
}

// open starts reading from link, and changes the filters of its session. known is
// the session's note, and empty for a session that has none.
func (c *consumer) open(ctx context.Context, sub *subscriber, link *link, known note, change filterChange) error {
	s := newSession(sub, link, c.Inbox, int32(len(c.sessions)), known, change)
	c.sessions = append(c.sessions, s)
	defer context.AfterFunc(ctx, link.cut)()
	err := s.start()
	if ctx.Err() != nil {
		return drivers.Errorf(codeSubscribe, "subscribing at %s: %w", link.address, ctx.Err())
	}
	return err
}

// SettlesAhead is false because MQTT demands acknowledgements in the order of arrival.
func (c *consumer) SettlesAhead() bool { return false }

// Settle does not wait for the broker: a whole window of acknowledgements fits
// into the socket's buffer.
func (c *consumer) Settle(_ context.Context, acks drivers.Acks) error {
	for _, s := range c.sessions {
		for _, receipt := range slices.Backward(acks.Prefix) {
			if receipt.Partition != s.partition {
				continue
			}
			if err := s.settle(receipt.Offset); err != nil {
				return err
			}
			break
		}
	}
	return nil
}

func (c *consumer) Close(ctx context.Context, _ drivers.Departure) error {
	c.Fail(drivers.ErrClosed)
	var failures []error
	for _, s := range c.sessions {
		if s.isBroken() {
			// Receive has told of it.
			s.close()
		} else if err := s.leave(ctx, s.reading.Wait); err != nil {
			failures = append(failures, err)
		} else {
			s.handOver(ctx)
		}
		s.reading.Wait()
	}
	return errors.Join(failures...)
}

// abandon frees a consumer that has settled nothing.
func (c *consumer) abandon() {
	c.Fail(drivers.ErrClosed)
	for _, s := range c.sessions {
		s.close()
		s.reading.Wait()
	}
}
