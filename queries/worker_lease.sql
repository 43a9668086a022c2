-- A worker's own row, and its advisory lock. 1937072748 is the class of those locks.

-- name: RegisterWorker :one
-- The lock is held before the row can be seen, so nobody takes it for lost.
INSERT INTO workers (name, version, abilities, leaving) VALUES ($1, $2, $3, $4)
RETURNING id, started_at, pg_try_advisory_lock(1937072748, id) AS locked;

-- name: RelockWorker :one
UPDATE workers SET server_started_at = pg_postmaster_start_time(), abilities = @abilities
WHERE id = @id AND started_at = @started_at
RETURNING pg_try_advisory_lock(1937072748, id) AS locked;

-- name: ListLostWorkers :many
SELECT id, (server_started_at <> pg_postmaster_start_time())::boolean AS server_changed
FROM workers WHERE id NOT IN (SELECT id FROM live_workers);

-- name: RemoveLostWorker :many
-- Sharing its lock keeps the worker from coming back halfway, while holding it
-- alone would show the worker as live. The loss counts against its replicas,
-- unless the lock went with the server.
WITH lost AS (
    DELETE FROM workers w WHERE w.id = @id AND (SELECT pg_try_advisory_xact_lock_shared(1937072748, @id::integer))
    RETURNING w.id, w.name, w.server_started_at
), counted AS (
    INSERT INTO worker_losses AS l (subscriber_id, replica, generation, losses, expires_at)
    SELECT c.subscriber_id, c.replica, c.generation, 1, now() + interval '10 minutes'
    FROM claims c JOIN lost ON c.worker_id = lost.id
    WHERE lost.server_started_at = pg_postmaster_start_time()
    ORDER BY 1, 2
    ON CONFLICT (subscriber_id, replica) DO UPDATE
    SET losses = CASE WHEN l.generation = excluded.generation AND l.expires_at > now() THEN l.losses + 1 ELSE 1 END,
        alone = CASE WHEN l.generation = excluded.generation AND l.expires_at > now() THEN l.alone ELSE 0 END,
        generation = excluded.generation, expires_at = excluded.expires_at
)
SELECT name FROM lost;

-- name: RemoveWorker :exec
DELETE FROM workers WHERE id = $1;

-- name: UpdateWorker :exec
UPDATE workers SET abilities = $2, leaving = $3 WHERE id = $1;
