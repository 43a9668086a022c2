-- name: TakeTasks :many
UPDATE tasks SET worker_id = @worker_id::integer
WHERE id IN (
    SELECT t.id FROM tasks t
    WHERE t.result IS NULL AND t.id <> ALL (@running::bigint[]) AND (
        t.worker_id = @worker_id::integer
        OR t.worker_id IS NULL AND t.kind <> 'skip' AND t.needs <@ @abilities::text[]
           AND (t.kind <> 'forget' OR NOT EXISTS (
               SELECT FROM claims c WHERE c.subscriber_id = t.subscriber_id AND c.worker_id IS NOT NULL)))
    ORDER BY t.kind = 'forget', t.created_at
    LIMIT @most
    FOR UPDATE SKIP LOCKED
)
RETURNING id, kind, subscriber_id, config, replicas, message_id, needs;

-- name: PassTaskOn :exec
UPDATE tasks SET worker_id = @worker_id::integer WHERE id = @id;

-- name: FinishTask :exec
UPDATE tasks SET result = $2 WHERE id = $1;

-- name: EndForgetTask :one
-- After a failure it ends only if it holds up a start, or has failed for an hour.
WITH ended AS (
    DELETE FROM tasks t
    WHERE t.id = @id AND (@succeeded::boolean OR t.created_at < now() - interval '1 hour'
        OR EXISTS (SELECT FROM subscribers s WHERE s.id = t.subscriber_id AND s.started))
    RETURNING pg_notify('subfleet', '')
)
SELECT (EXISTS (SELECT FROM ended) OR NOT EXISTS (SELECT FROM tasks WHERE tasks.id = @id))::boolean;
