package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/worker/delivery"
)

func TestAGapIsRecordedBeforeItsMinuteEnds(t *testing.T) {
	minute := time.Unix(60, 0)
	var s samples
	write := func(counters delivery.Counters) { s.last, s.minute = &sample{counters: counters}, minute }

	write(delivery.Counters{Delivered: 5})
	assert.False(t, s.due(minute))
	assert.True(t, s.due(minute.Add(time.Minute)))

	write(delivery.Counters{Delivered: 5, Gaps: 1})
	assert.True(t, s.due(minute))
	s.recorded()
	write(delivery.Counters{Delivered: 9, Gaps: 1})
	assert.False(t, s.due(minute))
}
