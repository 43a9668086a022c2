package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestResendWaitsForTheOutcome(t *testing.T) {
	t.Parallel()
	node, sh := startFleet(t)
	node.AddDeadLetters("orders", "bad", 1)
	assert.NotZero(t, sh.try("resend", "orders", "1").code)
	sh.run(5, "resend", "orders", "1", "--file", t.TempDir()+"/missing")
	sh.run(4, "resend", "orders", "2", "--body", "x")

	ended := sh.piping("\x00\xff").meanwhile("resend", "orders", "1", "--file", "-")
	node.Await(`SELECT EXISTS (SELECT FROM redrives WHERE corrected_body = '\x00ff')`)
	node.Exec(`UPDATE redrives SET failed = 1, answer = 'HTTP 422: still wrong', status = 'done', finished_at = now()`)
	ran := <-ended
	assert.Equal(t, 1, ran.code)
	assert.Contains(t, ran.notes, "dead letter 1 stays: HTTP 422: still wrong")

	ended = sh.meanwhile("resend", "orders", "1", "--body", "right")
	node.Await(`SELECT EXISTS (SELECT FROM redrives WHERE corrected_body = 'right')`)
	node.Exec(`UPDATE redrives SET succeeded = 1, status = 'done', finished_at = now() WHERE finished_at IS NULL`)
	assert.Zero(t, (<-ended).code)
}
