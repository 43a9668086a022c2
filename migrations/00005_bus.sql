-- +goose Up

-- A topic that has no row here is public.
CREATE TABLE bus_topics (
    id          text COLLATE "C" PRIMARY KEY,
    name        text NOT NULL,
    description text NOT NULL,
    public      boolean NOT NULL,
    import_set  text
);

CREATE TABLE bus_clients (
    id            text COLLATE "C" PRIMARY KEY,
    name          text NOT NULL,
    description   text NOT NULL,
    address       text NOT NULL,
    -- bcrypt; empty for a client that has no password.
    password_hash text NOT NULL,
    admin         boolean NOT NULL,
    import_set    text
);

CREATE TABLE bus_rights (
    client_id text COLLATE "C" NOT NULL REFERENCES bus_clients ON DELETE CASCADE,
    topic     text COLLATE "C" NOT NULL REFERENCES bus_topics,
    action    text NOT NULL CHECK (action IN ('publish', 'subscribe', 'call', 'expose')),
    PRIMARY KEY (client_id, topic, action)
);

CREATE INDEX bus_rights_topic ON bus_rights (topic);

CREATE TABLE bus_exposers (
    topic     text COLLATE "C" NOT NULL REFERENCES bus_topics,
    client_id text COLLATE "C" NOT NULL REFERENCES bus_clients ON DELETE CASCADE,
    PRIMARY KEY (topic, client_id)
);

CREATE INDEX bus_exposers_client ON bus_exposers (client_id);

-- One row at most: what Rembus's save_config wrote.
CREATE TABLE bus_snapshots (
    single  boolean PRIMARY KEY DEFAULT true CHECK (single),
    routing jsonb NOT NULL
);

-- A subscription to one topic, of a client or of a subscriber. There is no
-- foreign key to subscribers, since a queue outlives its subscriber.
CREATE TABLE bus_queues (
    id            integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    topic         text COLLATE "C" NOT NULL,
    client_id     text COLLATE "C" REFERENCES bus_clients,
    subscriber_id text COLLATE "C",
    max_messages  bigint NOT NULL,
    -- From then on it gets no new copies.
    expires_at    timestamptz,
    -- The encoding in which its client is called back, if it is.
    callback      text NOT NULL DEFAULT '',
    -- The configuration that the callback's subscriber references, if any.
    configuration text NOT NULL DEFAULT '',
    -- It was full and passed over while its subscriber did not exist.
    missed        boolean NOT NULL DEFAULT false,
    -- A dropped queue has no owner, and is emptied in the background.
    dropped_at    timestamptz,
    CHECK (num_nonnulls(client_id, subscriber_id, dropped_at) = 1),
    UNIQUE (client_id, topic),
    UNIQUE (subscriber_id, topic)
);

CREATE INDEX bus_queues_topic ON bus_queues (topic) WHERE dropped_at IS NULL;
CREATE INDEX bus_queues_dropped ON bus_queues (dropped_at) WHERE dropped_at IS NOT NULL;

-- Every row of the next five tables soon dies. So they are vacuumed at full
-- speed after a fixed number of deaths, however large a backlog makes them.

-- It must not cache: a later publish, on any connection, needs a higher id.
CREATE SEQUENCE bus_message_ids;

CREATE TABLE bus_messages (
    id           bigint PRIMARY KEY,
    published_at timestamptz NOT NULL DEFAULT now(),
    priority     integer NOT NULL,
    size         integer NOT NULL,
    sender       text COLLATE "C" NOT NULL,
    content_type bytea NOT NULL,
    key          bytea,
    tags         bytea,
    body         bytea,
    attachment   bytea
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0,
        toast.autovacuum_vacuum_scale_factor = 0, toast.autovacuum_vacuum_threshold = 5000, toast.autovacuum_vacuum_cost_delay = 0);

CREATE TABLE bus_copies (
    queue_id   integer NOT NULL,
    priority   integer NOT NULL,
    message_id bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0,
        vacuum_index_cleanup = on);

-- The order of delivery, and the table's only index.
CREATE UNIQUE INDEX bus_copies_order ON bus_copies (queue_id, priority DESC, message_id);

-- Only for messages with several copies. It is apart from bus_messages so that
-- counting down does not rewrite a payload.
CREATE TABLE bus_shares (
    message_id bigint PRIMARY KEY,
    copies     integer NOT NULL
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0);

