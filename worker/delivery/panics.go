package delivery

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"

	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/message"
	"subfleet/message/expression"
)

// A bug that one message sets off must not end the worker: the message would
// go on to end each worker that took the subscriber over. Nothing in this file
// runs under the lock.

// logPanic is paced, since every message may set off the same bug.
func (e *Engine) logPanic(where string, cause any) {
	e.panicLog.Do(func() { e.Log.Error(where+" panicked", "panic", cause, "stack", string(debug.Stack())) })
}

// containHandlerPanic is deferred around a call. It fails all of the call, so
// that a batch is halved until the message at fault stands alone.
func (e *Engine) containHandlerPanic(c *caller) {
	cause := recover()
	if cause == nil {
		return
	}
	e.logPanic("the handler", cause)
	for i := range c.results {
		c.results[i] = handlers.Result{Outcome: handlers.Failed, Cause: "the handler panicked", Detail: fmt.Sprint(cause)}
	}
}

// prepareOrRefuse refuses a message on which a decoder or an expression panics.
func (f *Feed) prepareOrRefuse(ctx context.Context, msg *message.Message) (it *item, err error) {
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		f.engine.logPanic("a decoder or an expression", cause)
		f.input = expression.Input{}
		it = &item{Decoded: message.Decoded{Message: *msg}, size: itemOverhead + msg.Size(), keyHash: f.hashBrokerKey(msg)}
		it.ID = cmp.Or(it.ID, fmt.Sprint(f.idPrefix, f.unnamed))
		it.refuse("a decoder or an expression panicked", fmt.Errorf("%v", cause))
	}()
	return f.prepare(ctx, msg)
}

// receive turns a panic of the driver into the loss of its connection.
func (f *Feed) receive(ctx context.Context, consumer drivers.Consumer, into []message.Message) (n int, err error) {
	defer drivers.Recover(f.engine.Log, func(panicked error) { err = panicked })
	return consumer.Receive(ctx, into)
}
