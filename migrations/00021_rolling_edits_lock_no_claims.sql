-- +goose Up

-- Workers pass over a claim that is locked, and ON CONFLICT locks even one that it
-- leaves as it is. A rolling edit changes no claim, and takes seconds if it reaches
-- many subscribers. So it must leave them alone, or no takeover could happen meanwhile.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION want_claims() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO claims (subscriber_id, replica, wanted, wanted_generation)
    SELECT s.id, r.replica, w.wanted, s.generation
    FROM changed s
    CROSS JOIN LATERAL generate_series(0, greatest(
        s.replicas - 1, (SELECT max(replica) FROM claims WHERE subscriber_id = s.id)
    )) AS r (replica)
    -- One replica carries out a seek, with the others stopped.
    CROSS JOIN LATERAL (SELECT s.started AND r.replica < CASE WHEN s.seek IS NULL THEN s.replicas ELSE 1 END AS wanted) w
    WHERE s.held_config IS NULL OR (
        SELECT c.wanted = w.wanted AND c.wanted_generation = s.generation
        FROM claims c WHERE c.subscriber_id = s.id AND c.replica = r.replica
    ) IS NOT TRUE
    ORDER BY 1, 2
    ON CONFLICT (subscriber_id, replica) DO UPDATE
    SET wanted = excluded.wanted, wanted_generation = excluded.wanted_generation
    WHERE (claims.wanted, claims.wanted_generation) <> (excluded.wanted, excluded.wanted_generation);
    IF FOUND THEN
        NOTIFY subfleet;
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd
