-- Chores that any one worker does for the fleet. 1937072757 is the class of
-- the locks that keep two from doing the same.

-- name: HasRollouts :one
SELECT EXISTS (SELECT FROM subscribers WHERE rollout IS NOT NULL);

-- name: AdvanceRollouts :exec
-- Gives an edit to the next wave of subscribers, once all that have it have been
-- running for a while: one at first, then three times as many as have it. Those
-- that are not running anyway go last, and together.
WITH members AS (
    SELECT s.id, s.rollout, s.generation, s.held_config IS NOT NULL AS held,
           s.started AND bool_and(c.generation = c.wanted_generation AND c.phase = 'running') AS running,
           max(c.phase_since) < now() - interval '2 seconds' AS steady
    FROM subscribers s LEFT JOIN claims c ON c.subscriber_id = s.id AND c.wanted
    WHERE s.rollout IS NOT NULL AND (SELECT pg_try_advisory_xact_lock(1937072757, 1))
    GROUP BY s.id
), waves AS (
    SELECT rollout, greatest(1, 3 * count(*) FILTER (WHERE NOT held)) AS size,
           NOT bool_or(held AND running) AS last
    FROM members GROUP BY rollout
    HAVING bool_and(held OR running AND steady) OR NOT bool_or(held)
), turns AS (
    SELECT m.*, w.last, m.held AND m.running
           AND row_number() OVER (PARTITION BY m.rollout ORDER BY m.held AND m.running DESC, m.id) <= w.size AS due
    FROM members m JOIN waves w USING (rollout)
), locked AS MATERIALIZED (
    -- In the order in which the catalog locks them.
    SELECT t.* FROM turns t JOIN subscribers s ON s.id = t.id WHERE t.due OR t.last ORDER BY s.id FOR NO KEY UPDATE OF s
)
UPDATE subscribers s
SET generation = CASE WHEN t.held THEN nextval('revisions') ELSE s.generation END,
    held_config = NULL, held_needs = NULL, rollout = CASE WHEN NOT t.last THEN s.rollout END
FROM locked t
WHERE s.id = t.id AND s.generation = t.generation AND s.rollout = t.rollout;

-- name: PruneHistory :one
-- Removes a bounded batch of what is past the retention, and says how much.
WITH turn AS MATERIALIZED (
    SELECT now() - make_interval(secs => @retention_seconds::double precision) AS cutoff
    WHERE pg_try_advisory_xact_lock(1937072757, 2)
), states AS (
    DELETE FROM state_history WHERE id IN (
        SELECT h.id FROM state_history h WHERE h.time < (SELECT cutoff FROM turn) LIMIT 10000)
    RETURNING 1
), minutes AS (
    DELETE FROM throughput WHERE (subscriber_id, minute) IN (
        SELECT t.subscriber_id, t.minute FROM throughput t WHERE t.minute < (SELECT cutoff FROM turn) LIMIT 10000)
    RETURNING 1
), old_redrives AS (
    DELETE FROM redrives WHERE finished_at < (SELECT cutoff FROM turn)
), old_losses AS (
    DELETE FROM worker_losses WHERE EXISTS (SELECT FROM turn) AND expires_at < now()
), uncollected_tasks AS (
    DELETE FROM tasks
    WHERE EXISTS (SELECT FROM turn) AND created_at < now() - CASE kind WHEN 'forget' THEN interval '7 days' ELSE interval '1 hour' END
), orphaned_claims AS (
    DELETE FROM claims c
    WHERE EXISTS (SELECT FROM turn) AND c.worker_id IS NULL AND NOT c.wanted
      AND NOT EXISTS (SELECT FROM subscribers s WHERE s.id = c.subscriber_id)
)
SELECT ((SELECT count(*) FROM states) + (SELECT count(*) FROM minutes))::bigint;
