package console_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
)

func TestScalingASubscriberAndSeeingTheWorkersLabels(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.Do("POST import", `subscribers: [{id: wide, startOnCreation: false, maxReplicas: 6,
  config: {factory: {id: kafka}, brokerConfig: {subscribeTopic: {topics: [t]}}, handler: {log: {}}}}]`).Is(200)
	s.AddWorker("labelled")
	s.Exec(`UPDATE workers SET abilities = abilities || '{label:zone=north}' WHERE name = 'labelled'`)

	b := openBrowser(t, s.URL)
	b.visit("#/subscribers/wide")
	b.click("Scale")
	b.sees("between 1 and 6")
	b.fill("replicas", "4")
	b.click("Scale")
	b.sees("wide has 4 replicas")
	assert.Equal(t, 4, apitest.Value[int](s.Node, `SELECT replicas FROM subscribers WHERE id = 'wide'`))
	b.visit("#/workers")
	b.sees("zone=north")
}
