package drivers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"subfleet/message"
)

// Peeker is a Config whose messages can be looked at.
type Peeker interface {
	// Peek adds messages to peek, in the broker's order, just as a Consumer would
	// return them. It moves no position, leaves nothing at the broker and disturbs
	// no consumer. Where messages are kept it does not wait for new ones.
	// sub.Events is nil, and sub.Notes is only read.
	Peek(ctx context.Context, sub Subscription, peek *Peek) error
}

var (
	// ErrCannotPeek is wrapped where looking would disturb a consumer.
	ErrCannotPeek = errors.New("these messages cannot be peeked at")
	// ErrBadPosition is wrapped where Peek.From is not a position that the broker has.
	ErrBadPosition = errors.New("no such position")
)

// BadPosition returns an error that wraps ErrBadPosition.
func BadPosition(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrBadPosition, fmt.Errorf(format, args...))
}

// Peek is one look at a broker: what is asked for, and what was found.
type Peek struct {
	// From is empty for the messages that the subscriber would get next. Latest
	// means the newest messages, and not those still to come.
	From Position
	// Limit and MaxBytes bound Messages. The first message is taken whatever its size.
	Limit, MaxBytes int
	// Wait is how long to listen where the broker keeps nothing.
	Wait time.Duration

	Messages []message.Message
	// Live means that Messages were heard as they were published.
	Live bool
	// Note is for the user.
	Note string

	bytes int
	full  bool
}

// Add takes a message if there is room for it, and reports whether more are wanted.
func (p *Peek) Add(msg message.Message) (more bool) {
	if p.full {
		return false
	}
	if p.bytes += msg.Size(); p.bytes > p.MaxBytes && len(p.Messages) > 0 {
		p.full = true
		p.Remark("the next message would pass the limit on a peek's bytes")
		return false
	}
	p.Messages = append(p.Messages, msg)
	p.full = len(p.Messages) >= p.Limit
	return !p.full
}

// Remark adds to Note.
func (p *Peek) Remark(format string, args ...any) {
	p.Note = strings.TrimPrefix(p.Note+"; "+fmt.Sprintf(format, args...), "; ")
}

// CheckLive refuses a position in the past, where only new messages can be heard.
func (p *Peek) CheckLive(why string) error {
	if p.From != "" && p.From != Latest {
		return fmt.Errorf("%w from a position: %s; leave the position out to listen for new ones", ErrCannotPeek, why)
	}
	return nil
}

// Listen adds what receive returns until the peek is full or Wait has passed.
func (p *Peek) Listen(ctx context.Context, receive func(context.Context) ([]message.Message, error)) error {
	p.Live = true
	listening, cancel := context.WithTimeout(ctx, p.Wait)
	defer cancel()
	for listening.Err() == nil {
		heard, err := receive(listening)
		for _, msg := range heard {
			if !p.Add(msg) {
				return nil
			}
		}
		if err != nil && listening.Err() == nil {
			return err
		}
	}
	return ctx.Err()
}
