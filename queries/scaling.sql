-- name: ScaleSubscriber :exec
UPDATE subscribers SET document = @document, replicas = @replicas, revision = nextval('revisions'), updated_at = now() WHERE id = @id;

-- name: MeasureFleet :one
-- The processors' use is in percent of one worker's. More workers of the same
-- kinds would not help a replica that none of them can run.
WITH live AS MATERIALIZED (SELECT id, abilities FROM live_workers)
SELECT (SELECT coalesce(sum(percent), 0) FROM worker_cpu WHERE worker_id IN (SELECT id FROM live))::bigint AS cpu,
       (SELECT count(*) FROM claims c WHERE c.wanted AND (c.worker_id IS NOT NULL OR EXISTS (
            SELECT FROM subscribers s JOIN live ON s.needs <@ live.abilities WHERE s.id = c.subscriber_id AND NOT EXISTS (
                SELECT FROM refusals r WHERE (r.subscriber_id, r.generation, r.worker_id) = (s.id, s.generation, live.id)))))::bigint AS replicas;
