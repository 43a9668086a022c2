package api_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/api"
	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/wire"
)

func stateOf(answer apitest.Answer) wire.State {
	return apitest.Decode[struct{ State wire.State }](answer.Is(200)).State
}

func TestStartAndStopWaitForTheWorker(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST subscribers", subscriber("orders", false)).Is(201)
	worker := node.AddWorker("w1")

	started := meanwhile(node.Client, "POST subscribers/orders/start")
	node.Await(`SELECT wanted FROM claims`)
	worker.Report("orders", "starting", `{}`)
	worker.Report("orders", "running", `{}`)
	state := stateOf(started())
	assert.Equal(t, []any{"running", []string{"w1"}}, []any{state.Phase, state.Workers})

	stopped := meanwhile(node.Client, "POST subscribers/orders/stop", `{"closeAfterBatch": true}`)
	node.Await(`SELECT stop_mode = 'afterBatch' FROM subscribers`)
	worker.Release("orders")
	assert.Equal(t, "stopped", stateOf(stopped()).Phase)
}

func TestStopAnswersThoughTheWorkerNeverFinishes(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, func(options *api.Options) { options.RequestTimeout = 6 * time.Second })
	node.Do("POST subscribers", subscriber("orders", true)).Is(201)
	node.AddWorker("w1").Report("orders", "running", `{}`)
	assert.Equal(t, "stopping", stateOf(node.Do("POST subscribers/orders/stop")).Phase)
}

func TestUserSeesNoPayloadInTheState(t *testing.T) {
	t.Parallel()
	node := startWithReferences(t)
	worker, user := node.AddWorker("w1"), node.As("user-1", auth.User)
	worker.Report("sensor1", "stalled",
		`{"errorMessage": "marker", "blocked": [{"id": "m1", "key": "marker", "age": "1s", "attempts": 3, "lastAnswer": "marker"}]}`)

	for _, route := range []string{"GET subscribers", "GET subscribers/sensor1", "GET configurations/rabbit/subscribers"} {
		assert.Contains(t, node.Do(route).Body, "marker")
		assert.NotContains(t, user.Do(route).Is(200).Body, "marker")
	}
	assert.Equal(t, []wire.Blocked{{ID: "m1", Key: "********", Age: "1s", Attempts: 3, LastAnswer: "********"}}, stateOf(user.Do("GET subscribers/sensor1")).Blocked)
	worker.Report("sensor1", "retrying", `{"errorCode": -402, "errorMessage": "connection refused"}`)
	assert.Equal(t, "connection refused", stateOf(user.Do("GET subscribers/sensor1")).ErrorMessage)
}

func TestRestartAndPurgeReachTheCatalog(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.AddDeadLetters("orders", "bad", 1)
	node.Do("PUT subscribers/orders?restart=true", withPassword("orders", "new")).Is(204)
	assert.Contains(t, node.Do("GET subscribers/orders").Body, `"********"`)
	node.Do("POST subscribers/orders/seek", `{"position": "earliest"}`).Fails(400, "seek")
	node.Do("POST subscribers/orders/stop").Is(200)
	node.Do("DELETE subscribers/orders?purge=true").Is(204)
	node.Do("GET " + letters).Fails(404)
}

func TestValidateAsksAWorkerOnlyOnRequest(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	const validate = "POST subscribers/validate"
	draft := subscriber("draft", true)
	node.Do(validate, `{"id": "draft", "config": {}}`).Fails(400, "factory")
	checked := apitest.Decode[wire.Validation](node.Do(validate, draft).Is(200))
	assert.True(t, checked.Valid)
	assert.Nil(t, checked.Connection)

	alone := apitest.Decode[wire.Validation](node.Do(validate+"?connect=true", draft).Is(200))
	assert.False(t, alone.Valid)
	assert.Contains(t, alone.Connection.Error, "factory:rabbitmq")

	worker := node.AddWorker("w1")
	for result, want := range map[string]wire.Connection{
		`{"position": "3 ready"}`:                 {Position: "3 ready"},
		`{"errorCode": -402, "error": "refused"}`: {ErrorCode: -402, Error: "refused"},
	} {
		answer := meanwhile(node.Client, validate+"?connect=true", draft)
		worker.Answer("probe", result)
		probed := apitest.Decode[wire.Validation](answer().Is(200))
		assert.Equal(t, []any{want.Error == "", &want}, []any{probed.Valid, probed.Connection})
	}
	assert.Equal(t, []string{"orders"}, ids(node.Do("GET subscribers")))
}
