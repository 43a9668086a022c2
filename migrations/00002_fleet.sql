-- +goose Up

CREATE TABLE workers (
    -- The second key of the advisory lock that the worker holds while it lives.
    id                integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name              text NOT NULL,
    version           text NOT NULL,
    -- The needs that it can meet.
    abilities         text[] NOT NULL,
    -- It is shutting down.
    leaving           boolean NOT NULL DEFAULT false,
    -- Tells a lock lost with its server from one that its worker lost.
    server_started_at timestamptz NOT NULL DEFAULT pg_postmaster_start_time(),
    started_at        timestamptz NOT NULL DEFAULT now()
);

-- By name, so that a drain outlasts a restart of the worker.
CREATE TABLE drained_workers (
    name text PRIMARY KEY
);

-- 1937072748 is "subl" in ASCII, the class of the workers' locks.
CREATE VIEW live_workers AS
SELECT w.id, w.name, w.version, w.abilities, w.started_at,
       (w.leaving OR w.name IN (SELECT name FROM drained_workers))::boolean AS draining
FROM workers w
WHERE w.id IN (
    SELECT objid::bigint FROM pg_locks
    WHERE locktype = 'advisory' AND classid = 1937072748 AND objsubid = 2 AND granted
      AND mode = 'ExclusiveLock'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
);

-- A row for each replica. It has no foreign key to subscribers, since its owner
-- must still find it, and stop, after the subscriber is deleted.
CREATE TABLE claims (
    subscriber_id     text COLLATE "C" NOT NULL,
    replica           integer NOT NULL,
    -- Copied from subscribers by a trigger, so that the partial indexes below
    -- hold only what has changed, however many subscribers there are.
    wanted            boolean NOT NULL,
    wanted_generation bigint NOT NULL,
    worker_id         integer REFERENCES workers ON DELETE SET NULL,
    epoch             bigint NOT NULL DEFAULT 0,
    -- The generation that the owner runs.
    generation        bigint NOT NULL DEFAULT 0,
    phase             text NOT NULL DEFAULT 'pending',
    phase_since       timestamptz NOT NULL DEFAULT now(),
    -- The owner's last report: reason, internalCode, errorCode, errorMessage,
    -- warning, lag and blocked.
    report            jsonb NOT NULL DEFAULT '{}',
    delivered         bigint NOT NULL DEFAULT 0,
    filtered          bigint NOT NULL DEFAULT 0,
    failures          bigint NOT NULL DEFAULT 0,
    dead_letters      bigint NOT NULL DEFAULT 0,
    gaps              bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (subscriber_id, replica)
) WITH (fillfactor = 50);

CREATE INDEX claims_worker ON claims (worker_id);
CREATE INDEX claims_free ON claims (subscriber_id, replica) WHERE wanted AND worker_id IS NULL;
CREATE INDEX claims_outdated ON claims (worker_id) WHERE worker_id IS NOT NULL AND generation <> wanted_generation;

-- +goose StatementBegin
CREATE FUNCTION want_claims() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO claims (subscriber_id, replica, wanted, wanted_generation)
    SELECT s.id, r.replica,
           -- One replica carries out a seek, with the others stopped.
           s.started AND r.replica < CASE WHEN s.seek IS NULL THEN s.replicas ELSE 1 END,
           s.generation
    FROM changed s
    CROSS JOIN LATERAL generate_series(0, greatest(
        s.replicas - 1, (SELECT max(replica) FROM claims WHERE subscriber_id = s.id)
    )) AS r (replica)
    ORDER BY 1, 2
    ON CONFLICT (subscriber_id, replica) DO UPDATE
    SET wanted = excluded.wanted, wanted_generation = excluded.wanted_generation
    WHERE (claims.wanted, claims.wanted_generation) <> (excluded.wanted, excluded.wanted_generation);
    IF FOUND THEN
        NOTIFY subfleet;
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION drop_claims() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM claims WHERE subscriber_id IN (SELECT id FROM changed) AND worker_id IS NULL;
    UPDATE claims
    SET wanted = false, wanted_generation = nextval('revisions'),
        delivered = 0, filtered = 0, failures = 0, dead_letters = 0, gaps = 0
    WHERE subscriber_id IN (SELECT id FROM changed);
    IF FOUND THEN
        NOTIFY subfleet;
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION wake_workers() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NOTIFY subfleet;
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER want_claims_on_insert AFTER INSERT ON subscribers
REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION want_claims();
CREATE TRIGGER want_claims_on_update AFTER UPDATE ON subscribers
REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION want_claims();
CREATE TRIGGER drop_claims AFTER DELETE ON subscribers
REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION drop_claims();
CREATE TRIGGER wake_workers AFTER INSERT OR DELETE ON drained_workers
FOR EACH ROW EXECUTE FUNCTION wake_workers();
CREATE TRIGGER wake_workers AFTER INSERT OR UPDATE OR DELETE ON workers
FOR EACH ROW EXECUTE FUNCTION wake_workers();

