-- name: OpenParkingLanes :many
-- Takes lanes from whoever had them, if the claim still holds. The commit is not
-- waited for: should a crash undo it, the token is refused and the lane opened again.
INSERT INTO parking_lanes AS l (subscriber_id, name, replica, epoch, token, key_rule)
SELECT c.subscriber_id, unnest(@names::text[]), c.replica, c.epoch, @token, @key_rule
FROM claims c
WHERE c.subscriber_id = @subscriber_id AND c.replica = @replica AND c.epoch = @epoch AND c.worker_id IS NOT NULL
  AND set_config('synchronous_commit', 'off', true) = 'off'
ON CONFLICT (subscriber_id, name) DO UPDATE
SET replica = excluded.replica, epoch = excluded.epoch, token = excluded.token, last_write = 0,
    several_keys = l.several_keys AND l.key_rule = excluded.key_rule,
    -- No rule is empty, so keys that are worked out anew only in part stay due for it.
    key_rule = CASE WHEN l.messages = 0 OR l.key_rule = excluded.key_rule THEN excluded.key_rule ELSE '' END
RETURNING l.id, l.name, l.key_rule, l.messages, l.bytes, l.requests, l.several_keys;

-- name: NoteSeveralKeys :execrows
-- It passes over lanes that are being written, so that it cannot deadlock.
UPDATE parking_lanes SET several_keys = true
WHERE id IN (SELECT l.id FROM parking_lanes l WHERE l.subscriber_id = @subscriber_id AND l.key_rule = @key_rule AND NOT l.several_keys FOR UPDATE SKIP LOCKED);

-- name: DismissOlderWorkers :execrows
-- Restarts the subscriber's replicas, if a worker that does not know parking runs
-- one and has not been told to stop. Such workers cannot take one again for a minute.
WITH reserved AS (
    UPDATE parking_lanes l SET reserved_until = now() + interval '1 minute' WHERE l.id = @lane_id RETURNING l.subscriber_id
)
UPDATE subscribers s SET generation = nextval('revisions')
FROM reserved
WHERE s.id = reserved.subscriber_id AND EXISTS (
    SELECT FROM claims c JOIN workers w ON w.id = c.worker_id
    WHERE c.subscriber_id = s.id AND c.generation = c.wanted_generation AND 'feature:parking' <> ALL (w.abilities));

-- name: ListParkedKeys :many
-- One row for each key, which tells of its first message.
SELECT DISTINCT ON (key_hash) key_hash, blocking, received_at, retry_at,
       (count(*) OVER same_key)::integer AS messages,
       (max(place) OVER same_key)::bigint AS last_place,
       (bool_or(skip) OVER same_key)::boolean AS skips
FROM parked_messages WHERE lane_id = $1
WINDOW same_key AS (PARTITION BY key_hash)
ORDER BY key_hash, place;

