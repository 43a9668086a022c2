package mqtt

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/drivers"
)

func TestWithdrawTakesTheBrokersWholeBacklogFromAReaderThatStandsStill(t *testing.T) {
	t.Parallel()
	const count = 50
	s := onOwnMosquitto(t, harness(Factory3), "max_inflight_messages 2")
	s.SubscribeTopic["cleanSession"] = true
	r := s.Subscribe()
	s.Send(0, count)
	withdrawn := make(chan error, 1)
	go func() { withdrawn <- r.Consumer.(drivers.Withdrawer).Withdraw(t.Context()) }()
	unfinished := r.Expect(0, 2)
	select {
	case err := <-withdrawn:
		require.Fail(t, "Withdraw gave up the broker's backlog", err)
	case <-time.After(6 * time.Second):
	}
	r.Ack(unfinished)
	for i := 2; i < count; i++ {
		r.Ack(r.Expect(i, i+1))
	}
	require.NoError(t, <-withdrawn)
}
