-- name: AuditReading :exec
-- A page that refreshes itself leaves one row in ten minutes.
INSERT INTO audit_log (actor, action, object, after)
SELECT @actor::text, @action::text, @object::text, @details::jsonb
WHERE NOT EXISTS (
    SELECT FROM (SELECT * FROM audit_log a WHERE a.object = @object::text ORDER BY a.id DESC LIMIT 100) latest
    WHERE latest.actor = @actor::text AND latest.action = @action::text AND latest.after = @details::jsonb
      AND latest.time > now() - interval '10 minutes'
);
