-- name: SearchAuditLog :many
SELECT * FROM audit_log
WHERE namespace_of_object(object) = @namespace::text AND audit_log.id <= @last_id::bigint
  -- What an earlier namespace of that name did is not this one's to see.
  AND time >= coalesce((SELECT created_at FROM namespaces WHERE namespaces.id = @namespace::text), '-infinity')
  AND (@object::text = '' OR object = @object::text)
  AND (@actor::text = '' OR actor = @actor::text)
  AND (@action::text = '' OR action = @action::text)
  AND time >= @since::timestamptz
  AND (sqlc.narg(until)::timestamptz IS NULL OR time < sqlc.narg(until)::timestamptz)
ORDER BY audit_log.id DESC
LIMIT @max_rows;
