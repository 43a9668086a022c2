-- name: StoreDeadLetters :batchone
INSERT INTO dead_letters (subscriber_id, message_id, topic, key, body, headers, content_type, content_encoding, published_at,
                          log_partition, log_offset, cause, detail, attempts, attempt_log)
SELECT c.subscriber_id, @message_id, @topic, @key, @body, @headers, @content_type, @content_encoding, @published_at,
       @log_partition, @log_offset, @cause, @detail, @attempts, @attempt_log
FROM claims c
WHERE c.subscriber_id = @subscriber_id AND c.replica = @replica AND c.epoch = @epoch AND c.generation = @generation
  AND c.worker_id IS NOT NULL
RETURNING id;

-- name: ListOwnRedrives :many
-- Someone waits for a resend, so it goes before a redrive that may take hours.
SELECT DISTINCT ON (r.subscriber_id) r.id, r.subscriber_id, r.rate, (r.resent_letter IS NOT NULL)::boolean AS resend
FROM redrives r JOIN claims c ON c.subscriber_id = r.subscriber_id AND c.replica = 0
WHERE r.finished_at IS NULL AND c.worker_id = @worker_id::integer
ORDER BY r.subscriber_id, r.resent_letter IS NULL, r.id;

-- name: GetCorrection :one
SELECT corrected_body, uncompressed FROM redrives WHERE id = $1 AND status = 'resending';

-- name: ReadRedrive :many
-- The next letters of a redrive: as many as fit in most_bytes, and at least one.
SELECT id, message_id, topic, key, body, headers, content_type, content_encoding, published_at, log_partition, log_offset
FROM (
    SELECT page.*, sum(coalesce(octet_length(page.body), 0)) OVER (ORDER BY page.id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
    FROM (
        SELECT d.id, d.message_id, d.topic, d.key, d.body, d.headers, d.content_type, d.content_encoding, d.published_at, d.log_partition, d.log_offset
        FROM dead_letters d WHERE d.redrive_id = @redrive_id::bigint AND d.id > @after ORDER BY d.id LIMIT @most
    ) page
) sized
WHERE coalesce(bytes_before, 0) < @most_bytes::bigint
ORDER BY id;

-- name: RemoveRedrivenLetters :exec
WITH removed AS (DELETE FROM dead_letters WHERE dead_letters.id = ANY (@ids::bigint[]) RETURNING dead_letters.id)
UPDATE redrives
SET succeeded = succeeded + (SELECT count(*) FROM removed),
    filtered = filtered + (SELECT count(*) FROM removed WHERE removed.id = ANY (@filtered_ids::bigint[]))
WHERE redrives.id = @redrive_id;

-- name: KeepRedrivenLetters :exec
-- The answer to a corrected body says nothing about the letter, so it goes to the resend.
WITH kept AS (
    UPDATE dead_letters d
    SET redrive_id = NULL, attempts = d.attempts + again.attempts,
        cause = CASE WHEN @resend::boolean THEN d.cause ELSE again.cause END,
        detail = CASE WHEN @resend::boolean THEN d.detail ELSE again.detail END,
        attempt_log = jsonb_path_query_array(d.attempt_log || again.attempt_log, '$[last - 9 to last]')
    FROM (SELECT unnest(@ids::bigint[]) AS id, unnest(@causes::text[]) AS cause,
                 unnest(@details::text[]) AS detail, unnest(@attempts::integer[]) AS attempts,
                 unnest(@attempt_logs::jsonb[]) AS attempt_log) again
    WHERE d.id = again.id AND d.redrive_id = @redrive_id::bigint
    RETURNING concat_ws(': ', again.cause, nullif(again.detail, '')) AS answer
)
UPDATE redrives
SET failed = failed + (SELECT count(*) FROM kept),
    answer = coalesce((SELECT kept.answer FROM kept WHERE @resend::boolean LIMIT 1), redrives.answer)
WHERE redrives.id = @redrive_id::bigint;

-- name: FinishRedrive :exec
UPDATE redrives SET status = 'done', finished_at = now()
WHERE redrives.id = $1 AND finished_at IS NULL AND NOT EXISTS (SELECT FROM dead_letters WHERE redrive_id = $1);
