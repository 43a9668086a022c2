-- 1937072740 is the class of the catalog's lock. Whoever changes a configuration
-- holds it alone, so that no subscriber is merged with one that is changing.

-- name: LockCatalog :exec
SELECT pg_advisory_xact_lock(1937072740, 0);

-- name: ShareCatalog :exec
SELECT pg_advisory_xact_lock_shared(1937072740, 0);

-- name: ListConfigurations :many
SELECT * FROM configurations WHERE namespace_of(id) = @namespace::text ORDER BY id;

-- name: ListConfigurationsOfFleet :many
SELECT * FROM configurations ORDER BY id;

-- name: ReadConfigurations :many
SELECT * FROM configurations WHERE id = ANY (@ids::text[]);

-- name: PutConfigurations :exec
INSERT INTO configurations (id, document)
SELECT unnest(@ids::text[]), unnest(@documents::jsonb[])
ON CONFLICT (id) DO UPDATE
SET document = excluded.document, revision = excluded.revision, updated_at = now();

-- name: AdoptConfigurations :exec
UPDATE configurations SET import_set = @import_set::text WHERE id = ANY (@ids::text[]);

-- name: DeleteConfigurations :exec
DELETE FROM configurations WHERE id = ANY (@ids::text[]);

-- name: ResealConfigurations :exec
UPDATE configurations c SET document = given.document
FROM (SELECT unnest(@ids::text[]) AS id, unnest(@documents::jsonb[]) AS document) given
WHERE c.id = given.id;

-- name: ListDependents :many
SELECT DISTINCT subscriber_id FROM subscriber_references
WHERE configuration_id = ANY (@configuration_ids::text[])
ORDER BY subscriber_id;

-- name: ListReferencedAlongWith :many
SELECT DISTINCT other.configuration_id FROM subscriber_references r JOIN subscriber_references other USING (subscriber_id)
WHERE r.configuration_id = @id::text AND other.configuration_id <> @id::text;

-- name: AuditChanges :exec
INSERT INTO audit_log (actor, action, object, before, after, differences)
SELECT @actor::text, unnest(@actions::text[]), unnest(@objects::text[]), unnest(@befores::jsonb[]), unnest(@afters::jsonb[]),
       unnest(@differences::jsonb[]);
