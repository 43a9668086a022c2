-- +goose Up

-- The public key to which questions for a worker are encrypted. Its private key
-- is only in that worker's memory. A worker with no row here answers no questions.
CREATE TABLE worker_keys (
    worker_id  integer PRIMARY KEY REFERENCES workers ON DELETE CASCADE,
    public_key bytea NOT NULL
);

-- What an API node asks a worker while a user waits; see package db/ask. Questions
-- and answers hold payloads, so they are encrypted and kept out of the WAL.
CREATE UNLOGGED TABLE questions (
    id         bigint PRIMARY KEY,
    -- A foreign key would lock the worker's row, which is written to the WAL.
    worker_id  integer NOT NULL,
    kind       text NOT NULL,
    -- The first is what the worker needs to derive the key of the second.
    handshake  bytea NOT NULL,
    ciphertext bytea NOT NULL,
    taken      boolean NOT NULL DEFAULT false,
    -- The API node moves it on for as long as it waits.
    expires_at timestamptz NOT NULL
);

CREATE UNLOGGED TABLE answers (
    question_id bigint NOT NULL REFERENCES questions ON DELETE CASCADE,
    number      bigint NOT NULL,
    ciphertext  bytea NOT NULL,
    PRIMARY KEY (question_id, number)
);

-- Ciphertext does not compress.
ALTER TABLE questions ALTER ciphertext SET STORAGE EXTERNAL;
ALTER TABLE answers ALTER ciphertext SET STORAGE EXTERNAL;
