package api_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/wire"
	"subfleet/db"
)

func TestADrainSaysWhoWouldStopAndIsTiedToThat(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	plain := node.AddWorker("plain")
	node.Do("POST subscribers", document("vault", true, `{"password": {"secret": "broker"}}`)).Is(201)
	keeper := node.AddWorker("keeper")
	keeper.Report("orders", "running", `{}`)
	keeper.Report("vault", "running", `{}`)
	preview := func() wire.DrainPreview {
		return apitest.Decode[wire.DrainPreview](node.Do("POST workers/keeper/drain?dryRun=true").Is(200))
	}

	first := preview()
	assert.Equal(t, []string{"orders"}, first.Moving)
	assert.Equal(t, []wire.Stranded{{ID: "vault", Missing: []string{"secret:broker"}}}, first.Stopping)
	node.Do("POST workers/nobody/drain?dryRun=true").Fails(404)

	plain.Die()
	node.Await(`SELECT count(*) = 1 FROM live_workers`)
	node.Do("POST workers/keeper/drain?plan="+first.Plan).Fails(412, "preview it again")
	assert.Zero(t, apitest.Value[int](node, `SELECT count(*) FROM drained_workers`))
	second := preview()
	assert.Len(t, second.Stopping, 2)
	node.Do("POST workers/keeper/drain?plan=" + second.Plan).Is(204)
	assert.Equal(t, 1, apitest.Value[int](node, `SELECT count(*) FROM audit_log WHERE action = 'drain'`))
}

func TestARollbackSaysWhoWouldRestartAndIsTiedToThat(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	const file = `
configurations: [{id: pace, factory: {id: rabbitmq}, name: q, handler: {log: {}}, delivery: {concurrency: %d}}]
subscribers:
- {id: follows, config: {$ref: /configurations/pace}}
- {id: overrides, config: {$ref: /configurations/pace, delivery: {concurrency: 9}}}
- {id: rests, startOnCreation: false, config: {$ref: /configurations/pace}}`
	node.Do("POST import", fmt.Sprintf(file, 1)).Is(200)
	node.Do("POST import?restart=true", fmt.Sprintf(file, 2)).Is(200)
	const rollback = "POST configurations/pace/rollback"
	preview := func(restarting ...string) string {
		report := apitest.Decode[wire.Report](node.Do(rollback+"?dryRun=true", `{}`).Is(200))
		var found []string
		for _, change := range report.Changes {
			if change.Restart {
				found = append(found, change.ID)
			}
		}
		require.Equal(t, restarting, found)
		assert.True(t, report.DryRun && report.NeedsRestart)
		return report.Plan
	}

	plan := preview("follows")
	node.Do("POST subscribers/rests/start").Is(200)
	node.Do(rollback+"?restart=true&plan="+plan, `{}`).Fails(412, "preview it again")
	assert.Contains(t, node.Do("GET configurations/pace").Body, `"concurrency":2`)
	node.Do(rollback+"?restart=true&plan="+preview("follows", "rests"), `{}`).Is(200)
	assert.Contains(t, node.Do("GET configurations/pace").Body, `"concurrency":1`)
}

func TestAHaltedRollNamesWhoHaltsIt(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	const file = `
configurations: [{id: pace, factory: {id: rabbitmq}, name: q, handler: {log: {}}, delivery: {concurrency: %d}}]
subscribers: [{id: first, config: {$ref: /configurations/pace}}, {id: second, config: {$ref: /configurations/pace}}]`
	node.Do("POST import", fmt.Sprintf(file, 1)).Is(200)
	node.Do("POST import?restart=true", fmt.Sprintf(file, 2)).Is(200)
	worker := node.AddWorker("w")
	stateOf := func(id string) wire.State {
		return apitest.Decode[struct{ State wire.State }](node.Do("GET subscribers/" + id).Is(200)).State
	}
	worker.Report("first", "running", `{}`)
	worker.Report("second", "running", `{}`)
	require.NoError(t, db.New(node.Pool).AdvanceRollouts(t.Context()))

	worker.Report("first", "starting", `{}`)
	assert.Nil(t, stateOf("first").RollingEdit)
	assert.Equal(t, &wire.RollingEdit{}, stateOf("second").RollingEdit)
	worker.Report("first", "retrying", `{}`)
	assert.Equal(t, &wire.RollingEdit{Halted: true, HaltedBy: "first"}, stateOf("second").RollingEdit)
	assert.Contains(t, stateOf("second").Reason, "has halted, since first does not run with it")
}

func TestAPauseAResumeAndADeleteAreTiedToTheirDryRuns(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	const onBus = `{"id": %q, "config": {"factory": {"id": "bus"}, "subscribeTopic": {"topics": ["t"]}, "handler": {"log": {}}}}`
	node.Do("PUT bus/topics/t", `{}`).Is(201)
	node.Do("POST subscribers", fmt.Sprintf(onBus, "a")).Is(201)
	planOf := func(route string) string {
		return apitest.Decode[struct{ Plan string }](node.Do(route + "dryRun=true").Is(200)).Plan
	}
	ofOne := planOf("POST pause?")
	node.Do("POST subscribers", fmt.Sprintf(onBus, "b")).Is(201)
	node.Do("POST pause?plan="+ofOne).Fails(412, "preview it again")
	assert.Equal(t, 2, apitest.Value[int](node, `SELECT count(*) FROM subscribers WHERE started`))
	node.Do("POST pause?plan=" + planOf("POST pause?")).Is(200)
	ofBoth := planOf("POST resume?")
	node.Do("POST subscribers/a/stop").Is(200)
	node.Do("POST resume?plan=" + ofBoth).Fails(412)
	assert.Len(t, apitest.Decode[wire.Report](node.Do("POST resume?plan="+planOf("POST resume?")).Is(200)).Changes, 1)

	const purge = "DELETE subscribers/a?purge=true&"
	node.Do("DELETE subscribers/b?dryRun=true").Fails(405, "stop it first")
	node.Do(purge + "plan=" + planOf("DELETE subscribers/a?")).Fails(412)
	node.AddDeadLetters("a", "bad", 3)
	whileEmpty := planOf(purge)
	node.Do("POST bus/topics/t/messages", "m").Is(200)
	node.Do(purge+"plan="+whileEmpty).Fails(412, "more messages")
	shown := apitest.Decode[wire.DeletePreview](node.Do(purge + "dryRun=true").Is(200))
	assert.Equal(t, wire.DeletePreview{DeadLetters: 3, Queued: 1, Plan: shown.Plan}, shown)
	node.Do("DELETE subscribers/a/dead-letters/1").Is(204)
	node.Do("GET subscribers/a").Is(200)
	node.Do(purge + "plan=" + shown.Plan).Is(204)
	assert.Zero(t, apitest.Value[int](node, `SELECT count(*) FROM dead_letters`))
}
