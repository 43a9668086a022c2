-- +goose Up

-- The state that users read. It goes by live locks, since a dead worker
-- reports nothing, and shows the worst of a subscriber's replicas.
CREATE OR REPLACE VIEW subscriber_states AS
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
    'reasonCode', why.code,
    'reason', CASE why.code
        WHEN 'rollingEdit' THEN
            'runs its former settings until the rolling edit reaches it; the edit halts while a subscriber that has it is not running'
        WHEN 'noWorker' THEN 'no worker is running'
        WHEN 'waitingForWorker' THEN 'waiting for a worker to claim it'
        WHEN 'workersDraining' THEN 'every worker that can run it is draining'
        WHEN 'noSuitableWorker' THEN 'no worker can run it: ' || coalesce(
            (SELECT 'none has ' || string_agg(need, ', ') FROM unnest(s.needs) need
             WHERE NOT EXISTS (SELECT FROM live WHERE need = ANY (abilities))),
            'none has all of ' || array_to_string(s.needs, ', '))
        ELSE coalesce(s.ending, c.report) ->> 'reason' END,
    'warning', c.report -> 'warning',
    'workers', coalesce(c.workers, '[]'),
    'lag', c.lag,
    'delivered', c.delivered,
    'filtered', c.filtered,
    'failures', c.failures,
    'deadLetters', c.dead_letters,
    'gaps', c.gaps,
    'parked', lanes.messages,
    'blockedKeys', greatest(c.blocked_keys, lanes.blocked_keys),
    'blocked', CASE WHEN lanes.blocked_keys = 0 THEN '[]' ELSE coalesce((
        SELECT jsonb_agg(jsonb_build_object(
            'id', shown_text(m.message_id), 'key', shown_text(m.ordering_key), 'parked', m.id, 'attempts', m.attempts,
            'age', duration_text(extract(epoch FROM now() - m.received_at)::bigint),
            'lastAnswer', concat_ws(': ', m.cause, nullif(m.detail, ''))) ORDER BY m.id)
        FROM (SELECT * FROM parked_messages WHERE subscriber_id = s.id AND blocking ORDER BY id LIMIT 20) m
        -- A report may still list a message that has been parked since.
        WHERE NOT coalesce(c.blocked, '[]') @> jsonb_build_array(jsonb_build_array(jsonb_build_object('id', shown_text(m.message_id))))
    ), '[]') END || coalesce(jsonb_path_query_array(c.blocked, '$[*][*]'), '[]')
))::jsonb AS state
FROM subscribers s
CROSS JOIN LATERAL (
    SELECT max(rank) AS rank,
           (array_agg(report ORDER BY rank DESC) FILTER (WHERE report IS NOT NULL))[1] AS report,
           jsonb_agg(DISTINCT worker) FILTER (WHERE worker IS NOT NULL) AS workers,
           jsonb_agg(report -> 'blocked') FILTER (WHERE report ? 'blocked') AS blocked,
           sum((report ->> 'lag')::bigint) AS lag, max(epoch) AS epoch,
           -- A worker that does not know parking reports only the list.
           sum(coalesce((report ->> 'blockedKeys')::bigint, jsonb_array_length(report -> 'blocked'))) AS blocked_keys,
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
    SELECT coalesce(sum(messages), 0) AS messages, coalesce(sum(blocked_keys), 0) AS blocked_keys
    FROM parking_lanes WHERE subscriber_id = s.id AND messages > 0
) lanes
CROSS JOIN LATERAL (
    SELECT CASE WHEN c.rank > 0 THEN ('{running,stopping,starting,pending,retrying,stalled}'::text[])[c.rank]
                ELSE coalesce(s.ending ->> 'phase', 'stopped') END AS phase
) p
CROSS JOIN LATERAL (
    SELECT CASE
        WHEN p.phase <> 'pending' THEN CASE
            WHEN coalesce(s.ending, c.report) ? 'reason' THEN coalesce(s.ending, c.report) ->> 'reasonCode'
            WHEN s.held_config IS NOT NULL THEN 'rollingEdit' END
        WHEN NOT EXISTS (SELECT FROM live) THEN 'noWorker'
        WHEN EXISTS (SELECT FROM live WHERE abilities @> s.needs AND NOT draining) THEN 'waitingForWorker'
        WHEN EXISTS (SELECT FROM live WHERE abilities @> s.needs) THEN 'workersDraining'
        ELSE 'noSuitableWorker' END AS code
) why;

CREATE OR REPLACE VIEW reporting.subscribers AS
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
       s.import_set, s.created_at, s.updated_at,
       t.state ->> 'reasonCode' AS reason_code,
       (t.state ->> 'parked')::bigint AS parked,
       (t.state ->> 'blockedKeys')::bigint AS blocked_keys,
       namespace_of(s.id) AS namespace
FROM subscribers s JOIN subscriber_states t ON t.id = s.id;

CREATE OR REPLACE VIEW reporting.parked_messages AS
SELECT id, subscriber_id, received_at AS time, blocking, nullif(cause, '') AS cause, attempts, retry_at,
       length(body) AS size, published_at,
       namespace_of(subscriber_id) AS namespace
FROM parked_messages;

CREATE OR REPLACE VIEW reporting.audit_log AS
SELECT id, time, actor, action, object, hide_url_details(before) AS before, hide_url_details(after) AS after,
       namespace_of_object(object) AS namespace
FROM audit_log;

CREATE OR REPLACE VIEW reporting.bus_clients AS
SELECT id, name, description, hide_url_details(to_jsonb(address)) #>> '{}' AS address,
       password_hash <> '' AS has_password, admin, import_set
FROM bus_clients;

CREATE OR REPLACE VIEW reporting.state_history AS
SELECT h.id, h.time, h.subscriber_id, h.replica, h.worker, h.phase, h.reason, h.error_code,
       (SELECT min(n.time) FROM state_history n
        WHERE n.subscriber_id = h.subscriber_id AND n.replica = h.replica AND n.time >= h.time
          AND (n.time > h.time OR n.id > h.id)) AS ended_at,
       namespace_of(h.subscriber_id) AS namespace
FROM state_history h;

CREATE OR REPLACE VIEW reporting.throughput AS
SELECT subscriber_id, minute, delivered, filtered, failures, dead_letters, lag,
       namespace_of(subscriber_id) AS namespace
FROM throughput;

CREATE OR REPLACE VIEW reporting.dead_letters AS
SELECT id, subscriber_id, created_at AS time, cause, attempts, length(body) AS size, published_at,
       namespace_of(subscriber_id) AS namespace
FROM dead_letters;

CREATE OR REPLACE VIEW reporting.windows AS
SELECT subscriber_id, starts_at, ends_at, sum(events)::bigint AS count,
       namespace_of(subscriber_id) AS namespace
FROM windows GROUP BY subscriber_id, starts_at, ends_at;

CREATE OR REPLACE VIEW reporting.window_fields AS
SELECT w.subscriber_id, w.starts_at, w.ends_at, f.field,
       sum(f.count)::bigint AS count, min(f.min) AS min, max(f.max) AS max, sum(f.sum) AS sum,
       namespace_of(w.subscriber_id) AS namespace
FROM windows w JOIN window_fields f ON f.window_id = w.id
GROUP BY w.subscriber_id, w.starts_at, w.ends_at, f.field;

CREATE OR REPLACE VIEW reporting.bus_queues AS
SELECT topic, client_id, subscriber_id, status, depth, max_messages, expires_at, nullif(callback, '') AS callback,
       namespace_of(subscriber_id) AS namespace
FROM bus_subscriptions;
