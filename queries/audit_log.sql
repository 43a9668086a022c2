-- name: AuditAction :exec
INSERT INTO audit_log (actor, action, object, after) VALUES ($1, $2, $3, $4);

-- name: SearchAuditLog :many
SELECT * FROM audit_log
WHERE id <= @last_id::bigint
  AND (@object::text = '' OR object = @object::text)
  AND (@actor::text = '' OR actor = @actor::text)
  AND (@action::text = '' OR action = @action::text)
  AND time >= @since::timestamptz
  AND (sqlc.narg(until)::timestamptz IS NULL OR time < sqlc.narg(until)::timestamptz)
ORDER BY id DESC
LIMIT @max_rows;
