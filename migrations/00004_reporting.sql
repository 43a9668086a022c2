-- +goose Up

-- +goose StatementBegin
CREATE FUNCTION refuse_rewriting() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME USING ERRCODE = 'insufficient_privilege';
END $$;
-- +goose StatementEnd

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_log
FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewriting();

CREATE INDEX audit_log_actor ON audit_log (actor, id);

-- The views are a public interface: add columns, and never change or drop one.
-- They leave out documents, which hold sealed secrets, and whatever can quote
-- a payload: keys, handlers' answers and error messages.
CREATE SCHEMA reporting;

CREATE VIEW reporting.subscribers AS
SELECT s.id, t.phase, s.started,
       t.state ->> 'reason' AS reason,
       (t.state ->> 'errorCode')::integer AS error_code,
       -- needs has our own name for the broker, and also for that of a publish handler.
       (SELECT substr(need, 9) FROM unnest(s.needs) need WHERE need LIKE 'factory:%'
        ORDER BY need = 'factory:' || (s.config #>> '{factory,id}') DESC,
                 need = 'factory:' || (s.config #>> '{handler,publish,factory,id}') LIMIT 1) AS factory,
       (SELECT substr(need, 9) FROM unnest(s.needs) need WHERE need LIKE 'handler:%' LIMIT 1) AS handler,
       s.replicas,
       ARRAY(SELECT jsonb_array_elements_text(t.state -> 'workers')) AS workers,
       ARRAY(SELECT r.configuration_id FROM subscriber_references r WHERE r.subscriber_id = s.id ORDER BY 1) AS configurations,
       (t.state ->> 'lag')::bigint AS lag,
       (t.state ->> 'delivered')::bigint AS delivered,
       (t.state ->> 'filtered')::bigint AS filtered,
       (t.state ->> 'failures')::bigint AS failures,
       (t.state ->> 'deadLetters')::bigint AS dead_letters,
       s.import_set, s.created_at, s.updated_at
FROM subscribers s JOIN subscriber_states t ON t.id = s.id;

CREATE VIEW reporting.workers AS
SELECT w.name, w.version, w.started_at, w.draining,
       (SELECT count(*) FROM claims c WHERE c.worker_id = w.id) AS replicas
FROM live_workers w;

CREATE VIEW reporting.audit_log AS
SELECT id, time, actor, action, object, before, after FROM audit_log;

-- ended_at is looked up row by row, since a window function would keep a
-- condition on time from using an index.
CREATE VIEW reporting.state_history AS
SELECT h.id, h.time, h.subscriber_id, h.replica, h.worker, h.phase, h.reason, h.error_code,
       (SELECT min(n.time) FROM state_history n
        WHERE n.subscriber_id = h.subscriber_id AND n.replica = h.replica AND n.time >= h.time
          AND (n.time > h.time OR n.id > h.id)) AS ended_at
FROM state_history h;

CREATE VIEW reporting.throughput AS
SELECT subscriber_id, minute, delivered, filtered, failures, dead_letters, lag FROM throughput;

CREATE VIEW reporting.dead_letters AS
SELECT id, subscriber_id, created_at AS time, cause, attempts, length(body) AS size, published_at
FROM dead_letters;

-- Roles belong to the whole cluster, so each database has its own: a shared
-- one would show the readers of one fleet every other fleet's reports.
-- +goose StatementBegin
DO $$
DECLARE
    reader name := left(current_database(), 53) || '_reporting';
BEGIN
    BEGIN
        EXECUTE format('CREATE ROLE %I NOLOGIN', reader);
    EXCEPTION WHEN insufficient_privilege OR duplicate_object OR unique_violation OR reserved_name THEN
        -- It exists already, or an administrator can add it later.
        NULL;
    END;
    IF EXISTS (SELECT FROM pg_roles WHERE rolname = reader) THEN
        EXECUTE format('GRANT USAGE ON SCHEMA reporting TO %I', reader);
        EXECUTE format('GRANT SELECT ON ALL TABLES IN SCHEMA reporting TO %I', reader);
        EXECUTE format('ALTER DEFAULT PRIVILEGES IN SCHEMA reporting GRANT SELECT ON TABLES TO %I', reader);
    END IF;
END $$;
-- +goose StatementEnd
