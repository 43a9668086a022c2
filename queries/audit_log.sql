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
