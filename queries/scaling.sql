-- name: ScaleSubscriber :exec
UPDATE subscribers SET document = @document, replicas = @replicas, revision = nextval('revisions'), updated_at = now() WHERE id = @id;

-- name: MeasureFleet :one
-- The processors' use is in percent of one worker's.
SELECT (SELECT coalesce(sum(percent), 0) FROM worker_cpu WHERE worker_id IN (SELECT id FROM live_workers))::bigint AS cpu,
       (SELECT count(*) FROM claims WHERE wanted)::bigint AS replicas;
