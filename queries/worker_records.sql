-- name: ListDeadLetterMessageIDs :many
SELECT id, message_id FROM dead_letters
WHERE subscriber_id = @subscriber_id AND id > @after ORDER BY id LIMIT @most;
