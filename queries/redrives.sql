-- name: CreateRedrive :one
INSERT INTO redrives (subscriber_id, rate) VALUES ($1, $2) RETURNING id;

-- name: SetRedriveTotal :exec
UPDATE redrives
SET total = @total::bigint,
    status = CASE WHEN @total::bigint = 0 THEN 'done' ELSE status END,
    finished_at = CASE WHEN @total::bigint = 0 THEN now() END
WHERE id = @id;

-- name: ListRedrives :many
SELECT r.*, coalesce((SELECT s.started FROM subscribers s WHERE s.id = r.subscriber_id), false)::boolean AS started
FROM redrives r
WHERE r.subscriber_id = @subscriber_id AND r.id BETWEEN @first_id::bigint AND @last_id::bigint
ORDER BY r.id DESC
LIMIT @max_rows;

-- name: CancelRedrive :execrows
UPDATE redrives SET status = 'cancelled', finished_at = now()
WHERE subscriber_id = $1 AND id = $2 AND status = 'running';