-- name: WriteParking :many
-- Returns the lanes that are still the writer's, and changes only those. It is one
-- statement so that a worker that freezes holds no lock. The rows to remove are
-- found through LIMIT, which keeps the planner on the index while the table's
-- statistics lag behind its size.
WITH owned AS MATERIALIZED (
    SELECT l.id, l.token, l.last_write < @write::bigint AS fresh, asked.messages, asked.bytes, asked.blocked_keys
    FROM (
        SELECT unnest(@lanes::bigint[]) AS id, unnest(@tokens::bigint[]) AS token, unnest(@message_changes::bigint[]) AS messages,
               unnest(@byte_changes::bigint[]) AS bytes, unnest(@blocked_keys::bigint[]) AS blocked_keys
    ) asked
    JOIN parking_lanes l ON l.id = asked.id AND l.token = asked.token
    JOIN claims c ON (c.subscriber_id, c.replica, c.epoch) = (l.subscriber_id, l.replica, l.epoch) AND c.worker_id IS NOT NULL
    ORDER BY l.id
    FOR UPDATE OF l
), counted AS (
    UPDATE parking_lanes l
    SET last_write = @write::bigint, messages = l.messages + owned.messages, bytes = l.bytes + owned.bytes, blocked_keys = owned.blocked_keys,
        reserved_until = NULL
    FROM owned WHERE l.id = owned.id AND owned.fresh
), added AS (
    INSERT INTO parked_messages (
        subscriber_id, lane_id, key_hash, place, ordering_key, size, message_id, topic, key, body, headers, content_type,
        content_encoding, published_at, log_partition, log_offset, cause, detail, attempts, attempt_log, unavailable,
        blocking, retry_at, received_at)
    SELECT @subscriber_id::text, m.lane_id, m.key_hash, m.place, coalesce(m.ordering_key, ''), m.size, m.message_id, m.topic, m.key, m.body,
           m.headers::bytea[], m.content_type, m.content_encoding, nullif(m.published_at, '0001-01-01 00:00:00Z'),
           CASE WHEN m.numbered THEN m.log_partition END, CASE WHEN m.numbered THEN m.log_offset END,
           m.cause, m.detail, m.attempts, m.attempt_log, m.unavailable, m.blocking, nullif(m.retry_at, '0001-01-01 00:00:00Z'), m.received_at
    FROM (
        SELECT unnest(@new_lanes::bigint[]) AS lane_id, unnest(@new_key_hashes::bigint[]) AS key_hash, unnest(@new_places::bigint[]) AS place,
               unnest(@ordering_keys::bytea[]) AS ordering_key, unnest(@sizes::integer[]) AS size,
               unnest(@message_ids::bytea[]) AS message_id, unnest(@topics::bytea[]) AS topic, unnest(@keys::bytea[]) AS key,
               unnest(@bodies::bytea[]) AS body, unnest(@headers::text[]) AS headers, unnest(@content_types::bytea[]) AS content_type,
               unnest(@content_encodings::bytea[]) AS content_encoding, unnest(@published_ats::timestamptz[]) AS published_at,
               unnest(@numbered::boolean[]) AS numbered, unnest(@log_partitions::integer[]) AS log_partition,
               unnest(@log_offsets::bigint[]) AS log_offset, unnest(@received_ats::timestamptz[]) AS received_at,
               unnest(@causes::text[]) AS cause, unnest(@details::text[]) AS detail, unnest(@attempts::integer[]) AS attempts,
               unnest(@attempt_logs::jsonb[]) AS attempt_log, unnest(@unavailables::integer[]) AS unavailable,
               unnest(@blockings::boolean[]) AS blocking, unnest(@retry_ats::timestamptz[]) AS retry_at
    ) m
    WHERE m.lane_id = ANY (ARRAY(SELECT id FROM owned WHERE fresh))
    -- A message that was tried again is stored again, and only its progress counts.
    ON CONFLICT (lane_id, key_hash, place) DO UPDATE
    SET cause = excluded.cause, detail = excluded.detail, attempts = excluded.attempts, attempt_log = excluded.attempt_log,
        unavailable = excluded.unavailable, blocking = excluded.blocking,
        retry_at = CASE WHEN NOT parked_messages.skip THEN excluded.retry_at END
), removed AS (
    DELETE FROM parked_messages
    WHERE parked_messages.subscriber_id = @subscriber_id::text AND parked_messages.id = ANY (ARRAY(
        SELECT (SELECT p.id FROM parked_messages p WHERE (p.lane_id, p.key_hash, p.place) = (gone.lane_id, gone.key_hash, gone.place) LIMIT 1)
        FROM (SELECT unnest(@gone_lanes::bigint[]) AS lane_id, unnest(@gone_key_hashes::bigint[]) AS key_hash, unnest(@gone_places::bigint[]) AS place) gone
        WHERE gone.lane_id = ANY (ARRAY(SELECT id FROM owned WHERE fresh))))
)
SELECT id, token FROM owned;

-- name: ReadParked :many
-- The first messages of each key, in the order asked: as many as fit in most_bytes, and at least one.
SELECT lane_id, key_hash, place, size, message_id, topic, key, body, headers, content_type, content_encoding, published_at,
       log_partition, log_offset, cause, detail, attempts, attempt_log, unavailable, blocking, retry_at, skip, received_at
