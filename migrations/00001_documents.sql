-- +goose Up

-- One sequence for all, so that a subscriber that is deleted and created again
-- never repeats a generation, and an ETag never matches another incarnation.
CREATE SEQUENCE revisions;

CREATE TABLE configurations (
    id         text COLLATE "C" PRIMARY KEY,
    -- As written, with its secrets sealed.
    document   jsonb NOT NULL,
    revision   bigint NOT NULL DEFAULT nextval('revisions'),
    import_set text,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE subscribers (
    id          text COLLATE "C" PRIMARY KEY,
    -- As written, with its secrets sealed.
    document    jsonb NOT NULL,
    -- The document's config merged with its references: what a worker loads.
    config      jsonb NOT NULL,
    -- What a worker must have in order to run config.
    needs       text[] NOT NULL,
    replicas    integer NOT NULL CHECK (replicas > 0),
    -- Raised when the document changes, also through a reference.
    revision    bigint NOT NULL DEFAULT nextval('revisions'),
    started     boolean NOT NULL,
    -- Raised by each start, stop, edit and seek. Workers restart what is older.
    generation  bigint NOT NULL DEFAULT nextval('revisions'),
    -- How the last stop is carried out.
    stop_mode   text NOT NULL DEFAULT '' CHECK (stop_mode IN ('', 'now', 'afterBatch', 'durable')),
    -- A position that the next owner moves to, and then clears.
    seek        text,
    -- Why the system stopped it: {phase, reason, errorCode, errorMessage}.
    -- A start clears it.
    ending      jsonb,
    -- During a rolling edit, the former config and needs, which workers go on
    -- running until the subscriber's turn comes. Subscribers of one edit share
    -- a rollout number. Whatever raises the generation clears held_config.
    held_config jsonb,
    held_needs  text[],
    rollout     bigint,
    import_set  text,
    created_at  timestamptz NOT NULL DEFAULT now(),
    updated_at  timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX subscribers_rolling ON subscribers (rollout) WHERE rollout IS NOT NULL;

CREATE TABLE subscriber_references (
    subscriber_id    text COLLATE "C" NOT NULL REFERENCES subscribers ON DELETE CASCADE,
    configuration_id text COLLATE "C" NOT NULL REFERENCES configurations ON DELETE RESTRICT,
    PRIMARY KEY (subscriber_id, configuration_id)
);

CREATE INDEX subscriber_references_configuration ON subscriber_references (configuration_id);

CREATE TABLE audit_log (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    time   timestamptz NOT NULL DEFAULT now(),
    -- A token's subject, or "worker:NAME".
    actor  text NOT NULL,
    -- A verb, such as create, update, delete, start, stop or seek.
    action text NOT NULL,
    -- A path, such as subscribers/orders.
    object text COLLATE "C" NOT NULL,
    -- With secrets masked.
    before jsonb,
    after  jsonb
);

CREATE INDEX audit_log_object ON audit_log (object, id);
CREATE INDEX audit_log_time ON audit_log (time);
