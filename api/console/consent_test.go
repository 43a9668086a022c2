package console_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
	"subfleet/db"
)

func TestDialogsSayWhoStopsOrRestartsAndAHaltedRollShows(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	const file = `
configurations: [{id: pace, factory: {id: rabbitmq}, name: q, handler: {log: {}}, delivery: {concurrency: %d}}]
subscribers:
- {id: first, config: {$ref: /configurations/pace}}
- {id: second, config: {$ref: /configurations/pace}}
- {id: third, startOnCreation: false, config: {$ref: /configurations/pace}}`
	s.Do("POST import", fmt.Sprintf(file, 1)).Is(200)
	s.Do("POST import?restart=true", fmt.Sprintf(file, 2)).Is(200)
	spare := s.AddWorker("spare")
	s.addUnrunnable("reports", true)
	keeper := s.AddWorker("keeper")
	for _, id := range []string{"first", "second", "reports"} {
		keeper.Report(id, "running", `{}`)
	}
	assert.NoError(t, db.New(s.Pool).AdvanceRollouts(t.Context()))
	keeper.Report("first", "retrying", `{}`)
	b := openBrowser(t, s.URL)

	b.visit("#/subscribers/second")
	b.sees("the rolling edit has halted, since first does not run with it")
	b.click("Delete")
	b.sees("second is started. Stop it first.")
	b.click("Seek")
	b.sees("RabbitMQ has no positions to go to.")
	b.visit("#/configurations/pace")
	b.sees("The rolling edit has halted, since first does not run with it", "1 subscriber still runs its former settings")
	b.click("Delete")
	b.sees("pace is used by 3 subscribers")

	b.click("Roll back")
	b.sees("This restarts or stops 1 started subscriber")
	s.Do("POST subscribers/third/start").Is(200)
	b.click("Roll back and restart")
	b.sees("has changed meanwhile", "This restarts or stops 2 started subscribers")
	assert.Contains(t, s.Do("GET configurations/pace").Body, `"concurrency":2`)
	b.click("Roll back and restart")
	b.sees("Rolled back to revision 1")
	b.lacks("has halted")

	b.visit("#/workers")
	b.click("Drain", "keeper")
	b.sees("1 subscriber will stop", "program:missing.py", "2 subscribers will move")
	spare.Die()
	s.Await(`SELECT count(*) = 1 FROM live_workers`)
	b.click("Drain")
	b.sees("has changed meanwhile", "3 subscribers will stop")
	assert.Zero(t, apitest.Value[int](s.Node, `SELECT count(*) FROM drained_workers`))
	b.click("Drain")
	b.sees("draining")
}

func TestASeekNamesItsZoneAndShowsThatItWaitsOrIsDone(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.subscribe("orders", "one")
	b := openBrowser(t, s.URL)
	b.moveToZone("Asia/Tokyo")
	b.click("orders")
	b.click("Seek")
	b.sees("Asia/Tokyo")
	b.fill("time", "2026-01-31T17:00")
	b.sees("That is 2026-01-31T08:00:00.000Z")
	b.click("Seek")
	b.sees("A seek to 2026-01-31T08:00:00.000Z waits")

	s.startWorker("w1")
	b.sees("Last seek", "1 delivered")
	b.lacks("waits until")

	// A seek that the broker refuses leaves no sign of success.
	s.Do("POST subscribers/orders/seek", `{"position": "99999999999999-0"}`).Is(200)
	b.sees("failed")
	b.lacks("Last seek", "waits until")
}
