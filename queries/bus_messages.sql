-- name: RouteBusMessages :many
-- For each pair of a topic and a sender: a row for each queue that takes
-- copies, or one with the queue 0.
SELECT p.pair::integer AS pair,
       (t.id IS NOT NULL)::boolean AS declared,
       (p.sender = '' OR (SELECT true FROM bus_clients c WHERE c.id = p.sender) IS NOT NULL)::boolean AS sender_known,
       (t.public IS TRUE OR (
           SELECT true FROM bus_rights r WHERE r.client_id = p.sender AND r.topic = p.topic AND r.action = 'publish'
       ) IS NOT NULL)::boolean AS permitted,
       coalesce(q.id, 0)::integer AS queue_id,
       coalesce(q.client_id, '')::text AS client_id,
       coalesce(q.subscriber_id, '')::text AS subscriber_id,
       coalesce(q.callback, '')::text AS callback,
       coalesce(q.status, '')::text AS status,
       coalesce(q.depth, 0)::bigint AS depth,
       coalesce(q.max_messages, 0)::bigint AS max_messages
FROM (
    SELECT generate_subscripts(@topics::text[], 1) - 1 AS pair, unnest(@topics::text[]) AS topic, unnest(@senders::text[]) AS sender
) p
LEFT JOIN bus_topics t ON t.id = p.topic
-- The offset keeps the planner from working out the status of every topic's queues.
LEFT JOIN LATERAL (SELECT * FROM bus_subscriptions s WHERE s.topic = p.topic OFFSET 0) q ON q.status IN ('live', 'abandoned');

-- name: LockBusQueues :exec
-- 1937072738 is the class of the locks under which nearly full queues are filled.
SELECT pg_advisory_xact_lock(1937072738, q.id) FROM (SELECT DISTINCT unnest(@ids::integer[]) AS id ORDER BY 1) q;

-- name: StoreBusMessages :one
-- Each copy names its message by its place in the arrays, from 1.
WITH numbered AS MATERIALIZED (
    SELECT ARRAY(SELECT nextval('bus_message_ids') FROM unnest(@priorities::integer[])) AS ids
), messages AS (
    INSERT INTO bus_messages (id, priority, size, sender, content_type, key, tags, body, attachment)
    SELECT unnest(ids), unnest(@priorities::integer[]), unnest(@sizes::integer[]), unnest(@senders::text[]),
           unnest(@content_types::bytea[]), unnest(@keys::bytea[]), unnest(@tags::bytea[]),
           unnest(@bodies::bytea[]), unnest(@attachments::bytea[])
    FROM numbered
), placed AS MATERIALIZED (
    SELECT c.queue_id, (@priorities::integer[])[c.place] AS priority, numbered.ids[c.place] AS message_id
    FROM numbered, (SELECT unnest(@copy_queues::integer[]) AS queue_id, unnest(@copy_places::integer[]) AS place) c
), copies AS (
    INSERT INTO bus_copies (queue_id, priority, message_id) SELECT queue_id, priority, message_id FROM placed
), shares AS (
    INSERT INTO bus_shares (message_id, copies) SELECT message_id, count(*) FROM placed GROUP BY 1 HAVING count(*) > 1
), blocks AS (
    INSERT INTO bus_blocks (queue_id, priority, block, shard, change)
    SELECT queue_id, priority, message_id >> 12, pg_backend_pid() % 8, count(*) FROM placed GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
    ON CONFLICT (queue_id, priority, block, shard) DO UPDATE SET change = bus_blocks.change + excluded.change
), depths AS (
    INSERT INTO bus_depths (queue_id, shard, change)
    SELECT queue_id, pg_backend_pid() % 8, count(*) FROM placed GROUP BY 1 ORDER BY 1
    ON CONFLICT (queue_id, shard) DO UPDATE SET change = bus_depths.change + excluded.change
)
SELECT ids::bigint[] AS ids, now()::timestamptz AS published_at FROM numbered;

-- name: AnnounceBusQueues :exec
SELECT pg_notify('subfleet_bus', @queues::text);

-- name: FirstBusCopies :many
SELECT * FROM bus_first_copies(@queues::integer[], @held::bigint[], @most::integer, @most_bytes::bigint);

-- name: GetBusCopyAt :many
SELECT * FROM bus_copy_at(@queue_id::integer, @place::bigint);

-- name: FindBusCopy :many
SELECT * FROM bus_find_copy(@queue_id::integer, @message_id::bigint, @with_payload::boolean);

-- name: RemoveBusCopies :one
SELECT bus_remove_copies(@queues::integer[], @priorities::integer[], @messages::bigint[])::integer;

-- name: AcknowledgeBusCopies :exec
-- It does not wait for the disk: to lose it is only to repeat the messages.
SELECT set_config('synchronous_commit', 'off', true),
       bus_remove_copies(@queues::integer[], @priorities::integer[], @messages::bigint[]);
