-- name: DrainWorker :execrows
INSERT INTO drained_workers (name) VALUES ($1) ON CONFLICT DO NOTHING;

-- name: UndrainWorker :execrows
DELETE FROM drained_workers WHERE name = $1;

-- name: ListDrainedOfflineWorkers :many
SELECT d.name FROM drained_workers d WHERE d.name NOT IN (SELECT w.name FROM live_workers w) ORDER BY d.name;

-- name: WorkerIsKnown :one
SELECT (EXISTS (SELECT FROM live_workers w WHERE w.name = @name::text)
     OR EXISTS (SELECT FROM drained_workers d WHERE d.name = @name::text))::boolean;
