-- +goose Up

-- The namespace default has no row. What belongs to any other is stored under
-- the id NAMESPACE/ID, in every table; see spec.FullID.
CREATE TABLE namespaces (
    id         text COLLATE "C" PRIMARY KEY CHECK (id <> 'default'),
    -- See spec.Namespace.
    document   jsonb NOT NULL,
    revision   bigint NOT NULL DEFAULT nextval('revisions'),
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

-- +goose StatementBegin
CREATE FUNCTION namespace_of(id text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
SELECT CASE WHEN strpos(id, '/') > 0 THEN split_part(id, '/', 1) ELSE 'default' END
$$;
-- +goose StatementEnd

-- What concerns the whole fleet is audited in the namespace default.
-- +goose StatementBegin
CREATE FUNCTION namespace_of_object(object text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
SELECT CASE WHEN object LIKE 'subscribers/%/%' OR object LIKE 'configurations/%/%' THEN split_part(object, '/', 2) ELSE 'default' END
$$;
-- +goose StatementEnd

CREATE INDEX subscribers_namespace ON subscribers (namespace_of(id), id);
CREATE INDEX configurations_namespace ON configurations (namespace_of(id), id);
CREATE INDEX audit_log_namespace ON audit_log (namespace_of_object(object), id);

-- A worker that does not know namespaces would not keep to their allow lists.
-- A trigger adds the need, so that it holds whichever release writes the row.
-- +goose StatementBegin
CREATE FUNCTION need_namespaces() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    need text = 'feature:namespaces';
BEGIN
    NEW.needs = array_remove(NEW.needs, need) || need;
    IF TG_TABLE_NAME = 'subscribers' THEN
        IF NEW.held_needs IS NOT NULL THEN
            NEW.held_needs = array_remove(NEW.held_needs, need) || need;
        END IF;
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd

CREATE TRIGGER need_namespaces BEFORE INSERT OR UPDATE OF needs, held_needs ON subscribers
FOR EACH ROW WHEN (strpos(NEW.id, '/') > 0) EXECUTE FUNCTION need_namespaces();
CREATE TRIGGER need_namespaces BEFORE INSERT OR UPDATE OF needs ON tasks
FOR EACH ROW WHEN (strpos(NEW.subscriber_id, '/') > 0) EXECUTE FUNCTION need_namespaces();
