-- +goose Up

ALTER TABLE parking_lanes
    -- Messages with different keys have come to its owners, under the present key_rule.
    ADD COLUMN several_keys boolean NOT NULL DEFAULT false,
    -- Its owner waits to park, so workers that do not know parking must stay away.
    ADD COLUMN reserved_until timestamptz;

-- A worker that does not know parking would let later messages pass parked ones.
-- The two triggers below make sure that it never holds a claim of a subscriber
-- that has any. Each looks only once it has the lock on that claim, so one of
-- them sees what the other did.

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION renew_needs() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE subscribers s SET needs = s.needs WHERE s.id = OLD.subscriber_id;
    IF OLD.messages = 0 THEN
        PERFORM FROM claims WHERE subscriber_id = OLD.subscriber_id ORDER BY replica FOR SHARE;
        IF EXISTS (
            SELECT FROM claims c JOIN workers w ON w.id = c.worker_id
            WHERE c.subscriber_id = OLD.subscriber_id AND 'feature:parking' <> ALL (w.abilities)
        ) THEN
            RAISE object_in_use USING MESSAGE = 'a worker of an older release must first give up its replica of the subscriber';
        END IF;
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- A worker checks the needs when it lists the free claims, and not when it takes one.
-- +goose StatementBegin
CREATE FUNCTION guard_parked() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM workers WHERE id = NEW.worker_id AND 'feature:parking' <> ALL (abilities)) AND EXISTS (
        SELECT FROM parking_lanes WHERE subscriber_id = NEW.subscriber_id AND (messages > 0 OR reserved_until > now())
    ) THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd

CREATE TRIGGER guard_parked BEFORE UPDATE OF worker_id ON claims FOR EACH ROW
WHEN (NEW.worker_id IS NOT NULL AND NEW.worker_id IS DISTINCT FROM OLD.worker_id) EXECUTE FUNCTION guard_parked();
