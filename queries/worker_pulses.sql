-- name: WritePulse :exec
-- Also removes the pulses of workers that are gone.
WITH gone AS (
    DELETE FROM worker_pulses WHERE worker_id IN (
        SELECT p.worker_id FROM worker_pulses p
        WHERE p.worker_id <> @worker_id::integer AND p.worker_id NOT IN (SELECT id FROM workers) FOR UPDATE SKIP LOCKED)
)
INSERT INTO worker_pulses (worker_id, next_due) VALUES (@worker_id::integer, now() + make_interval(secs => @seconds::double precision))
ON CONFLICT (worker_id) DO UPDATE SET next_due = excluded.next_due;
