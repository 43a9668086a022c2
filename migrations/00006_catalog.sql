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

-- What a later purge needs in order to remove a deleted subscriber's position
-- at its broker. The row goes with that purge, or when the id is used again.
CREATE TABLE deleted_subscribers (
    id       text COLLATE "C" PRIMARY KEY,
    config   jsonb NOT NULL,
    needs    text[] NOT NULL,
    replicas integer NOT NULL
);

-- These find the subscribers that name one group or queue; see spec.Source.
CREATE INDEX subscribers_source ON subscribers USING gin ((config #> '{brokerConfig,subscribeTopic}') jsonb_path_ops)
WITH (fastupdate = off);
CREATE INDEX subscribers_topic_pattern ON subscribers USING gin ((config #> '{brokerConfig,subscribeTopic}') jsonb_path_ops)
WITH (fastupdate = off) WHERE config #> '{brokerConfig,subscribeTopic}' ? 'topicPattern';

-- Rows are locked in one order: subscribers by id, then claims by subscriber and
-- replica, then throughput. The foreign key alone would free a worker's claims
-- in any order.
-- +goose StatementBegin
CREATE FUNCTION lock_claims_of_worker() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM claims WHERE worker_id = OLD.id ORDER BY subscriber_id, replica FOR NO KEY UPDATE;
    RETURN OLD;
END $$;
-- +goose StatementEnd

CREATE TRIGGER lock_claims BEFORE DELETE ON workers FOR EACH ROW EXECUTE FUNCTION lock_claims_of_worker();