-- Work that an API node asks of a worker, since it reaches no broker itself.
CREATE TABLE tasks (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- probe and forget take a config; skip takes the id of a blocking message.
    kind          text NOT NULL CHECK (kind IN ('probe', 'forget', 'skip')),
    subscriber_id text COLLATE "C" NOT NULL,
    config        jsonb,
    replicas      integer NOT NULL DEFAULT 1,
    needs         text[] NOT NULL DEFAULT '{}',
    message_id    text NOT NULL DEFAULT '',
    -- Set beforehand for a skip, and otherwise by the worker that takes it.
    worker_id     integer REFERENCES workers ON DELETE SET NULL,
    -- Null until it is done; see db.TaskResult.
    result        jsonb,
    created_at    timestamptz NOT NULL DEFAULT now()
);

CREATE TRIGGER wake_workers AFTER INSERT ON tasks
FOR EACH STATEMENT EXECUTE FUNCTION wake_workers();

-- +goose StatementBegin
CREATE FUNCTION forget_position() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tasks (kind, subscriber_id, config, replicas, needs)
    VALUES ('forget', OLD.id, coalesce(OLD.held_config, OLD.config), OLD.replicas, coalesce(OLD.held_needs, OLD.needs));
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER forget_position AFTER UPDATE OF started ON subscribers FOR EACH ROW
WHEN (OLD.started AND NOT NEW.started AND NEW.stop_mode = 'durable') EXECUTE FUNCTION forget_position();

CREATE TABLE state_history (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    time          timestamptz NOT NULL DEFAULT now(),
    subscriber_id text COLLATE "C" NOT NULL,
    replica       integer NOT NULL,
    worker        text,
    phase         text NOT NULL,
    reason        text,
    error_code    integer
);

CREATE INDEX state_history_subscriber ON state_history (subscriber_id, time);
CREATE INDEX state_history_time ON state_history (time);

-- +goose StatementBegin
CREATE FUNCTION record_phase() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.worker_id IS NULL THEN
        NEW.phase = CASE WHEN NEW.wanted THEN 'pending' WHEN NEW.phase = 'failed' THEN 'failed' ELSE 'stopped' END;
        -- An owner that releases its claim raises the epoch and says why.
        IF OLD.worker_id IS NULL THEN
            NEW.report = '{}';
        ELSIF NEW.epoch = OLD.epoch THEN
            NEW.report = '{"reason": "its worker was lost"}';
        END IF;
    END IF;
    IF NEW.phase <> OLD.phase THEN
        NEW.phase_since = now();
        INSERT INTO state_history (subscriber_id, replica, worker, phase, reason, error_code)
        VALUES (NEW.subscriber_id, NEW.replica, (SELECT name FROM workers WHERE id = NEW.worker_id),
                NEW.phase, NEW.report ->> 'reason', (NEW.report ->> 'errorCode')::integer);
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd

CREATE TRIGGER record_phase BEFORE UPDATE ON claims FOR EACH ROW
WHEN (NEW.phase <> OLD.phase OR NEW.worker_id IS NULL) EXECUTE FUNCTION record_phase();

-- A row for each subscriber and minute in which something happened.
CREATE TABLE throughput (
    subscriber_id text COLLATE "C" NOT NULL,
    minute        timestamptz NOT NULL,
    delivered     bigint NOT NULL,
    filtered      bigint NOT NULL,
    failures      bigint NOT NULL,
    dead_letters  bigint NOT NULL,
    -- The last lag that a replica reported in that minute.
    lag           bigint,
    PRIMARY KEY (subscriber_id, minute)
) WITH (fillfactor = 80);

