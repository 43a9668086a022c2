-- How workers follow a change in the number of replicas, and make one.

-- name: ListRescaledClaims :many
-- A lower number waits until the replicas beyond it have stopped.
SELECT c.subscriber_id, c.replica, c.rescale_to::integer AS replicas FROM claims c
WHERE c.worker_id = @worker_id::integer AND c.rescale_to IS NOT NULL AND c.generation = c.wanted_generation AND NOT EXISTS (
    SELECT FROM claims o WHERE o.subscriber_id = c.subscriber_id AND o.replica >= c.rescale_to AND o.worker_id IS NOT NULL);

-- name: FinishRescale :exec
-- Added replicas wait for this, so it wakes the workers.
WITH chosen AS MATERIALIZED (
    SELECT c.subscriber_id, c.replica
    FROM (SELECT unnest(@subscriber_ids::text[]) COLLATE "C" AS subscriber_id, unnest(@replicas::integer[]) AS replica,
                 unnest(@counts::integer[]) AS count) done
    JOIN claims c ON (c.subscriber_id, c.replica, c.rescale_to) = (done.subscriber_id, done.replica, done.count)
    WHERE c.worker_id = @worker_id::integer
    ORDER BY c.subscriber_id, c.replica
    FOR NO KEY UPDATE OF c SKIP LOCKED
), finished AS (
    UPDATE claims c SET rescale_to = NULL FROM chosen WHERE (c.subscriber_id, c.replica) = (chosen.subscriber_id, chosen.replica)
)
SELECT pg_notify('subfleet', '');

-- name: Autoscale :one
SELECT autoscale(@subscriber_id::text, @generation::bigint, @replicas::integer, @asked::integer, @worker::text, @reason::text)::integer;

-- name: OfferSpareCapacity :exec
-- A null use takes the offer back. It writes only what has changed.
WITH changed AS MATERIALIZED (
    SELECT o.subscriber_id, o.replica FROM claims o
    WHERE (o.subscriber_id, o.replica, o.epoch) = (@subscriber_id::text, @replica::integer, @epoch::bigint) AND o.rescale_to IS NULL
      AND CASE WHEN o.spare_epoch = o.epoch THEN o.spare_use END IS DISTINCT FROM sqlc.narg(use)::integer
    FOR NO KEY UPDATE SKIP LOCKED
)
UPDATE claims c SET spare_use = sqlc.narg(use)::integer, spare_epoch = c.epoch
FROM changed WHERE (c.subscriber_id, c.replica) = (changed.subscriber_id, changed.replica);

-- name: SumSpareUse :one
-- The sum means something only if every replica has made an offer.
SELECT count(spare_use)::integer AS offers, coalesce(sum(spare_use), 0)::integer AS use
FROM claims WHERE subscriber_id = @subscriber_id AND wanted AND worker_id IS NOT NULL AND spare_epoch = epoch;

-- name: JoinParkingLanes :exec
-- Moves what removed replicas have parked into the lane of the one that is left, if
-- its claim still holds, and puts all of it in the broker's order. The empty rule
-- has their keys worked out again. A message's own time counts only where the broker sets it.
WITH lanes AS MATERIALIZED (
    SELECT l.id, l.name, l.messages, l.bytes FROM parking_lanes l JOIN claims c ON c.subscriber_id = l.subscriber_id
    WHERE l.subscriber_id = @subscriber_id::text AND l.name LIKE 'replica %'
      AND c.replica = 0 AND c.epoch = @epoch::bigint AND c.worker_id IS NOT NULL
    ORDER BY l.id FOR UPDATE OF l
), emptied AS (
    UPDATE parking_lanes l SET messages = 0, bytes = 0, blocked_keys = 0, token = 0
    FROM lanes WHERE l.id = lanes.id AND lanes.name <> @lane::text AND lanes.messages > 0
    RETURNING l.id
), joined AS (
    INSERT INTO parking_lanes AS l (subscriber_id, name, replica, epoch, token, key_rule, messages, bytes)
    SELECT @subscriber_id::text, @lane::text, 0, @epoch::bigint, 0, '', sum(lanes.messages), sum(lanes.bytes) FROM lanes
    HAVING EXISTS (SELECT FROM emptied)
    ON CONFLICT (subscriber_id, name) DO UPDATE SET token = 0, key_rule = '', messages = excluded.messages, bytes = excluded.bytes
    RETURNING l.id
), ranked AS (
    SELECT p.id, max(p.place) OVER () + row_number() OVER (
        ORDER BY p.log_offset, CASE WHEN @timed_by_broker::boolean THEN p.published_at END, p.received_at, p.place) AS place
    FROM parked_messages p WHERE p.lane_id IN (SELECT id FROM lanes) AND EXISTS (SELECT FROM emptied)
)
UPDATE parked_messages p SET lane_id = joined.id, place = ranked.place
FROM ranked, joined WHERE p.subscriber_id = @subscriber_id::text AND p.id = ranked.id;
