package httphandler_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/internal/setting"
	"subfleet/spec"
)

func load(http, delivery string) (*spec.Plan, error) {
	return spec.Load(fmt.Appendf(nil, `{"factory": {"id": "nats"}, "brokerConfig": {"subscribeTopic": {"subjects": ["in"]}},
		"handler": {"http": {"url": "http://localhost", %s}}, "delivery": {%s}}`, http, delivery), spec.Secrets{})
}

func TestSettingsThatCannotGoWithBatchesAreRefused(t *testing.T) {
	for name, value := range map[string]string{
		"path": `"[key]"`, "query": `"{}"`, "methodExpression": `"key"`, "headerExpressions": `{"A": "key"}`, "method": `"GET"`,
	} {
		given, want := fmt.Sprintf("%q: %s", name, value), "handler.http."+name+": needs a request for each message"
		_, err := load(given, `"batch": {}`)
		assert.ErrorContains(t, err, want)
		plan, err := load(given+`, "batchFormat": "jsonLines"`, "")
		require.NoError(t, err)
		assert.Nil(t, plan.Delivery.Batch)
	}
	plan, err := load(`"method": "PUT", "body": "json.order", "batchFormat": "jsonLines"`, "")
	require.NoError(t, err)
	assert.Equal(t, 100, plan.Delivery.Batch.MaxMessages)
}

func TestOlderWorkersDoNotRunWhatTheyWouldLeakOrLose(t *testing.T) {
	for given, want := range map[string]int{`"keepAlive": true`: 1, `"pipelining": true`: 2, `"signingSecrets": ["c2VjcmV0"]`: 2} {
		plan, err := load(given, "")
		require.NoError(t, err)
		assert.Equal(t, want, setting.VersionOf(nil, plan.Handler), given)
	}
}