-- A queue's depth is the sum of its rows. Writers pick a row by their process
-- id, publishers from 0 to 7 and removers from 8 to 11, and so seldom meet.
CREATE TABLE bus_depths (
    queue_id integer NOT NULL REFERENCES bus_queues ON DELETE CASCADE,
    shard    integer NOT NULL,
    change   bigint NOT NULL,
    PRIMARY KEY (queue_id, shard)
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0);

-- How many copies a queue has in each block of 4,096 message ids, so that one
-- is found by its index without passing all before it. Writers pick rows as in
-- bus_depths, and those are folded into the shard -1 in the background.
CREATE TABLE bus_blocks (
    queue_id integer NOT NULL,
    priority integer NOT NULL,
    block    bigint NOT NULL,
    shard    integer NOT NULL,
    change   integer NOT NULL
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_cost_delay = 0);

CREATE UNIQUE INDEX bus_blocks_order ON bus_blocks (queue_id, priority DESC, block, shard);

CREATE VIEW bus_subscriptions AS
SELECT q.id, q.topic, q.client_id, q.subscriber_id, q.max_messages, q.expires_at, q.callback, q.configuration,
       coalesce((SELECT sum(d.change) FROM bus_depths d WHERE d.queue_id = q.id), 0)::bigint AS depth,
       (CASE WHEN q.client_id IS NOT NULL AND (SELECT NOT t.public FROM bus_topics t WHERE t.id = q.topic) AND (
                 SELECT true FROM bus_rights r WHERE r.client_id = q.client_id AND r.topic = q.topic AND r.action = 'subscribe'
             ) IS NULL THEN 'suspended'
             WHEN q.expires_at <= now() THEN 'expired'
             WHEN q.client_id IS NULL AND (SELECT true FROM subscribers s WHERE s.id = q.subscriber_id) IS NULL THEN 'abandoned'
             ELSE 'live' END)::text AS status
FROM bus_queues q WHERE q.dropped_at IS NULL;

-- What the functions that read copies return. It has no rows.
CREATE TABLE bus_deliveries (
    queue_id     integer NOT NULL,
    message_id   bigint NOT NULL,
    priority     integer NOT NULL,
    published_at timestamptz NOT NULL,
    sender       text NOT NULL,
    sender_name  text NOT NULL,
    content_type bytea,
    key          bytea,
    tags         bytea,
    body         bytea,
    attachment   bytea,
    CHECK (false)
);

-- Queues swing between empty and huge faster than statistics follow, and a plan
-- made for an empty one would read all of a huge one. So whatever reads them is
-- a function that has no joins to reorder, and may use nothing but the index.

-- The first copies of some queues, but for the held messages. It stops once
-- they add up to most_bytes; with 0, it returns no payloads.
-- +goose StatementBegin
CREATE FUNCTION bus_first_copies(queues integer[], held bigint[], most integer, most_bytes bigint)
RETURNS SETOF bus_deliveries LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT f.queue_id, f.message_id, f.priority, f.published_at, f.sender COLLATE "default",
           CASE WHEN f.sender = '' THEN '' ELSE coalesce((SELECT name FROM bus_clients WHERE id = f.sender), '') END,
           f.content_type, f.key, f.tags, f.body, f.attachment
    FROM (
        SELECT c.queue_id, c.message_id, c.priority, m.*,
               sum(m.size) OVER (ORDER BY c.priority DESC, c.message_id ROWS UNBOUNDED PRECEDING) - m.size AS bytes_before
        FROM (
            SELECT head.* FROM unnest(queues) q (id) CROSS JOIN LATERAL (
                SELECT queue_id, priority, message_id FROM bus_copies
                WHERE queue_id = q.id AND message_id NOT IN (SELECT unnest(held))
                ORDER BY priority DESC, message_id LIMIT most
            ) head
            ORDER BY priority DESC, message_id LIMIT most
        ) c CROSS JOIN LATERAL (
            SELECT published_at, sender, content_type, size, key,
                   CASE WHEN most_bytes > 0 THEN tags END AS tags,
                   CASE WHEN most_bytes > 0 THEN body END AS body,
                   CASE WHEN most_bytes > 0 THEN attachment END AS attachment
            FROM bus_messages WHERE id = c.message_id LIMIT 1
        ) m
    ) f
    WHERE most_bytes = 0 OR f.bytes_before < most_bytes
    ORDER BY f.priority DESC, f.message_id;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION bus_find_copy(queue integer, message bigint, with_payload boolean)
