package worker

import (
	"errors"

	"subfleet/api/wire"
	"subfleet/drivers"
)

// codedError is a failure of something other than the broker.
type codedError struct {
	error
	code wire.ReasonCode
}

func (e codedError) Unwrap() error { return e.error }

// because gives err the reason code that the state shows for it.
func because(code wire.ReasonCode, err error) error {
	if err == nil {
		return nil
	}
	return codedError{err, code}
}

// fatalIf marks err as one that stops the subscriber, if the condition holds.
func fatalIf(condition bool, err error) error {
	if err == nil || !condition {
		return err
	}
	code, _ := drivers.Classify(err)
	return &drivers.Error{Code: code, Fatal: true, Err: err}
}

// failureReport describes err, whose text without secrets is message.
func failureReport(phase string, err error, message string) report {
	state := report{Phase: phase, Reason: message, ReasonCode: wire.ReasonBrokerError, InternalCode: internalOnError, ErrorMessage: message}
	state.ErrorCode, _ = drivers.Classify(err)
	if coded, ok := errors.AsType[codedError](err); ok {
		state.ReasonCode = coded.code
	}
	if errors.Is(err, drivers.ErrOtherFleet) {
		state.ReasonCode = wire.ReasonOtherFleet
	}
	return state
}
