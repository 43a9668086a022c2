package drivers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"subfleet/message"
)

// Peeker is a Config whose messages can be looked at.
type Peeker interface {
	// Peek adds messages to peek, in the broker's order, just as a Consumer would
	// return them. It moves no position, leaves nothing at the broker and disturbs
	// no consumer. Where messages are kept it does not wait for new ones.
	// sub comes from ForPeek.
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
	// Limit and MaxBytes bound Messages. One message is taken whatever its size.
	Limit, MaxBytes int
	// Wait is how long to listen where the broker keeps nothing.
	Wait time.Duration
	// Patience is how long to go on reading kept messages after the first.
	Patience time.Duration

	Messages []message.Message
	// Live means that Messages were heard as they were published.
	Live bool
	// Remarks are for the user.
	Remarks []string

	// places has an entry for each of Messages.
	places []place
	lanes  map[string]*lane
	bytes  int
	began  time.Time
}

// lane is a sequence whose order must show, such as a partition.
type lane struct {
	// reached is the latest time of its messages, which producers need not date in order.
	reached time.Time
	// closed means that one of its messages was left out, so that another would leave a hole.
	closed bool
}

type place struct {
	lane *lane
	time time.Time
}

// Add takes the next message of a broker that has one sequence, and reports whether more are wanted.
func (p *Peek) Add(msg message.Message) (more bool) { return p.Merge("", msg) }

// Merge takes the next message of one of several lanes, which it interleaves by time,
// and reports whether more of that lane are wanted. When there are too many it keeps
// the oldest, or the newest if From is Latest.
func (p *Peek) Merge(name string, msg message.Message) (more bool) {
	if p.lanes == nil {
		p.lanes, p.began = map[string]*lane{}, time.Now()
	}
	l := cmp.Or(p.lanes[name], &lane{})
	if p.lanes[name] = l; l.closed {
		return false
	}
	if msg.Time.After(l.reached) {
		l.reached = msg.Time
	}
	at := sort.Search(len(p.places), func(i int) bool { return p.places[i].time.After(l.reached) })
	p.Messages, p.places = slices.Insert(p.Messages, at, msg), slices.Insert(p.places, at, place{l, l.reached})
	p.bytes += msg.Size()

	keepsNewest := p.From == Latest && !p.Live
	for len(p.Messages) > p.Limit || p.bytes > p.MaxBytes && len(p.Messages) > 1 {
		if len(p.Messages) <= p.Limit {
			p.Remark("more messages would pass the limit on a peek's bytes")
		}
		drop := 0
		if !keepsNewest {
			drop = len(p.Messages) - 1
			p.places[drop].lane.closed = true
		}
		p.bytes -= p.Messages[drop].Size()
		p.Messages, p.places = slices.Delete(p.Messages, drop, drop+1), slices.Delete(p.places, drop, drop+1)
	}
	if !keepsNewest && len(p.Messages) == p.Limit && at == p.Limit-1 {
		l.closed = true
	}
	return !l.closed && !p.OutOfTime()
}

// OutOfTime reports whether the user should now get what has been found.
func (p *Peek) OutOfTime() bool {
	if p.Live || len(p.Messages) == 0 || time.Since(p.began) < p.Patience {
		return false
	}
	p.Remark("the broker was slow, so not all messages were read")
	return true
}

// Remark adds to Remarks, once.
func (p *Peek) Remark(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.Remarks, text) {
		p.Remarks = append(p.Remarks, text)
	}
}

// CheckLive refuses a position in the past, where only new messages can be heard.
func (p *Peek) CheckLive(why string) error {
	if p.From != "" && p.From != Latest {
		return fmt.Errorf("%w from a position, since %s; leave the position out to listen for new ones", ErrCannotPeek, why)
	}
	return nil
}

// Listen adds what a Consumer's Receive returns, until the peek is full or Wait has passed.
func (p *Peek) Listen(ctx context.Context, receive func(context.Context, []message.Message) (int, error)) error {
	p.Live = true
	listening, cancel := context.WithTimeout(ctx, p.Wait)
	defer cancel()
	for heard := make([]message.Message, 1); ; {
		switch _, err := receive(listening, heard); {
		case err != nil && listening.Err() != nil:
			return ctx.Err()
		case err != nil || !p.Add(heard[0]):
			return err
		}
	}
}

// ForPeek returns the subscription with events that go nowhere and notes that keep no
// change, so that a peek can use its driver's code for consuming.
func (s Subscription) ForPeek() Subscription {
	s.Events, s.Notes = noEvents{}, readOnlyNotes{s.Notes}
	return s
}

type noEvents struct{}

func (noEvents) Assign(int32, string) {}
func (noEvents) Revoke([]int32, bool) {}
func (noEvents) Gap(int64, string)    {}

type readOnlyNotes struct{ Notes }

func (readOnlyNotes) Save(context.Context, string, any) error { return nil }
func (readOnlyNotes) Erase(context.Context, string) error     { return nil }

func (n readOnlyNotes) Extend(ctx context.Context, name string, entries map[string]string) (map[string]string, error) {
	whole := map[string]string{}
	maps.Copy(whole, entries)
	_, err := n.Load(ctx, name, &whole)
	return whole, err
}
