-- name: GetDriverNote :one
SELECT note FROM driver_notes WHERE subscriber_id = $1 AND name = $2;

-- name: SaveDriverNote :exec
INSERT INTO driver_notes (subscriber_id, name, note) VALUES ($1, $2, $3)
ON CONFLICT (subscriber_id, name) DO UPDATE SET note = excluded.note;

-- name: ExtendDriverNote :one
INSERT INTO driver_notes (subscriber_id, name, note) VALUES ($1, $2, $3)
ON CONFLICT (subscriber_id, name) DO UPDATE SET note = excluded.note || driver_notes.note
RETURNING note;

-- name: EraseDriverNote :exec
DELETE FROM driver_notes WHERE subscriber_id = $1 AND name = $2;

-- name: EraseDriverNotes :exec
DELETE FROM driver_notes WHERE subscriber_id = $1;
