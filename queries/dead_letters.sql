-- name: SearchDeadLetters :many
SELECT d.id, d.message_id, d.topic, d.key, d.headers, d.content_type, d.content_encoding, d.published_at, d.log_partition, d.log_offset,
       d.cause, d.detail, d.attempts, d.attempt_log, d.created_at,
       substring(d.body FROM 1 FOR @body_bytes::integer)::bytea AS body,
       coalesce(length(d.body), 0)::integer AS size,
       coalesce(redrive_of(d.subscriber_id, d.id, d.redrive_id), 0)::bigint AS redrive_id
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
    SELECT r.id FROM redrives r WHERE r.subscriber_id = @subscriber_id AND r.finished_at IS NULL
), deleted AS (
    DELETE FROM dead_letters d
    WHERE d.subscriber_id = @subscriber_id AND d.id BETWEEN @first_id::bigint AND @last_id::bigint
      AND dead_letter_matches(d.*, @filter::jsonb)
      AND (NOT EXISTS (SELECT FROM running) OR redrive_of(d.subscriber_id, d.id, d.redrive_id) IS NULL)
    RETURNING 1
)
SELECT (SELECT count(*) FROM deleted) AS deleted, greatest(count(*) - (SELECT count(*) FROM deleted), 0)::bigint AS spared
FROM dead_letters d
WHERE EXISTS (SELECT FROM running) AND d.subscriber_id = @subscriber_id AND d.id BETWEEN @first_id::bigint AND @last_id::bigint
  AND dead_letter_matches(d.*, @filter::jsonb);

-- name: ChooseDeadLetters :one
-- Gives a redrive the letters that match and that no other has.
WITH running AS MATERIALIZED (
    SELECT r.id FROM redrives r WHERE r.subscriber_id = @subscriber_id AND r.finished_at IS NULL
), words AS (
    -- Bits are gathered in integers first, which costs a letter far less than a bit string does.
    SELECT d.id >> 6 AS word, count(*) AS letters,
           bit_or(1::bigint << (63 - (d.id & 63))::integer)
               FILTER (WHERE d.redrive_id IS NULL OR d.redrive_id NOT IN (SELECT id FROM running)) AS unmarked
    FROM dead_letters d
    WHERE d.subscriber_id = @subscriber_id AND dead_letter_matches(d.*, @filter::jsonb)
      AND (@ids::bigint[] IS NULL OR d.id = ANY (@ids::bigint[]))
    GROUP BY 1
), matching AS MATERIALIZED (
    SELECT w.word >> 4 AS block, sum(w.letters) AS letters,
           bit_or(w.unmarked::bit(64)::bit(1024) >> 64 * (w.word & 15)::integer) AS unmarked
    FROM words w GROUP BY 1
), chosen AS (
    INSERT INTO redrive_blocks (redrive_id, block, letters)
    SELECT @redrive_id::bigint, m.block, m.unmarked & ~ coalesce((
        SELECT bit_or(b.letters) FROM redrive_blocks b WHERE b.redrive_id IN (SELECT id FROM running) AND b.block = m.block), 0::bit(1024))
    FROM matching m WHERE m.unmarked IS NOT NULL
    RETURNING letters
)
SELECT (SELECT coalesce(sum(m.letters), 0) FROM matching m)::bigint AS matching,
       (SELECT coalesce(sum(bit_count(c.letters)), 0) FROM chosen c)::bigint AS chosen;

-- name: PlanForManyLetters :exec
-- For the rest of the transaction, the conditions that a filter leaves out cost nothing.
-- Nor are letters sorted, as they would be if they came after the table's last statistics.
SELECT set_config('plan_cache_mode', 'force_custom_plan', true), set_config('enable_sort', 'off', true);

-- name: GetLetterContentType :one
SELECT content_type FROM dead_letters WHERE id = $1;

-- name: GetDecoderCharset :one
SELECT coalesce((SELECT s.config #>> '{decoder,charset}' FROM subscribers s WHERE s.id = $1), '')::text;

-- What a deleted subscriber left behind can still be read.
-- name: SubscriberIsKnown :one
SELECT (EXISTS (SELECT FROM subscribers s WHERE s.id = @id::text)
     OR EXISTS (SELECT FROM dead_letters d WHERE d.subscriber_id = @id::text)
     OR EXISTS (SELECT FROM deleted_subscribers g WHERE g.id = @id::text)
     OR EXISTS (SELECT FROM bus_queues q WHERE q.subscriber_id = @id::text)
     OR EXISTS (SELECT FROM state_history h WHERE h.subscriber_id = @id::text))::boolean;
