-- name: CreateTask :one
INSERT INTO tasks (kind, subscriber_id, config, replicas, needs, message_id, worker_id)
VALUES ($1, $2, $3, $4, $5, $6, $7)
RETURNING id;

-- name: CollectTaskResult :one
DELETE FROM tasks WHERE id = $1 AND result IS NOT NULL RETURNING result;
