package upgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
	"subfleet/api/wire"
	"subfleet/test/fleet"
)

func TestASubscriberOfTheReleaseIsTriedOnlyByANewWorker(t *testing.T) {
	t.Parallel()
	database, hook := migratedDatabase(t), newHook(t, true)
	node := startNode(t, database)
	const request = `{"subscriber": {"id": "orders"}, "peek": {"limit": 1}}`
	node.AddWorker("old")
	node.Do("POST subscribers/try", request).Fails(503, "of this release")

	fleet.StartWorker(t, database, "new", "--secrets-dir", hook.secretsDir)
	node.Await(`SELECT EXISTS (SELECT FROM worker_keys)`)
	trial := apitest.Decode[wire.Trial](node.Do("POST subscribers/try", request).Is(200))
	assert.Equal(t, "waiting 1", *trial.Results[0].Call.Body)
}