RETURNS SETOF bus_deliveries LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    RETURN QUERY
    SELECT queue, m.id, m.priority, m.published_at, m.sender COLLATE "default",
           coalesce((SELECT name FROM bus_clients WHERE id = m.sender), ''), m.content_type, m.key,
           CASE WHEN with_payload THEN m.tags END, CASE WHEN with_payload THEN m.body END, CASE WHEN with_payload THEN m.attachment END
    FROM bus_messages m
    WHERE m.id = message AND (SELECT true FROM bus_copies c WHERE (c.queue_id, c.priority, c.message_id) = (queue, m.priority, message));
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION bus_copy_at(queue integer, place bigint)
RETURNS SETOF bus_deliveries LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    start record;
BEGIN
    SELECT priority, block, place - (through - copies) AS skipped INTO start FROM (
        SELECT *, sum(copies) OVER (ORDER BY priority DESC, block ROWS UNBOUNDED PRECEDING)::bigint AS through
        FROM (
            SELECT priority, block, sum(change) AS copies FROM bus_blocks WHERE queue_id = queue
            GROUP BY priority, block ORDER BY priority DESC, block
        ) blocks
    ) running WHERE through > place LIMIT 1;
    RETURN QUERY SELECT * FROM bus_find_copy(queue, (
        SELECT message_id FROM bus_copies WHERE queue_id = queue AND priority = start.priority AND message_id >= start.block << 12
        ORDER BY message_id OFFSET start.skipped LIMIT 1
    ), true);
END $$;
-- +goose StatementEnd

-- Removes copies, one of each message at most, and with its last copy a
-- message. It takes its locks in the order of the keys.
-- +goose StatementBegin
CREATE FUNCTION bus_remove_copies(queues integer[], priorities integer[], messages bigint[])
RETURNS integer LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    run record;
    gone bigint[] := '{}';
    gone_from integer[] := '{}';
    kept bigint[];
BEGIN
    -- Those who share a shard take turns, or each might wait for the other's row.
    PERFORM pg_advisory_xact_lock(1937072738, -1 - pg_backend_pid() % 4);
    FOR run IN SELECT q, p, array_agg(m) AS ids FROM unnest(queues, priorities, messages) u (q, p, m) GROUP BY q, p ORDER BY q, p LOOP
        WITH removed AS (
            DELETE FROM bus_copies WHERE queue_id = run.q AND priority = run.p AND message_id = ANY (run.ids) RETURNING *
        ), blocks AS (
            INSERT INTO bus_blocks AS b
            SELECT run.q, run.p, message_id >> 12, 8 + pg_backend_pid() % 4, -count(*) FROM removed GROUP BY 3 ORDER BY 3
            ON CONFLICT (queue_id, priority, block, shard) DO UPDATE SET change = b.change + excluded.change
        )
        SELECT gone || array_agg(message_id), gone_from || array_agg(queue_id) INTO gone, gone_from FROM removed;
    END LOOP;

    WITH counted AS (UPDATE bus_shares SET copies = copies - 1 WHERE message_id = ANY (gone) RETURNING *)
    SELECT array_agg(message_id) FILTER (WHERE copies > 0) INTO kept FROM counted;
    gone := ARRAY(SELECT unnest(gone) EXCEPT SELECT unnest(kept));
    DELETE FROM bus_shares WHERE message_id = ANY (gone);
    DELETE FROM bus_messages WHERE id = ANY (gone);

    INSERT INTO bus_depths AS d
    SELECT q, 8 + pg_backend_pid() % 4, -count(*) FROM unnest(gone_from) q GROUP BY q ORDER BY q
    ON CONFLICT (queue_id, shard) DO UPDATE SET change = d.change + excluded.change;
    RETURN cardinality(gone_from);
END $$;
-- +goose StatementEnd

