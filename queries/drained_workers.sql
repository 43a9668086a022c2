-- name: DrainWorker :execrows
INSERT INTO drained_workers (name) VALUES ($1) ON CONFLICT DO NOTHING;

-- name: UndrainWorker :execrows
DELETE FROM drained_workers WHERE name = $1;

-- name: ListDrainedOfflineWorkers :many
SELECT d.name FROM drained_workers d WHERE d.name NOT IN (SELECT w.name FROM live_workers w) ORDER BY d.name;

-- name: WorkerIsKnown :one
SELECT (EXISTS (SELECT FROM live_workers w WHERE w.name = @name::text)
     OR EXISTS (SELECT FROM drained_workers d WHERE d.name = @name::text))::boolean;

-- name: PreviewDrain :many
-- The started subscribers that the workers of a name run, each with what the other
-- active worker that comes closest to running it lacks, and with those that lack nothing.
WITH live AS MATERIALIZED (SELECT id, name, abilities, draining FROM live_workers)
SELECT s.id, coalesce(s.held_config, s.config)::jsonb AS config, coalesce(closest.missing, '{}')::text[] AS missing,
       ARRAY(SELECT other.id FROM live other
             WHERE other.name <> @name::text AND NOT other.draining AND other.abilities @> coalesce(s.held_needs, s.needs))::integer[] AS homes
FROM subscribers s LEFT JOIN LATERAL (
    SELECT missing FROM (
        SELECT ARRAY(SELECT need FROM unnest(coalesce(s.held_needs, s.needs)) need WHERE need <> ALL (other.abilities)) AS missing
        FROM live other WHERE other.name <> @name::text AND NOT other.draining
    ) others ORDER BY cardinality(missing), missing LIMIT 1
) closest ON true
WHERE s.started AND s.id IN (SELECT c.subscriber_id FROM claims c JOIN live w ON w.id = c.worker_id WHERE w.name = @name::text)
ORDER BY s.id;
