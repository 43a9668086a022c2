-- name: SearchDeadLetters :many
SELECT d.id, d.message_id, d.topic, d.key, d.headers, d.content_type, d.published_at,
       d.cause, d.detail, d.attempts, d.attempt_log, d.created_at,
       substring(d.body FROM 1 FOR @body_bytes::integer)::bytea AS body,
       coalesce(length(d.body), 0)::integer AS size,
       coalesce((SELECT r.id FROM redrives r WHERE r.id = d.redrive_id AND r.status = 'running'), 0)::bigint AS redrive_id
FROM dead_letters d
WHERE d.subscriber_id = @subscriber_id AND d.id BETWEEN @first_id::bigint AND @last_id::bigint
  AND dead_letter_matches(d.*, @filter::jsonb)
ORDER BY d.id
LIMIT @max_rows;

-- name: CountDeadLettersByCause :many
SELECT d.cause, count(*) AS count, min(d.created_at)::timestamptz AS first, max(d.created_at)::timestamptz AS last
FROM dead_letters d
WHERE d.subscriber_id = @subscriber_id AND dead_letter_matches(d.*, @filter::jsonb)
GROUP BY d.cause
ORDER BY 2 DESC, 1
LIMIT 1000;

-- name: DeleteMatchingDeadLetters :one
WITH running AS MATERIALIZED (
    SELECT r.id FROM redrives r WHERE r.subscriber_id = @subscriber_id AND r.status = 'running'
), deleted AS (
    DELETE FROM dead_letters d
    WHERE d.subscriber_id = @subscriber_id AND d.id BETWEEN @first_id::bigint AND @last_id::bigint
      AND dead_letter_matches(d.*, @filter::jsonb) AND coalesce(d.redrive_id, 0) NOT IN (SELECT id FROM running)
    RETURNING 1
)
SELECT (SELECT count(*) FROM deleted) AS deleted, count(*) AS spared
FROM dead_letters d
WHERE d.redrive_id IN (SELECT id FROM running) AND d.id BETWEEN @first_id::bigint AND @last_id::bigint
  AND dead_letter_matches(d.*, @filter::jsonb);

-- name: MarkDeadLettersForRedrive :execrows
UPDATE dead_letters d SET redrive_id = @redrive_id::bigint
WHERE d.subscriber_id = @subscriber_id AND dead_letter_matches(d.*, @filter::jsonb)
  AND (@ids::bigint[] IS NULL OR d.id IN (SELECT unnest(@ids::bigint[])))
  -- The index cannot serve the OR, so these keep a redrive of one letter from reading all.
  AND d.id >= (SELECT coalesce(min(i), 0) FROM unnest(@ids::bigint[]) i)
  AND d.id <= (SELECT coalesce(max(i), 9223372036854775807) FROM unnest(@ids::bigint[]) i)
  AND coalesce(d.redrive_id, 0) NOT IN (SELECT r.id FROM redrives r WHERE r.subscriber_id = @subscriber_id AND r.status = 'running');

-- What a deleted subscriber left behind can still be read.
-- name: SubscriberIsKnown :one
SELECT (EXISTS (SELECT FROM subscribers s WHERE s.id = @id::text)
     OR EXISTS (SELECT FROM dead_letters d WHERE d.subscriber_id = @id::text)
     OR EXISTS (SELECT FROM deleted_subscribers g WHERE g.id = @id::text)
     OR EXISTS (SELECT FROM bus_queues q WHERE q.subscriber_id = @id::text)
     OR EXISTS (SELECT FROM state_history h WHERE h.subscriber_id = @id::text))::boolean;
