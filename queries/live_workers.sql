-- name: ListWorkersWithLoad :many
SELECT w.name, w.version, w.abilities, w.started_at, w.draining,
       count(c.worker_id) AS replicas,
       count(*) FILTER (WHERE c.phase IN ('retrying', 'stalled')) AS troubled,
       coalesce(sum(c.weight), 0)::bigint AS load,
       coalesce((SELECT percent FROM worker_cpu WHERE worker_id = w.id), 0)::bigint AS cpu
FROM live_workers w LEFT JOIN claims c ON c.worker_id = w.id
GROUP BY w.id, w.name, w.version, w.abilities, w.started_at, w.draining
ORDER BY w.name, w.id;

-- name: AnyWorkerCanRun :one
SELECT EXISTS (SELECT FROM live_workers WHERE abilities @> @needs::text[] AND NOT draining);

-- It is polled, so it reads less than subscriber_states does. A replica is
-- unsettled while a live worker is about to change its phase.
-- name: SubscriberIsSettling :one
WITH live AS MATERIALIZED (SELECT id, abilities, draining FROM live_workers)
SELECT EXISTS (
    SELECT FROM claims c JOIN subscribers s ON s.id = c.subscriber_id
    WHERE c.subscriber_id = $1 AND CASE
        WHEN c.worker_id IN (SELECT id FROM live)
        THEN NOT c.wanted OR c.generation <> c.wanted_generation OR c.phase IN ('pending', 'starting', 'stopping')
        ELSE c.wanted AND EXISTS (
            SELECT FROM live WHERE live.abilities @> s.needs AND NOT live.draining AND NOT EXISTS (
                SELECT FROM refusals r WHERE (r.subscriber_id, r.worker_id, r.generation) = (s.id, live.id, s.generation))) END
);
