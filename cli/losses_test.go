package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDiffNamesDiscardedQueuesAndANamespacesRestarts(t *testing.T) {
	t.Parallel()
	node, sh := startFleet(t)
	node.Do("POST import", `{namespaces: [{id: team}], bus: {topics: [{id: t, public: true}], clients: [{id: c, subscriptions: [{topic: t}]}]}}`).Is(200)
	node.Do("POST namespaces/team/import", `subscribers: [{id: a, config: {factory: {id: nats}, subscribeTopic: {subjects: [s]}, handler: {log: {}}}}]`).Is(200)
	node.Do("POST bus/topics/t/messages", "waits").Is(200)
	shown := sh.piping(`{namespaces: [{id: team, allow: {destinations: [example.com]}}], bus: {clients: [{id: c}]}}`).run(2, "diff", "-").out
	assert.Contains(t, shown, "    restarts a\n")
	assert.Contains(t, shown, "    discards the queue on t, with 1 waiting\n")
}
