package sqlhandler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
)

func TestACallThatIsCutOffEndsAtTheServerAndWritesNothing(t *testing.T) {
	d := newDatabase(t, "CREATE TABLE t (n int)")
	handler := d.open("INSERT INTO t SELECT $1::int FROM pg_sleep($1::int)", "json")
	awaitSleepers := func(count string) {
		require.Eventually(t, func() bool {
			return d.Text("SELECT count(*)::text FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'") == count
		}, handlertest.Patience, 20*time.Millisecond, "waiting for %s sleeping statements", count)
	}
	call := handlertest.Bodies("0", "600")
	call.Cutoff, call.Deadline = new(handlers.Cutoff), time.Now().Add(time.Hour)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		handler.Handle(t.Context(), call)
	}()
	awaitSleepers("1")
	require.True(t, call.Cutoff.Cut())
	awaitSleepers("0")
	<-ended
	assert.Equal(t, outcomes{handlers.Interrupted, handlers.Interrupted}, handlertest.Outcomes(*call))
	assert.Equal(t, "0", d.Text("SELECT count(*)::text FROM t"))

	assert.Equal(t, outcomes{handlers.Done}, handle(t, handler, "0"))
	assert.Equal(t, "(0)", d.Rows("t"))
}
