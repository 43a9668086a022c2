--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: reporting; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA reporting;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: bus_deliveries; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bus_deliveries (
    queue_id integer NOT NULL,
    message_id bigint NOT NULL,
    priority integer NOT NULL,
    published_at timestamp with time zone NOT NULL,
    sender text NOT NULL,
    sender_name text NOT NULL,
    content_type bytea,
    key bytea,
    tags bytea,
    body bytea,
    attachment bytea,
    CONSTRAINT bus_deliveries_check CHECK (false)
);


--
-- Name: bus_copy_at(integer, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.bus_copy_at(queue integer, place bigint) RETURNS SETOF public.bus_deliveries
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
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


--
-- Name: bus_find_copy(integer, bigint, boolean); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.bus_find_copy(queue integer, message bigint, with_payload boolean) RETURNS SETOF public.bus_deliveries
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
BEGIN
    RETURN QUERY
    SELECT queue, m.id, m.priority, m.published_at, m.sender COLLATE "default",
           coalesce((SELECT name FROM bus_clients WHERE id = m.sender), ''), m.content_type, m.key,
           CASE WHEN with_payload THEN m.tags END, CASE WHEN with_payload THEN m.body END, CASE WHEN with_payload THEN m.attachment END
    FROM bus_messages m
    WHERE m.id = message AND (SELECT true FROM bus_copies c WHERE (c.queue_id, c.priority, c.message_id) = (queue, m.priority, message));
END $$;


--
-- Name: bus_first_copies(integer[], bigint[], integer, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.bus_first_copies(queues integer[], held bigint[], most integer, most_bytes bigint) RETURNS SETOF public.bus_deliveries
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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


--
-- Name: bus_follow_subscriber(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.bus_follow_subscriber() RETURNS trigger
    LANGUAGE plpgsql
    AS $_$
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
END $_$;


--
-- Name: bus_forget_subscriber(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.bus_forget_subscriber() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE bus_queues SET subscriber_id = NULL, dropped_at = now() WHERE subscriber_id = NEW.subscriber_id;
    RETURN NULL;
END $$;


--
-- Name: bus_remove_copies(integer[], integer[], bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.bus_remove_copies(queues integer[], priorities integer[], messages bigint[]) RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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


--
-- Name: dead_letters; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.dead_letters (
    id bigint NOT NULL,
    subscriber_id text NOT NULL COLLATE pg_catalog."C",
    message_id bytea NOT NULL,
    topic bytea NOT NULL,
    key bytea,
    body bytea,
    headers bytea[] NOT NULL,
    content_type bytea NOT NULL,
    published_at timestamp with time zone,
    cause text NOT NULL,
    detail text NOT NULL,
    attempts integer NOT NULL,
    redrive_id bigint,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: dead_letter_matches(public.dead_letters, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.dead_letter_matches(letter public.dead_letters, filter jsonb) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
SELECT (NOT filter ? 'cause' OR letter.cause = filter ->> 'cause')
   AND (NOT filter ? 'key' OR letter.key = convert_to(filter ->> 'key', 'UTF8'))
   AND (NOT filter ? 'topic' OR letter.topic = convert_to(filter ->> 'topic', 'UTF8'))
   AND (NOT filter ? 'since' OR letter.created_at >= (filter ->> 'since')::timestamptz)
   AND (NOT filter ? 'until' OR letter.created_at < (filter ->> 'until')::timestamptz)
   AND (NOT filter ? 'text' OR strpos(letter.detail, filter ->> 'text') > 0
        OR position(convert_to(filter ->> 'text', 'UTF8') IN letter.body) > 0)
$$;


--
-- Name: drop_claims(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.drop_claims() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM claims WHERE subscriber_id IN (SELECT id FROM changed) AND worker_id IS NULL;
    UPDATE claims
    SET wanted = false, wanted_generation = nextval('revisions'),
        delivered = 0, filtered = 0, failures = 0, dead_letters = 0, gaps = 0
    WHERE subscriber_id IN (SELECT id FROM changed);
    IF FOUND THEN
        NOTIFY subfleet;
    END IF;
    RETURN NULL;
END $$;


--
-- Name: forget_position(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.forget_position() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO tasks (kind, subscriber_id, config, replicas, needs)
    VALUES ('forget', OLD.id, coalesce(OLD.held_config, OLD.config), OLD.replicas, coalesce(OLD.held_needs, OLD.needs));
    RETURN NULL;
END $$;


--
-- Name: record_phase(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.record_phase() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NEW.worker_id IS NULL THEN
        NEW.phase = CASE WHEN NEW.wanted THEN 'pending' WHEN NEW.phase = 'failed' THEN 'failed' ELSE 'stopped' END;
        -- An owner that releases its claim raises the epoch and says why.
        IF OLD.worker_id IS NULL THEN
            NEW.report = '{}';
        ELSIF NEW.epoch = OLD.epoch THEN
            NEW.report = '{"reason": "its worker was lost"}';
        END IF;
    END IF;
    IF NEW.phase <> OLD.phase THEN
        NEW.phase_since = now();
        INSERT INTO state_history (subscriber_id, replica, worker, phase, reason, error_code)
        VALUES (NEW.subscriber_id, NEW.replica, (SELECT name FROM workers WHERE id = NEW.worker_id),
                NEW.phase, NEW.report ->> 'reason', (NEW.report ->> 'errorCode')::integer);
    END IF;
    RETURN NEW;
END $$;


--
-- Name: refuse_rewriting(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.refuse_rewriting() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME USING ERRCODE = 'insufficient_privilege';
END $$;


--
-- Name: wake_workers(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.wake_workers() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    NOTIFY subfleet;
    RETURN NULL;
END $$;


--
-- Name: want_claims(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.want_claims() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO claims (subscriber_id, replica, wanted, wanted_generation)
    SELECT s.id, r.replica,
           -- One replica carries out a seek, with the others stopped.
           s.started AND r.replica < CASE WHEN s.seek IS NULL THEN s.replicas ELSE 1 END,
           s.generation
    FROM changed s
    CROSS JOIN LATERAL generate_series(0, greatest(
        s.replicas - 1, (SELECT max(replica) FROM claims WHERE subscriber_id = s.id)
    )) AS r (replica)
    ORDER BY 1, 2
    ON CONFLICT (subscriber_id, replica) DO UPDATE
    SET wanted = excluded.wanted, wanted_generation = excluded.wanted_generation
    WHERE (claims.wanted, claims.wanted_generation) <> (excluded.wanted, excluded.wanted_generation);
    IF FOUND THEN
        NOTIFY subfleet;
    END IF;
    RETURN NULL;
END $$;


--
-- Name: audit_log; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit_log (
    id bigint NOT NULL,
    "time" timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    object text NOT NULL COLLATE pg_catalog."C",
    before jsonb,
    after jsonb
);


--
-- Name: audit_log_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.audit_log ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.audit_log_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: bus_blocks; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bus_blocks (
    queue_id integer NOT NULL,
    priority integer NOT NULL,
    block bigint NOT NULL,
    shard integer NOT NULL,
    change integer NOT NULL
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_delay='0');


--
-- Name: bus_clients; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bus_clients (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    description text NOT NULL,
    address text NOT NULL,
    password_hash text NOT NULL,
    admin boolean NOT NULL,
    import_set text
);


--
-- Name: bus_copies; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bus_copies (
    queue_id integer NOT NULL,
    priority integer NOT NULL,
    message_id bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_index_cleanup='on');


--
-- Name: bus_depths; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bus_depths (
    queue_id integer NOT NULL,
    shard integer NOT NULL,
    change bigint NOT NULL
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0');


--
-- Name: bus_exposers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bus_exposers (
    topic text NOT NULL COLLATE pg_catalog."C",
    client_id text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: bus_message_ids; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.bus_message_ids
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: bus_messages; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bus_messages (
    id bigint NOT NULL,
    published_at timestamp with time zone DEFAULT now() NOT NULL,
    priority integer NOT NULL,
    size integer NOT NULL,
    sender text NOT NULL COLLATE pg_catalog."C",
    content_type bytea NOT NULL,
    key bytea,
    tags bytea,
    body bytea,
    attachment bytea
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', toast.autovacuum_vacuum_scale_factor='0', toast.autovacuum_vacuum_threshold='5000', toast.autovacuum_vacuum_cost_delay='0');


--
-- Name: bus_queues; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bus_queues (
    id integer NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    client_id text COLLATE pg_catalog."C",
    subscriber_id text COLLATE pg_catalog."C",
    max_messages bigint NOT NULL,
    expires_at timestamp with time zone,
    callback text DEFAULT ''::text NOT NULL,
    configuration text DEFAULT ''::text NOT NULL,
    missed boolean DEFAULT false NOT NULL,
    dropped_at timestamp with time zone,
    CONSTRAINT bus_queues_check CHECK ((num_nonnulls(client_id, subscriber_id, dropped_at) = 1))
);


--
-- Name: bus_queues_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.bus_queues ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.bus_queues_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: bus_rights; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bus_rights (
    client_id text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    action text NOT NULL,
    CONSTRAINT bus_rights_action_check CHECK ((action = ANY (ARRAY['publish'::text, 'subscribe'::text, 'call'::text, 'expose'::text])))
);


--
-- Name: bus_shares; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bus_shares (
    message_id bigint NOT NULL,
    copies integer NOT NULL
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0');


--
-- Name: bus_snapshots; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bus_snapshots (
    single boolean DEFAULT true NOT NULL,
    routing jsonb NOT NULL,
    CONSTRAINT bus_snapshots_single_check CHECK (single)
);


--
-- Name: bus_topics; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bus_topics (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    description text NOT NULL,
    public boolean NOT NULL,
    import_set text
);


--
-- Name: revisions; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.revisions
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: subscribers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.subscribers (
    id text NOT NULL COLLATE pg_catalog."C",
    document jsonb NOT NULL,
    config jsonb NOT NULL,
    needs text[] NOT NULL,
    replicas integer NOT NULL,
    revision bigint DEFAULT nextval('public.revisions'::regclass) NOT NULL,
    started boolean NOT NULL,
    generation bigint DEFAULT nextval('public.revisions'::regclass) NOT NULL,
    stop_mode text DEFAULT ''::text NOT NULL,
    seek text,
    ending jsonb,
    held_config jsonb,
    held_needs text[],
    rollout bigint,
    import_set text,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT subscribers_replicas_check CHECK ((replicas > 0)),
    CONSTRAINT subscribers_stop_mode_check CHECK ((stop_mode = ANY (ARRAY[''::text, 'now'::text, 'afterBatch'::text, 'durable'::text])))
);


--
-- Name: bus_subscriptions; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.bus_subscriptions AS
 SELECT q.id,
    q.topic,
    q.client_id,
    q.subscriber_id,
    q.max_messages,
    q.expires_at,
    q.callback,
    q.configuration,
    (COALESCE(( SELECT sum(d.change) AS sum
           FROM public.bus_depths d
          WHERE (d.queue_id = q.id)), (0)::numeric))::bigint AS depth,
        CASE
            WHEN ((q.client_id IS NOT NULL) AND ( SELECT (NOT t.public)
               FROM public.bus_topics t
              WHERE (t.id = q.topic)) AND (( SELECT true
               FROM public.bus_rights r
              WHERE ((r.client_id = q.client_id) AND (r.topic = q.topic) AND (r.action = 'subscribe'::text))) IS NULL)) THEN 'suspended'::text
            WHEN (q.expires_at <= now()) THEN 'expired'::text
            WHEN ((q.client_id IS NULL) AND (( SELECT true
               FROM public.subscribers s
              WHERE (s.id = q.subscriber_id)) IS NULL)) THEN 'abandoned'::text
            ELSE 'live'::text
        END AS status
   FROM public.bus_queues q
  WHERE (q.dropped_at IS NULL);


--
-- Name: claims; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.claims (
    subscriber_id text NOT NULL COLLATE pg_catalog."C",
    replica integer NOT NULL,
    wanted boolean NOT NULL,
    wanted_generation bigint NOT NULL,
    worker_id integer,
    epoch bigint DEFAULT 0 NOT NULL,
    generation bigint DEFAULT 0 NOT NULL,
    phase text DEFAULT 'pending'::text NOT NULL,
    phase_since timestamp with time zone DEFAULT now() NOT NULL,
    report jsonb DEFAULT '{}'::jsonb NOT NULL,
    delivered bigint DEFAULT 0 NOT NULL,
    filtered bigint DEFAULT 0 NOT NULL,
    failures bigint DEFAULT 0 NOT NULL,
    dead_letters bigint DEFAULT 0 NOT NULL,
    gaps bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');


--
-- Name: configurations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.configurations (
    id text NOT NULL COLLATE pg_catalog."C",
    document jsonb NOT NULL,
    revision bigint DEFAULT nextval('public.revisions'::regclass) NOT NULL,
    import_set text,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: dead_letters_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.dead_letters ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.dead_letters_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: drained_workers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.drained_workers (
    name text NOT NULL
);


--
-- Name: goose_db_version; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.goose_db_version (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);


--
-- Name: goose_db_version_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.goose_db_version ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.goose_db_version_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: workers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.workers (
    id integer NOT NULL,
    name text NOT NULL,
    version text NOT NULL,
    abilities text[] NOT NULL,
    leaving boolean DEFAULT false NOT NULL,
    server_started_at timestamp with time zone DEFAULT pg_postmaster_start_time() NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: live_workers; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.live_workers AS
 SELECT w.id,
    w.name,
    w.version,
    w.abilities,
    w.started_at,
    (w.leaving OR (w.name IN ( SELECT drained_workers.name
           FROM public.drained_workers))) AS draining
   FROM public.workers w
  WHERE (w.id IN ( SELECT (pg_locks.objid)::bigint AS objid
           FROM pg_locks
          WHERE ((pg_locks.locktype = 'advisory'::text) AND (pg_locks.classid = (1937072748)::oid) AND (pg_locks.objsubid = 2) AND pg_locks.granted AND (pg_locks.mode = 'ExclusiveLock'::text) AND (pg_locks.database = ( SELECT pg_database.oid
                   FROM pg_database
                  WHERE (pg_database.datname = current_database()))))));


--
-- Name: redrives; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.redrives (
    id bigint NOT NULL,
    subscriber_id text NOT NULL COLLATE pg_catalog."C",
    status text DEFAULT 'running'::text NOT NULL,
    rate double precision DEFAULT 0 NOT NULL,
    total bigint DEFAULT 0 NOT NULL,
    succeeded bigint DEFAULT 0 NOT NULL,
    failed bigint DEFAULT 0 NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    finished_at timestamp with time zone,
    CONSTRAINT redrives_status_check CHECK ((status = ANY (ARRAY['running'::text, 'done'::text, 'cancelled'::text])))
);


--
-- Name: redrives_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.redrives ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.redrives_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: state_history; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.state_history (
    id bigint NOT NULL,
    "time" timestamp with time zone DEFAULT now() NOT NULL,
    subscriber_id text NOT NULL COLLATE pg_catalog."C",
    replica integer NOT NULL,
    worker text,
    phase text NOT NULL,
    reason text,
    error_code integer
);


--
-- Name: state_history_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.state_history ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.state_history_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: subscriber_references; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.subscriber_references (
    subscriber_id text NOT NULL COLLATE pg_catalog."C",
    configuration_id text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: subscriber_states; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.subscriber_states AS
 WITH live AS MATERIALIZED (
         SELECT live_workers.id,
            live_workers.name,
            live_workers.abilities,
            live_workers.draining
           FROM public.live_workers
        )
 SELECT s.id,
    p.phase,
    jsonb_strip_nulls(jsonb_build_object('code',
        CASE
            WHEN s.started THEN 2
            ELSE 1
        END, 'internalCode',
        CASE p.phase
            WHEN 'pending'::text THEN 21
            WHEN 'starting'::text THEN 23
            WHEN 'failed'::text THEN 25
            WHEN 'stopping'::text THEN 26
            WHEN 'stopped'::text THEN
            CASE
                WHEN (c.epoch = 0) THEN 21
                ELSE 22
            END
            ELSE COALESCE(((c.report ->> 'internalCode'::text))::integer, 22)
        END, 'errorCode', (COALESCE(s.ending, c.report) -> 'errorCode'::text), 'errorMessage', (COALESCE(s.ending, c.report) -> 'errorMessage'::text), 'phase', p.phase, 'reason',
        CASE
            WHEN (p.phase <> 'pending'::text) THEN COALESCE((s.ending ->> 'reason'::text), (c.report ->> 'reason'::text),
            CASE
                WHEN (s.held_config IS NOT NULL) THEN 'runs its former settings until the rolling edit reaches it; the edit halts while a subscriber that has it is not running'::text
                ELSE NULL::text
            END)
            WHEN (NOT (EXISTS ( SELECT
               FROM live))) THEN 'no worker is running'::text
            WHEN (EXISTS ( SELECT
               FROM live
              WHERE ((live.abilities @> s.needs) AND (NOT live.draining)))) THEN 'waiting for a worker to claim it'::text
            WHEN (EXISTS ( SELECT
               FROM live
              WHERE (live.abilities @> s.needs))) THEN 'every worker that can run it is draining'::text
            ELSE ('no worker can run it: '::text || COALESCE(( SELECT ('none has '::text || string_agg(need.need, ', '::text))
               FROM unnest(s.needs) need(need)
              WHERE (NOT (EXISTS ( SELECT
                       FROM live
                      WHERE (need.need = ANY (live.abilities)))))), ('none has all of '::text || array_to_string(s.needs, ', '::text))))
        END, 'warning', (c.report -> 'warning'::text), 'workers', COALESCE(c.workers, '[]'::jsonb), 'lag', c.lag, 'delivered', c.delivered, 'filtered', c.filtered, 'failures', c.failures, 'deadLetters', c.dead_letters, 'gaps', c.gaps, 'blocked', COALESCE(jsonb_path_query_array(c.blocked, '$[*][*]'::jsonpath), '[]'::jsonb))) AS state
   FROM ((public.subscribers s
     CROSS JOIN LATERAL ( SELECT max(replicas.rank) AS rank,
            (array_agg(replicas.report ORDER BY replicas.rank DESC) FILTER (WHERE (replicas.report IS NOT NULL)))[1] AS report,
            jsonb_agg(DISTINCT replicas.worker) FILTER (WHERE (replicas.worker IS NOT NULL)) AS workers,
            jsonb_agg((replicas.report -> 'blocked'::text)) FILTER (WHERE (replicas.report ? 'blocked'::text)) AS blocked,
            sum(((replicas.report ->> 'lag'::text))::bigint) AS lag,
            max(replicas.epoch) AS epoch,
            sum(replicas.delivered) AS delivered,
            sum(replicas.filtered) AS filtered,
            sum(replicas.failures) AS failures,
            sum(replicas.dead_letters) AS dead_letters,
            sum(replicas.gaps) AS gaps
           FROM ( SELECT c_1.epoch,
                    c_1.delivered,
                    c_1.filtered,
                    c_1.failures,
                    c_1.dead_letters,
                    c_1.gaps,
                    w.name AS worker,
                        CASE
                            WHEN ((w.id IS NOT NULL) AND (c_1.generation = c_1.wanted_generation)) THEN c_1.report
                            ELSE NULL::jsonb
                        END AS report,
                        CASE
                            WHEN (w.id IS NULL) THEN
                            CASE
                                WHEN c_1.wanted THEN 4
                                ELSE 0
                            END
                            WHEN (NOT c_1.wanted) THEN 2
                            WHEN (c_1.generation <> c_1.wanted_generation) THEN 3
                            ELSE array_position('{running,stopping,starting,pending,retrying,stalled}'::text[], c_1.phase)
                        END AS rank
                   FROM (public.claims c_1
                     LEFT JOIN live w ON ((w.id = c_1.worker_id)))
                  WHERE (c_1.subscriber_id = s.id)) replicas) c)
     CROSS JOIN LATERAL ( SELECT
                CASE
                    WHEN (c.rank > 0) THEN ('{running,stopping,starting,pending,retrying,stalled}'::text[])[c.rank]
                    ELSE COALESCE((s.ending ->> 'phase'::text), 'stopped'::text)
                END AS phase) p);


--
-- Name: tasks; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tasks (
    id bigint NOT NULL,
    kind text NOT NULL,
    subscriber_id text NOT NULL COLLATE pg_catalog."C",
    config jsonb,
    replicas integer DEFAULT 1 NOT NULL,
    needs text[] DEFAULT '{}'::text[] NOT NULL,
    message_id text DEFAULT ''::text NOT NULL,
    worker_id integer,
    result jsonb,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT tasks_kind_check CHECK ((kind = ANY (ARRAY['probe'::text, 'forget'::text, 'skip'::text])))
);


--
-- Name: tasks_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.tasks ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tasks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: throughput; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.throughput (
    subscriber_id text NOT NULL COLLATE pg_catalog."C",
    minute timestamp with time zone NOT NULL,
    delivered bigint NOT NULL,
    filtered bigint NOT NULL,
    failures bigint NOT NULL,
    dead_letters bigint NOT NULL,
    lag bigint
)
WITH (fillfactor='80');


--
-- Name: window_fields; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.window_fields (
    window_id bigint NOT NULL,
    field text NOT NULL COLLATE pg_catalog."C",
    count bigint NOT NULL,
    min numeric NOT NULL,
    max numeric NOT NULL,
    sum numeric NOT NULL
)
WITH (fillfactor='80');


--
-- Name: windows; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.windows (
    id bigint NOT NULL,
    subscriber_id text NOT NULL COLLATE pg_catalog."C",
    starts_at timestamp with time zone NOT NULL,
    ends_at timestamp with time zone NOT NULL,
    source text NOT NULL COLLATE pg_catalog."C",
    last_offset bigint DEFAULT '-1'::integer NOT NULL,
    events bigint DEFAULT 0 NOT NULL,
    keep_until timestamp with time zone NOT NULL
)
WITH (fillfactor='80');


--
-- Name: windows_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.windows ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.windows_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: workers_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.workers ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.workers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: audit_log; Type: VIEW; Schema: reporting; Owner: -
--

CREATE VIEW reporting.audit_log AS
 SELECT audit_log.id,
    audit_log."time",
    audit_log.actor,
    audit_log.action,
    audit_log.object,
    audit_log.before,
    audit_log.after
   FROM public.audit_log;


--
-- Name: bus_clients; Type: VIEW; Schema: reporting; Owner: -
--

CREATE VIEW reporting.bus_clients AS
 SELECT bus_clients.id,
    bus_clients.name,
    bus_clients.description,
    bus_clients.address,
    (bus_clients.password_hash <> ''::text) AS has_password,
    bus_clients.admin,
    bus_clients.import_set
   FROM public.bus_clients;


--
-- Name: bus_queues; Type: VIEW; Schema: reporting; Owner: -
--

CREATE VIEW reporting.bus_queues AS
 SELECT bus_subscriptions.topic,
    bus_subscriptions.client_id,
    bus_subscriptions.subscriber_id,
    bus_subscriptions.status,
    bus_subscriptions.depth,
    bus_subscriptions.max_messages,
    bus_subscriptions.expires_at,
    NULLIF(bus_subscriptions.callback, ''::text) AS callback
   FROM public.bus_subscriptions;


--
-- Name: bus_rights; Type: VIEW; Schema: reporting; Owner: -
--

CREATE VIEW reporting.bus_rights AS
 SELECT bus_rights.client_id,
    bus_rights.topic,
    bus_rights.action
   FROM public.bus_rights;


--
-- Name: bus_topics; Type: VIEW; Schema: reporting; Owner: -
--

CREATE VIEW reporting.bus_topics AS
 SELECT bus_topics.id,
    bus_topics.name,
    bus_topics.description,
    bus_topics.public,
    bus_topics.import_set
   FROM public.bus_topics;


--
-- Name: dead_letters; Type: VIEW; Schema: reporting; Owner: -
--

CREATE VIEW reporting.dead_letters AS
 SELECT dead_letters.id,
    dead_letters.subscriber_id,
    dead_letters.created_at AS "time",
    dead_letters.cause,
    dead_letters.attempts,
    length(dead_letters.body) AS size,
    dead_letters.published_at
   FROM public.dead_letters;


--
-- Name: state_history; Type: VIEW; Schema: reporting; Owner: -
--

CREATE VIEW reporting.state_history AS
 SELECT h.id,
    h."time",
    h.subscriber_id,
    h.replica,
    h.worker,
    h.phase,
    h.reason,
    h.error_code,
    ( SELECT min(n."time") AS min
           FROM public.state_history n
          WHERE ((n.subscriber_id = h.subscriber_id) AND (n.replica = h.replica) AND (n."time" >= h."time") AND ((n."time" > h."time") OR (n.id > h.id)))) AS ended_at
   FROM public.state_history h;


--
-- Name: subscribers; Type: VIEW; Schema: reporting; Owner: -
--

CREATE VIEW reporting.subscribers AS
 SELECT s.id,
    t.phase,
    s.started,
    (t.state ->> 'reason'::text) AS reason,
    ((t.state ->> 'errorCode'::text))::integer AS error_code,
    ( SELECT substr(need.need, 9) AS substr
           FROM unnest(s.needs) need(need)
          WHERE (need.need ~~ 'factory:%'::text)
          ORDER BY (need.need = ('factory:'::text || (s.config #>> '{factory,id}'::text[]))) DESC, (need.need = ('factory:'::text || (s.config #>> '{handler,publish,factory,id}'::text[])))
         LIMIT 1) AS factory,
    ( SELECT substr(need.need, 9) AS substr
           FROM unnest(s.needs) need(need)
          WHERE (need.need ~~ 'handler:%'::text)
         LIMIT 1) AS handler,
    s.replicas,
    ARRAY( SELECT jsonb_array_elements_text((t.state -> 'workers'::text)) AS jsonb_array_elements_text) AS workers,
    ARRAY( SELECT r.configuration_id
           FROM public.subscriber_references r
          WHERE (r.subscriber_id = s.id)
          ORDER BY r.configuration_id) AS configurations,
    ((t.state ->> 'lag'::text))::bigint AS lag,
    ((t.state ->> 'delivered'::text))::bigint AS delivered,
    ((t.state ->> 'filtered'::text))::bigint AS filtered,
    ((t.state ->> 'failures'::text))::bigint AS failures,
    ((t.state ->> 'deadLetters'::text))::bigint AS dead_letters,
    s.import_set,
    s.created_at,
    s.updated_at
   FROM (public.subscribers s
     JOIN public.subscriber_states t ON ((t.id = s.id)));


--
-- Name: throughput; Type: VIEW; Schema: reporting; Owner: -
--

CREATE VIEW reporting.throughput AS
 SELECT throughput.subscriber_id,
    throughput.minute,
    throughput.delivered,
    throughput.filtered,
    throughput.failures,
    throughput.dead_letters,
    throughput.lag
   FROM public.throughput;


--
-- Name: window_fields; Type: VIEW; Schema: reporting; Owner: -
--

CREATE VIEW reporting.window_fields AS
 SELECT w.subscriber_id,
    w.starts_at,
    w.ends_at,
    f.field,
    (sum(f.count))::bigint AS count,
    min(f.min) AS min,
    max(f.max) AS max,
    sum(f.sum) AS sum
   FROM (public.windows w
     JOIN public.window_fields f ON ((f.window_id = w.id)))
  GROUP BY w.subscriber_id, w.starts_at, w.ends_at, f.field;


--
-- Name: windows; Type: VIEW; Schema: reporting; Owner: -
--

CREATE VIEW reporting.windows AS
 SELECT windows.subscriber_id,
    windows.starts_at,
    windows.ends_at,
    (sum(windows.events))::bigint AS count
   FROM public.windows
  GROUP BY windows.subscriber_id, windows.starts_at, windows.ends_at;


--
-- Name: workers; Type: VIEW; Schema: reporting; Owner: -
--

CREATE VIEW reporting.workers AS
 SELECT w.name,
    w.version,
    w.started_at,
    w.draining,
    ( SELECT count(*) AS count
           FROM public.claims c
          WHERE (c.worker_id = w.id)) AS replicas
   FROM public.live_workers w;


--
-- Data for Name: audit_log; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (1, '2027-01-04 14:09:07.543001+00', 'anonymous', 'create', 'configurations/hook', NULL, '{"id": "hook", "factory": {"id": "bus"}, "handler": {"http": {"url": {"secret": "hook"}, "bearerToken": "********"}}}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (2, '2027-01-04 14:09:07.543001+00', 'anonymous', 'create', 'configurations/rabbit', NULL, '{"id": "rabbit", "factory": {"id": "com.hardis.adelia.ambss.rabbitmq.amqp.RabbitmqAMQPSubscriberFactory"}, "brokerConnection": {"urls": ["amqp://app:********@rabbit.invalid/shop"], "password": "********"}}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (3, '2027-01-04 14:09:07.543001+00', 'anonymous', 'create', 'configurations/misread', NULL, '{"id": "misread", "handler": {"http": {"url": "https://app:********@ss/leaked@hook.invalid/in"}}, "brokerConnection": {"urls": ["redis://:57#leaked@cache.invalid"]}}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (4, '2027-01-04 14:09:07.543001+00', 'anonymous', 'create', 'bus/topics/orders', NULL, '{"id": "orders", "name": "Orders"}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (5, '2027-01-04 14:09:07.543001+00', 'anonymous', 'create', 'bus/clients/billing', NULL, '{"id": "billing", "rights": {"subscribe": ["orders"]}, "password": "********", "subscriptions": [{"topic": "orders", "maxMessages": 500}]}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (6, '2027-01-04 14:09:07.543001+00', 'anonymous', 'create', 'subscribers/orders', NULL, '{"id": "orders", "config": {"$ref": ["/configurations/hook"], "subscribeTopic": {"topics": ["orders"]}}}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (7, '2027-01-04 14:09:07.543001+00', 'anonymous', 'create', 'subscribers/returns', NULL, '{"id": "returns", "config": {"$ref": ["/configurations/hook"], "subscribeTopic": {"topics": ["returns"]}}}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (8, '2027-01-04 14:09:07.543001+00', 'anonymous', 'create', 'subscribers/legacy', NULL, '{"id": "legacy", "config": {"$ref": ["/configurations/rabbit"], "name": "invoices", "adeliaPgm": {"objectFileName": "INVOICE"}}, "startOnCreation": false}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (9, '2027-01-04 14:09:07.611789+00', 'anonymous', 'create', 'configurations/kafka', NULL, '{"id": "kafka", "factory": {"id": "kafka"}, "brokerConnection": {"urls": ["kafka://127.0.0.1:30275"]}}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (10, '2027-01-04 14:09:07.620909+00', 'anonymous', 'create', 'subscribers/readings', NULL, '{"id": "readings", "config": {"$ref": ["/configurations/kafka"], "handler": {"window": {"size": "1m"}}, "delivery": {"ordering": "strict"}, "subscribeTopic": {"topics": ["readings"]}}}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (11, '2027-01-04 14:09:08.149146+00', 'anonymous', 'stop', 'subscribers/returns', '{"started": true}', '{"started": false}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (12, '2027-01-04 14:09:09.59622+00', 'anonymous', 'stop', 'subscribers/readings', '{"started": true}', '{"started": false}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (13, '2027-01-04 14:09:09.684369+00', 'anonymous', 'stop', 'subscribers/orders', '{"started": true}', '{"started": false}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (14, '2027-01-04 14:09:09.710845+00', 'anonymous', 'delete', 'subscribers/returns', '{"id": "returns", "config": {"$ref": ["/configurations/hook"], "subscribeTopic": {"topics": ["returns"]}}}', NULL);
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (15, '2027-01-04 14:09:09.73157+00', 'anonymous', 'redrive', 'subscribers/orders', NULL, '{"count": 1, "filter": {"text": "********"}, "redrive": 1}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (16, '2027-01-04 14:09:09.746104+00', 'anonymous', 'seek', 'subscribers/readings', NULL, '{"position": "earliest"}');
INSERT INTO public.audit_log OVERRIDING SYSTEM VALUE VALUES (17, '2027-01-04 14:09:09.766392+00', 'anonymous', 'drain', 'workers/worker-1', NULL, '{"drained": true}');


--
-- Data for Name: bus_blocks; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.bus_blocks VALUES (2, 0, 0, 2, 1);
INSERT INTO public.bus_blocks VALUES (1, 0, 0, 9, -3);
INSERT INTO public.bus_blocks VALUES (2, 0, 0, 9, -1);
INSERT INTO public.bus_blocks VALUES (1, 0, 0, 2, 2);
INSERT INTO public.bus_blocks VALUES (3, 0, 0, 2, 2);
INSERT INTO public.bus_blocks VALUES (1, 0, 0, 6, 3);
INSERT INTO public.bus_blocks VALUES (3, 0, 0, 6, 3);


--
-- Data for Name: bus_clients; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.bus_clients VALUES ('billing', '', '', '', '$2a$10$tUvepPyWc50AMrcXH5aedOkDCiahX8Iecl2O4JEqXiRcI7qoMCpOC', false, 'shop');


--
-- Data for Name: bus_copies; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.bus_copies VALUES (3, 0, 1);
INSERT INTO public.bus_copies VALUES (3, 0, 2);
INSERT INTO public.bus_copies VALUES (3, 0, 3);
INSERT INTO public.bus_copies VALUES (1, 0, 5);
INSERT INTO public.bus_copies VALUES (3, 0, 5);
INSERT INTO public.bus_copies VALUES (1, 0, 6);
INSERT INTO public.bus_copies VALUES (3, 0, 6);


--
-- Data for Name: bus_deliveries; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: bus_depths; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.bus_depths VALUES (2, 2, 1);
INSERT INTO public.bus_depths VALUES (1, 9, -3);
INSERT INTO public.bus_depths VALUES (2, 9, -1);
INSERT INTO public.bus_depths VALUES (1, 2, 2);
INSERT INTO public.bus_depths VALUES (3, 2, 2);
INSERT INTO public.bus_depths VALUES (1, 6, 3);
INSERT INTO public.bus_depths VALUES (3, 6, 3);


--
-- Data for Name: bus_exposers; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: bus_messages; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.bus_messages VALUES (1, '2027-01-04 14:09:07.6843+00', 0, 30, '', '\x6170706c69636174696f6e2f6a736f6e', '\x6b', '\x0674656e616e740161', '\x676f6f64', NULL);
INSERT INTO public.bus_messages VALUES (2, '2027-01-04 14:09:07.779657+00', 0, 31, '', '\x6170706c69636174696f6e2f6a736f6e', '\x6b', '\x0674656e616e740161', '\x6261642031', NULL);
INSERT INTO public.bus_messages VALUES (3, '2027-01-04 14:09:07.802334+00', 0, 32, '', '\x6170706c69636174696f6e2f6a736f6e', '\x6b', '\x0674656e616e740161', '\x6261642000ff', NULL);
INSERT INTO public.bus_messages VALUES (5, '2027-01-04 14:09:09.716976+00', 0, 25, '', '\x6170706c69636174696f6e2f6a736f6e', NULL, NULL, '\x77616974696e672031', NULL);
INSERT INTO public.bus_messages VALUES (6, '2027-01-04 14:09:09.729175+00', 0, 25, '', '\x6170706c69636174696f6e2f6a736f6e', NULL, NULL, '\x77616974696e672032', NULL);


--
-- Data for Name: bus_queues; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.bus_queues OVERRIDING SYSTEM VALUE VALUES (1, 'orders', NULL, 'orders', 1000000, NULL, '', '', false, NULL);
INSERT INTO public.bus_queues OVERRIDING SYSTEM VALUE VALUES (2, 'returns', NULL, 'returns', 1000000, NULL, '', '', false, NULL);
INSERT INTO public.bus_queues OVERRIDING SYSTEM VALUE VALUES (3, 'orders', 'billing', NULL, 500, NULL, '', '', false, NULL);


--
-- Data for Name: bus_rights; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.bus_rights VALUES ('billing', 'orders', 'subscribe');


--
-- Data for Name: bus_shares; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.bus_shares VALUES (1, 1);
INSERT INTO public.bus_shares VALUES (2, 1);
INSERT INTO public.bus_shares VALUES (3, 1);
INSERT INTO public.bus_shares VALUES (5, 2);
INSERT INTO public.bus_shares VALUES (6, 2);


--
-- Data for Name: bus_snapshots; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: bus_topics; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.bus_topics VALUES ('orders', 'Orders', '', false, 'shop');


--
-- Data for Name: claims; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.claims VALUES ('legacy', 0, false, 9, NULL, 0, 0, 'pending', '2027-01-04 14:09:07.543001+00', '{}', 0, 0, 0, 0, 0);
INSERT INTO public.claims VALUES ('orders', 0, false, 15, NULL, 2, 5, 'stopped', '2027-01-04 14:09:09.693339+00', '{"phase": "stopped"}', 1, 0, 2, 2, 0);
INSERT INTO public.claims VALUES ('readings', 0, false, 16, NULL, 2, 12, 'stopped', '2027-01-04 14:09:09.650063+00', '{}', 3, 0, 0, 0, 0);


--
-- Data for Name: configurations; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.configurations VALUES ('hook', '{"id": "hook", "factory": {"id": "bus"}, "handler": {"http": {"url": {"secret": "hook"}, "bearerToken": {"sealed": "v1:2c8cc13e81d5:nkMqZKS2Xy_Z5eRS-VauQPb4wOtyFm6AqasSM_EbU-FhRZqxeUaynA"}}}}', 1, 'shop', '2027-01-04 14:09:07.543001+00', '2027-01-04 14:09:07.543001+00');
INSERT INTO public.configurations VALUES ('rabbit', '{"id": "rabbit", "factory": {"id": "com.hardis.adelia.ambss.rabbitmq.amqp.RabbitmqAMQPSubscriberFactory"}, "brokerConnection": {"urls": [{"url": "amqp://app:********@rabbit.invalid/shop", "sealed": "v1:2c8cc13e81d5:qsDK3TBpxPaRmErpTFlKe3aEfeuPqLRWdCSgiOT2ILrAqDmcup0osqclQrP6ikCQeFD7E2yi9x6XXZf5BUfB22ckRRXTa8E"}], "password": {"sealed": "v1:2c8cc13e81d5:39J3NTsBx3aRvFARtnKkORQ5UN1vbxsvtilbUREphOO4xSL9WE5wRUo2Ag"}}}', 2, 'shop', '2027-01-04 14:09:07.543001+00', '2027-01-04 14:09:07.543001+00');
INSERT INTO public.configurations VALUES ('misread', '{"id": "misread", "handler": {"http": {"url": {"url": "https://app:********@ss/leaked@hook.invalid/in", "sealed": "v1:2c8cc13e81d5:L7dHk5virRsekKqAzjJoaUaEWxfT74Nfg1FqdjTdbo6JmihfJm8fcwC7r-L2jirrT0N_095Wd_d-64EsdEYgUsZ0PA"}}}, "brokerConnection": {"urls": ["redis://:57#leaked@cache.invalid"]}}', 3, 'shop', '2027-01-04 14:09:07.543001+00', '2027-01-04 14:09:07.543001+00');
INSERT INTO public.configurations VALUES ('kafka', '{"id": "kafka", "factory": {"id": "kafka"}, "brokerConnection": {"urls": ["kafka://127.0.0.1:30275"]}}', 10, NULL, '2027-01-04 14:09:07.611789+00', '2027-01-04 14:09:07.611789+00');


--
-- Data for Name: dead_letters; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.dead_letters OVERRIDING SYSTEM VALUE VALUES (2, 'orders', '\x30383734303464652d303030302d303030302d303030302d303030303030303030303033', '\x6f7264657273', '\x6b', '\x6261642000ff', '{"\\x74656e616e74","\\x61"}', '\x6170706c69636174696f6e2f6a736f6e', '2027-01-04 14:09:07.802334+00', 'HTTP 422', 'not an order', 1, NULL, '2027-01-04 14:09:07.829607+00');
INSERT INTO public.dead_letters OVERRIDING SYSTEM VALUE VALUES (3, 'returns', '\x30383734363236372d303030302d303030302d303030302d303030303030303030303034', '\x72657475726e73', NULL, '\x6261642072657475726e', '{}', '\x6170706c69636174696f6e2f6a736f6e', '2027-01-04 14:09:07.826279+00', 'HTTP 422', 'not an order', 1, NULL, '2027-01-04 14:09:07.86731+00');
INSERT INTO public.dead_letters OVERRIDING SYSTEM VALUE VALUES (1, 'orders', '\x30383733616334392d303030302d303030302d303030302d303030303030303030303032', '\x6f7264657273', '\x6b', '\x6261642031', '{"\\x74656e616e74","\\x61"}', '\x6170706c69636174696f6e2f6a736f6e', '2027-01-04 14:09:07.779657+00', 'HTTP 422', 'not an order', 1, 1, '2027-01-04 14:09:07.804498+00');


--
-- Data for Name: drained_workers; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.drained_workers VALUES ('worker-1');


--
-- Data for Name: goose_db_version; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.goose_db_version VALUES (1, 0, true, '2027-01-04 14:09:06.241412');
INSERT INTO public.goose_db_version VALUES (2, 1, true, '2027-01-04 14:09:06.25227');
INSERT INTO public.goose_db_version VALUES (3, 2, true, '2027-01-04 14:09:06.265712');
INSERT INTO public.goose_db_version VALUES (4, 3, true, '2027-01-04 14:09:06.296083');
INSERT INTO public.goose_db_version VALUES (5, 4, true, '2027-01-04 14:09:06.303037');
INSERT INTO public.goose_db_version VALUES (6, 5, true, '2027-01-04 14:09:06.315298');


--
-- Data for Name: redrives; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.redrives OVERRIDING SYSTEM VALUE VALUES (1, 'orders', 'running', 0, 1, 0, 0, '2027-01-04 14:09:09.73157+00', NULL);


--
-- Data for Name: state_history; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.state_history OVERRIDING SYSTEM VALUE VALUES (1, '2027-01-04 14:09:07.628368+00', 'orders', 0, 'worker-1', 'starting', NULL, NULL);
INSERT INTO public.state_history OVERRIDING SYSTEM VALUE VALUES (2, '2027-01-04 14:09:07.628368+00', 'returns', 0, 'worker-1', 'starting', NULL, NULL);
INSERT INTO public.state_history OVERRIDING SYSTEM VALUE VALUES (3, '2027-01-04 14:09:07.715019+00', 'returns', 0, 'worker-1', 'running', NULL, NULL);
INSERT INTO public.state_history OVERRIDING SYSTEM VALUE VALUES (4, '2027-01-04 14:09:07.78792+00', 'readings', 0, 'worker-1', 'starting', NULL, NULL);
INSERT INTO public.state_history OVERRIDING SYSTEM VALUE VALUES (5, '2027-01-04 14:09:07.802951+00', 'orders', 0, 'worker-1', 'running', NULL, NULL);
INSERT INTO public.state_history OVERRIDING SYSTEM VALUE VALUES (6, '2027-01-04 14:09:08.216112+00', 'returns', 0, NULL, 'stopped', NULL, NULL);
INSERT INTO public.state_history OVERRIDING SYSTEM VALUE VALUES (7, '2027-01-04 14:09:09.313676+00', 'readings', 0, 'worker-1', 'running', NULL, NULL);
INSERT INTO public.state_history OVERRIDING SYSTEM VALUE VALUES (8, '2027-01-04 14:09:09.650063+00', 'readings', 0, NULL, 'stopped', NULL, NULL);
INSERT INTO public.state_history OVERRIDING SYSTEM VALUE VALUES (9, '2027-01-04 14:09:09.693339+00', 'orders', 0, NULL, 'stopped', NULL, NULL);


--
-- Data for Name: subscriber_references; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.subscriber_references VALUES ('orders', 'hook');
INSERT INTO public.subscriber_references VALUES ('legacy', 'rabbit');
INSERT INTO public.subscriber_references VALUES ('readings', 'kafka');


--
-- Data for Name: subscribers; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.subscribers VALUES ('legacy', '{"id": "legacy", "config": {"$ref": ["/configurations/rabbit"], "name": "invoices", "adeliaPgm": {"objectFileName": "INVOICE"}}, "startOnCreation": false}', '{"factory": {"id": "com.hardis.adelia.ambss.rabbitmq.amqp.RabbitmqAMQPSubscriberFactory"}, "adeliaPgm": {"objectFileName": "INVOICE"}, "brokerConfig": {"subscribeTopic": {"queue": {"name": "invoices"}}, "brokerConnection": {"urls": [{"url": "amqp://app:********@rabbit.invalid/shop", "sealed": "v1:2c8cc13e81d5:qsDK3TBpxPaRmErpTFlKe3aEfeuPqLRWdCSgiOT2ILrAqDmcup0osqclQrP6ikCQeFD7E2yi9x6XXZf5BUfB22ckRRXTa8E"}], "password": {"sealed": "v1:2c8cc13e81d5:39J3NTsBx3aRvFARtnKkORQ5UN1vbxsvtilbUREphOO4xSL9WE5wRUo2Ag"}}}}', '{factory:rabbitmq,handler:program,key:2c8cc13e81d5,program:INVOICE,version:1}', 1, 8, false, 9, '', NULL, NULL, NULL, NULL, NULL, 'shop', '2027-01-04 14:09:07.543001+00', '2027-01-04 14:09:07.543001+00');
INSERT INTO public.subscribers VALUES ('orders', '{"id": "orders", "config": {"$ref": ["/configurations/hook"], "subscribeTopic": {"topics": ["orders"]}}}', '{"factory": {"id": "bus"}, "handler": {"http": {"url": {"secret": "hook"}, "bearerToken": {"sealed": "v1:2c8cc13e81d5:nkMqZKS2Xy_Z5eRS-VauQPb4wOtyFm6AqasSM_EbU-FhRZqxeUaynA"}}}, "brokerConfig": {"subscribeTopic": {"topics": ["orders"]}}}', '{factory:bus,handler:http,key:2c8cc13e81d5,secret:hook,version:1}', 1, 4, false, 15, '', NULL, NULL, NULL, NULL, NULL, 'shop', '2027-01-04 14:09:07.543001+00', '2027-01-04 14:09:07.543001+00');
INSERT INTO public.subscribers VALUES ('readings', '{"id": "readings", "config": {"$ref": ["/configurations/kafka"], "handler": {"window": {"size": "1m"}}, "delivery": {"ordering": "strict"}, "subscribeTopic": {"topics": ["readings"]}}}', '{"factory": {"id": "kafka"}, "handler": {"window": {"size": "1m"}}, "delivery": {"ordering": "strict"}, "brokerConfig": {"subscribeTopic": {"topics": ["readings"]}, "brokerConnection": {"urls": ["kafka://127.0.0.1:30275"]}}}', '{factory:kafka,handler:window,version:1}', 1, 11, false, 16, '', 'earliest', NULL, NULL, NULL, NULL, NULL, '2027-01-04 14:09:07.620909+00', '2027-01-04 14:09:07.620909+00');


--
-- Data for Name: tasks; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: throughput; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.throughput VALUES ('orders', '2027-01-04 14:09:00+00', 1, 0, 2, 2, NULL);
INSERT INTO public.throughput VALUES ('returns', '2027-01-04 14:09:00+00', 0, 0, 1, 1, NULL);
INSERT INTO public.throughput VALUES ('readings', '2027-01-04 14:09:00+00', 3, 0, 0, 0, NULL);


--
-- Data for Name: window_fields; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.window_fields VALUES (1, 'v', 3, 0.1, 9007199254740993, 9007199254740993.3);


--
-- Data for Name: windows; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.windows OVERRIDING SYSTEM VALUE VALUES (1, 'readings', '2027-01-04 14:09:00+00', '2027-01-04 14:10:00+00', 'readings/0', 2, 3, '2027-02-03 14:10:00+00');


--
-- Data for Name: workers; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Name: audit_log_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.audit_log_id_seq', 17, true);


--
-- Name: bus_message_ids; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.bus_message_ids', 6, true);


--
-- Name: bus_queues_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.bus_queues_id_seq', 3, true);


--
-- Name: dead_letters_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.dead_letters_id_seq', 3, true);


--
-- Name: goose_db_version_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.goose_db_version_id_seq', 6, true);


--
-- Name: redrives_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.redrives_id_seq', 1, true);


--
-- Name: revisions; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.revisions', 16, true);


--
-- Name: state_history_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.state_history_id_seq', 9, true);


--
-- Name: tasks_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.tasks_id_seq', 1, false);


--
-- Name: windows_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.windows_id_seq', 2, true);


--
-- Name: workers_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.workers_id_seq', 1, true);


--
-- Name: audit_log audit_log_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audit_log
    ADD CONSTRAINT audit_log_pkey PRIMARY KEY (id);


--
-- Name: bus_clients bus_clients_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_clients
    ADD CONSTRAINT bus_clients_pkey PRIMARY KEY (id);


--
-- Name: bus_depths bus_depths_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_depths
    ADD CONSTRAINT bus_depths_pkey PRIMARY KEY (queue_id, shard);


--
-- Name: bus_exposers bus_exposers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_exposers
    ADD CONSTRAINT bus_exposers_pkey PRIMARY KEY (topic, client_id);


--
-- Name: bus_messages bus_messages_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_messages
    ADD CONSTRAINT bus_messages_pkey PRIMARY KEY (id);


--
-- Name: bus_queues bus_queues_client_id_topic_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_queues
    ADD CONSTRAINT bus_queues_client_id_topic_key UNIQUE (client_id, topic);


--
-- Name: bus_queues bus_queues_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_queues
    ADD CONSTRAINT bus_queues_pkey PRIMARY KEY (id);


--
-- Name: bus_queues bus_queues_subscriber_id_topic_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_queues
    ADD CONSTRAINT bus_queues_subscriber_id_topic_key UNIQUE (subscriber_id, topic);


--
-- Name: bus_rights bus_rights_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_rights
    ADD CONSTRAINT bus_rights_pkey PRIMARY KEY (client_id, topic, action);


--
-- Name: bus_shares bus_shares_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_shares
    ADD CONSTRAINT bus_shares_pkey PRIMARY KEY (message_id);


--
-- Name: bus_snapshots bus_snapshots_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_snapshots
    ADD CONSTRAINT bus_snapshots_pkey PRIMARY KEY (single);


--
-- Name: bus_topics bus_topics_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_topics
    ADD CONSTRAINT bus_topics_pkey PRIMARY KEY (id);


--
-- Name: claims claims_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claims
    ADD CONSTRAINT claims_pkey PRIMARY KEY (subscriber_id, replica);


--
-- Name: configurations configurations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.configurations
    ADD CONSTRAINT configurations_pkey PRIMARY KEY (id);


--
-- Name: dead_letters dead_letters_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (id);


--
-- Name: drained_workers drained_workers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.drained_workers
    ADD CONSTRAINT drained_workers_pkey PRIMARY KEY (name);


--
-- Name: goose_db_version goose_db_version_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.goose_db_version
    ADD CONSTRAINT goose_db_version_pkey PRIMARY KEY (id);


--
-- Name: redrives redrives_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.redrives
    ADD CONSTRAINT redrives_pkey PRIMARY KEY (id);


--
-- Name: state_history state_history_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.state_history
    ADD CONSTRAINT state_history_pkey PRIMARY KEY (id);


--
-- Name: subscriber_references subscriber_references_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.subscriber_references
    ADD CONSTRAINT subscriber_references_pkey PRIMARY KEY (subscriber_id, configuration_id);


--
-- Name: subscribers subscribers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.subscribers
    ADD CONSTRAINT subscribers_pkey PRIMARY KEY (id);


--
-- Name: tasks tasks_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id);


--
-- Name: throughput throughput_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.throughput
    ADD CONSTRAINT throughput_pkey PRIMARY KEY (subscriber_id, minute);


--
-- Name: window_fields window_fields_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.window_fields
    ADD CONSTRAINT window_fields_pkey PRIMARY KEY (window_id, field);


--
-- Name: windows windows_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.windows
    ADD CONSTRAINT windows_pkey PRIMARY KEY (id);


--
-- Name: windows windows_subscriber_id_starts_at_ends_at_source_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.windows
    ADD CONSTRAINT windows_subscriber_id_starts_at_ends_at_source_key UNIQUE (subscriber_id, starts_at, ends_at, source);


--
-- Name: workers workers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);


--
-- Name: audit_log_actor; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_log_actor ON public.audit_log USING btree (actor, id);


--
-- Name: audit_log_object; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_log_object ON public.audit_log USING btree (object, id);


--
-- Name: audit_log_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_log_time ON public.audit_log USING btree ("time");


--
-- Name: bus_blocks_order; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX bus_blocks_order ON public.bus_blocks USING btree (queue_id, priority DESC, block, shard);


--
-- Name: bus_copies_order; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX bus_copies_order ON public.bus_copies USING btree (queue_id, priority DESC, message_id);


--
-- Name: bus_exposers_client; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX bus_exposers_client ON public.bus_exposers USING btree (client_id);


--
-- Name: bus_queues_dropped; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX bus_queues_dropped ON public.bus_queues USING btree (dropped_at) WHERE (dropped_at IS NOT NULL);


--
-- Name: bus_queues_topic; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX bus_queues_topic ON public.bus_queues USING btree (topic) WHERE (dropped_at IS NULL);


--
-- Name: bus_rights_topic; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX bus_rights_topic ON public.bus_rights USING btree (topic);


--
-- Name: claims_free; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claims_free ON public.claims USING btree (subscriber_id, replica) WHERE (wanted AND (worker_id IS NULL));


--
-- Name: claims_outdated; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claims_outdated ON public.claims USING btree (worker_id) WHERE ((worker_id IS NOT NULL) AND (generation <> wanted_generation));


--
-- Name: claims_worker; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX claims_worker ON public.claims USING btree (worker_id);


--
-- Name: dead_letters_cause; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX dead_letters_cause ON public.dead_letters USING btree (subscriber_id, cause);


--
-- Name: dead_letters_redrive; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX dead_letters_redrive ON public.dead_letters USING btree (redrive_id, id) WHERE (redrive_id IS NOT NULL);


--
-- Name: dead_letters_subscriber; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX dead_letters_subscriber ON public.dead_letters USING btree (subscriber_id, id);


--
-- Name: redrives_running; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX redrives_running ON public.redrives USING btree (subscriber_id) WHERE (status = 'running'::text);


--
-- Name: redrives_subscriber; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX redrives_subscriber ON public.redrives USING btree (subscriber_id, id);


--
-- Name: state_history_subscriber; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX state_history_subscriber ON public.state_history USING btree (subscriber_id, "time");


--
-- Name: state_history_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX state_history_time ON public.state_history USING btree ("time");


--
-- Name: subscriber_references_configuration; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX subscriber_references_configuration ON public.subscriber_references USING btree (configuration_id);


--
-- Name: subscribers_rolling; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX subscribers_rolling ON public.subscribers USING btree (rollout) WHERE (rollout IS NOT NULL);


--
-- Name: throughput_minute; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX throughput_minute ON public.throughput USING btree (minute);


--
-- Name: windows_keep_until; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX windows_keep_until ON public.windows USING btree (keep_until);


--
-- Name: audit_log append_only; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON public.audit_log FOR EACH STATEMENT EXECUTE FUNCTION public.refuse_rewriting();


--
-- Name: subscribers bus_follow_on_insert; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER bus_follow_on_insert AFTER INSERT ON public.subscribers FOR EACH ROW EXECUTE FUNCTION public.bus_follow_subscriber();


--
-- Name: subscribers bus_follow_on_update; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER bus_follow_on_update AFTER UPDATE OF config, started ON public.subscribers FOR EACH ROW WHEN (((new.config <> old.config) OR (new.started AND (NOT old.started)))) EXECUTE FUNCTION public.bus_follow_subscriber();


--
-- Name: tasks bus_forget_subscriber; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER bus_forget_subscriber AFTER INSERT ON public.tasks FOR EACH ROW WHEN ((new.kind = 'forget'::text)) EXECUTE FUNCTION public.bus_forget_subscriber();


--
-- Name: subscribers drop_claims; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER drop_claims AFTER DELETE ON public.subscribers REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION public.drop_claims();


--
-- Name: subscribers forget_position; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER forget_position AFTER UPDATE OF started ON public.subscribers FOR EACH ROW WHEN ((old.started AND (NOT new.started) AND (new.stop_mode = 'durable'::text))) EXECUTE FUNCTION public.forget_position();


--
-- Name: claims record_phase; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER record_phase BEFORE UPDATE ON public.claims FOR EACH ROW WHEN (((new.phase <> old.phase) OR (new.worker_id IS NULL))) EXECUTE FUNCTION public.record_phase();


--
-- Name: drained_workers wake_workers; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER wake_workers AFTER INSERT OR DELETE ON public.drained_workers FOR EACH ROW EXECUTE FUNCTION public.wake_workers();


--
-- Name: redrives wake_workers; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER wake_workers AFTER INSERT OR UPDATE OF status ON public.redrives FOR EACH ROW EXECUTE FUNCTION public.wake_workers();


--
-- Name: tasks wake_workers; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER wake_workers AFTER INSERT ON public.tasks FOR EACH STATEMENT EXECUTE FUNCTION public.wake_workers();


--
-- Name: workers wake_workers; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER wake_workers AFTER INSERT OR DELETE OR UPDATE ON public.workers FOR EACH ROW EXECUTE FUNCTION public.wake_workers();


--
-- Name: subscribers want_claims_on_insert; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER want_claims_on_insert AFTER INSERT ON public.subscribers REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION public.want_claims();


--
-- Name: subscribers want_claims_on_update; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER want_claims_on_update AFTER UPDATE ON public.subscribers REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION public.want_claims();


--
-- Name: bus_depths bus_depths_queue_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_depths
    ADD CONSTRAINT bus_depths_queue_id_fkey FOREIGN KEY (queue_id) REFERENCES public.bus_queues(id) ON DELETE CASCADE;


--
-- Name: bus_exposers bus_exposers_client_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_exposers
    ADD CONSTRAINT bus_exposers_client_id_fkey FOREIGN KEY (client_id) REFERENCES public.bus_clients(id) ON DELETE CASCADE;


--
-- Name: bus_exposers bus_exposers_topic_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_exposers
    ADD CONSTRAINT bus_exposers_topic_fkey FOREIGN KEY (topic) REFERENCES public.bus_topics(id);


--
-- Name: bus_queues bus_queues_client_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_queues
    ADD CONSTRAINT bus_queues_client_id_fkey FOREIGN KEY (client_id) REFERENCES public.bus_clients(id);


--
-- Name: bus_rights bus_rights_client_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_rights
    ADD CONSTRAINT bus_rights_client_id_fkey FOREIGN KEY (client_id) REFERENCES public.bus_clients(id) ON DELETE CASCADE;


--
-- Name: bus_rights bus_rights_topic_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bus_rights
    ADD CONSTRAINT bus_rights_topic_fkey FOREIGN KEY (topic) REFERENCES public.bus_topics(id);


--
-- Name: claims claims_worker_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.claims
    ADD CONSTRAINT claims_worker_id_fkey FOREIGN KEY (worker_id) REFERENCES public.workers(id) ON DELETE SET NULL;


--
-- Name: subscriber_references subscriber_references_configuration_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.subscriber_references
    ADD CONSTRAINT subscriber_references_configuration_id_fkey FOREIGN KEY (configuration_id) REFERENCES public.configurations(id) ON DELETE RESTRICT;


--
-- Name: subscriber_references subscriber_references_subscriber_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.subscriber_references
    ADD CONSTRAINT subscriber_references_subscriber_id_fkey FOREIGN KEY (subscriber_id) REFERENCES public.subscribers(id) ON DELETE CASCADE;


--
-- Name: tasks tasks_worker_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_worker_id_fkey FOREIGN KEY (worker_id) REFERENCES public.workers(id) ON DELETE SET NULL;


--
-- Name: window_fields window_fields_window_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.window_fields
    ADD CONSTRAINT window_fields_window_id_fkey FOREIGN KEY (window_id) REFERENCES public.windows(id) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--


