-- One statement, so that the counts and the page agree. Only the phase is worked
-- out for every subscriber; the rest of the state, for those on the page.
--
-- dead_letters is read only by ranges in the order of its index. Asked for an
-- equal id, the planner scans the table for each subscriber when one of them has
-- nearly all of the letters.
--
-- The full ids of the namespace begin with prefix, and sort before beyond.
-- name: ReadOverview :one
WITH RECURSIVE with_letters (id) AS (
    SELECT min(d.subscriber_id) FROM dead_letters d WHERE d.subscriber_id >= @prefix::text
    UNION ALL
    SELECT (SELECT min(d.subscriber_id) FROM dead_letters d WHERE d.subscriber_id > l.id) FROM with_letters l WHERE starts_with(l.id, @prefix::text)
), found AS MATERIALIZED (
    SELECT s.id, t.phase,
           CASE WHEN t.phase IN ('failed', 'stalled', 'retrying', 'pending')
                    THEN array_position('{failed,stalled,retrying,pending}'::text[], t.phase)
                WHEN t.phase = 'running' AND s.id IN (
                    SELECT subscriber_id FROM claims WHERE subscriber_id BETWEEN @prefix::text AND @beyond::text AND report ? 'blocked'
                    UNION ALL SELECT subscriber_id FROM parking_lanes WHERE messages > 0 AND blocked_keys > 0
                    UNION ALL SELECT subscriber_id FROM filters_dropping_all WHERE subscriber_id BETWEEN @prefix::text AND @beyond::text) THEN 5
                WHEN s.id IN (SELECT id FROM with_letters) THEN 6
                ELSE 6 + array_position('{stopping,starting,running,stopped}'::text[], t.phase) END AS rank
    FROM subscribers s JOIN subscriber_states t ON t.id = s.id
    WHERE namespace_of(s.id) = @namespace::text AND namespace_of(t.id) = @namespace::text
      AND (@search::text = '' OR strpos(lower(substr(s.id, length(@prefix::text) + 1) COLLATE "default"), lower(@search::text)) > 0
           OR EXISTS (SELECT FROM unnest(s.needs) need WHERE left(need, 8) IN ('factory:', 'handler:')
                      AND strpos('-' || substr(need, 9), '-' || lower(@search::text)) > 0))
      AND (@worker::text = '' OR s.id IN (
           SELECT c.subscriber_id FROM claims c JOIN live_workers w ON w.id = c.worker_id WHERE w.name = @worker::text))
), shown AS MATERIALIZED (
    SELECT id, rank FROM found WHERE @phase::text IN ('', phase) OR @phase::text = 'attention' AND rank <= 6
), page AS MATERIALIZED (
    SELECT id, rank FROM shown ORDER BY rank, id OFFSET @skipped::integer LIMIT @max_rows::integer
)
SELECT jsonb_build_object(
    'phases', (SELECT coalesce(jsonb_object_agg(phase, count), '{}') FROM (SELECT phase, count(*) FROM found GROUP BY phase) counts),
    'attention', (SELECT count(*) FROM found WHERE rank <= 6),
    'matches', (SELECT count(*) FROM shown),
    'subscribers', (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'id', substr(r.id, length(@prefix::text) + 1), 'phase', r.phase, 'started', r.started, 'reason', r.reason,
            'reasonCode', r.reason_code, 'errorCode', r.error_code,
            'factory', r.factory, 'handler', r.handler, 'workers', r.workers, 'lag', r.lag, 'delivered', r.delivered, 'filtered', r.filtered,
            'blockedMessages', CASE WHEN r.phase IN ('running', 'retrying', 'stalled') THEN r.blocked_keys END,
            'storedDeadLetters', (SELECT count(*) FROM (
                SELECT FROM dead_letters d WHERE d.subscriber_id BETWEEN r.id AND r.id ORDER BY d.subscriber_id LIMIT @max_letters::integer) letters)
        ) ORDER BY page.rank, r.id), '[]')
        FROM page CROSS JOIN LATERAL (SELECT * FROM reporting.subscribers one WHERE one.id = page.id LIMIT 1) r)
)::jsonb AS overview;