FROM (
    SELECT page.*, asked.turn, sum(page.size) OVER (ORDER BY asked.turn, page.place ROWS UNBOUNDED PRECEDING) - page.size AS bytes_before
    FROM (
        SELECT unnest(@lanes::bigint[]) AS lane_id, unnest(@tokens::bigint[]) AS token, unnest(@key_hashes::bigint[]) AS key_hash,
               unnest(@counts::integer[]) AS count, generate_series(1, cardinality(@lanes::bigint[])) AS turn
    ) asked
    JOIN parking_lanes l ON l.id = asked.lane_id AND l.token = asked.token
    CROSS JOIN LATERAL (
        SELECT p.* FROM parked_messages p WHERE p.lane_id = asked.lane_id AND p.key_hash = asked.key_hash ORDER BY p.place LIMIT asked.count
    ) page
) sized
WHERE bytes_before < @most_bytes::bigint
ORDER BY turn, place;

-- name: ReadParkedInOrder :many
-- The next messages of a lane, whatever their keys: as many as fit in most_bytes, and at least one.
SELECT lane_id, key_hash, place, size, message_id, topic, key, body, headers, content_type, content_encoding, published_at,
       log_partition, log_offset, cause, detail, attempts, attempt_log, unavailable, blocking, retry_at, skip, received_at
FROM (
    SELECT page.*, sum(page.size) OVER (ORDER BY page.place ROWS UNBOUNDED PRECEDING) - page.size AS bytes_before
    FROM (SELECT p.* FROM parked_messages p WHERE p.lane_id = @lane_id AND p.place > @after ORDER BY p.place LIMIT 10000) page
) sized
WHERE bytes_before < @most_bytes::bigint
ORDER BY place;

-- name: RekeyParked :execrows
UPDATE parked_messages p SET key_hash = m.new_hash, ordering_key = coalesce(m.ordering_key, '')
FROM (
    SELECT unnest(@old_hashes::bigint[]) AS old_hash, unnest(@places::bigint[]) AS place,
           unnest(@new_hashes::bigint[]) AS new_hash, unnest(@ordering_keys::bytea[]) AS ordering_key
) m
WHERE p.lane_id = (SELECT l.id FROM parking_lanes l WHERE l.id = @lane_id AND l.token = @token FOR UPDATE)
  AND p.key_hash = m.old_hash AND p.place = m.place;

-- name: SetKeyRule :execrows
-- The new keys may be fewer than the old, so those that are blocked are counted again.
UPDATE parking_lanes l
SET key_rule = @key_rule, blocked_keys = (
    SELECT count(*) FROM (
        SELECT DISTINCT ON (p.key_hash) p.blocking FROM parked_messages p WHERE p.lane_id = l.id ORDER BY p.key_hash, p.place
    ) firsts WHERE firsts.blocking)
WHERE l.id = @id AND l.token = @token;

-- name: ListLanesToTend :many
-- The lanes with messages that the worker's replicas opened last, and for each
-- first replica those whose claim has ended.
SELECT c.subscriber_id, c.replica, l.name, l.requests
FROM parking_lanes l JOIN claims c ON c.subscriber_id = l.subscriber_id
WHERE l.messages > 0 AND c.worker_id = @worker_id::integer AND (c.replica = l.replica OR c.replica = 0 AND NOT EXISTS (
    SELECT FROM claims o WHERE (o.subscriber_id, o.replica, o.epoch) = (l.subscriber_id, l.replica, l.epoch) AND o.worker_id IS NOT NULL));

-- name: GiveUpParked :exec
-- Makes dead letters of all that a subscriber has parked, if the claim still holds.
WITH emptied AS (
    DELETE FROM parking_lanes l USING claims c
    WHERE l.subscriber_id = @subscriber_id AND c.subscriber_id = l.subscriber_id
      AND c.replica = @replica AND c.epoch = @epoch AND c.worker_id IS NOT NULL
    RETURNING l.id
), stored AS (
    INSERT INTO dead_letters (subscriber_id, message_id, topic, key, body, headers, content_type, content_encoding, published_at,
                              log_partition, log_offset, cause, detail, attempts, attempt_log)
    SELECT p.subscriber_id, p.message_id, p.topic, p.key, p.body, p.headers, p.content_type, p.content_encoding, p.published_at,
           p.log_partition, p.log_offset, @cause, @detail, p.attempts, p.attempt_log
    FROM parked_messages p WHERE p.lane_id IN (SELECT id FROM emptied) ORDER BY p.lane_id, p.place
    RETURNING 1
)
UPDATE claims SET dead_letters = dead_letters + (SELECT count(*) FROM stored)
WHERE claims.subscriber_id = @subscriber_id AND claims.replica = @replica AND EXISTS (SELECT FROM stored);
