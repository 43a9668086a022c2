package httphandler_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
)

func TestACallThatIsCutOffIsNotSentAgainAndHarmsNoOther(t *testing.T) {
	hanging := handlertest.Bodies("hangs")
	hanging.Cutoff = new(handlers.Cutoff)
	cuts := make(chan bool, 2)
	handler := open(t, serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) == "hangs" {
			cuts <- hanging.Cutoff.Cut()
			<-r.Context().Done()
		}
	}))
	before, after := handlertest.Bodies("before"), handlertest.Bodies("after")
	for _, call := range []*handlers.Call{before, hanging, after} {
		handler.Handle(t.Context(), call)
	}
	assert.True(t, <-cuts)
	assert.Empty(t, cuts)
	assert.Equal(t, []handlers.Outcome{done, interrupted, done}, []handlers.Outcome{before.Results[0].Outcome, hanging.Results[0].Outcome, after.Results[0].Outcome})
}
