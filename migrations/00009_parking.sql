-- +goose Up

ALTER TABLE dead_letters
    ADD COLUMN content_encoding bytea NOT NULL DEFAULT '',
    -- Both are null where the broker does not number its messages.
    ADD COLUMN log_partition integer,
    ADD COLUMN log_offset bigint,
    -- The last attempts, oldest first; see wire.Attempt.
    ADD COLUMN attempt_log jsonb NOT NULL DEFAULT '[]';

-- A lane holds the parked messages that one replica works on at a time: those
-- of one Kafka partition, or of one replica on other brokers. It has no foreign
-- key to subscribers, since parked messages outlive theirs.
CREATE TABLE parking_lanes (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    subscriber_id text COLLATE "C" NOT NULL,
    name          text COLLATE "C" NOT NULL,
    -- The claim that opened it last, and a number that is new at each opening.
    -- Reads and writes with another token have no effect.
    replica       integer NOT NULL,
    epoch         bigint NOT NULL,
    token         bigint NOT NULL,
    -- The number of its owner's last write, so that a write whose reply was
    -- lost can be repeated.
    last_write    bigint NOT NULL DEFAULT 0,
    -- The settings from which its messages' keys were worked out.
    key_rule      text NOT NULL,
    messages      bigint NOT NULL DEFAULT 0,
    bytes         bigint NOT NULL DEFAULT 0,
    blocked_keys  bigint NOT NULL DEFAULT 0,
    -- Rises when an operator has marked messages to be retried or skipped.
    requests      bigint NOT NULL DEFAULT 0,
    UNIQUE (subscriber_id, name)
);

CREATE INDEX parking_lanes_in_use ON parking_lanes (subscriber_id) WHERE messages > 0;

CREATE TRIGGER wake_workers AFTER UPDATE OF requests ON parking_lanes
FOR EACH ROW EXECUTE FUNCTION wake_workers();

-- The columns from message_id to attempt_log are those of dead_letters. A
-- foreign key to the lane would cost a query for each row.
CREATE TABLE parked_messages (
    id               bigint GENERATED ALWAYS AS IDENTITY,
    subscriber_id    text COLLATE "C" NOT NULL,
    lane_id          bigint NOT NULL,
    key_hash         bigint NOT NULL,
    -- Rises within a lane, and so orders the messages of a key.
    place            bigint NOT NULL,
    ordering_key     bytea NOT NULL,
    -- What it counts for against delivery.maxParkedBytes.
    size             integer NOT NULL,
    message_id       bytea NOT NULL,
    topic            bytea NOT NULL,
    key              bytea,
    body             bytea,
    headers          bytea[] NOT NULL,
    content_type     bytea NOT NULL,
    content_encoding bytea NOT NULL,
    published_at     timestamptz,
    log_partition    integer,
    log_offset       bigint,
    cause            text NOT NULL,
    detail           text NOT NULL,
    attempts         integer NOT NULL,
    attempt_log      jsonb NOT NULL,
    -- How often the destination was unavailable for it.
    unavailable      integer NOT NULL,
    -- It failed or hangs while the handler works, and so holds its key.
    blocking         boolean NOT NULL,
    -- Null means as soon as its turn comes.
    retry_at         timestamptz,
    -- An operator wants it to become a dead letter.
    skip             boolean NOT NULL DEFAULT false,
    received_at      timestamptz NOT NULL,
    PRIMARY KEY (subscriber_id, id)
);

CREATE UNIQUE INDEX parked_messages_order ON parked_messages (lane_id, key_hash, place);
CREATE INDEX parked_messages_blocking ON parked_messages (subscriber_id, id) WHERE blocking;

-- A trigger sees the rows of a write that the deletion had to wait for, which
-- the deleting statement itself would not.
-- +goose StatementBegin
CREATE FUNCTION drop_parked_messages() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM parked_messages WHERE lane_id = OLD.id;
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER drop_parked_messages AFTER DELETE ON parking_lanes
FOR EACH ROW EXECUTE FUNCTION drop_parked_messages();

-- A worker that does not know parking would let later messages pass the parked
-- ones. So a subscriber needs feature:parking for just as long as it has any,
-- whichever release writes its row.
-- +goose StatementBegin
CREATE FUNCTION need_parking() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.needs = array_remove(NEW.needs, 'feature:parking');
    NEW.held_needs = array_remove(NEW.held_needs, 'feature:parking');
    IF EXISTS (SELECT FROM parking_lanes WHERE subscriber_id = NEW.id AND messages > 0) THEN
        NEW.needs = array_append(NEW.needs, 'feature:parking');
        IF NEW.held_needs IS NOT NULL THEN
            NEW.held_needs = array_append(NEW.held_needs, 'feature:parking');
        END IF;
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd

CREATE TRIGGER need_parking BEFORE INSERT OR UPDATE OF needs, held_needs ON subscribers
FOR EACH ROW EXECUTE FUNCTION need_parking();

-- +goose StatementBegin
CREATE FUNCTION renew_needs() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- A replica that already runs on such a worker could be given a partition
    -- with parked messages, so a new generation makes it leave.
    UPDATE subscribers s
    SET needs = s.needs, generation = CASE WHEN OLD.messages = 0 AND EXISTS (
        SELECT FROM claims c JOIN workers w ON w.id = c.worker_id
        WHERE c.subscriber_id = s.id AND 'feature:parking' <> ALL (w.abilities)
    ) THEN nextval('revisions') ELSE s.generation END
    WHERE s.id = OLD.subscriber_id;
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER renew_needs_on_update AFTER UPDATE OF messages ON parking_lanes FOR EACH ROW
WHEN ((OLD.messages = 0) <> (NEW.messages = 0)) EXECUTE FUNCTION renew_needs();
CREATE TRIGGER renew_needs_on_delete AFTER DELETE ON parking_lanes FOR EACH ROW
WHEN (OLD.messages > 0) EXECUTE FUNCTION renew_needs();

-- Writes a duration as Go does, such as 1h2m3s.
-- +goose StatementBegin
CREATE FUNCTION duration_text(seconds bigint) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT CASE WHEN seconds >= 3600 THEN seconds / 3600 || 'h' ELSE '' END
    || CASE WHEN seconds >= 60 THEN seconds / 60 % 60 || 'm' ELSE '' END
    || greatest(seconds, 0) % 60 || 's'
$$;
-- +goose StatementEnd

-- Shows bytes from a broker as text, with escapes if they are not UTF-8.
-- +goose StatementBegin
CREATE FUNCTION shown_text(value bytea) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN convert_from(value, 'UTF8');
EXCEPTION WHEN character_not_in_repertoire OR untranslatable_character THEN
    RETURN encode(value, 'escape');
END $$;
-- +goose StatementEnd
