-- Claims are always locked in the order of their key. SKIP LOCKED is no exception:
-- PostgreSQL still waits if a row's writer commits, and another takes it, just then.

-- name: TakeClaims :many
-- Takes claims that are free, or the worker's own. 1937072739 is the class of
-- the subscribers' locks.
WITH chosen AS MATERIALIZED (
    SELECT c.subscriber_id, c.replica, c.generation = c.wanted_generation AS resumed
    FROM (SELECT unnest(@subscriber_ids::text[]) AS subscriber_id, unnest(@replicas::integer[]) AS replica) asked
    JOIN claims c ON c.subscriber_id = asked.subscriber_id COLLATE "C" AND c.replica = asked.replica
    WHERE c.wanted AND (c.worker_id IS NULL OR c.worker_id = @worker_id::integer AND c.generation = c.wanted_generation)
      AND pg_try_advisory_xact_lock(1937072739, hashtext(asked.subscriber_id))
    ORDER BY c.subscriber_id, c.replica
    FOR UPDATE OF c SKIP LOCKED
)
UPDATE claims c
SET worker_id = @worker_id::integer, epoch = c.epoch + 1, generation = s.generation, phase = 'starting', report = '{}'
FROM chosen JOIN subscribers s ON s.id = chosen.subscriber_id
WHERE c.subscriber_id = chosen.subscriber_id AND c.replica = chosen.replica AND s.generation = c.wanted_generation
RETURNING c.subscriber_id, c.replica, c.epoch, c.generation, s.seek, chosen.resumed::boolean AS resumed, c.weight,
          -- A replica that was scaled away counts until it has stopped, or its messages would be taken from it.
          greatest(s.replicas, (SELECT max(o.replica) + 1 FROM claims o WHERE o.subscriber_id = c.subscriber_id AND o.worker_id IS NOT NULL))::integer AS replicas,
          coalesce((s.document ->> 'maxReplicas')::numeric, 0)::integer AS max_replicas,
          coalesce(s.held_config, s.config)::jsonb AS config, coalesce(s.held_needs, s.needs)::text[] AS needs;

-- name: ListOwnClaims :many
SELECT subscriber_id, replica, epoch, generation, (wanted AND generation = wanted_generation)::boolean AS current
FROM claims WHERE worker_id = @worker_id::integer;

-- name: ListOutdatedClaims :many
SELECT c.subscriber_id, c.replica, c.wanted, coalesce(s.stop_mode, '')::text AS stop_mode,
       (s.seek IS NOT NULL)::boolean AS seeking, coalesce(s.started AND c.replica >= s.replicas, false)::boolean AS scaled_away
FROM claims c LEFT JOIN subscribers s ON s.id = c.subscriber_id
WHERE c.worker_id = @worker_id::integer AND (c.generation <> c.wanted_generation OR NOT c.wanted);

-- name: ReportClaims :many
-- Writes the states of the claims that the worker still holds. It passes over
-- rows that an API node has locked, and returns the rest.
WITH reported AS MATERIALIZED (
    SELECT r.subscriber_id, r.replica, r.released, r.phase, r.report
    FROM (
        SELECT unnest(@subscriber_ids::text[]) COLLATE "C" AS subscriber_id, unnest(@replicas::integer[]) AS replica,
               unnest(@epochs::bigint[]) AS epoch, unnest(@generations::bigint[]) AS generation,
               unnest(@releases::boolean[]) AS released, unnest(@phases::text[]) AS phase, unnest(@reports::jsonb[]) AS report
    ) r
    JOIN claims c ON (c.subscriber_id, c.replica, c.epoch, c.generation) = (r.subscriber_id, r.replica, r.epoch, r.generation)
    WHERE c.worker_id = @worker_id::integer
    ORDER BY c.subscriber_id, c.replica
    FOR UPDATE OF c SKIP LOCKED
)
UPDATE claims c
SET worker_id = CASE WHEN NOT r.released THEN c.worker_id END, epoch = c.epoch + r.released::integer,
    phase = r.phase, report = r.report
FROM reported r
WHERE c.subscriber_id = r.subscriber_id AND c.replica = r.replica
RETURNING c.subscriber_id, c.replica;

-- name: AnnounceRelease :exec
-- Also drops the released claims of subscribers that were deleted.
WITH dropped AS (
    DELETE FROM claims c
    WHERE c.subscriber_id = ANY (@subscriber_ids::text[]) AND c.worker_id IS NULL AND NOT c.wanted
      AND NOT EXISTS (SELECT FROM subscribers s WHERE s.id = c.subscriber_id)
)
SELECT pg_notify('subfleet', '');

-- name: EndSubscriber :exec
-- Stops a subscriber after a fatal error or its handler's instruction. One that
-- failed stays in its rollout, which it halts. The epoch is 0 for a caller that
-- never held the claim.
WITH ended AS (
    UPDATE subscribers s
    SET started = false, generation = nextval('revisions'), ending = @ending::jsonb, stop_mode = @stop_mode,
        rollout = CASE WHEN s.held_config IS NULL AND @ending::jsonb ->> 'phase' = 'failed' THEN s.rollout END,
        held_config = NULL, held_needs = NULL
    WHERE s.id = @subscriber_id AND s.generation = @generation AND (@epoch::bigint = 0 OR EXISTS (
        SELECT FROM claims c WHERE c.subscriber_id = s.id AND c.replica = @replica AND c.epoch = @epoch AND c.worker_id IS NOT NULL))
    RETURNING s.id
)
INSERT INTO audit_log (actor, action, object, before, after)
SELECT @actor::text, 'stop', 'subscribers/' || id, '{"started": true}',
       jsonb_build_object('started', false, 'reason', @ending::jsonb -> 'reason', 'errorCode', @ending::jsonb -> 'errorCode')
FROM ended;

-- name: FinishSeek :execrows
UPDATE subscribers s
SET seek = NULL, last_seek = CASE WHEN @moved::boolean THEN jsonb_build_object('position', s.seek, 'doneAt', now()) END
WHERE s.id = @subscriber_id AND s.generation = @generation AND EXISTS (
    SELECT FROM claims c WHERE c.subscriber_id = s.id AND c.replica = @replica AND c.epoch = @epoch AND c.worker_id IS NOT NULL);
