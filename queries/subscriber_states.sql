-- name: CountSubscribersByPhase :many
SELECT phase, count(*) AS subscribers FROM subscriber_states GROUP BY phase;
