-- +goose Up

-- How many workers in a row were lost while they ran a replica.
CREATE TABLE worker_losses (
    subscriber_id text COLLATE "C" NOT NULL,
    replica       integer NOT NULL,
    -- An edit or a start raises the generation, and so begins the count again.
    generation    bigint NOT NULL,
    losses        integer NOT NULL,
    -- How many of them were processes that ran nothing else.
    alone         integer NOT NULL DEFAULT 0,
    -- A loss after this time begins the count again.
    expires_at    timestamptz NOT NULL,
    PRIMARY KEY (subscriber_id, replica)
);

-- The replicas that may be what kills their workers.
CREATE VIEW suspect_claims AS
SELECT l.subscriber_id, l.replica
FROM worker_losses l JOIN claims c USING (subscriber_id, replica)
WHERE l.losses >= 3 AND l.expires_at > now() AND l.generation = c.wanted_generation;

-- The owner's epoch, and then its five totals as they were last added to the
-- counters. A report that is sent twice is therefore counted once.
ALTER TABLE claims ADD COLUMN counted bigint[] NOT NULL DEFAULT '{}';
