package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParkedCommands(t *testing.T) {
	t.Parallel()
	node, sh := startFleet(t)
	node.Exec(`WITH lane AS (
			INSERT INTO parking_lanes (subscriber_id, name, replica, epoch, token, key_rule, messages, blocked_keys)
			VALUES ('orders', 'replica 0', 0, 1, 1, 'key', 3, 1) RETURNING id)
		INSERT INTO parked_messages (subscriber_id, lane_id, key_hash, place, ordering_key, size, message_id, topic, body, headers,
			content_type, content_encoding, cause, detail, attempts, attempt_log, unavailable, blocking, retry_at, received_at)
		SELECT 'orders', lane.id, i / 3, i, ('key-' || i / 3)::bytea, 1, ('m' || i)::bytea || '\xff'::bytea, 'orders', ('body ' || i)::bytea, '{}', '', '',
			'HTTP 500', '', 1, '[{"time": "2026-01-31T03:12:09Z", "answer": "HTTP 500: oops", "duration": "12ms"}]', 0, i = 1,
			now() + interval '1 hour', now() - interval '62 minutes'
		FROM lane, generate_series(1, 3) i`)

	assert.Regexp(t, `(?s)Parked: +3\nBlocked keys: +1\n.*m1\\377 +key-0 +1h2m\d+s +1 +HTTP 500`, sh.run(0, "describe", "orders").out)
	assert.NotContains(t, sh.run(0, "parked", "orders", "--key", "key-0").out, "body 3")
	assert.NotContains(t, sh.run(0, "parked", "orders", "--blocking").out, "body 2")
	assert.Regexp(t, `12ms +HTTP 500: oops`, sh.run(0, "parked", "show", "orders", "1").out)
	assert.Equal(t, "body 2", sh.run(0, "parked", "show", "orders", "2", "--body").out)
	assert.NotZero(t, sh.try("parked", "show", "orders", "4").code)

	assert.Regexp(t, `Due now: +1`, sh.run(0, "parked", "retry", "orders", "3").out)
	assert.NotZero(t, sh.try("parked", "skip", "orders").code, "a skip of all must not happen by accident")
	assert.Contains(t, sh.run(4, "parked", "skip", "orders", "77").notes, "has no parked message 77")
	sh.run(4, "parked", "skip", "orders", "--key", "mistyped")
	assert.Contains(t, sh.run(4, "parked", "retry", "orders", "3", "3", "77").notes, "only 1 of the 2")
	assert.Regexp(t, `To be skipped: +2`, sh.run(0, "parked", "skip", "orders", "--key", "key-0").out)
	assert.Regexp(t, `(?s)skipped in turn.*skipped in turn.* in turn`, sh.run(0, "parked", "orders").out)
}
