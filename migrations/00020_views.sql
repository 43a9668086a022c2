-- +goose Up

-- What each replica's filters have dropped and passed. A message that passed was
-- delivered, failed or given up.
CREATE VIEW filter_counts AS
SELECT c.subscriber_id, c.replica, c.wanted AND c.filter_hash IS NOT NULL AS filtering, c.filtered_before, c.passed_before,
       c.filtered + u.filtered AS filtered, c.delivered + c.failures + c.dead_letters + u.passed AS passed
FROM claims c CROSS JOIN LATERAL (
    SELECT coalesce(sum(n.filtered), 0) AS filtered, coalesce(sum(n.delivered + n.failures + n.dead_letters), 0) AS passed
    FROM unrecorded_counts n WHERE n.subscriber_id = c.subscriber_id AND n.replica = c.replica
) u;

-- The started subscribers whose present filter has dropped messages, and passed none.
CREATE VIEW filters_dropping_all AS
SELECT subscriber_id FROM filter_counts WHERE filtering
GROUP BY subscriber_id HAVING sum(filtered - filtered_before) > 0 AND sum(passed - passed_before) = 0;

-- The state that users read. It goes by live locks, since a dead worker
-- reports nothing, and shows the worst of a subscriber's replicas.
CREATE OR REPLACE VIEW subscriber_states AS
WITH live AS MATERIALIZED (SELECT id, name, abilities, draining FROM live_workers),
-- For each rolling edit, a subscriber that has it and does not run with it. A
-- restart passes through pending, so that counts only once it lasts.
halts AS MATERIALIZED (
    SELECT s.rollout, min(s.id) AS subscriber_id FROM subscribers s
    WHERE s.rollout IS NOT NULL AND s.held_config IS NULL AND (NOT s.started OR EXISTS (
        SELECT FROM claims c WHERE c.subscriber_id = s.id AND c.wanted AND (
            c.phase IN ('retrying', 'stalled') AND c.generation = c.wanted_generation
            OR c.phase = 'pending' AND c.phase_since < now() - interval '2 seconds')))
    GROUP BY s.rollout
)
SELECT s.id, p.phase::text AS phase, jsonb_strip_nulls(jsonb_build_object(
    'code', CASE WHEN s.started THEN 2 ELSE 1 END,
    'internalCode', CASE p.phase
        WHEN 'pending' THEN 21
        WHEN 'starting' THEN 23
        WHEN 'failed' THEN 25
        WHEN 'stopping' THEN 26
        WHEN 'stopped' THEN CASE WHEN c.epoch = 0 THEN 21 ELSE 22 END
        ELSE CASE WHEN c.busy AND c.report -> 'internalCode' = '22' THEN 24
                  ELSE coalesce((c.report ->> 'internalCode')::integer, 22) END END,
    'errorCode', coalesce(s.ending, c.report) -> 'errorCode',
    'errorMessage', coalesce(s.ending, c.report) -> 'errorMessage',
    'phase', p.phase,
    'reasonCode', why.code,
    'reason', CASE why.code
        WHEN 'rollingEdit' THEN CASE WHEN halt.subscriber_id IS NULL
            THEN 'it runs its former settings until the rolling edit reaches it'
            ELSE 'it runs its former settings: the rolling edit has halted, since '
                 || coalesce(halt.shown_id, 'a subscriber of another namespace') || ' does not run with it' END
        WHEN 'filterDropsAll' THEN 'its filter has dropped every message so far'
        WHEN 'noWorker' THEN 'no worker is running'
        WHEN 'waitingForWorker' THEN 'waiting for a worker to claim it'
        WHEN 'workersDraining' THEN 'every worker that can run it is draining'
        WHEN 'noSuitableWorker' THEN 'no worker can run it: ' || coalesce(
            (SELECT 'its own ' || own || ' contradicts ' || other FROM unnest(s.needs) own, unnest(s.needs) other
             WHERE starts_with(own, 'label:') AND starts_with(other, 'namespaceL' || substr(split_part(own, '=', 1), 2) || '=')
               AND split_part(own, '=', 2) <> split_part(other, '=', 2) LIMIT 1),
            (SELECT string_agg('on ' || name || ', ' || reason, '; ' ORDER BY name) FROM (
                SELECT min(live.name) AS name, r.reason FROM refusals r JOIN live ON live.id = r.worker_id
                WHERE (r.subscriber_id, r.generation) = (s.id, s.generation) GROUP BY r.reason ORDER BY 1 LIMIT 3) causes),
            (SELECT 'none has ' || string_agg(need, ', ') FROM unnest(s.needs) need
             WHERE NOT EXISTS (SELECT FROM live WHERE need = ANY (abilities))),
            -- What every worker has is not in the way.
            (SELECT 'none has all of ' || string_agg(need, ', ') FROM unnest(s.needs) need
             WHERE EXISTS (SELECT FROM live WHERE need <> ALL (abilities))))
        ELSE coalesce(s.ending, c.report) ->> 'reason' END,
    'rollingEdit', CASE WHEN s.held_config IS NOT NULL THEN
        jsonb_build_object('halted', halt.subscriber_id IS NOT NULL, 'haltedBy', halt.shown_id) END,
    'seek', CASE WHEN s.seek IS NOT NULL THEN jsonb_build_object('position', s.seek) ELSE s.last_seek END,
    'warning', c.warning,
    'replicas', s.replicas,
    'workers', coalesce(c.workers, '[]'),
    'lag', c.lag,
    'delivered', c.delivered + unrecorded.delivered,
    'filtered', c.filtered + unrecorded.filtered,
    'failures', c.failures + unrecorded.failures,
    'deadLetters', c.dead_letters + unrecorded.dead_letters,
    'gaps', c.gaps + unrecorded.gaps,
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
           (array_agg(report ORDER BY rank DESC, report ? 'reason' DESC) FILTER (WHERE report IS NOT NULL))[1] AS report,
           jsonb_agg(DISTINCT worker) FILTER (WHERE worker IS NOT NULL) AS workers, max(report ->> 'warning') AS warning,
           jsonb_agg(report -> 'blocked') FILTER (WHERE report ? 'blocked') AS blocked,
           -- The release's workers write no samples, and have the lag in their reports.
           sum(coalesce(lag, (report ->> 'lag')::bigint)) AS lag, bool_or(busy) AS busy, max(epoch) AS epoch,
           -- A worker that does not know parking reports only the list.
           sum(coalesce((report ->> 'blockedKeys')::bigint, jsonb_array_length(report -> 'blocked'))) AS blocked_keys,
           sum(delivered) AS delivered, sum(filtered) AS filtered, sum(failures) AS failures,
           sum(dead_letters) AS dead_letters, sum(gaps) AS gaps
    FROM (
        SELECT c.epoch, c.delivered, c.filtered, c.failures, c.dead_letters, c.gaps, w.name AS worker, n.lag, n.busy,
               CASE WHEN w.id IS NOT NULL AND c.generation = c.wanted_generation THEN c.report END AS report,
               CASE WHEN w.id IS NULL THEN CASE WHEN c.wanted THEN 4 ELSE 0 END
                    -- One that is scaled away does not make the subscriber a stopping one.
                    WHEN NOT c.wanted THEN CASE WHEN s.started AND c.replica >= s.replicas THEN 0 ELSE 2 END
                    WHEN c.generation <> c.wanted_generation THEN 3
                    ELSE array_position('{running,stopping,starting,pending,retrying,stalled}'::text[], c.phase) END AS rank
        FROM claims c LEFT JOIN live w ON w.id = c.worker_id
        LEFT JOIN replica_samples n ON (n.subscriber_id, n.replica, n.epoch) = (c.subscriber_id, c.replica, c.epoch)
            AND w.id IS NOT NULL AND c.generation = c.wanted_generation
        WHERE c.subscriber_id = s.id
    ) replicas
) c
-- As outer joins, these two cost a query nothing if it reads only the phase.
LEFT JOIN LATERAL (
    SELECT min(subscriber_id) AS subscriber_id,
           split_part(min(subscriber_id) FILTER (WHERE namespace_of(subscriber_id) = namespace_of(s.id)), '/', -1) AS shown_id
    FROM halts WHERE s.held_config IS NOT NULL AND halts.rollout = s.rollout
) halt ON true
LEFT JOIN LATERAL (
    SELECT coalesce(sum(delivered), 0) AS delivered, coalesce(sum(filtered), 0) AS filtered, coalesce(sum(failures), 0) AS failures,
           coalesce(sum(dead_letters), 0) AS dead_letters, coalesce(sum(gaps), 0) AS gaps
    FROM unrecorded_counts WHERE subscriber_id = s.id
) unrecorded ON true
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
            WHEN s.held_config IS NOT NULL THEN 'rollingEdit'
            WHEN p.phase = 'running' AND (SELECT true FROM filters_dropping_all f WHERE f.subscriber_id = s.id) THEN 'filterDropsAll' END
        WHEN NOT EXISTS (SELECT FROM live) THEN 'noWorker'
        ELSE coalesce((
            SELECT CASE WHEN draining THEN 'workersDraining' ELSE 'waitingForWorker' END FROM live
            WHERE abilities @> s.needs AND NOT EXISTS (
                SELECT FROM refusals r WHERE (r.subscriber_id, r.worker_id, r.generation) = (s.id, live.id, s.generation))
            ORDER BY draining LIMIT 1
        ), 'noSuitableWorker') END AS code
) why;

