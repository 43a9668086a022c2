-- name: FindStoredMessage :one
-- One statement, so that a parked message that becomes a dead letter is seen as one or the other.
SELECT ARRAY(SELECT p.id FROM parked_messages p WHERE p.subscriber_id = @subscriber_id AND p.message_id = @message_id ORDER BY p.id LIMIT 20)::bigint[] AS parked,
       ARRAY(SELECT d.id FROM dead_letters d WHERE d.subscriber_id = @subscriber_id AND d.message_id = @message_id ORDER BY d.id LIMIT 20)::bigint[] AS dead_letters;

-- name: GetSubscriberAsRun :one
-- The settings are those that its replicas run.
SELECT s.started, s.replicas, coalesce(s.held_config, s.config)::jsonb AS config, coalesce(s.held_needs, s.needs)::text[] AS needs,
       (s.seek IS NOT NULL)::boolean AS seeking,
       EXISTS (SELECT FROM claims c JOIN live_workers w ON w.id = c.worker_id
               WHERE c.subscriber_id = s.id AND w.id NOT IN (SELECT k.worker_id FROM worker_keys k))::boolean AS on_old_worker
FROM subscribers s WHERE s.id = $1;
