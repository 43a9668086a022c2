-- name: WriteSamples :exec
-- Leaves out the claims that the worker no longer holds. It locks no claim,
-- since even a row lock is written to the WAL. A lag of -1 is unknown.
INSERT INTO replica_samples (subscriber_id, replica, epoch, minute, delivered, filtered, failures, dead_letters, gaps, lag, highest_lag, busy)
SELECT r.subscriber_id, r.replica, r.epoch, r.minute, r.delivered, r.filtered, r.failures, r.dead_letters, r.gaps,
       nullif(r.lag, -1), nullif(r.highest_lag, -1), r.busy
FROM (
    SELECT unnest(@subscriber_ids::text[]) COLLATE "C" AS subscriber_id, unnest(@replicas::integer[]) AS replica,
           unnest(@epochs::bigint[]) AS epoch, unnest(@generations::bigint[]) AS generation, unnest(@minutes::timestamptz[]) AS minute,
           unnest(@delivered::bigint[]) AS delivered, unnest(@filtered::bigint[]) AS filtered, unnest(@failures::bigint[]) AS failures,
           unnest(@dead_letters::bigint[]) AS dead_letters, unnest(@gaps::bigint[]) AS gaps,
           unnest(@lags::bigint[]) AS lag, unnest(@highest_lags::bigint[]) AS highest_lag, unnest(@busy::boolean[]) AS busy
) r
-- Not a join: with statistics from before the claims were taken, the planner
-- would go through all the samples for each claim.
WHERE (SELECT (c.worker_id, c.epoch, c.generation) = (@worker_id::integer, r.epoch, r.generation)
       FROM claims c WHERE c.subscriber_id = r.subscriber_id AND c.replica = r.replica)
ON CONFLICT (subscriber_id, replica, epoch) DO UPDATE
SET minute = excluded.minute, delivered = excluded.delivered, filtered = excluded.filtered, failures = excluded.failures,
    dead_letters = excluded.dead_letters, gaps = excluded.gaps, lag = excluded.lag, highest_lag = excluded.highest_lag, busy = excluded.busy;

-- name: RecordSamples :one
-- Returns the subscribers that it passed over.
SELECT record_samples(@subscriber_ids::text[])::text[];

-- name: RecordAbandonedSamples :exec
-- Their owners were lost, or found the claim locked as they let it go.
SELECT record_samples(ARRAY(
    SELECT s.subscriber_id FROM replica_samples s JOIN claims c USING (subscriber_id, replica)
    WHERE c.epoch > s.epoch OR c.worker_id IS NULL));

-- name: ReadClock :one
SELECT now()::timestamptz;
