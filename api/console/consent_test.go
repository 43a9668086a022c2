package console_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

func TestDroppingASubscriptionDiscardsNoMoreThanWasShown(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.Do("POST import", `bus: {topics: [{id: t, public: true}], clients: [{id: billing, subscriptions: [{topic: t}]}]}`).Is(200)
	s.Do("POST bus/topics/t/messages", "shown").Is(200)
	b := openBrowser(t, s.URL)
	b.until("isLoaded")
	b.visit("#/bus/clients/billing/edit")
	b.fill("subscriptions", "[]")
	b.click("Save")
	b.sees("the queue of billing on t, with 1 message waiting")
	s.Do("POST bus/topics/t/messages", "not shown").Is(200)
	b.click("Save")
	b.waitFor(`sees('has changed meanwhile') || sees('is saved')`)
	require.Equal(t, 2, apitest.Value[int](s.Node, `SELECT coalesce(sum(depth), 0)::int FROM bus_subscriptions`))
	b.sees("with 2 messages waiting")
	b.click("Also discard the messages that arrive after this count")
	s.Do("POST bus/topics/t/messages", "agreed to").Is(200)
	b.click("Save")
	s.Await(`SELECT NOT EXISTS (SELECT FROM bus_subscriptions)`)
}

func TestPauseResumeAndPurgeDoJustWhatTheServerShowed(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addUnrunnable("first", true)
	s.Do("POST import?set=shop", `subscribers: [{id: till, config: {factory: {id: nats}, subscribeTopic: {subjects: [s]}, handler: {log: {}}}}]`).Is(200)
	b := openBrowser(t, s.URL)
	dialogSays := func(text string) {
		t.Helper()
		b.until("has", "dialog form")
		require.Contains(t, b.texts("dialog")[0], text)
	}

	b.click("Pause…")
	dialogSays("2 subscribers will stop: first, till")
	s.addUnrunnable("late", true)
	b.click("Pause")
	b.sees("has changed meanwhile", "3 subscribers will stop: first, late, till")
	assert.Len(t, s.started(), 3)
	b.click("Pause")
	b.sees("Paused 3 subscribers")

	b.click("Resume…")
	dialogSays("3 subscribers will start")
	b.fill("set", "shp")
	b.sees(`in the set "shp"`)
	b.fill("set", "shop")
	b.sees("1 subscriber will start: till")
	b.click("Resume")
	b.sees("Resumed 1 subscriber")
	assert.Equal(t, []string{"till"}, s.started())

	s.AddDeadLetters("first", "bad", 2)
	b.visit("#/subscribers/first")
	b.click("Delete")
	dialogSays("2 dead letters")
	b.clickOn("dialog [name=purge]")
	s.AddDeadLetters("first", "worse", 1)
	b.click("Delete")
	b.sees("has changed meanwhile", "3 dead letters")
	assert.Equal(t, 3, s.storedLetters())
	b.click("Delete")
	b.sees("first is deleted")
	assert.Zero(t, s.storedLetters())
}
