-- +goose Up

-- A request to deliver dead letters again. The owner of the subscriber's first
-- replica carries it out, while the subscriber is started.
CREATE TABLE redrives (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    subscriber_id text COLLATE "C" NOT NULL,
    status        text NOT NULL DEFAULT 'running' CHECK (status IN ('running', 'done', 'cancelled')),
    -- Messages a second; 0 leaves the pace to the subscriber's own settings.
    rate          double precision NOT NULL DEFAULT 0,
    total         bigint NOT NULL DEFAULT 0,
    succeeded     bigint NOT NULL DEFAULT 0,
    failed        bigint NOT NULL DEFAULT 0,
    created_at    timestamptz NOT NULL DEFAULT now(),
    finished_at   timestamptz
);

CREATE INDEX redrives_subscriber ON redrives (subscriber_id, id);
CREATE INDEX redrives_running ON redrives (subscriber_id) WHERE status = 'running';

CREATE TRIGGER wake_workers AFTER INSERT OR UPDATE OF status ON redrives
FOR EACH ROW EXECUTE FUNCTION wake_workers();

-- No foreign key to subscribers: dead letters outlive theirs. What came from
-- the broker is bytea, since text refuses NUL and invalid UTF-8.
CREATE TABLE dead_letters (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    subscriber_id text COLLATE "C" NOT NULL,
    message_id    bytea NOT NULL,
    topic         bytea NOT NULL,
    key           bytea,
    body          bytea,
    -- Names and values in turn.
    headers       bytea[] NOT NULL,
    content_type  bytea NOT NULL,
    published_at  timestamptz,
    -- Short and alike for like failures; detail is the handler's last answer.
    cause         text NOT NULL,
    detail        text NOT NULL,
    attempts      integer NOT NULL,
    -- The redrive that selected it. A worker deletes the letter after a success,
    -- and clears this after a failure. It counts only while that redrive runs.
    redrive_id    bigint,
    created_at    timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX dead_letters_subscriber ON dead_letters (subscriber_id, id);
CREATE INDEX dead_letters_cause ON dead_letters (subscriber_id, cause);
CREATE INDEX dead_letters_redrive ON dead_letters (redrive_id, id) WHERE redrive_id IS NOT NULL;

-- The one meaning of a filter, so that a purge or a redrive takes exactly what
-- a search showed. The planner inlines it. See api.DeadLetterFilter.
-- +goose StatementBegin
CREATE FUNCTION dead_letter_matches(letter dead_letters, filter jsonb) RETURNS boolean LANGUAGE sql STABLE AS $$
SELECT (NOT filter ? 'cause' OR letter.cause = filter ->> 'cause')
   AND (NOT filter ? 'key' OR letter.key = convert_to(filter ->> 'key', 'UTF8'))
   AND (NOT filter ? 'topic' OR letter.topic = convert_to(filter ->> 'topic', 'UTF8'))
   AND (NOT filter ? 'since' OR letter.created_at >= (filter ->> 'since')::timestamptz)
   AND (NOT filter ? 'until' OR letter.created_at < (filter ->> 'until')::timestamptz)
   AND (NOT filter ? 'text' OR strpos(letter.detail, filter ->> 'text') > 0
        OR position(convert_to(filter ->> 'text', 'UTF8') IN letter.body) > 0)
$$;
-- +goose StatementEnd
