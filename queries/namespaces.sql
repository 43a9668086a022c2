-- name: ListNamespaces :many
SELECT * FROM namespaces ORDER BY id;

-- name: ReadNamespace :one
SELECT * FROM namespaces WHERE id = @id;

-- name: LockNamespace :one
-- Within a namespace this is what the catalog's lock is for the whole fleet.
SELECT * FROM namespaces WHERE id = @id FOR NO KEY UPDATE;

-- name: ShareNamespace :one
SELECT * FROM namespaces WHERE id = @id FOR SHARE;

-- name: PutNamespace :exec
INSERT INTO namespaces (id, document) VALUES (@id, @document)
ON CONFLICT (id) DO UPDATE SET document = excluded.document, revision = excluded.revision;

-- name: CountNamespaceUsage :many
SELECT n.id::text AS id, used.subscribers::bigint AS subscribers, used.replicas::bigint AS replicas
FROM (SELECT unnest(@ids::text[]) AS id) n CROSS JOIN LATERAL (
    SELECT count(*) AS subscribers, coalesce(sum(s.replicas), 0) AS replicas FROM subscribers s WHERE namespace_of(s.id) = n.id
) used;

-- name: ListSubscribersThatNeed :many
SELECT id FROM subscribers WHERE namespace_of(id) = @namespace::text AND (needs || held_needs) && @needs::text[] ORDER BY id;

-- name: RestartSubscribers :exec
-- Setting needs has a trigger add those of the namespace's workerSelector anew.
UPDATE subscribers SET generation = nextval('revisions'), needs = needs, held_config = NULL, held_needs = NULL, rollout = NULL
WHERE id = ANY (@ids::text[]);

-- name: ListDeletedSubscribersOfNamespace :many
SELECT d.id, (EXISTS (SELECT FROM dead_letters l WHERE l.subscriber_id = d.id)
              OR EXISTS (SELECT FROM parking_lanes p WHERE p.subscriber_id = d.id AND p.messages > 0))::boolean AS has_messages
FROM deleted_subscribers d WHERE namespace_of(d.id) = @namespace::text ORDER BY d.id;

-- name: NamespaceIsBusy :one
-- A worker still runs one of its subscribers, or is to remove a position.
SELECT (EXISTS (SELECT FROM claims c JOIN live_workers w ON w.id = c.worker_id WHERE namespace_of(c.subscriber_id) = @namespace::text)
     OR EXISTS (SELECT FROM tasks t JOIN live_workers w ON w.abilities @> t.needs
                WHERE t.kind = 'forget' AND namespace_of(t.subscriber_id) = @namespace::text))::boolean AS busy;

-- name: DeleteNamespace :exec
WITH deleted AS (
    DELETE FROM deleted_subscribers WHERE namespace_of(deleted_subscribers.id) = @id::text
), asked AS (
    DELETE FROM tasks WHERE namespace_of(tasks.subscriber_id) = @id::text
), noted AS (
    DELETE FROM driver_notes WHERE namespace_of(driver_notes.subscriber_id) = @id::text
)
DELETE FROM namespaces WHERE namespaces.id = @id::text;
