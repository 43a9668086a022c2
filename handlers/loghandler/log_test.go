package loghandler_test

import (
	"bytes"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/loghandler"
)

func TestWritesTheStartOfEachMessage(t *testing.T) {
	var log bytes.Buffer
	env := handlertest.Env()
	env.Log = slog.New(slog.NewTextHandler(&log, nil))
	handler := handlertest.Open(t, loghandler.Kind, handlertest.Settings{"maxBodyBytes": 5}, env)
	call := handlertest.Bodies("abcdé and more", "\xff\x00")
	handler.Handle(t.Context(), call)
	assert.Equal(t, []handlers.Outcome{handlers.Done, handlers.Done}, handlertest.Outcomes(*call))
	assert.Contains(t, log.String(), "id=m0 topic=orders.eu bytes=15 body=abcd\n")
	assert.Contains(t, log.String(), `id=m1 topic=orders.eu bytes=2 bodyBase64="/wA="`)
}
