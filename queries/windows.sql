-- name: LockWindow :one
INSERT INTO windows (subscriber_id, starts_at, ends_at, source, keep_until) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (subscriber_id, starts_at, ends_at, source) DO UPDATE SET keep_until = excluded.keep_until
RETURNING id, last_offset;

-- name: AddToWindow :exec
WITH counted AS (
    UPDATE windows SET events = events + @events::bigint, last_offset = @last_offset::bigint WHERE id = @id::bigint
)
INSERT INTO window_fields (window_id, field, count, min, max, sum)
SELECT @id::bigint, v.field, count(*), min(v.number), max(v.number), sum(v.number)
FROM (SELECT unnest(@fields::text[]) AS field, unnest(@numbers::text[])::numeric AS number) v
GROUP BY v.field
ON CONFLICT (window_id, field) DO UPDATE
SET count = window_fields.count + excluded.count, sum = window_fields.sum + excluded.sum,
    min = least(window_fields.min, excluded.min), max = greatest(window_fields.max, excluded.max);

-- name: PruneWindows :execrows
DELETE FROM windows WHERE id IN (SELECT w.id FROM windows w WHERE w.keep_until < now() LIMIT 1000 FOR UPDATE SKIP LOCKED);
