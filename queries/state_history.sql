-- The newest changes in a period, and the last one before it.
-- name: ListPhaseChanges :many
SELECT h.time, h.replica, h.worker, h.phase, h.reason, h.error_code
FROM state_history h
WHERE h.subscriber_id = @subscriber_id AND h.time < @until::timestamptz
  AND h.time >= coalesce((SELECT max(e.time) FROM state_history e
                          WHERE e.subscriber_id = @subscriber_id AND e.time <= @since::timestamptz), @since::timestamptz)
ORDER BY h.time DESC, h.id DESC
LIMIT @max_rows;
