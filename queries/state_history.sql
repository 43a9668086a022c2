-- The newest changes in a period, and the last one before it.
-- name: ListPhaseChanges :many
SELECT time, replica, worker, phase, reason, reason_code, error_code
FROM (
    SELECT h.id, h.time, h.replica, h.worker, h.phase, h.reason, h.reason_code, h.error_code
    FROM state_history h
    WHERE h.subscriber_id = @subscriber_id AND h.time < @until::timestamptz
      AND h.time >= coalesce((SELECT max(e.time) FROM state_history e
                              WHERE e.subscriber_id = @subscriber_id AND e.time <= @since::timestamptz), @since::timestamptz)
    UNION ALL
    SELECT NULL, l.time, l.replica, NULL, l.phase, l.reason, l.reason_code, NULL
    FROM unrecorded_losses l
    WHERE l.subscriber_id = @subscriber_id AND (l.time < @until::timestamptz OR @until_now::boolean)
) changes
ORDER BY time DESC, id DESC
LIMIT @max_rows;
