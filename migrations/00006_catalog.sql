-- +goose Up

-- Cuts each URL in a JSON value down to its scheme and host, as
-- setting.URL.SchemeAndHost does for reads. It works on the JSON's text, in which
-- (?:[^"\\]|\\.) is one character of a string.
-- +goose StatementBegin
CREATE FUNCTION hide_url_details(value jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE STRICT AS $$
SELECT regexp_replace(regexp_replace(regexp_replace(value::text,
    -- An @ after the host may be the end of a password.
    '(?<!\\)"([\w+.-]+://)(?:[^"\\]|\\.)*[/?#](?:[^"\\]|\\.)*@(?:[^"\\]|\\.)*"', '"\1********"', 'g'),
    -- The user and the password.
    '(?<!\\)"([\w+.-]+://)(?:[^"\\]|\\.)*@', '"\1', 'g'),
    -- The path and the query.
    '(?<!\\)"([\w+.-]+://(?:[^"\\/?#]|\\.)*)[/?#](?:[^"\\]|\\.)+"', '"\1/********"', 'g')::jsonb
$$;
-- +goose StatementEnd
