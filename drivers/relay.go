package drivers

import "context"

// Relayer is a Config that can lose messages in a restart, and whose subscription can change to a
// new connection without a break: the new one subscribes before the old one ends.
type Relayer interface {
	// Legs gives the subscriptions that take over, each from the one before. The last stays.
	Legs(sub Subscription) []Leg
}

// Leg is Config.Subscribe for a replica that has another subscription open. Its
// Consumer is a Runner.
type Leg func(ctx context.Context, sub Subscription) (Consumer, error)

// Runner is the Consumer of a Relayer.
type Runner interface {
	Consumer
	Withdrawer
	Holder
	// Shares means that a second subscription would get a part of its messages, and not copies.
	Shares() bool
}

// Backlogger is a Runner whose broker can queue messages for it, which Held does not count.
type Backlogger interface {
	// AwaitNoBacklog returns after a moment at which the broker had none.
	AwaitNoBacklog(ctx context.Context) error
}

// Successor is a Runner whose broker has one queue for it and the former Runner.
// It reads nothing until it takes over.
type Successor interface {
	// TakeOver calls closeFormer once, at the moment that keeps the queue and its
	// order. From then on the Successor is in use, and Receive tells of any failure.
	TakeOver(ctx context.Context, former Runner, closeFormer func())
}
