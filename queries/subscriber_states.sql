-- name: CountSubscribersByPhase :many
SELECT namespace_of(id)::text AS namespace, phase, count(*) AS subscribers FROM subscriber_states GROUP BY 1, 2;