-- A subscriber's queues are made as it is stored, so that it gets what is
-- published before any worker has run it. A topic that it no longer names gets
-- no new copies; those that wait are still delivered.
-- +goose StatementBegin
CREATE FUNCTION bus_follow_subscriber() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    settings jsonb := NEW.config #> '{brokerConfig,subscribeTopic}';
    topics text[] := '{}';
BEGIN
    IF NEW.config #>> '{factory,id}' = 'bus' AND coalesce(settings ->> 'client', '') = '' THEN
        topics := ARRAY(SELECT DISTINCT topic #>> '{}' FROM jsonb_path_query(settings, '$.topics[*]') topic ORDER BY 1);
    END IF;
    INSERT INTO bus_queues (topic, subscriber_id, max_messages)
    SELECT topic, NEW.id, coalesce((settings ->> 'maxMessages')::numeric, 1000000) FROM unnest(topics) topic
    ON CONFLICT (subscriber_id, topic) DO UPDATE SET max_messages = excluded.max_messages, expires_at = NULL;
    UPDATE bus_queues SET expires_at = now() WHERE subscriber_id = NEW.id AND topic <> ALL (topics) AND expires_at IS NULL;
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER bus_follow_on_insert AFTER INSERT ON subscribers
FOR EACH ROW EXECUTE FUNCTION bus_follow_subscriber();
CREATE TRIGGER bus_follow_on_update AFTER UPDATE OF config, started ON subscribers FOR EACH ROW
WHEN (NEW.config <> OLD.config OR NEW.started AND NOT OLD.started) EXECUTE FUNCTION bus_follow_subscriber();

-- Queues are dropped as that is asked for. A worker might come to it only after
-- the subscriber was made anew, and would then drop the new one's messages.
-- +goose StatementBegin
CREATE FUNCTION bus_forget_subscriber() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE bus_queues SET subscriber_id = NULL, dropped_at = now() WHERE subscriber_id = NEW.subscriber_id;
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER bus_forget_subscriber AFTER INSERT ON tasks FOR EACH ROW
WHEN (NEW.kind = 'forget') EXECUTE FUNCTION bus_forget_subscriber();

-- What the window handler has counted from one Kafka partition.
CREATE TABLE windows (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    subscriber_id text COLLATE "C" NOT NULL,
    starts_at     timestamptz NOT NULL,
    ends_at       timestamptz NOT NULL,
    -- The topic and the partition.
    source        text COLLATE "C" NOT NULL,
    -- A record at or below it has been counted.
    last_offset   bigint NOT NULL DEFAULT -1,
    events        bigint NOT NULL DEFAULT 0,
    keep_until    timestamptz NOT NULL,
    UNIQUE (subscriber_id, starts_at, ends_at, source)
) WITH (fillfactor = 80);

CREATE INDEX windows_keep_until ON windows (keep_until);

CREATE TABLE window_fields (
    window_id bigint NOT NULL REFERENCES windows ON DELETE CASCADE,
    field     text COLLATE "C" NOT NULL,
    count     bigint NOT NULL,
    min       numeric NOT NULL,
    max       numeric NOT NULL,
    sum       numeric NOT NULL,
    PRIMARY KEY (window_id, field)
) WITH (fillfactor = 80);

CREATE VIEW reporting.windows AS
SELECT subscriber_id, starts_at, ends_at, sum(events)::bigint AS count
FROM windows GROUP BY subscriber_id, starts_at, ends_at;

CREATE VIEW reporting.window_fields AS
SELECT w.subscriber_id, w.starts_at, w.ends_at, f.field,
       sum(f.count)::bigint AS count, min(f.min) AS min, max(f.max) AS max, sum(f.sum) AS sum
FROM windows w JOIN window_fields f ON f.window_id = w.id
GROUP BY w.subscriber_id, w.starts_at, w.ends_at, f.field;

CREATE VIEW reporting.bus_topics AS
SELECT id, name, description, public, import_set FROM bus_topics;

CREATE VIEW reporting.bus_clients AS
SELECT id, name, description, address, password_hash <> '' AS has_password, admin, import_set FROM bus_clients;

CREATE VIEW reporting.bus_rights AS
SELECT client_id, topic, action FROM bus_rights;

CREATE VIEW reporting.bus_queues AS
SELECT topic, client_id, subscriber_id, status, depth, max_messages, expires_at, nullif(callback, '') AS callback
FROM bus_subscriptions;
