-- name: CountSubscribersByPhase :many
SELECT namespace_of(id)::text AS namespace, phase, count(*) AS subscribers FROM subscriber_states GROUP BY 1, 2;

-- name: ListSubscribersWithoutWorker :many
-- Those that somebody should look at come first.
SELECT s.id, t.phase,
       -- The workers of the first release give no code.
       coalesce(s.ending ->> 'reasonCode', CASE WHEN s.ending ->> 'phase' = 'stopped' THEN 'stoppedByHandler' END, '')::text AS reason_code
FROM subscribers s JOIN subscriber_states t ON t.id = s.id
WHERE t.phase IN ('pending', 'failed', 'stopped')
ORDER BY s.ending IS NULL OR s.ending @> '{"reasonCode": "paused"}', t.phase, s.id
LIMIT @max_rows;

-- name: ListLastDeadLetters :many
-- For each subscriber that has dead letters, the time of its last. It steps through
-- the index, so it takes no longer as letters pile up.
WITH RECURSIVE last_letters AS (
    (SELECT d.subscriber_id, d.created_at FROM dead_letters d ORDER BY d.subscriber_id DESC, d.id DESC LIMIT 1)
    UNION ALL
    SELECT earlier.subscriber_id, earlier.created_at FROM last_letters l, LATERAL (
        SELECT d.subscriber_id, d.created_at FROM dead_letters d
        WHERE d.subscriber_id < l.subscriber_id ORDER BY d.subscriber_id DESC, d.id DESC LIMIT 1) earlier
)
SELECT subscriber_id, created_at FROM last_letters ORDER BY created_at DESC LIMIT @max_rows;
