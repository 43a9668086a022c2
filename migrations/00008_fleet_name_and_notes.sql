-- +goose Up

-- One row, which tells this fleet from others that use the same brokers.
CREATE TABLE fleet (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    seed     uuid NOT NULL DEFAULT gen_random_uuid(),
    -- Part of the names at brokers. It is empty until --fleet-name sets it, once.
    name     text NOT NULL DEFAULT ''
);

INSERT INTO fleet DEFAULT VALUES;

-- A worker that does not know the fleet's name would read under the wrong names,
-- so in a named fleet all work needs that name. A trigger adds the need, because
-- API nodes that do not know the name write these rows too.
-- +goose StatementBegin
CREATE FUNCTION need_fleet_name() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    need text = (SELECT 'fleet:' || name FROM fleet WHERE name <> '');
BEGIN
    IF need IS NOT NULL THEN
        NEW.needs = array_remove(NEW.needs, need) || need;
        IF TG_TABLE_NAME = 'subscribers' THEN
            IF NEW.held_needs IS NOT NULL THEN
                NEW.held_needs = array_remove(NEW.held_needs, need) || need;
            END IF;
        END IF;
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd

CREATE TRIGGER need_fleet_name BEFORE INSERT OR UPDATE OF needs, held_needs ON subscribers
FOR EACH ROW EXECUTE FUNCTION need_fleet_name();
CREATE TRIGGER need_fleet_name BEFORE INSERT OR UPDATE OF needs ON tasks
FOR EACH ROW EXECUTE FUNCTION need_fleet_name();

-- What drivers remember between subscriptions; see drivers.Notes. There is no
-- foreign key, since a position at a broker outlives its subscriber too.
CREATE TABLE driver_notes (
    subscriber_id text COLLATE "C" NOT NULL,
    name          text COLLATE "C" NOT NULL,
    note          jsonb NOT NULL,
    PRIMARY KEY (subscriber_id, name)
);
