package spec

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/internal/setting"
)

func TestARetryScheduleIsChecked(t *testing.T) {
	for retry, want := range map[string]string{
		`{"schedule": ["5s", "10h"], "onExhausted": "block"}`: "",
		`{"schedule": ["5s", "0s"]}`:                          "retry.schedule[1]",
		`{"schedule": ["721h"]}`:                              "retry.schedule[0]",
		`{"schedule": ["5s"], "maxAttempts": 3}`:              "retry.maxAttempts",
	} {
		var delivery Delivery
		var given object
		document := []byte(`{"retry": ` + retry + `}`)
		require.NoError(t, setting.Decode(document, &delivery))
		require.NoError(t, json.Unmarshal(document, &given))
		var paths string
		for _, problem := range delivery.check(given) {
			paths += problem.Path
		}
		assert.Equal(t, want, paths, retry)
	}
}

func TestTheLaterWayOfGivingPausesWins(t *testing.T) {
	retrying := func(retry object) fragment {
		return fragment{values: object{"delivery": object{"retry": retry}}}
	}
	backoff := retrying(object{"backoff": "1s", "maxAttempts": "3", "onExhausted": "block"})
	schedule := retrying(object{"schedule": []any{"5s"}})
	assert.Equal(t, object{"schedule": []any{"5s"}, "onExhausted": "block"}, objectAt(merge(backoff, schedule).values, "delivery.retry"))
	assert.Equal(t, backoff.values, merge(schedule, backoff).values)
}
