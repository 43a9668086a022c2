package cli

import (
	"fmt"
	"net/http"
	"strings"

	"subfleet/api/wire"
	"subfleet/internal/setting"
)

// Exit codes, besides 0 and kong's 80 for a wrong command line.
const (
	exitFailed      = 1
	exitDifferent   = 2
	exitDenied      = 3
	exitNotFound    = 4
	exitInvalid     = 5
	exitConflict    = 6
	exitUnavailable = 7
)

// exitError is a failure with its own exit code. Its text is safe to print.
type exitError struct {
	code int
	text string
}

func failf(code int, format string, args ...any) *exitError {
	return &exitError{code: code, text: printable(fmt.Sprintf(format, args...))}
}

func (e *exitError) Error() string { return e.text }

// ExitCode implements kong.ExitCoder.
func (e *exitError) ExitCode() int { return e.code }

func refusal(answer wire.Error) error {
	failure := failf(exitCodeOf(answer.Status), "%s", answer.Message)
	if answer.Status == http.StatusUnauthorized {
		failure.text += "; set SUBFLEET_TOKEN or --token"
	}
	if len(answer.Problems) > 1 {
		lines := []string{fmt.Sprintf("%d problems:", len(answer.Problems))}
		for _, problem := range answer.Problems {
			lines = append(lines, printable(setting.Problems{problem}.Error()))
		}
		failure.text = strings.Join(lines, "\n")
	}
	return failure
}

func exitCodeOf(status int) int {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return exitDenied
	case http.StatusNotFound:
		return exitNotFound
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		return exitInvalid
	case http.StatusMethodNotAllowed, http.StatusConflict, http.StatusPreconditionFailed:
		return exitConflict
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return exitUnavailable
	}
	return exitFailed
}
