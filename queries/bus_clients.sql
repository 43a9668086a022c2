-- name: LockBusRouting :exec
-- Changes of topics and clients take turns. Messages do not wait for it.
SELECT pg_advisory_xact_lock(1937072738, 0);

-- name: GetBusLogin :many
SELECT password_hash, admin FROM bus_clients WHERE id = $1;

-- name: ListBusClients :many
-- An empty id lists all. With OR in place of the union, a cached plan would read all for one too.
SELECT * FROM bus_clients WHERE @id::text = '' UNION ALL SELECT * FROM bus_clients WHERE id = @id::text ORDER BY id;

-- name: ListBusRights :many
SELECT * FROM bus_rights WHERE @id::text = '' UNION ALL SELECT * FROM bus_rights WHERE client_id = @id::text ORDER BY topic;

-- name: ListBusExposures :many
SELECT * FROM bus_exposers WHERE @id::text = '' UNION ALL SELECT * FROM bus_exposers WHERE client_id = @id::text ORDER BY topic;

-- name: ListBusSubscriptions :many
SELECT * FROM bus_subscriptions WHERE client_id IS NOT NULL AND @id::text = ''
UNION ALL SELECT * FROM bus_subscriptions WHERE client_id = @id::text ORDER BY topic;

-- name: PutBusClient :exec
INSERT INTO bus_clients (id, name, description, address, password_hash, admin) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (id) DO UPDATE
SET name = excluded.name, description = excluded.description, address = excluded.address,
    password_hash = excluded.password_hash, admin = excluded.admin;

-- name: DeleteBusClient :exec
DELETE FROM bus_clients WHERE id = $1;

-- name: ClearBusClientRouting :exec
WITH exposed AS (DELETE FROM bus_exposers e WHERE e.client_id = $1)
DELETE FROM bus_rights r WHERE r.client_id = $1;

-- name: AddBusClientRouting :exec
WITH exposed AS (
    INSERT INTO bus_exposers (client_id, topic) SELECT @client_id::text, unnest(@exposed::text[])
)
INSERT INTO bus_rights (client_id, topic, action) SELECT @client_id::text, unnest(@topics::text[]), unnest(@actions::text[]);

-- name: AssignBusClients :exec
UPDATE bus_clients SET import_set = @import_set::text WHERE id = ANY (@ids::text[]) AND import_set IS DISTINCT FROM @import_set::text;

-- name: HasBusRight :one
-- A topic that nobody declared has no exposers and no clients, so there is nothing to keep from a caller.
SELECT (NOT EXISTS (SELECT FROM bus_topics t WHERE t.id = @topic::text AND NOT t.public)
    OR EXISTS (SELECT FROM bus_rights r WHERE r.client_id = @client_id::text AND r.topic = @topic::text AND r.action = @action::text))::boolean;

-- name: ListBusExposers :many
SELECT c.id, c.address,
       (t.public OR EXISTS (SELECT FROM bus_rights r WHERE r.client_id = c.id AND r.topic = t.id AND r.action = 'expose'))::boolean AS permitted
FROM bus_exposers e JOIN bus_clients c ON c.id = e.client_id JOIN bus_topics t ON t.id = e.topic
WHERE e.topic = $1 ORDER BY c.id;

-- name: SaveBusSnapshot :exec
INSERT INTO bus_snapshots (routing) VALUES ($1) ON CONFLICT (single) DO UPDATE SET routing = excluded.routing;

-- name: GetBusSnapshot :many
SELECT routing FROM bus_snapshots;
