-- +goose Up

-- A resend is a redrive of one letter with another body. It has a status of its
-- own, since a worker that does not know resends would deliver the old body.
ALTER TABLE redrives
    DROP CONSTRAINT redrives_status_check,
    ADD CONSTRAINT redrives_status_check CHECK (status IN ('running', 'resending', 'done', 'cancelled')),
    -- Those of the succeeded that the subscriber's filter dropped.
    ADD COLUMN filtered bigint NOT NULL DEFAULT 0,
    ADD COLUMN resent_letter bigint,
    -- It is erased when the resend ends.
    ADD COLUMN corrected_body bytea,
    -- The corrected body lacks the letter's content encoding.
    ADD COLUMN uncompressed boolean NOT NULL DEFAULT false,
    -- Why the corrected body failed.
    ADD COLUMN answer text NOT NULL DEFAULT '';

CREATE INDEX redrives_unfinished ON redrives (subscriber_id) WHERE finished_at IS NULL;

-- The letters that a redrive has chosen and not marked yet. Marking a million
-- takes many seconds, so it is done as the redrive advances. Bit n stands for the
-- letter with the id block * 1024 + n.
CREATE TABLE redrive_blocks (
    redrive_id bigint NOT NULL REFERENCES redrives ON DELETE CASCADE,
    block      bigint NOT NULL,
    letters    bit varying NOT NULL,
    PRIMARY KEY (redrive_id, block)
);

-- The unfinished redrive that has a letter, if any.
-- +goose StatementBegin
CREATE FUNCTION redrive_of(subscriber text, letter bigint, mark bigint) RETURNS bigint LANGUAGE sql STABLE AS $$
SELECT r.id FROM redrives r
WHERE r.subscriber_id = subscriber COLLATE "C" AND r.finished_at IS NULL AND (r.id = mark OR (
    SELECT get_bit(b.letters, (letter & 1023)::integer) = 1 FROM redrive_blocks b WHERE b.redrive_id = r.id AND b.block = letter >> 10))
LIMIT 1
$$;
-- +goose StatementEnd

-- Marks a redrive's next few thousand letters, and reports whether there were any.
-- +goose StatementBegin
CREATE FUNCTION mark_next_letters(redrive bigint) RETURNS boolean LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    chosen redrive_blocks;
    marked bigint := 0;
    added  bigint;
BEGIN
    PERFORM FROM redrives WHERE id = redrive FOR NO KEY UPDATE;
    FOR chosen IN SELECT * FROM redrive_blocks WHERE redrive_id = redrive ORDER BY block LOOP
        DELETE FROM redrive_blocks WHERE redrive_id = redrive AND block = chosen.block;
        UPDATE dead_letters SET redrive_id = redrive
        WHERE id BETWEEN chosen.block << 10 AND (chosen.block << 10) + 1023 AND get_bit(chosen.letters, (id & 1023)::integer) = 1;
        GET DIAGNOSTICS added = ROW_COUNT;
        marked = marked + added;
        EXIT WHEN marked >= 2000;
    END LOOP;
    RETURN marked > 0;
END $$;
-- +goose StatementEnd

-- A worker that does not know blocks ends a redrive when no marked letter is
-- left. This gives it the next ones instead.
-- +goose StatementBegin
CREATE FUNCTION end_redrive() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.status = 'done' AND mark_next_letters(NEW.id) THEN
        NEW.status = OLD.status;
        NEW.finished_at = NULL;
    ELSE
        DELETE FROM redrive_blocks WHERE redrive_id = NEW.id;
        NEW.corrected_body = NULL;
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd

CREATE TRIGGER end_redrive BEFORE UPDATE OF status ON redrives
FOR EACH ROW WHEN (OLD.finished_at IS NULL AND NEW.finished_at IS NOT NULL) EXECUTE FUNCTION end_redrive();

-- The one meaning of a filter, so that a purge or a redrive takes exactly what
-- a search showed. The planner inlines it. See catalog.EncodeFilter.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION dead_letter_matches(letter dead_letters, filter jsonb) RETURNS boolean LANGUAGE sql STABLE AS $$
SELECT (NOT filter ? 'cause' OR letter.cause = filter ->> 'cause')
   AND (NOT filter ? 'key' OR letter.key = convert_to(filter ->> 'key', 'UTF8'))
   AND (NOT filter ? 'topic' OR letter.topic = convert_to(filter ->> 'topic', 'UTF8'))
   AND (NOT filter ? 'since' OR letter.created_at >= (filter ->> 'since')::timestamptz)
   AND (NOT filter ? 'until' OR letter.created_at < (filter ->> 'until')::timestamptz)
   AND (NOT filter ? 'text' OR strpos(letter.detail, filter ->> 'text') > 0
        OR filter ? 'search' AND (letter.message_id = convert_to(filter ->> 'search', 'UTF8')
            OR position(convert_to(filter ->> 'search', 'UTF8') IN letter.key) > 0)
        OR position(convert_to(filter ->> 'text', 'UTF8') IN letter.body) > 0
        -- Latin-1 makes a character of each byte but NUL, which no JSON holds.
        OR CASE WHEN filter ? 'escaped' AND position('\x5c'::bytea IN letter.body) > 0 AND position('\x00'::bytea IN letter.body) = 0
                THEN convert_from(letter.body, 'LATIN1') ~ (filter ->> 'escaped') ELSE false END
        OR position(decode(filter -> 'encoded' ->> coalesce(
               substring(lower(encode(letter.content_type, 'escape')) FROM 'charset="?([^";[:space:]]+)'), ''), 'base64') IN letter.body) > 0)
$$;
-- +goose StatementEnd

-- A replica's counts when it first ran its present filter, so that a filter that
-- drops everything shows even if the one before it did not.
ALTER TABLE claims
    -- Null if it has no filter.
    ADD COLUMN filter_hash bigint,
    ADD COLUMN filtered_before bigint NOT NULL DEFAULT 0,
    ADD COLUMN passed_before bigint NOT NULL DEFAULT 0;

-- +goose StatementBegin
CREATE FUNCTION note_filter() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    SELECT hashtextextended(nullif(coalesce(s.held_config, s.config) #>> '{delivery,filter}', ''), 0) INTO NEW.filter_hash
    FROM subscribers s WHERE s.id = NEW.subscriber_id;
    IF NEW.filter_hash <> OLD.filter_hash OR NEW.filter_hash IS NOT NULL AND OLD.filter_hash IS NULL THEN
        SELECT f.filtered, f.passed INTO NEW.filtered_before, NEW.passed_before
        FROM filter_counts f WHERE f.subscriber_id = NEW.subscriber_id AND f.replica = NEW.replica;
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd

CREATE TRIGGER note_filter BEFORE UPDATE OF generation ON claims
FOR EACH ROW WHEN (OLD.generation <> NEW.generation) EXECUTE FUNCTION note_filter();
