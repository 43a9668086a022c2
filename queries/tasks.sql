-- name: CreateTask :one
INSERT INTO tasks (kind, subscriber_id, config, replicas, needs, message_id, worker_id)
VALUES ($1, $2, $3, $4, $5, $6, $7)
RETURNING id;

-- name: CollectTaskResult :one
DELETE FROM tasks WHERE id = $1 AND result IS NOT NULL RETURNING result;

-- name: AbandonTask :exec
DELETE FROM tasks WHERE id = $1;

-- name: FindBlockingWorker :one
SELECT w.id FROM claims c JOIN live_workers w ON w.id = c.worker_id
WHERE c.subscriber_id = @subscriber_id
  AND (c.report -> 'blocked' @> jsonb_build_array(jsonb_build_object('id', @message_id::text))
       -- An outage lists no message, yet the one that was tried last may be its cause.
       OR c.report ->> 'reasonCode' = 'handlerUnavailable')
ORDER BY c.report -> 'blocked' @> jsonb_build_array(jsonb_build_object('id', @message_id::text)) IS NOT TRUE, c.replica
LIMIT 1;
