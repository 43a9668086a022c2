-- name: GetFleet :one
-- A restored copy gets other object ids, and so counts as another fleet. A
-- standby that is promoted keeps them.
SELECT name, left(md5(concat_ws(' ', seed, 'fleet'::regclass::oid,
    (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()))), 16)::text AS id
FROM fleet;

-- name: NameFleet :execrows
UPDATE fleet SET name = @name WHERE name = '';

-- name: LockSubscribersAgainstWrites :exec
LOCK TABLE subscribers IN EXCLUSIVE MODE;

-- name: ListStartedSubscribersThatHaveRead :many
SELECT s.id FROM subscribers s
WHERE s.started AND EXISTS (
    SELECT FROM claims c WHERE c.subscriber_id = s.id AND c.delivered + c.filtered + c.dead_letters > 0
    UNION ALL
    SELECT FROM replica_samples r WHERE r.subscriber_id = s.id AND r.delivered + r.filtered + r.dead_letters > 0)
ORDER BY s.id LIMIT 5;

-- name: RestartUnderFleetName :exec
-- Writing needs has a trigger add the fleet's name to them.
UPDATE subscribers
SET needs = needs, generation = nextval('revisions'), held_config = NULL, held_needs = NULL, rollout = NULL;
