package cli_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTailAndFindCommands(t *testing.T) {
	t.Parallel()
	node, sh := startFleet(t)
	assert.Contains(t, sh.run(0, "tail", "orders", "--duration", "1ms").notes, "no worker runs the subscriber")
	assert.Regexp(t, `^\{"type":"status".*\n\{"type":"end".*\n$`, sh.run(0, "tail", "orders", "--duration", "1ms", "--outcome", "failed,parked", "-o", "json").out)
	sh.run(5, "tail", "orders", "--filter", "json.")
	sh.run(4, "tail", "ordres")

	node.AddDeadLetters("orders", "bad", 2)
	assert.Regexp(t, `(?s)Place: +deadLetter.*Dead letter: +2`, sh.run(0, "find", "orders", "m2").out)
	assert.Regexp(t, `Place: +unknown`, sh.run(0, "find", "orders", "m3").out)
}

func TestATailThatBreaksOffFails(t *testing.T) {
	t.Parallel()
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"type":"message","outcome":"failed","messageId":"m1","orderingKey":"k","body":"a\u001b[2J","answer":"HTTP 500"}
			{"type":"status","watching":1,"leftOut":7}`)
	}))
	defer node.Close()
	ran := shell{t: t, flags: []string{"--server", node.URL}}.run(7, "tail", "orders")
	assert.Contains(t, ran.out, `failed      m1  k  a\x1b[2J  <- HTTP 500`)
	assert.Contains(t, ran.notes, "Left out 7")
}
