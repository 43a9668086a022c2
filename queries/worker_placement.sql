-- What workers read and write in order to share the claims among themselves.

-- name: ListFreeClaims :many
-- The config is needed only where some worker has rules on destinations.
SELECT c.subscriber_id, c.replica, c.wanted_generation, c.weight, coalesce(s.held_needs, s.needs)::text[] AS needs,
       (CASE WHEN @with_config::boolean THEN coalesce(s.held_config, s.config) END)::jsonb AS config,
       coalesce(siblings.workers, '{}')::integer[] AS sibling_workers,
       EXISTS (SELECT FROM suspect_claims x WHERE (x.subscriber_id, x.replica) = (c.subscriber_id, c.replica)) AS suspect
FROM claims c JOIN subscribers s ON s.id = c.subscriber_id
CROSS JOIN LATERAL (
    SELECT array_agg(o.worker_id) FILTER (WHERE o.worker_id IS NOT NULL) AS workers,
           bool_or(o.worker_id IS NOT NULL AND NOT o.wanted) AS leaving,
           bool_or(o.replica = 0 AND o.rescale_to IS NOT NULL AND o.generation = o.wanted_generation
                   AND EXISTS (SELECT FROM workers w WHERE w.id = o.worker_id AND 'version:2' = ANY (w.abilities))) AS rescaling
    FROM claims o WHERE o.subscriber_id = c.subscriber_id
) siblings
WHERE c.wanted AND c.worker_id IS NULL AND coalesce(s.held_needs, s.needs) <@ @abilities::text[]
  -- A seek waits for every replica to stop. A start waits for those that were
  -- removed, and an added replica for the first to be ready to share.
  AND NOT (s.seek IS NOT NULL AND siblings.workers IS NOT NULL
           OR c.generation <> c.wanted_generation AND siblings.leaving
           OR siblings.rescaling AND NOT siblings.leaving)
  -- A start also waits for the removal of its former position.
  AND c.subscriber_id NOT IN (
      SELECT t.subscriber_id FROM tasks t
      WHERE t.kind = 'forget' AND (t.worker_id IS NOT NULL OR t.needs <@ @abilities::text[]))
  AND NOT EXISTS (
      SELECT FROM refusals r WHERE (r.subscriber_id, r.generation) = (c.subscriber_id, c.wanted_generation)
        AND r.worker_id = @worker_id::integer AND r.review_at > now())
ORDER BY c.subscriber_id, c.replica
LIMIT @most;

-- name: ListSiblingWorkers :many
-- For each of the worker's subscribers that has several replicas, who runs them.
SELECT subscriber_id, array_agg(worker_id)::integer[] AS workers
FROM claims
WHERE subscriber_id = ANY (@subscriber_ids::text[]) AND worker_id IS NOT NULL
GROUP BY subscriber_id;

-- name: ListWorkerLoads :many
SELECT w.id, w.abilities, w.draining, held.claims::bigint AS claims, held.load::bigint AS load, held.heaviest::integer[] AS heaviest
FROM live_workers w CROSS JOIN LATERAL (
    SELECT count(*) AS claims, coalesce(sum(weight), 0) AS load,
           (array_agg(weight ORDER BY weight DESC) FILTER (WHERE weight > @quiet_weight::integer))[1:32] AS heaviest
    FROM claims c WHERE c.worker_id = w.id
) held
ORDER BY w.id;

-- name: WeighFreeClaims :one
-- Those that the asking worker could run are between owners, and so in no worker's load.
-- Only the next few count, or starting many would take time by the square of their number.
SELECT coalesce(sum(weight), 0)::bigint FROM (
    SELECT c.weight FROM claims c
    WHERE c.wanted AND c.worker_id IS NULL AND (SELECT s.needs <@ @abilities::text[] FROM subscribers s WHERE s.id = c.subscriber_id) AND NOT EXISTS (
        SELECT FROM refusals r WHERE (r.subscriber_id, r.generation) = (c.subscriber_id, c.wanted_generation) AND r.worker_id = @worker_id::integer)
    ORDER BY c.subscriber_id, c.replica
    LIMIT @most
) upcoming;

-- name: WeighClaims :many
-- It passes over rows that an API node has locked, and returns the rest.
WITH weighed AS MATERIALIZED (
    SELECT c.subscriber_id, c.replica, given.weight
    FROM (SELECT unnest(@subscriber_ids::text[]) COLLATE "C" AS subscriber_id, unnest(@replicas::integer[]) AS replica,
                 unnest(@weights::integer[]) AS weight) given
    JOIN claims c ON (c.subscriber_id, c.replica) = (given.subscriber_id, given.replica)
    WHERE c.worker_id = @worker_id::integer
    ORDER BY c.subscriber_id, c.replica
    FOR NO KEY UPDATE OF c SKIP LOCKED
)
UPDATE claims c SET weight = w.weight FROM weighed w WHERE (c.subscriber_id, c.replica) = (w.subscriber_id, w.replica)
RETURNING c.subscriber_id, c.replica, c.weight;

-- name: RefuseClaims :exec
-- Also drops the worker's refusals that have not been renewed.
WITH dropped AS (
    DELETE FROM refusals old
    WHERE old.worker_id = @worker_id::integer AND old.review_at < now() - interval '10 minutes' AND old.subscriber_id <> ALL (@subscriber_ids::text[])
)
INSERT INTO refusals (subscriber_id, worker_id, generation, reason, review_at)
SELECT unnest(@subscriber_ids::text[]), @worker_id::integer, unnest(@generations::bigint[]), unnest(@reasons::text[]), now() + interval '1 minute'
ON CONFLICT (subscriber_id, worker_id) DO UPDATE SET generation = excluded.generation, reason = excluded.reason, review_at = excluded.review_at;

-- name: ReportWorkerCPU :exec
INSERT INTO worker_cpu (worker_id, percent) VALUES (@worker_id, @percent)
ON CONFLICT (worker_id) DO UPDATE SET percent = excluded.percent;