CREATE INDEX throughput_minute ON throughput (minute);

-- The state that users read. It goes by live locks, since a dead worker
-- reports nothing, and shows the worst of a subscriber's replicas.
CREATE VIEW subscriber_states AS
WITH live AS MATERIALIZED (SELECT id, name, abilities, draining FROM live_workers)
SELECT s.id, p.phase::text AS phase, jsonb_strip_nulls(jsonb_build_object(
    'code', CASE WHEN s.started THEN 2 ELSE 1 END,
    'internalCode', CASE p.phase
        WHEN 'pending' THEN 21
        WHEN 'starting' THEN 23
        WHEN 'failed' THEN 25
        WHEN 'stopping' THEN 26
        WHEN 'stopped' THEN CASE WHEN c.epoch = 0 THEN 21 ELSE 22 END
        ELSE coalesce((c.report ->> 'internalCode')::integer, 22) END,
    'errorCode', coalesce(s.ending, c.report) -> 'errorCode',
    'errorMessage', coalesce(s.ending, c.report) -> 'errorMessage',
    'phase', p.phase,
    'reason', CASE
        WHEN p.phase <> 'pending' THEN coalesce(
            s.ending ->> 'reason', c.report ->> 'reason',
            CASE WHEN s.held_config IS NOT NULL THEN
                'runs its former settings until the rolling edit reaches it; the edit halts while a subscriber that has it is not running'
            END)
        WHEN NOT EXISTS (SELECT FROM live) THEN 'no worker is running'
        WHEN EXISTS (SELECT FROM live WHERE abilities @> s.needs AND NOT draining) THEN 'waiting for a worker to claim it'
        WHEN EXISTS (SELECT FROM live WHERE abilities @> s.needs) THEN 'every worker that can run it is draining'
        ELSE 'no worker can run it: ' || coalesce(
            (SELECT 'none has ' || string_agg(need, ', ') FROM unnest(s.needs) need
             WHERE NOT EXISTS (SELECT FROM live WHERE need = ANY (abilities))),
            'none has all of ' || array_to_string(s.needs, ', ')) END,
    'warning', c.report -> 'warning',
    'workers', coalesce(c.workers, '[]'),
    'lag', c.lag,
    'delivered', c.delivered,
    'filtered', c.filtered,
    'failures', c.failures,
    'deadLetters', c.dead_letters,
    'gaps', c.gaps,
    'blocked', coalesce(jsonb_path_query_array(c.blocked, '$[*][*]'), '[]')
))::jsonb AS state
FROM subscribers s
CROSS JOIN LATERAL (
    SELECT max(rank) AS rank,
           (array_agg(report ORDER BY rank DESC) FILTER (WHERE report IS NOT NULL))[1] AS report,
           jsonb_agg(DISTINCT worker) FILTER (WHERE worker IS NOT NULL) AS workers,
           jsonb_agg(report -> 'blocked') FILTER (WHERE report ? 'blocked') AS blocked,
           sum((report ->> 'lag')::bigint) AS lag, max(epoch) AS epoch,
           sum(delivered) AS delivered, sum(filtered) AS filtered, sum(failures) AS failures,
           sum(dead_letters) AS dead_letters, sum(gaps) AS gaps
    FROM (
        SELECT c.epoch, c.delivered, c.filtered, c.failures, c.dead_letters, c.gaps, w.name AS worker,
               CASE WHEN w.id IS NOT NULL AND c.generation = c.wanted_generation THEN c.report END AS report,
               CASE WHEN w.id IS NULL THEN CASE WHEN c.wanted THEN 4 ELSE 0 END
                    WHEN NOT c.wanted THEN 2
                    WHEN c.generation <> c.wanted_generation THEN 3
                    ELSE array_position('{running,stopping,starting,pending,retrying,stalled}'::text[], c.phase) END AS rank
        FROM claims c LEFT JOIN live w ON w.id = c.worker_id
        WHERE c.subscriber_id = s.id
    ) replicas
) c
CROSS JOIN LATERAL (
    SELECT CASE WHEN c.rank > 0 THEN ('{running,stopping,starting,pending,retrying,stalled}'::text[])[c.rank]
                ELSE coalesce(s.ending ->> 'phase', 'stopped') END AS phase
) p;
