package drivers

import "context"

// Relayer is a Config that keeps nothing, and whose subscription can change to a
// new connection without a break: the new one subscribes before the old one ends.
type Relayer interface {
	// Legs gives the subscriptions that take over, each from the one before. The last stays.
	Legs() []Leg
}

// Leg is Config.Subscribe for a replica that has another subscription open. Its
// Consumer is a Runner.
type Leg func(ctx context.Context, sub Subscription) (Consumer, error)

// Runner is the Consumer of a Relayer.
type Runner interface {
	Consumer
	Withdrawer
	// Held is what has come, and Receive has not returned yet.
	Held() (messages, bytes int)
	// Shares means that a second subscription would get a part of its messages, and not copies.
	Shares() bool
}
