package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
)

func TestOnlyARecordThatIsDeliveredIsFoundWaitingOrPassed(t *testing.T) {
	s := newScene(t, 1)
	s.transact(0, 1)(kgo.TryCommit)
	s.transact(100, 102)(kgo.TryAbort)
	finish := s.transact(1, 2)
	w := s.Worker()
	// The offsets hold a record, a marker, two aborted records, a marker and an uncommitted record.
	expect := func(want map[string]drivers.Standing) {
		for offset, standing := range want {
			assert.Equal(t, standing, w.Find(s.Name+"/0/"+offset), "offset %q", offset)
		}
	}
	// A transaction's end is answered before its marker is written.
	s.Eventually(func(t *assert.CollectT) { assert.Equal(t, drivers.Unacknowledged, w.Find(s.Name+"/0/0")) })
	expect(map[string]drivers.Standing{"1": drivers.Absent, "2": drivers.Absent, "5": drivers.Untold, "6": drivers.Absent})
	finish(kgo.TryCommit)
	r := w.Subscribe()
	r.Ack(r.Expect(0, 2))
	s.Eventually(func(t *assert.CollectT) { assert.Greater(t, s.commits(t)[0], int64(5)) })
	// A dead letter would be missed under another spelling of its id, and then called finished.
	expect(map[string]drivers.Standing{"0": drivers.Passed, "1": drivers.Untold, "2": drivers.Untold, "00": drivers.Absent, "0 ": drivers.Absent})
}
