package bus_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
)

func TestAMessageIsFoundOnlyWhileItIsInTheSubscribersQueue(t *testing.T) {
	t.Parallel()
	s := harness(t).Scene(t, drivertest.Plain)
	w, other := s.Worker(), s.Worker()
	other.Subscription.Subscriber = "other"
	r := w.Subscribe()
	other.Subscribe()
	s.Send(0, 2)
	held := r.Expect(0, 2)
	r.Ack(held[:1])

	assert.Equal(t, drivers.Untold, w.Find(held[0].ID))
	assert.Equal(t, drivers.Unacknowledged, other.Find(held[0].ID))
	assert.Equal(t, drivers.Unacknowledged, w.Find(held[1].ID))
	assert.Equal(t, drivers.Absent, w.Find("nonsense"))
}
