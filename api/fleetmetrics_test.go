package api_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMetricsNameTheSubscribersThatNoWorkerRuns(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	for id, ending := range map[string]string{
		"broken":   `{"phase": "failed", "reasonCode": "brokerError"}`,
		"told":     `{"phase": "stopped", "reasonCode": "stoppedByHandler"}`,
		"told-old": `{"phase": "stopped"}`,
		"resting":  "",
	} {
		node.Do("POST subscribers", subscriber(id, false)).Is(201)
		node.Exec(`UPDATE subscribers SET ending = nullif($2, '')::jsonb WHERE id = $1`, id, ending)
	}
	node.AddWorker("w").Report("orders", "running", `{}`)
	node.AddDeadLetters("orders", "bad", 2)
	node.AddDeadLetters("told", "bad", 1)
	node.Exec(`UPDATE dead_letters SET created_at = to_timestamp(id * 100)`)

	metrics := node.Do("GET /metrics").Is(200).Body
	for _, series := range []string{
		`down{namespace="default",phase="failed",reason="brokerError",subscriber="broken"} 1`,
		`down{namespace="default",phase="stopped",reason="stoppedByHandler",subscriber="told"} 1`,
		`down{namespace="default",phase="stopped",reason="stoppedByHandler",subscriber="told-old"} 1`,
		`down{namespace="default",phase="stopped",reason="",subscriber="resting"} 1`,
		`last_dead_letter_timestamp_seconds{namespace="default",subscriber="orders"} 200`,
		`last_dead_letter_timestamp_seconds{namespace="default",subscriber="told"} 300`,
	} {
		assert.Contains(t, metrics, "\nsubfleet_subscriber_"+series+"\n")
	}
	assert.NotRegexp(t, `subfleet_subscriber_down.*"orders"`, metrics)
}
