package drivers_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"subfleet/drivers"
	"subfleet/message"
)

func TestPanicFailsTheConnectionAndLogsTheStack(t *testing.T) {
	var logged strings.Builder
	inbox := drivers.NewInbox(1, 1)
	go func() {
		defer drivers.Recover(slog.New(slog.NewTextHandler(&logged, nil)), inbox.Fail)
		panic("out of step")
	}()
	_, err := inbox.Receive(t.Context(), make([]message.Message, 1))
	if !errors.Is(err, drivers.ErrPanic) || !strings.Contains(err.Error(), "out of step") {
		t.Errorf("Receive returned %v, want the panic", err)
	}
	if !strings.Contains(logged.String(), "recover_test.go") {
		t.Errorf("the log does not say where the panic was: %s", &logged)
	}
}

func TestRecoverDoesNothingWithoutAPanic(t *testing.T) {
	defer drivers.Recover(slog.New(slog.DiscardHandler), func(err error) { t.Errorf("failed with %v", err) })
}
