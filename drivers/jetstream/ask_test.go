package jetstream

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQuestionIsRepeatedThroughAnElection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int32
		began := time.Now()
		answer, err := askCluster(t.Context(), slog.Default(), func(ctx context.Context) (int32, error) {
			switch number := asked.Add(1); number {
			case 2:
				return 0, &jetstream.APIError{Code: 503, ErrorCode: 10008}
			case 3:
				time.Sleep(askAgainAfter * 3 / 2)
				return number, nil
			}
			<-ctx.Done()
			return 0, ctx.Err()
		})
		require.NoError(t, err)
		assert.EqualValues(t, 3, answer, "a slow answer counts, though the question was asked again")
		assert.Less(t, time.Since(began), 4*askAgainAfter)

		_, err = askCluster(t.Context(), slog.Default(), func(context.Context) (int, error) { return 0, jetstream.ErrStreamNotFound })
		assert.Equal(t, jetstream.ErrStreamNotFound, err)
	})
}