CREATE OR REPLACE VIEW reporting.throughput AS
SELECT subscriber_id, minute, delivered, filtered, failures, dead_letters, lag, namespace_of(subscriber_id) AS namespace
FROM (
    SELECT * FROM throughput t WHERE NOT EXISTS (
        SELECT FROM reporting.open_minutes() o
        WHERE o.subscriber_id = t.subscriber_id AND o.minute = t.minute)
    UNION ALL
    SELECT * FROM reporting.open_minutes()
) minutes;

CREATE OR REPLACE VIEW reporting.audit_log AS
SELECT id, time, actor, action, object, hide_url_details(before) AS before, hide_url_details(after) AS after,
       namespace_of_object(object) AS namespace, hide_url_details(differences) AS differences
FROM audit_log;

CREATE OR REPLACE VIEW reporting.state_history AS
SELECT h.id, h.time, h.subscriber_id, h.replica, h.worker, h.phase, h.reason, h.error_code,
       coalesce(
           (SELECT min(n.time) FROM state_history n
            WHERE n.subscriber_id = h.subscriber_id AND n.replica = h.replica AND n.time >= h.time
              AND (n.time > h.time OR n.id > h.id)),
           -- The losses are read once, and not for each row.
           CASE WHEN h.id IS NOT NULL THEN (
               (SELECT jsonb_object_agg(l.replica || ' ' || l.subscriber_id, l.time) FROM unrecorded_losses l) ->> (h.replica || ' ' || h.subscriber_id)
           )::timestamptz END) AS ended_at,
       namespace_of(h.subscriber_id) AS namespace, h.reason_code
FROM (
    SELECT id, time, subscriber_id, replica, worker, phase, reason, error_code, reason_code FROM state_history
    UNION ALL
    SELECT NULL, time, subscriber_id, replica, NULL, phase, reason, NULL, reason_code FROM unrecorded_losses
) h;
