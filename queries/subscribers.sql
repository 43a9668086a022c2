-- name: LockSubscribers :many
SELECT * FROM subscribers
WHERE id = ANY (@ids::text[])
ORDER BY id
FOR NO KEY UPDATE;

-- name: LockClaims :exec
SELECT FROM claims WHERE subscriber_id = ANY (@ids::text[]) ORDER BY subscriber_id, replica FOR NO KEY UPDATE;

-- name: ListSubscribersOfSources :many
-- Those whose subscribeTopic contains one of the objects; see spec.Source.Searches.
-- The limits keep a read quick if thousands name one queue.
SELECT s.id, s.config FROM subscribers s WHERE s.id IN (
    SELECT found.id FROM unnest(@among_all::jsonb[]) wanted, LATERAL (
        SELECT a.id FROM subscribers a
        WHERE namespace_of(a.id) = @namespace::text AND a.config #> '{brokerConfig,subscribeTopic}' @> wanted LIMIT 100) found
    UNION ALL
    SELECT found.id FROM unnest(@among_patterns::jsonb[]) wanted, LATERAL (
        SELECT p.id FROM subscribers p
        WHERE namespace_of(p.id) = @namespace::text AND p.config #> '{brokerConfig,subscribeTopic}' @> wanted
          AND p.config #> '{brokerConfig,subscribeTopic}' ? 'topicPattern' LIMIT 100) found
) AND s.id NOT IN (SELECT unnest(@known::text[]));

-- name: ListSubscriberIDs :many
SELECT id FROM subscribers
WHERE namespace_of(id) = @namespace::text AND (@import_set::text = '' OR import_set = @import_set::text)
ORDER BY id;

-- name: ListSubscriberIDsOfFleet :many
SELECT id FROM subscribers ORDER BY id;

-- name: ListSubscriberDocuments :many
-- An export leaves out the bus's callbacks, which follow from its clients.
SELECT document, started FROM subscribers
WHERE namespace_of(id) = @namespace::text AND (@import_set::text = '' OR import_set = @import_set::text) AND id NOT LIKE 'bus-callback:%'
ORDER BY id;

-- name: ListSubscriberTraits :many
-- Patterns are matched in Go, whose time is linear in the text. A value is dug
-- out of config only if a pattern asks for it; see spec.Traits.
SELECT s.id,
       coalesce(CASE WHEN @factory_id::boolean THEN config #>> '{factory,id}' END, '')::text AS factory_id,
       coalesce(CASE WHEN @object_file_name::boolean THEN coalesce(
           config #>> '{adeliaPgm,objectFileName}', config #>> '{handler,program,name}') END, '')::text AS object_file_name,
       coalesce(CASE WHEN @java_package::boolean THEN coalesce(
           config #>> '{adeliaPgm,javaPackage}', config #>> '{handler,program,javaPackage}') END, '')::text AS java_package,
       coalesce(CASE WHEN @custom_object_mapper::boolean THEN coalesce(
           config #>> '{adeliaPgm,customObjectMapper}', config #>> '{decoder,format}') END, '')::text AS custom_object_mapper,
       coalesce(CASE WHEN @adelia_pool_name::boolean THEN coalesce(
           config #>> '{adeliaPgm,adeliaPoolName}', config #>> '{handler,program,adeliaPoolName}',
           config #>> '{handler,sql,pool}', config ->> 'adeliaPoolName') END, '')::text AS adelia_pool_name
FROM subscribers s
WHERE namespace_of(s.id) = @namespace::text
  AND @state_code::integer IN (0, CASE WHEN started THEN 2 ELSE 1 END)
  AND (@import_set::text = '' OR import_set = @import_set::text)
  AND (@configuration_id::text = '' OR s.id IN (
      SELECT subscriber_id FROM subscriber_references WHERE configuration_id = @configuration_id::text));

-- name: KeepSubscribersInPhase :many
SELECT id FROM subscriber_states WHERE id = ANY (@ids::text[]) AND phase = @phase::text ORDER BY id;

-- name: ReadSubscriberStates :many
SELECT id, phase, state FROM subscriber_states WHERE id = ANY (@ids::text[]);

-- name: ReadSubscribers :many
SELECT * FROM subscribers WHERE id = ANY (@ids::text[]) ORDER BY id;

-- name: InsertSubscribers :execrows
WITH succeeded AS (DELETE FROM deleted_subscribers WHERE deleted_subscribers.id = ANY (@ids::text[]))
INSERT INTO subscribers (id, document, config, needs, replicas, started, import_set)
SELECT id, document, config, ARRAY(SELECT jsonb_array_elements_text(needs)), replicas, started, nullif(@import_set::text, '')
FROM (
    SELECT unnest(@ids::text[]) AS id, unnest(@documents::jsonb[]) AS document, unnest(@configs::jsonb[]) AS config,
           unnest(@needs::jsonb[]) AS needs, unnest(@replicas::integer[]) AS replicas, unnest(@started::boolean[]) AS started
) given
ON CONFLICT (id) DO NOTHING;

-- name: NextRollout :one
SELECT nextval('revisions')::bigint;

-- name: EditSubscribers :exec
-- An edit takes effect 'now', is left to 'roll', puts 'back' what a held
-- subscriber still runs, or is 'cosmetic'. A null document keeps the stored one.
UPDATE subscribers s
SET document = coalesce(given.document, s.document), config = given.config, replicas = given.replicas,
    needs = ARRAY(SELECT jsonb_array_elements_text(given.needs)),
    revision = nextval('revisions'), updated_at = now(),
    generation = CASE WHEN given.effect = 'now' THEN nextval('revisions') ELSE s.generation END,
    held_config = CASE given.effect WHEN 'roll' THEN coalesce(s.held_config, s.config) WHEN 'cosmetic' THEN s.held_config END,
    held_needs = CASE given.effect WHEN 'roll' THEN coalesce(s.held_needs, s.needs) WHEN 'cosmetic' THEN s.held_needs END,
    rollout = CASE given.effect WHEN 'roll' THEN @rollout::bigint WHEN 'cosmetic' THEN s.rollout END,
    -- A position means nothing to another kind of broker.
    seek = CASE WHEN given.effect <> 'now' OR s.config -> 'factory' = given.config -> 'factory' THEN s.seek END
FROM (
    SELECT unnest(@ids::text[]) AS id, unnest(@documents::jsonb[]) AS document, unnest(@configs::jsonb[]) AS config,
           unnest(@needs::jsonb[]) AS needs, unnest(@replicas::integer[]) AS replicas, unnest(@effects::text[]) AS effect
) given
WHERE s.id = given.id;

-- name: AdoptSubscribers :exec
UPDATE subscribers SET import_set = @import_set::text WHERE id = ANY (@ids::text[]);

-- name: DeleteReferences :exec
DELETE FROM subscriber_references WHERE subscriber_id = ANY (@subscriber_ids::text[]);

-- name: InsertReferences :exec
INSERT INTO subscriber_references (subscriber_id, configuration_id)
SELECT unnest(@subscriber_ids::text[]), unnest(@configuration_ids::text[])
ON CONFLICT DO NOTHING;

-- name: DeleteSubscribers :exec
WITH deleted AS (DELETE FROM subscribers WHERE subscribers.id = ANY (@ids::text[]) RETURNING *)
INSERT INTO deleted_subscribers (id, config, needs, replicas)
SELECT d.id, d.config, d.needs, d.replicas FROM deleted d
ON CONFLICT (id) DO UPDATE SET config = excluded.config, needs = excluded.needs, replicas = excluded.replicas;

-- name: ForgetDeletedSubscriber :exec
-- Has a worker remove its position at the broker.
WITH forgotten AS (DELETE FROM deleted_subscribers WHERE deleted_subscribers.id = @id::text RETURNING *)
INSERT INTO tasks (kind, subscriber_id, config, replicas, needs)
SELECT 'forget', f.id, f.config, f.replicas, f.needs FROM forgotten f;

-- name: SubscriberIsHeld :one
SELECT EXISTS (SELECT FROM claims c JOIN live_workers w ON w.id = c.worker_id WHERE c.subscriber_id = @id::text);

-- name: LockDeletedSubscribers :many
SELECT * FROM deleted_subscribers ORDER BY id FOR UPDATE;

-- name: ResealDeletedSubscriber :exec
UPDATE deleted_subscribers SET config = @config, needs = @needs WHERE id = @id;

-- name: PurgeSubscriber :exec
WITH letters AS (
    DELETE FROM dead_letters WHERE dead_letters.subscriber_id = @id::text
), parked AS (
    DELETE FROM parking_lanes WHERE parking_lanes.subscriber_id = @id::text
), requests AS (
    DELETE FROM redrives WHERE redrives.subscriber_id = @id::text
), counted_windows AS (
    DELETE FROM windows WHERE windows.subscriber_id = @id::text
), states AS (
    DELETE FROM state_history WHERE state_history.subscriber_id = @id::text
)
DELETE FROM throughput WHERE throughput.subscriber_id = @id::text;

-- name: SetSubscribersStarted :exec
UPDATE subscribers
SET started = @started, stop_mode = @stop_mode, ending = sqlc.narg(ending)::jsonb,
    generation = nextval('revisions'), held_config = NULL, held_needs = NULL, rollout = NULL
WHERE id = ANY (@ids::text[]);

-- name: ListPausedSets :many
-- An empty name stands for a pause of the whole namespace.
SELECT DISTINCT coalesce(ending ->> 'set', '')::text FROM subscribers
WHERE namespace_of(id) = @namespace::text AND ending ->> 'reasonCode' = 'paused';

-- name: SeekSubscriber :exec
UPDATE subscribers
SET seek = @position::text, last_seek = NULL,
    generation = nextval('revisions'), held_config = NULL, held_needs = NULL, rollout = NULL
WHERE id = @id;

-- name: ResealSubscribers :exec
UPDATE subscribers s
SET document = given.document, config = given.config, held_config = given.held_config,
    needs = ARRAY(SELECT jsonb_array_elements_text(given.needs)),
    held_needs = CASE WHEN given.held_config IS NOT NULL THEN ARRAY(SELECT jsonb_array_elements_text(given.held_needs)) END
FROM (
    SELECT unnest(@ids::text[]) AS id, unnest(@documents::jsonb[]) AS document,
           unnest(@configs::jsonb[]) AS config, unnest(@needs::jsonb[]) AS needs,
           unnest(@held_configs::jsonb[]) AS held_config, unnest(@held_needs::jsonb[]) AS held_needs
) given
WHERE s.id = given.id;

-- name: LockTaskConfigs :many
SELECT id, config, needs FROM tasks WHERE config IS NOT NULL AND result IS NULL ORDER BY id FOR UPDATE;

-- name: ResealTask :exec
UPDATE tasks SET config = @config, needs = @needs WHERE id = @id;
