package api_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/wire"
)

func TestWorkersAreListedDrainedAndUndrained(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	busy, idle := node.AddWorker("busy"), node.AddWorker("idle/1")
	busy.Report("orders", "stalled", `{}`)
	fleet := func() (lines []string) {
		for _, worker := range apitest.Decode[[]wire.Worker](node.Do("GET workers").Is(200)) {
			lines = append(lines, fmt.Sprintf("%s %s %d %d", worker.Name, worker.Status, worker.Replicas, worker.Troubled))
		}
		return lines
	}
	assert.Equal(t, []string{"busy active 1 1", "idle/1 active 0 0"}, fleet())

	node.Do("POST workers/nobody/drain").Fails(404, "nobody")
	for _, name := range []string{"busy", "busy", "idle%2F1"} {
		node.Do("POST workers/" + name + "/drain").Is(204)
	}
	assert.Equal(t, []string{"busy draining 1 1", "idle/1 drained 0 0"}, fleet())
	idle.Die()
	node.Await(`SELECT count(*) = 1 FROM live_workers`)
	assert.Equal(t, []string{"busy draining 1 1", "idle/1 offline 0 0"}, fleet())
	node.Do("POST workers/busy/undrain").Is(204)
	node.Do("POST workers/idle%2F1/undrain").Is(204)
	assert.Equal(t, []string{"busy active 1 1"}, fleet())

	var actions []string
	for route := "GET audit?object=workers/busy&limit=1"; route != ""; {
		page := node.Do(route).Is(200)
		actions, route = append(actions, apitest.Decode[[]wire.AuditEntry](page)[0].Action), page.Next()
	}
	assert.Equal(t, []string{"undrain", "drain"}, actions)
	for _, query := range []string{"until=2020-01-01T00:00:00Z", "since=2200-01-01T00:00:00Z", "actor=nobody"} {
		assert.JSONEq(t, `[]`, node.Do("GET audit?"+query).Body)
	}
}

func TestChangeIsUndoneIfItCannotBeAudited(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.AddWorker("w").Report("orders", "stalled", `{"blocked": [{"id": "m1"}]}`)
	node.AddDeadLetters("orders", "bad", 1)
	node.Exec(`ALTER TABLE audit_log ADD CHECK (false) NOT VALID`)

	node.Do("POST workers/w/drain").Fails(500)
	node.Do("DELETE " + letters).Fails(500)
	node.Do("POST "+letters+"/redrive", `{}`).Fails(500)
	node.Do("POST subscribers/orders/skip", `{"id": "m1"}`).Fails(500)
	assert.Equal(t, []int{0, 1, 0, 0}, apitest.Value[[]int](node, `SELECT ARRAY[(SELECT count(*) FROM drained_workers),
		(SELECT count(*) FROM dead_letters), (SELECT count(*) FROM redrives), (SELECT count(*) FROM tasks)]`))
}

func TestSkipGoesToTheWorkerThatHoldsTheMessage(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.AddWorker("bystander")
	owner := node.AddWorker("owner")
	owner.Report("orders", "stalled", `{"blocked": [{"id": "m0"}, {"id": "m1", "key": "k"}]}`)
	node.Do("POST subscribers/orders/skip", `{"id": "m2"}`).Fails(404, "m2", "state.blocked")

	answer := meanwhile(node.Client, "POST subscribers/orders/skip", `{"id": "m1"}`)
	node.Await(`SELECT EXISTS (SELECT FROM tasks WHERE worker_id = $1 AND message_id = 'm1')`, owner.ID)
	owner.Answer("skip", `{}`)
	answer().Is(204)

	answer = meanwhile(node.Client, "POST subscribers/orders/skip", `{"id": "m1"}`)
	owner.Answer("skip", `{"error": "it succeeded meanwhile"}`)
	answer().Fails(409, "it succeeded meanwhile")

	answer = meanwhile(node.Client, "POST subscribers/orders/skip", `{"id": "m1"}`)
	node.Await(`SELECT EXISTS (SELECT FROM tasks)`)
	node.Stop()
	answer().Fails(504)
	assert.Zero(t, apitest.Value[int](node, `SELECT count(*) FROM tasks`))
}

func TestHistorySumsStepsAndStartsWithThePhaseBefore(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.Exec(`INSERT INTO state_history (time, subscriber_id, replica, phase) VALUES
		('2026-01-01 07:00Z', 'orders', 0, 'starting'), ('2026-01-01 07:30Z', 'orders', 0, 'running'),
		('2026-01-01 08:10Z', 'orders', 0, 'stalled'), ('2026-01-01 09:10Z', 'orders', 0, 'running')`)
	node.Exec(`INSERT INTO throughput VALUES ('orders', '2026-01-01 07:59Z', 9, 9, 9, 9, 9), ('orders', '2026-01-01 08:00Z', 1, 2, 3, 4, 7),
		('orders', '2026-01-01 08:04Z', 10, 20, 30, 40, 5), ('orders', '2026-01-01 08:05Z', 1, 0, 0, 0, NULL)`)

	const period = "GET subscribers/orders/history?until=2026-01-01T09:00:00Z&since="
	history := apitest.Decode[wire.History](node.Do(period + "2026-01-01T08:00:00Z&stepMinutes=5").Is(200))
	require.Len(t, history.States, 2)
	assert.Equal(t, "running stalled", history.States[0].Phase+" "+history.States[1].Phase)
	require.Len(t, history.Throughput, 2)
	assert.Equal(t, wire.Throughput{Time: history.Throughput[0].Time, Delivered: 11, Filtered: 22, Failures: 33, DeadLetters: 44, Lag: new(int64(7))}, history.Throughput[0])
	assert.Nil(t, history.Throughput[1].Lag)

	assert.EqualValues(t, 30*60, apitest.Decode[wire.History](node.Do(period+"2025-12-02T00:00:00Z")).StepSeconds)
	node.Do(period+"2026-02-01T00:00:00Z").Fails(400, "since")
	node.Do("GET subscribers/nobody/history").Fails(404)
}
