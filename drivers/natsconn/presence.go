package natsconn

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"subfleet/drivers"
)

// presenceSubject lies among the inboxes, where every user may subscribe.
func (c *Conn) presenceSubject(name string) string { return c.Opts.InboxPrefix + ".subfleet." + name }

// Announce makes Present true for the name, until it is unsubscribed or the
// connection ends. One goroutine answers for all the names of a connection.
func (c *Conn) Announce(name string) (*nats.Subscription, error) {
	c.answering.Do(func() {
		c.questions = make(chan *nats.Msg, 1024)
		go c.answer()
	})
	return c.ChanSubscribe(c.presenceSubject(name), c.questions)
}

func (c *Conn) answer() {
	defer drivers.Recover(c.log, c.abort)
	for {
		select {
		case question := <-c.questions:
			// Whoever asked takes a lost answer for absence.
			_ = question.Respond(nil)
		case <-c.ended:
			return
		}
	}
}

// Present reports whether a live client has announced the name. The server says
// at once if there is none.
func (c *Conn) Present(ctx context.Context, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, err := c.RequestWithContext(ctx, c.presenceSubject(name), nil)
	return err == nil
}
