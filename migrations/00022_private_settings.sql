-- +goose Up

-- Masks the settings that are tagged private, as reads do for roles below ADMIN.
-- It takes a subscriber, a configuration, or a list of their differences.
-- +goose StatementBegin
CREATE FUNCTION hide_private_settings(value jsonb) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    mask constant jsonb := '"********"';
    private text;
BEGIN
    FOR private IN
        SELECT parent || setting
        FROM unnest(ARRAY['handler.', 'config.handler.']) AS parent,
             unnest(ARRAY['http.path', 'http.query', 'http.headerExpressions', 'publish.headerExpressions']) AS setting
    LOOP
        IF value #> string_to_array(private, '.') IS NOT NULL THEN
            value := jsonb_set(value, string_to_array(private, '.'), mask);
        ELSIF jsonb_typeof(value) = 'array' AND strpos(value::text, private) > 0 THEN
            SELECT jsonb_agg(CASE WHEN starts_with(difference ->> 'path', private)
                                  THEN jsonb_set(jsonb_set(difference, '{before}', mask, false), '{after}', mask, false)
                                  ELSE difference END ORDER BY place)
            INTO value FROM jsonb_array_elements(value) WITH ORDINALITY AS listed (difference, place);
        END IF;
    END LOOP;
    RETURN value;
END
$$;
-- +goose StatementEnd

CREATE OR REPLACE VIEW reporting.audit_log AS
SELECT id, time, actor, action, object,
       hide_url_details(hide_private_settings(before)) AS before, hide_url_details(hide_private_settings(after)) AS after,
       namespace_of_object(object) AS namespace, hide_url_details(hide_private_settings(differences)) AS differences
FROM audit_log;
