-- +goose Up

ALTER TABLE claims
    -- The replica's load in messages a second. One that has less traffic counts
    -- for the default, and so is never written. It outlasts a change of owner.
    ADD COLUMN weight integer NOT NULL DEFAULT 10,
    -- A new number of replicas, until the owner has acted on it.
    ADD COLUMN rescale_to integer,
    -- How much of one replica's capacity it uses, in percent, while it has
    -- capacity to spare. It counts only while spare_epoch is the claim's epoch.
    ADD COLUMN spare_use integer,
    ADD COLUMN spare_epoch bigint;

CREATE INDEX claims_rescaled ON claims (worker_id) WHERE rescale_to IS NOT NULL;

-- A replica that is scaled away is no longer wanted, and keeps its generation.
DROP INDEX claims_outdated;
CREATE INDEX claims_outdated ON claims (worker_id) WHERE worker_id IS NOT NULL AND (generation <> wanted_generation OR NOT wanted);

-- The workers whose rules on destinations forbid a subscriber that none has claimed.
CREATE TABLE refusals (
    subscriber_id text COLLATE "C" NOT NULL,
    worker_id     integer NOT NULL REFERENCES workers ON DELETE CASCADE,
    generation    bigint NOT NULL,
    reason        text NOT NULL,
    -- The worker then judges again, since a name may resolve differently.
    review_at     timestamptz NOT NULL,
    PRIMARY KEY (subscriber_id, worker_id)
);

CREATE INDEX refusals_worker ON refusals (worker_id);

-- A worker that does not know scaling learns the number of replicas only at a
-- start. While one could run the subscriber, a new number restarts it.
-- +goose StatementBegin
CREATE FUNCTION restart_to_scale() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM workers WHERE 'version:2' <> ALL (abilities) AND abilities @> coalesce(OLD.held_needs, OLD.needs)) THEN
        NEW.generation = nextval('revisions');
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd

CREATE TRIGGER restart_to_scale BEFORE UPDATE OF replicas ON subscribers FOR EACH ROW
WHEN (NEW.replicas <> OLD.replicas AND NEW.generation = OLD.generation) EXECUTE FUNCTION restart_to_scale();

-- +goose StatementBegin
CREATE FUNCTION announce_replicas() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM claims WHERE subscriber_id = NEW.id ORDER BY replica FOR NO KEY UPDATE;
    UPDATE claims
    SET spare_epoch = NULL,
        rescale_to = CASE WHEN replica < NEW.replicas AND (replica < OLD.replicas OR worker_id IS NOT NULL) THEN NEW.replicas END,
        -- One that is added again starts afresh: it has missed nothing, as one that moves may have.
        generation = CASE WHEN replica >= OLD.replicas AND worker_id IS NULL THEN 0 ELSE generation END
    WHERE subscriber_id = NEW.id;
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER announce_replicas AFTER UPDATE OF replicas ON subscribers FOR EACH ROW
WHEN (NEW.replicas <> OLD.replicas) EXECUTE FUNCTION announce_replicas();

-- Changes the number of replicas for a worker, as far as the subscriber's document
-- and its namespace allow, and returns the number that it then has, or 0 if the namespace has
-- no room. It is one statement so that a worker that freezes holds no lock, and it waits for no edit.
-- +goose StatementBegin
CREATE FUNCTION autoscale(subscriber text, known_generation bigint, known_replicas integer, asked integer, worker text, why text)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    s subscribers;
    room bigint;
BEGIN
    IF namespace_of(subscriber) <> 'default' AND asked > known_replicas THEN
        SELECT (document #>> '{limits,replicas}')::bigint INTO room FROM namespaces WHERE id = namespace_of(subscriber) FOR NO KEY UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            RETURN known_replicas;
        ELSIF room IS NOT NULL THEN
            room = room - (SELECT sum(replicas) FROM subscribers WHERE namespace_of(id) = namespace_of(subscriber));
            IF room <= 0 THEN
                RETURN 0;
            END IF;
            asked = least(asked, known_replicas + room);
        END IF;
    END IF;
    SELECT * INTO s FROM subscribers
    WHERE id = subscriber AND generation = known_generation AND replicas = known_replicas AND started AND seek IS NULL
      AND document ->> 'maxReplicas' IS NOT NULL
    FOR NO KEY UPDATE SKIP LOCKED;
    asked = greatest(least(asked, (s.document ->> 'maxReplicas')::numeric), coalesce((s.document ->> 'replicas')::numeric, 1));
    IF NOT FOUND OR asked = known_replicas THEN
        RETURN known_replicas;
    END IF;
    UPDATE subscribers SET replicas = asked WHERE id = subscriber;
    INSERT INTO audit_log (actor, action, object, before, after)
    VALUES ('worker:' || worker, 'scale', 'subscribers/' || subscriber,
            jsonb_build_object('replicas', known_replicas), jsonb_build_object('replicas', asked, 'reason', why));
    RETURN asked;
END $$;
-- +goose StatementEnd

-- Adds the needs of a namespace's workerSelector, whichever release writes the row.
-- +goose StatementBegin
CREATE FUNCTION with_namespace_labels(needs text[], subscriber text) RETURNS text[] LANGUAGE sql STABLE STRICT AS $$
SELECT ARRAY(SELECT need FROM unnest(needs) need WHERE need NOT LIKE 'namespaceLabel:%')
    || ARRAY(SELECT 'namespaceLabel:' || label.key || '=' || label.value
             FROM namespaces n, jsonb_each_text(n.document -> 'workerSelector') label WHERE n.id = namespace_of(subscriber))
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION need_namespace_labels() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'subscribers' THEN
        NEW.needs = with_namespace_labels(NEW.needs, NEW.id);
        NEW.held_needs = with_namespace_labels(NEW.held_needs, NEW.id);
    ELSE
        NEW.needs = with_namespace_labels(NEW.needs, NEW.subscriber_id);
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd

CREATE TRIGGER need_namespace_labels BEFORE INSERT OR UPDATE OF needs, held_needs ON subscribers
FOR EACH ROW WHEN (strpos(NEW.id, '/') > 0) EXECUTE FUNCTION need_namespace_labels();
CREATE TRIGGER need_namespace_labels BEFORE INSERT OR UPDATE OF needs ON tasks
FOR EACH ROW WHEN (strpos(NEW.subscriber_id, '/') > 0) EXECUTE FUNCTION need_namespace_labels();

-- The share of its processors that each worker uses, in percent. It has a table
-- of its own, since each change of workers wakes the whole fleet.
CREATE TABLE worker_cpu (
    worker_id integer PRIMARY KEY REFERENCES workers ON DELETE CASCADE,
    percent   integer NOT NULL
);
