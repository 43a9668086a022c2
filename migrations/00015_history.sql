-- +goose Up

-- The fields that a change touched. Masked documents cannot show that a secret
-- changed, and a subscriber's does not show what it inherits.
ALTER TABLE audit_log ADD COLUMN differences jsonb;

CREATE INDEX audit_log_actor_in_any_case ON audit_log (lower(actor), id);

-- The last seek that was carried out: {position, doneAt}.
ALTER TABLE subscribers ADD COLUMN last_seek jsonb;

ALTER TABLE state_history ADD COLUMN reason_code text;

-- When each worker will write here again, if it lives. That dates the loss of one
-- which nobody was there to notice. It has no foreign key, since it is read after
-- the worker's row is deleted.
CREATE TABLE worker_pulses (
    worker_id integer PRIMARY KEY,
    next_due  timestamptz NOT NULL
) WITH (fillfactor = 20);

-- If a replica has lost its worker, the time by which it did. That never comes
-- before the replica's last change, so the history stays in order.
CREATE VIEW loss_times AS
SELECT c.subscriber_id, c.replica, c.worker_id, c.wanted, greatest(
    least(now(), (SELECT p.next_due FROM worker_pulses p WHERE p.worker_id = c.worker_id)),
    (SELECT max(h.time) + interval '1 microsecond' FROM state_history h
     WHERE h.subscriber_id = c.subscriber_id AND h.replica = c.replica))::timestamptz AS time
FROM claims c;

-- PostgreSQL plans a view that reads pg_locks apart from the query around it, and
-- would then read a subscriber's whole history to find one row. This hides the read.
CREATE FUNCTION lost_workers() RETURNS integer[] LANGUAGE sql STABLE SECURITY DEFINER
RETURN ARRAY(SELECT id FROM workers EXCEPT SELECT id FROM live_workers);

-- A loss is recorded by the worker that frees the claims. While none runs, this
-- view has the rows that it will write.
CREATE VIEW unrecorded_losses AS
SELECT c.time, c.subscriber_id, c.replica, (CASE WHEN c.wanted THEN 'pending' ELSE 'stopped' END)::text AS phase,
       'its worker was lost'::text AS reason, 'workerLost'::text AS reason_code
FROM loss_times c
WHERE c.worker_id = ANY ((SELECT lost_workers())::integer[]);

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION record_phase() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    -- A worker that was cut off can say so only once it is back.
    lost boolean = NEW.report ->> 'reasonCode' = 'databaseError';
    began timestamptz = now();
BEGIN
    IF NEW.worker_id IS NULL THEN
        NEW.phase = CASE WHEN NEW.wanted THEN 'pending' WHEN NEW.phase = 'failed' THEN 'failed' ELSE 'stopped' END;
        -- An owner that releases its claim raises the epoch and says why.
        IF OLD.worker_id IS NULL THEN
            NEW.report = '{}';
        ELSIF NEW.epoch = OLD.epoch THEN
            NEW.report = '{"reason": "its worker was lost", "reasonCode": "workerLost"}';
            lost = true;
        END IF;
        IF NEW.phase = OLD.phase THEN
            RETURN NEW;
        END IF;
    END IF;
    IF lost THEN
        SELECT time INTO began FROM loss_times WHERE subscriber_id = OLD.subscriber_id AND replica = OLD.replica;
    END IF;
    IF NEW.phase <> OLD.phase THEN
        NEW.phase_since = now();
    END IF;
    INSERT INTO state_history (time, subscriber_id, replica, worker, phase, reason, reason_code, error_code)
    VALUES (began, NEW.subscriber_id, NEW.replica, (SELECT name FROM workers WHERE id = NEW.worker_id),
            NEW.phase, NEW.report ->> 'reason', NEW.report ->> 'reasonCode', (NEW.report ->> 'errorCode')::integer);
    RETURN NEW;
END $$;
-- +goose StatementEnd

-- The wording of a reason holds counts and times, so only its codes make a change.
DROP TRIGGER record_phase ON claims;
CREATE TRIGGER record_phase BEFORE UPDATE ON claims FOR EACH ROW
WHEN (NEW.phase <> OLD.phase OR NEW.worker_id IS NULL
      OR (NEW.report -> 'reasonCode', NEW.report -> 'errorCode') IS DISTINCT FROM (OLD.report -> 'reasonCode', OLD.report -> 'errorCode'))
EXECUTE FUNCTION record_phase();
