-- One page of the ids of a subscriber's parked messages, or of its dead letters.
-- name: ListStoredMessageIDs :many
(SELECT p.id, p.message_id FROM parked_messages p
 WHERE @parked::boolean AND p.subscriber_id = @subscriber_id AND p.id > @after ORDER BY p.id LIMIT @most)
UNION ALL
(SELECT d.id, d.message_id FROM dead_letters d
 WHERE NOT @parked::boolean AND d.subscriber_id = @subscriber_id AND d.id > @after ORDER BY d.id LIMIT @most);
