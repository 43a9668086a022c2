-- name: SearchAuditLog :many
SELECT * FROM audit_log
WHERE namespace_of_object(object) = @namespace::text AND audit_log.id <= @last_id::bigint
  -- What an earlier namespace of that name did is not this one's to see.
  AND time >= coalesce((SELECT created_at FROM namespaces WHERE namespaces.id = @namespace::text), '-infinity')
  AND (@object::text = '' OR object = @object::text)
  AND (@bare_id::text = '' OR lower(split_part(object, '/', -1) COLLATE "default") = lower(@bare_id::text))
  AND (@actor::text = '' OR lower(actor) = lower(@actor::text))
  AND (@action::text = '' OR action = lower(@action::text))
  -- The object is searched as it is shown, without its namespace.
  AND NOT EXISTS (SELECT FROM unnest(@words::text[]) word WHERE strpos(
      lower(concat_ws(' ', actor, action, replace(object, @prefix::text, '/')) COLLATE "default"), lower(word)) = 0)
  AND time >= @since::timestamptz
  AND (sqlc.narg(until)::timestamptz IS NULL OR time < sqlc.narg(until)::timestamptz)
ORDER BY audit_log.id DESC
LIMIT @max_rows;
