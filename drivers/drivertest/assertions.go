package drivertest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/message"
)

// RequireRetried checks for an error that the worker retries, its code, and part of its text.
func RequireRetried(t *testing.T, err error, code int, text string) {
	t.Helper()
	require.ErrorContains(t, err, text)
	got, fatal := drivers.Classify(err)
	assert.Equal(t, code, got, "%v", err)
	assert.False(t, fatal, "%v", err)
}

// RequireFatal checks for an error that stops the subscriber, and part of its text.
func RequireFatal(t *testing.T, err error, text string) {
	t.Helper()
	require.ErrorContains(t, err, text)
	_, fatal := drivers.Classify(err)
	assert.True(t, fatal, "%v", err)
}

// HeaderValues returns the values of a message's headers by name.
func HeaderValues(msg message.Message) map[string][]string {
	values := map[string][]string{}
	for _, header := range msg.Headers {
		values[header.Name] = append(values[header.Name], string(header.Value))
	}
	return values
}

// Lost adds up the counts of the gaps that the driver has reported.
func (w *Worker) Lost() (count int64) {
	for _, gap := range w.Gaps() {
		count += gap.Count
	}
	return count
}
