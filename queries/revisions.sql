-- name: NameActor :exec
-- Tells the trigger keep_revisions who writes in this transaction.
SELECT set_config('subfleet.actor', @actor::text, true);

-- name: ListRevisions :many
SELECT * FROM document_revisions WHERE kind = @kind AND object_id = @object_id ORDER BY number DESC;

-- name: ListRevisionsAfter :many
SELECT * FROM document_revisions
WHERE (object_id, kind, number) > (@object_id::text, @kind::text, @number::bigint)
ORDER BY object_id, kind, number
LIMIT 1000;

-- name: ResealRevisions :exec
UPDATE document_revisions r SET document = given.document
FROM (
    SELECT unnest(@kinds::text[]) AS kind, unnest(@object_ids::text[]) COLLATE "C" AS object_id,
           unnest(@numbers::bigint[]) AS number, unnest(@documents::jsonb[]) AS document
) given
WHERE (r.object_id, r.kind, r.number) = (given.object_id, given.kind, given.number);
