package drivers

import (
	"context"
	"errors"
)

// ErrResubscribe is a Rescaler's answer when only a new subscription will do.
var ErrResubscribe = errors.New("the new number of replicas needs a new subscription")

// Rescaler is a Consumer that depends on the number of replicas.
type Rescaler interface {
	// Rescale tells of a new number: before added replicas subscribe, and after
	// removed ones have closed or died. It is called at the same time as Receive
	// and Settle, never after Close. After any error the worker finishes what it
	// holds, closes the Consumer as Moving, and subscribes with the new number.
	Rescale(ctx context.Context, replicas int) error
}

// Withdrawer is a Consumer whose broker takes no message back. A replica that is
// removed withdraws first, so that its share goes to the others and is not lost.
type Withdrawer interface {
	// Withdraw has the broker send no more, and returns once Receive has
	// returned all that came before.
	Withdraw(ctx context.Context) error
}
