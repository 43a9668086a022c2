-- +goose Up

-- What changes all the time while a replica works. The table is unlogged, so a
-- write costs no WAL, and a crash or a failover empties it. The owner then sends
-- its totals again. Nobody else changes its row, so the owner never waits.
CREATE UNLOGGED TABLE replica_samples (
    subscriber_id text COLLATE "C" NOT NULL,
    replica       integer NOT NULL,
    epoch         bigint NOT NULL,
    -- The minute in which the counts that are not recorded yet were made.
    minute        timestamptz NOT NULL,
    -- Totals since the claim was taken.
    delivered     bigint NOT NULL,
    filtered      bigint NOT NULL,
    failures      bigint NOT NULL,
    dead_letters  bigint NOT NULL,
    gaps          bigint NOT NULL,
    lag           bigint,
    highest_lag   bigint,
    -- It holds a message, or has just finished one.
    busy          boolean NOT NULL,
    PRIMARY KEY (subscriber_id, replica, epoch),
    FOREIGN KEY (subscriber_id, replica) REFERENCES claims ON DELETE CASCADE
) WITH (fillfactor = 40);

-- What samples have counted beyond claims.counted. That includes the last sample
-- of an owner that was lost.
CREATE VIEW unrecorded_counts AS
SELECT s.subscriber_id, s.replica, s.epoch, s.minute, s.highest_lag,
       ARRAY[s.epoch, s.delivered, s.filtered, s.failures, s.dead_letters, s.gaps] AS totals,
       s.delivered - recorded.totals[2] AS delivered, s.filtered - recorded.totals[3] AS filtered,
       s.failures - recorded.totals[4] AS failures, s.dead_letters - recorded.totals[5] AS dead_letters,
       s.gaps - recorded.totals[6] AS gaps
FROM replica_samples s JOIN claims c USING (subscriber_id, replica)
CROSS JOIN LATERAL (SELECT CASE WHEN c.counted[1] = s.epoch THEN c.counted ELSE '{0,0,0,0,0,0}' END AS totals) recorded
WHERE s.epoch >= coalesce(c.counted[1], 0);

-- The rows of throughput as they will be once the samples are recorded. A
-- minute's lag is the sum of each replica's highest.
CREATE VIEW open_minutes AS
SELECT u.subscriber_id, u.minute,
       (u.delivered + coalesce(t.delivered, 0))::bigint AS delivered, (u.filtered + coalesce(t.filtered, 0))::bigint AS filtered,
       (u.failures + coalesce(t.failures, 0))::bigint AS failures, (u.dead_letters + coalesce(t.dead_letters, 0))::bigint AS dead_letters,
       greatest(u.lag, t.lag)::bigint AS lag
FROM (
    SELECT subscriber_id, minute, sum(delivered) AS delivered, sum(filtered) AS filtered, sum(failures) AS failures,
           sum(dead_letters) AS dead_letters, sum(lag) AS lag
    FROM (
        SELECT subscriber_id, minute, sum(delivered) AS delivered, sum(filtered) AS filtered, sum(failures) AS failures,
               sum(dead_letters) AS dead_letters, max(highest_lag) AS lag
        FROM unrecorded_counts GROUP BY subscriber_id, minute, replica
    ) replicas
    GROUP BY subscriber_id, minute
) u
LEFT JOIN throughput t USING (subscriber_id, minute)
WHERE u.delivered + u.filtered + u.failures + u.dead_letters > 0 OR u.lag > coalesce(t.lag, 0);

-- Throughput up to the last sample.
CREATE VIEW throughput_minutes AS
SELECT subscriber_id, minute, delivered, filtered, failures, dead_letters, lag FROM throughput t
WHERE NOT EXISTS (SELECT FROM open_minutes o WHERE o.subscriber_id = t.subscriber_id AND o.minute = t.minute)
UNION ALL
SELECT subscriber_id, minute, delivered, filtered, failures, dead_letters, lag FROM open_minutes;

-- A standby refuses to plan a query that names an unlogged table, so the view
-- reporting.throughput reads the open minutes through this, and only on a primary.
-- +goose StatementBegin
CREATE FUNCTION reporting.open_minutes() RETURNS SETOF throughput LANGUAGE plpgsql STABLE SECURITY DEFINER AS $$
BEGIN
    IF NOT pg_is_in_recovery() THEN
        RETURN QUERY SELECT * FROM open_minutes;
    END IF;
END $$;
-- +goose StatementEnd

-- It runs with its owner's rights, so a caller's own tables must not stand in for ours.
-- +goose StatementBegin
DO $$ BEGIN
    EXECUTE format('ALTER FUNCTION reporting.open_minutes SET search_path = %I, pg_temp', current_schema());
END $$;
-- +goose StatementEnd

-- Adds what these subscribers' samples have counted to claims and throughput,
-- which are durable. It passes over a subscriber that has a locked claim, and
-- returns the ids of those.
-- +goose StatementBegin
CREATE FUNCTION record_samples(ids text[]) RETURNS text[] LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    passed_over text[];
BEGIN
    WITH locked AS MATERIALIZED (
        SELECT subscriber_id, replica FROM claims WHERE subscriber_id = ANY (ids)
        ORDER BY subscriber_id, replica FOR NO KEY UPDATE SKIP LOCKED
    )
    SELECT ARRAY(SELECT DISTINCT subscriber_id FROM (
        SELECT subscriber_id, replica FROM claims WHERE subscriber_id = ANY (ids) EXCEPT SELECT * FROM locked) others)
    INTO passed_over;
    ids = ARRAY(SELECT unnest(ids) EXCEPT SELECT unnest(passed_over));

    -- One statement, so that all of it sees the same samples.
    WITH minutes AS (
        INSERT INTO throughput SELECT * FROM open_minutes WHERE subscriber_id = ANY (ids)
        ON CONFLICT (subscriber_id, minute) DO UPDATE
        SET delivered = excluded.delivered, filtered = excluded.filtered, failures = excluded.failures,
            dead_letters = excluded.dead_letters, lag = excluded.lag
    ), former_owners AS (
        DELETE FROM replica_samples s USING claims c
        WHERE s.subscriber_id = ANY (ids) AND (c.subscriber_id, c.replica) = (s.subscriber_id, s.replica)
          AND (c.epoch > s.epoch OR c.worker_id IS NULL)
    )
    UPDATE claims c
    SET delivered = c.delivered + u.delivered, filtered = c.filtered + u.filtered, failures = c.failures + u.failures,
        dead_letters = c.dead_letters + u.dead_letters, gaps = c.gaps + u.gaps, counted = u.totals
    FROM (
        SELECT subscriber_id, replica, max(totals) AS totals, sum(delivered) AS delivered, sum(filtered) AS filtered,
               sum(failures) AS failures, sum(dead_letters) AS dead_letters, sum(gaps) AS gaps
        FROM unrecorded_counts WHERE subscriber_id = ANY (ids) GROUP BY subscriber_id, replica
    ) u
    WHERE (c.subscriber_id, c.replica) = (u.subscriber_id, u.replica)
      AND u.delivered + u.filtered + u.failures + u.dead_letters + u.gaps > 0;
    RETURN passed_over;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION record_samples_of_deleted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM claims WHERE subscriber_id IN (SELECT id FROM changed) ORDER BY subscriber_id, replica FOR NO KEY UPDATE;
    PERFORM record_samples(ARRAY(SELECT id FROM changed));
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- Triggers fire in the order of their names, and drop_claims removes the samples.
CREATE TRIGGER count_last_samples AFTER DELETE ON subscribers
REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION record_samples_of_deleted();
