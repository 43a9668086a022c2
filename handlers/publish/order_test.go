package publish_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
)

func (s *scripted) bodies() (bodies []string) {
	for _, msg := range s.published {
		bodies = append(bodies, string(msg.Body))
	}
	return bodies
}

func TestNoMessageLandsBeforeAnEarlierOneOfItsKey(t *testing.T) {
	handler, broker := openScripted(t, settings{"topic": "t"})
	call := handlertest.Bodies("a1", "b1", "break", "b2", "a3")
	call.Queues = []uint64{1, 2, 1, 2, 1}
	handler.Handle(t.Context(), call)
	assert.Equal(t, outcomes{handlers.Done, handlers.Done, handlers.Unavailable, handlers.Done, handlers.Interrupted}, handlertest.Outcomes(*call))
	assert.Equal(t, []string{"a1", "b1", "b2"}, broker.bodies())
	assert.Equal(t, 2, broker.rounds)
}

func TestARejectionThatIsRetriedHoldsItsKey(t *testing.T) {
	env := handlertest.Env()
	env.RetriesRejected = true
	handler, broker := openScriptedIn(t, settings{"topicExpression": `body == "unmappable" ? "" : "t"`}, env)
	broker.keepsOrder = true
	call := handlertest.Bodies("a1", "unmappable", "a3", "refuse", "b2", "c1")
	call.Queues = []uint64{1, 1, 1, 2, 2, 3}
	handler.Handle(t.Context(), call)
	assert.Equal(t, outcomes{handlers.Done, handlers.Rejected, handlers.Interrupted, handlers.Rejected, handlers.Interrupted, handlers.Done}, handlertest.Outcomes(*call))
	assert.Equal(t, []string{"a1", "c1"}, broker.bodies())
}

func TestABrokerThatKeepsOrderGetsTheWholeBatch(t *testing.T) {
	handler, broker := openScripted(t, settings{"topic": "t"})
	broker.keepsOrder = true
	assert.Equal(t, outcomes{handlers.Done, handlers.Done, handlers.Done}, handle(t, handler, "1", "2", "3"))
	assert.Equal(t, 1, broker.rounds)
}
