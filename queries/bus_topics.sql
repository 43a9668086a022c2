-- name: ListBusTopics :many
SELECT * FROM bus_topics ORDER BY id;

-- name: FindBusTopics :many
SELECT * FROM bus_topics WHERE id = ANY (@ids::text[]);

-- name: PutBusTopic :exec
INSERT INTO bus_topics (id, name, description, public) VALUES ($1, $2, $3, $4)
ON CONFLICT (id) DO UPDATE SET name = excluded.name, description = excluded.description, public = excluded.public;

-- name: DeleteBusTopic :exec
DELETE FROM bus_topics WHERE id = $1;

-- name: AssignBusTopics :exec
UPDATE bus_topics SET import_set = @import_set::text WHERE id = ANY (@ids::text[]) AND import_set IS DISTINCT FROM @import_set::text;

-- name: ListBusTopicClients :many
SELECT r.client_id::text FROM bus_rights r WHERE r.topic = @topic::text
UNION SELECT e.client_id FROM bus_exposers e WHERE e.topic = @topic::text
UNION SELECT q.client_id FROM bus_queues q WHERE q.topic = @topic::text AND q.dropped_at IS NULL AND q.client_id IS NOT NULL
ORDER BY 1;

-- name: SubscribersUseBusTopic :one
-- Whether one reads it, has left a queue of it, or publishes to it.
SELECT (EXISTS (SELECT FROM bus_queues q WHERE q.topic = @topic::text AND q.subscriber_id IS NOT NULL)
     OR EXISTS (SELECT FROM subscribers s WHERE s.config #>> '{handler,publish,factory,id}' = 'bus'
                AND s.config #>> '{handler,publish,topic}' = @topic::text))::boolean;
