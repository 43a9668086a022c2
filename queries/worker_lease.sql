-- A worker's own row, and its advisory lock. 1937072748 is the class of those locks.

-- name: RegisterWorker :one
-- The lock is held before the row can be seen, so nobody takes it for lost.
INSERT INTO workers (name, version, abilities) VALUES ($1, $2, $3)
RETURNING id, started_at, pg_try_advisory_lock(1937072748, id) AS locked;

-- name: RelockWorker :one
UPDATE workers SET server_started_at = pg_postmaster_start_time(), abilities = @abilities
WHERE id = @id AND started_at = @started_at
RETURNING pg_try_advisory_lock(1937072748, id) AS locked;

-- name: ListLostWorkers :many
SELECT id, (server_started_at <> pg_postmaster_start_time())::boolean AS server_changed
FROM workers WHERE id NOT IN (SELECT id FROM live_workers);

-- name: RemoveLostWorker :many
-- Taking its lock keeps the worker from coming back halfway.
DELETE FROM workers WHERE id = @id AND (SELECT pg_try_advisory_xact_lock(1937072748, @id::integer))
RETURNING name;

-- name: RemoveWorker :exec
DELETE FROM workers WHERE id = $1;

-- name: UpdateWorker :exec
UPDATE workers SET abilities = $2, leaving = $3 WHERE id = $1;

-- name: ListWorkerLoads :many
SELECT w.id, w.abilities, w.draining, (SELECT count(*) FROM claims c WHERE c.worker_id = w.id)::integer AS claims,
       -- Whether claims that the asking worker could run are between owners, and so in no load.
       EXISTS (SELECT FROM claims c JOIN subscribers s ON s.id = c.subscriber_id
               WHERE c.wanted AND c.worker_id IS NULL AND s.needs <@ @abilities::text[]) AS in_transit
FROM live_workers w ORDER BY w.id;
