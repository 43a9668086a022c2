package setting_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/internal/setting"
)

func TestOnlyASlipGetsASuggestion(t *testing.T) {
	valid := []string{"kafka", "bus", "nats", "redis-streams"}
	for name, meant := range map[string]string{"kafak": "kafka", "buss": "bus", "bux": "bus", "nast": "nats", "red": "redis-streams"} {
		assert.Equal(t, `unknown factory; did you mean "`+meant+`"?`, setting.Unknown("factory", name, valid))
	}
	for _, name := range []string{"sqs", "sns", "s3", "kinesis"} {
		assert.Equal(t, "unknown factory; the valid ones are kafka, bus, nats, redis-streams", setting.Unknown("factory", name, valid), name)
	}
}

func TestAMinimumIsNoSlipForAMaximum(t *testing.T) {
	assert.Equal(t, `unknown field; did you mean "replicas"?`, setting.Unknown("field", "minReplicas", []string{"maxReplicas", "replicas"}))
}
