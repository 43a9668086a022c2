-- name: SearchParked :many
SELECT p.id, p.ordering_key, p.message_id, p.topic, p.key, p.headers, p.content_type, p.content_encoding, p.published_at, p.log_partition, p.log_offset,
       p.cause, p.detail, p.attempts, p.attempt_log, p.blocking, p.retry_at, p.skip, p.received_at,
       substring(p.body FROM 1 FOR @body_bytes::integer)::bytea AS body,
       coalesce(length(p.body), 0)::integer AS size
FROM parked_messages p
WHERE p.subscriber_id = @subscriber_id AND p.id BETWEEN @first_id::bigint AND @last_id::bigint
  AND (sqlc.narg(ordering_key)::bytea IS NULL OR p.ordering_key = sqlc.narg(ordering_key)::bytea)
  AND (p.blocking OR NOT @only_blocking::boolean)
ORDER BY p.id
LIMIT @max_rows;

-- name: FindBlockingParked :one
SELECT id FROM parked_messages
WHERE subscriber_id = @subscriber_id AND blocking AND shown_text(message_id) = @message_id::text
ORDER BY id LIMIT 1;

-- name: AnnounceParkingRequest :exec
-- It comes before the messages are marked, since a worker too locks lanes first.
UPDATE parking_lanes SET requests = requests + 1
WHERE id IN (SELECT l.id FROM parking_lanes l WHERE l.subscriber_id = $1 AND l.messages > 0 ORDER BY l.id FOR UPDATE);

-- name: MarkParked :one
-- Counts the messages that match, and rewrites only those that it changes.
WITH chosen AS MATERIALIZED (
    SELECT p.id, p.retry_at IS NOT NULL OR @skip::boolean AS changes FROM parked_messages p
    WHERE p.subscriber_id = @subscriber_id
      AND (@ids::bigint[] IS NULL OR p.id IN (SELECT unnest(@ids::bigint[])))
      AND (sqlc.narg(ordering_key)::bytea IS NULL OR p.ordering_key = sqlc.narg(ordering_key)::bytea)
), marked AS (
    UPDATE parked_messages p SET retry_at = NULL, skip = p.skip OR @skip::boolean
    WHERE p.subscriber_id = @subscriber_id AND p.id = ANY (ARRAY(SELECT id FROM chosen WHERE changes))
)
SELECT count(*) FROM chosen;
