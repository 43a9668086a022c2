-- +goose Up

-- The last 50 documents of each subscriber and configuration, the present one
-- included. Triggers keep it, so it misses no edit, whichever release makes it.
CREATE TABLE document_revisions (
    -- subscriber or configuration.
    kind       text NOT NULL,
    object_id  text COLLATE "C" NOT NULL,
    -- Counts from 1 for each object.
    number     bigint NOT NULL,
    -- As written, with its secrets sealed.
    document   jsonb NOT NULL,
    -- Empty if the writer did not set subfleet.actor.
    actor      text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (object_id, kind, number)
);

INSERT INTO document_revisions (kind, object_id, number, document, actor, created_at)
SELECT o.kind, o.id, 1, o.document, coalesce(a.actor, ''), coalesce(a.time, o.updated_at)
FROM (
    SELECT 'subscriber' AS kind, id, document, updated_at FROM subscribers
    UNION ALL
    SELECT 'configuration', id, document, updated_at FROM configurations
) o
LEFT JOIN LATERAL (
    SELECT actor, time FROM audit_log
    WHERE object = o.kind || 's/' || o.id AND action IN ('create', 'update') ORDER BY audit_log.id DESC LIMIT 1
) a ON true;

-- +goose StatementBegin
CREATE FUNCTION keep_revisions() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    newest bigint = 0;
BEGIN
    IF TG_OP = 'DELETE' THEN
        DELETE FROM document_revisions WHERE kind = TG_ARGV[0] AND object_id = OLD.id;
        RETURN NULL;
    ELSIF TG_OP = 'UPDATE' THEN
        newest = (SELECT coalesce(max(number), 0) FROM document_revisions WHERE kind = TG_ARGV[0] AND object_id = NEW.id);
        DELETE FROM document_revisions WHERE kind = TG_ARGV[0] AND object_id = NEW.id AND number <= newest + 1 - 50;
    END IF;
    INSERT INTO document_revisions (kind, object_id, number, document, actor)
    VALUES (TG_ARGV[0], NEW.id, newest + 1, NEW.document, coalesce(current_setting('subfleet.actor', true), ''));
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER keep_revisions AFTER INSERT OR DELETE ON subscribers
FOR EACH ROW EXECUTE FUNCTION keep_revisions('subscriber');
CREATE TRIGGER keep_revisions AFTER INSERT OR DELETE ON configurations
FOR EACH ROW EXECUTE FUNCTION keep_revisions('configuration');

-- A reseal changes the document but not the column revision, and is no edit.
CREATE TRIGGER keep_revisions_on_update AFTER UPDATE OF revision ON subscribers FOR EACH ROW
WHEN (NEW.document - 'startOnCreation' <> OLD.document - 'startOnCreation') EXECUTE FUNCTION keep_revisions('subscriber');
CREATE TRIGGER keep_revisions_on_update AFTER UPDATE OF revision ON configurations FOR EACH ROW
WHEN (NEW.document <> OLD.document) EXECUTE FUNCTION keep_revisions('configuration');
