-- name: PublishWorkerKey :exec
INSERT INTO worker_keys (worker_id, public_key) VALUES ($1, $2)
ON CONFLICT (worker_id) DO UPDATE SET public_key = excluded.public_key;

-- name: ListWorkersRunning :many
SELECT w.id, w.name, k.public_key FROM live_workers w JOIN worker_keys k ON k.worker_id = w.id
WHERE w.id IN (SELECT c.worker_id FROM claims c WHERE c.subscriber_id = $1)
ORDER BY w.id;

-- name: ListWorkersToAsk :many
SELECT w.id, w.name, k.public_key,
       EXISTS (SELECT FROM unnest(w.abilities) a WHERE a LIKE 'allowDestination:%' OR a LIKE 'denyDestination:%') AS has_rules
FROM live_workers w JOIN worker_keys k ON k.worker_id = w.id
WHERE w.abilities @> @needs::text[] AND NOT w.draining
ORDER BY (SELECT count(*) FROM questions q WHERE q.worker_id = w.id), random();

-- name: AddQuestion :exec
WITH added AS (
    INSERT INTO questions (id, worker_id, kind, handshake, ciphertext, expires_at)
    VALUES (@id, @worker_id, @kind, @handshake, @ciphertext, now() + make_interval(secs => @seconds::float8))
    RETURNING worker_id
)
SELECT pg_notify('subfleet_questions', worker_id::text) FROM added;

-- name: RenewQuestions :many
-- It leaves out those that nobody will answer any more.
UPDATE questions SET expires_at = now() + make_interval(secs => @seconds::float8)
WHERE questions.id = ANY (@ids::bigint[]) AND expires_at > now() AND worker_id IN (SELECT w.id FROM live_workers w)
RETURNING questions.id;

-- name: CollectAnswers :many
WITH collected AS (DELETE FROM answers WHERE question_id = ANY (@ids::bigint[]) RETURNING question_id, number, ciphertext)
SELECT question_id, ciphertext FROM collected ORDER BY number;

-- name: WithdrawQuestions :exec
DELETE FROM questions WHERE id = ANY (@ids::bigint[]);

-- name: TakeQuestion :one
UPDATE questions SET taken = true
WHERE id = (SELECT q.id FROM questions q WHERE q.worker_id = $1 AND NOT q.taken AND q.expires_at > now() ORDER BY q.expires_at LIMIT 1)
RETURNING id, kind, handshake, ciphertext;

-- name: SweepQuestions :many
-- It removes every expired question, and lists those that one worker has taken and that are still asked.
WITH expired AS (
    DELETE FROM questions WHERE id IN (SELECT e.id FROM questions e WHERE e.expires_at <= now() FOR UPDATE SKIP LOCKED)
)
SELECT q.id FROM questions q WHERE q.worker_id = $1 AND q.taken AND q.expires_at > now();

-- name: AddAnswer :one
-- It gives no row if the question was withdrawn, and false while too much is unread.
WITH question AS (SELECT q.id FROM questions q WHERE q.id = @question_id FOR KEY SHARE),
added AS (
    INSERT INTO answers (question_id, number, ciphertext)
    SELECT question.id, @number::bigint, @ciphertext::bytea FROM question
    WHERE (SELECT count(*) < @most_unread::bigint AND coalesce(sum(octet_length(a.ciphertext)), 0) < @most_unread_bytes::bigint
           FROM answers a WHERE a.question_id = question.id)
    RETURNING 1
)
SELECT EXISTS (SELECT FROM added) FROM question;
