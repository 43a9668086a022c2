-- name: ListBusQueues :many
SELECT * FROM bus_subscriptions ORDER BY topic, client_id, subscriber_id;

-- name: GetBusQueue :many
SELECT * FROM bus_subscriptions WHERE id = $1;

-- name: ListBusQueuesOfClient :many
SELECT * FROM bus_subscriptions WHERE client_id = @client_id::text ORDER BY topic;

-- name: ListBusQueuesOfSubscriber :many
SELECT * FROM bus_subscriptions WHERE subscriber_id = @subscriber_id::text ORDER BY topic;

-- name: ListBusQueuesWithCopies :many
SELECT queue_id FROM bus_depths GROUP BY queue_id HAVING sum(change) > 0;

-- name: EnsureBusQueues :exec
INSERT INTO bus_queues (topic, subscriber_id, max_messages)
SELECT t.topic, @subscriber_id::text, @max_messages::bigint
FROM (SELECT unnest(@topics::text[]) AS topic) t
-- A conflict alone would use up an id.
WHERE NOT EXISTS (SELECT FROM bus_queues q WHERE q.subscriber_id = @subscriber_id::text AND q.topic = t.topic)
ON CONFLICT DO NOTHING;

-- name: MarkBusQueuesMissed :exec
UPDATE bus_queues SET missed = true WHERE id = ANY (@ids::integer[]) AND NOT missed;

-- name: ClearMissedBusQueues :many
UPDATE bus_queues SET missed = false WHERE subscriber_id = @subscriber_id::text AND missed RETURNING topic;

-- name: DropAbandonedBusQueues :execrows
UPDATE bus_queues SET subscriber_id = NULL, dropped_at = now()
WHERE subscriber_id = @subscriber_id::text AND NOT EXISTS (SELECT FROM subscribers s WHERE s.id = @subscriber_id::text);

-- name: PutBusSubscription :exec
INSERT INTO bus_queues (client_id, topic, max_messages, expires_at, callback, configuration)
VALUES (@client_id::text, @topic, @max_messages, sqlc.narg(expires_at), @callback, @configuration)
ON CONFLICT (client_id, topic) DO UPDATE
SET max_messages = excluded.max_messages, expires_at = excluded.expires_at,
    callback = excluded.callback, configuration = excluded.configuration;

-- name: DropBusSubscriptions :exec
UPDATE bus_queues SET client_id = NULL, dropped_at = now() WHERE client_id = @client_id::text AND topic <> ALL (@kept::text[]);

-- name: ListDroppedBusQueues :many
SELECT id FROM bus_queues WHERE dropped_at IS NOT NULL;

-- name: DeleteDroppedBusQueues :exec
-- It waits until no publish can still be adding to the queue.
DELETE FROM bus_queues q
WHERE q.dropped_at < now() - interval '2 minutes'
  AND coalesce((SELECT sum(d.change) FROM bus_depths d WHERE d.queue_id = q.id), 0) = 0;

-- name: SumBusDepths :one
SELECT coalesce(sum(change), 0)::bigint FROM bus_depths WHERE queue_id = ANY (@queues::integer[]);

-- name: FoldBusBlocks :exec
-- Sums the writers' rows into one for each block, and drops those that came to
-- nothing. One node does so at a time, and it waits for no writer.
WITH taken AS (
    DELETE FROM bus_blocks WHERE (queue_id, priority, block, shard) IN (
        SELECT b.queue_id, b.priority, b.block, b.shard FROM bus_blocks b
        WHERE (b.queue_id, b.priority, b.block) IN (SELECT w.queue_id, w.priority, w.block FROM bus_blocks w WHERE w.shard >= 0)
          AND (SELECT pg_try_advisory_xact_lock(1937072738, -9))
        FOR UPDATE SKIP LOCKED)
    RETURNING *
)
INSERT INTO bus_blocks (queue_id, priority, block, shard, change)
SELECT queue_id, priority, block, -1, sum(change) FROM taken GROUP BY 1, 2, 3 HAVING sum(change) <> 0
ON CONFLICT (queue_id, priority, block, shard) DO UPDATE SET change = bus_blocks.change + excluded.change;
