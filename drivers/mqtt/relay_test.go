package mqtt

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/drivers"
)

func TestWithdrawTakesTheBrokersWholeBacklogFromASlowReader(t *testing.T) {
	t.Parallel()
	const count = 50
	s := onOwnMosquitto(t, harness(Factory3), "max_inflight_messages 2")
	s.SubscribeTopic["cleanSession"] = true
	r := s.Subscribe()
	s.Send(0, count)
	withdrawn := make(chan error, 1)
	go func() { withdrawn <- r.Consumer.(drivers.Withdrawer).Withdraw(t.Context()) }()
	for i := range count {
		time.Sleep(unfinishedPatience / (count - 10))
		r.Ack(r.Expect(i, i+1))
	}
	require.NoError(t, <-withdrawn)
}
