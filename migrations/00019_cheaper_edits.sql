-- +goose Up

-- An edit of a configuration can reach 100,000 subscribers. These conditions spare
-- each of them the triggers that have nothing to do.
DROP TRIGGER bus_follow_on_update ON subscribers;
CREATE TRIGGER bus_follow_on_update AFTER UPDATE OF config, started ON subscribers FOR EACH ROW
WHEN ('bus' IN (NEW.config #>> '{factory,id}', OLD.config #>> '{factory,id}') AND (NEW.config <> OLD.config OR NEW.started AND NOT OLD.started))
EXECUTE FUNCTION bus_follow_subscriber();

DROP TRIGGER keep_revisions_on_update ON subscribers;
CREATE TRIGGER keep_revisions_on_update AFTER UPDATE OF revision ON subscribers FOR EACH ROW
WHEN (NEW.document <> OLD.document AND NEW.document - 'startOnCreation' <> OLD.document - 'startOnCreation')
EXECUTE FUNCTION keep_revisions('subscriber');
