package wait_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/internal/wait"
)

func TestSleepEndsWithThePauseOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		assert.True(t, wait.Sleep(ctx, 2*time.Second))
		assert.Equal(t, 2*time.Second, time.Since(began))
		assert.False(t, wait.Sleep(ctx, 2*time.Second))
		assert.Equal(t, 3*time.Second, time.Since(began))
	})
}

func TestUnseenSignalsMerge(t *testing.T) {
	signal := wait.NewSignal()
	assert.Empty(t, signal)
	signal.Send()
	signal.Send()
	assert.Len(t, signal, 1)
}
