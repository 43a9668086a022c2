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

-- The time by which a replica had lost its worker. It never comes before the
-- replica's last change, so the history stays in order.
-- +goose StatementBegin
CREATE FUNCTION lost_at(claim claims) RETURNS timestamptz LANGUAGE sql STABLE AS $$
SELECT greatest(
    least(now(), (SELECT next_due FROM worker_pulses WHERE worker_id = claim.worker_id)),
    (SELECT max(time) + interval '1 microsecond' FROM state_history
     WHERE subscriber_id = claim.subscriber_id AND replica = claim.replica))
$$;
-- +goose StatementEnd

-- A loss is recorded by the worker that frees the claims. While none runs, this
-- view has the rows that it will write.
CREATE VIEW unrecorded_losses AS
SELECT lost_at(c) AS time, c.subscriber_id, c.replica, (CASE WHEN c.wanted THEN 'pending' ELSE 'stopped' END)::text AS phase,
       'its worker was lost'::text AS reason, 'workerLost'::text AS reason_code
FROM claims c
WHERE c.worker_id = ANY (ARRAY(SELECT id FROM workers EXCEPT SELECT id FROM live_workers));

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION record_phase() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz = now();
BEGIN
    IF NEW.worker_id IS NULL THEN
        NEW.phase = CASE WHEN NEW.wanted THEN 'pending' WHEN NEW.phase = 'failed' THEN 'failed' ELSE 'stopped' END;
        -- An owner that releases its claim raises the epoch and says why.
        IF OLD.worker_id IS NULL THEN
            NEW.report = '{}';
        ELSIF NEW.epoch = OLD.epoch THEN
            NEW.report = '{"reason": "its worker was lost", "reasonCode": "workerLost"}';
            began = lost_at(OLD);
        END IF;
        IF NEW.phase = OLD.phase THEN
            RETURN NEW;
        END IF;
    ELSIF NEW.report ->> 'reasonCode' = 'databaseError' THEN
        -- A worker that was cut off can say so only once it is back.
        began = lost_at(OLD);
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
