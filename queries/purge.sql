-- name: CountMessagesLeftBehind :one
SELECT (SELECT count(*) FROM dead_letters d WHERE d.subscriber_id = @id::text) AS dead_letters,
       (SELECT coalesce(sum(l.messages), 0) FROM parking_lanes l WHERE l.subscriber_id = @id::text)::bigint AS parked,
       (SELECT coalesce(sum(q.depth), 0) FROM bus_subscriptions q WHERE q.subscriber_id = @id::text)::bigint AS queued;
