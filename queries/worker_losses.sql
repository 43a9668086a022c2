-- name: CountLossAlone :one
UPDATE worker_losses SET alone = alone + 1
WHERE subscriber_id = @subscriber_id AND replica = @replica
RETURNING alone, generation;

-- name: ListSuspects :many
SELECT subscriber_id, replica FROM suspect_claims WHERE subscriber_id = ANY (@subscriber_ids::text[]);
