package spec_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/spec"
)

func TestASeekToAFutureTimeIsRefused(t *testing.T) {
	from := func(now time.Duration) string { return time.Now().Add(now).Format(time.RFC3339) }
	for _, factory := range []string{"redis-streams", "kafka", "jetstream", "stan"} {
		config := json.RawMessage(`{"factory": {"id": "` + factory + `"}}`)
		assert.ErrorContains(t, spec.CheckPosition(config, from(time.Hour), nil), "lies in the future", factory)
		assert.NoError(t, spec.CheckPosition(config, from(time.Second), nil), "clocks differ a little")
	}
}
