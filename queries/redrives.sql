-- name: CreateRedrive :one
INSERT INTO redrives (subscriber_id, rate) VALUES ($1, $2) RETURNING id;

-- name: MakeResend :exec
UPDATE redrives SET status = 'resending', resent_letter = @letter::bigint, corrected_body = @body, uncompressed = @uncompressed WHERE id = @id;

-- name: MarkNextLetters :one
SELECT mark_next_letters(@redrive_id::bigint)::boolean;

-- name: SetRedriveTotal :exec
UPDATE redrives
SET total = @total::bigint,
    status = CASE WHEN @total::bigint = 0 THEN 'done' ELSE status END,
    finished_at = CASE WHEN @total::bigint = 0 THEN now() END
WHERE id = @id;

-- name: ListRedrives :many
SELECT r.id, r.status, r.rate, r.total, r.succeeded, r.filtered, r.failed, r.created_at, r.finished_at, r.answer,
       coalesce(r.resent_letter, 0)::bigint AS resent_letter,
       coalesce((SELECT s.started FROM subscribers s WHERE s.id = r.subscriber_id), false)::boolean AS started,
       -- Resends came in the release that brought parking.
       EXISTS (SELECT FROM claims c JOIN workers w ON w.id = c.worker_id
               WHERE c.subscriber_id = r.subscriber_id AND c.replica = 0 AND 'feature:parking' <> ALL (w.abilities))::boolean AS old_worker
FROM redrives r
WHERE r.subscriber_id = @subscriber_id AND r.id BETWEEN @first_id::bigint AND @last_id::bigint
ORDER BY r.id DESC
LIMIT @max_rows;

-- name: CancelRedrive :execrows
UPDATE redrives SET status = 'cancelled', finished_at = now()
WHERE subscriber_id = $1 AND id = $2 AND finished_at IS NULL;
