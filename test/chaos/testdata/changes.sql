-- The source tables of the Debezium test, and random changes of them.
CREATE EXTENSION hstore;
CREATE TYPE mood AS ENUM ('calm', 'so-so', 'wild');

CREATE TABLE everything (
    id bigint PRIMARY KEY,
    small smallint, whole integer, single real, twice double precision, price numeric(20, 4), exact numeric, cash money,
    yes boolean, words text, short varchar(30), padded char(5), id2 uuid, plain json, "MixedCase" mood,
    day date, clock time, clock3 time(3), zoned timetz, local timestamp, local3 timestamp(3), moment timestamptz, span interval,
    address inet, flag bit(1), flags bit(10), spot point, pairs hstore, bounds int4range,
    prices numeric(6, 2)[], days date[], moments timestamp[],
    large text NOT NULL, bytes bytea, document jsonb, numbers integer[], names text[], ids uuid[]
);

-- Its events have every old value, so its key may change while a large value stays.
CREATE TABLE complete (region text, n integer, note text, large text, PRIMARY KEY (n, region));
ALTER TABLE complete REPLICA IDENTITY FULL;

CREATE FUNCTION below(n bigint) RETURNS bigint LANGUAGE sql AS 'SELECT floor(random() * n)::bigint';
CREATE FUNCTION noise(n bigint) RETURNS text LANGUAGE sql AS $$SELECT string_agg(md5(random()::text), '') FROM generate_series(1, n)$$;

CREATE FUNCTION random_row(key bigint) RETURNS everything LANGUAGE plpgsql AS $$
DECLARE
    r everything;
    -- The larger size is stored apart from the row, and left out of an update that does not touch it.
    size integer = (ARRAY[1, 1, 300])[1 + below(3)];
    at timestamp = timestamp '1900-01-01' + below(6e15::bigint) * interval '1 microsecond';
BEGIN
    r.id = key;
    r.large = noise(size);
    IF below(10) = 0 THEN RETURN r; END IF;
    r.small = below(65536) - 32768; r.whole = below(4e9::bigint) - 2e9; r.single = random() * 1e6; r.twice = (random() - 0.5) * 10 ^ (below(60) - 30);
    r.price = (below(1e15::bigint) - 5e14) * 3.0001; r.exact = trim_scale((below(1e15::bigint) - 5e14) * 1234567.000000089); r.cash = below(1e6::bigint) / 100.0;
    r.yes = below(2) = 0; r.words = E'"é\\\n\'{},\U0001F600' || below(9); r.short = below(10000); r.padded = below(99); r.id2 = noise(1);
    r.plain = (ARRAY['"12"', '12', '{"a":  [1.50]}'])[1 + below(3)]; r."MixedCase" = (enum_range(NULL::mood))[1 + below(3)];
    r.day = at; r.clock = at; r.clock3 = date_trunc('milliseconds', at); r.zoned = at::time || '+00'; r.local = at; r.local3 = at;
    -- Debezium passes an interval's seconds through a float, which holds a 64th exactly.
    r.moment = at; r.span = (below(1e8::bigint) - 5e7) * interval '15625 microseconds';
    IF below(10) = 0 THEN
        r.local = (ARRAY['infinity', '-infinity'])[1 + below(2)]; r.local3 = r.local; r.moment = r.local; r.day = r.local;
    END IF;
    r.address = '10.0.0.0'::inet + below(1000); r.flag = below(2)::bit(1); r.flags = below(1024)::bit(10); r.spot = point(random(), below(9));
    r.pairs = hstore(ARRAY['a"', r.words, 'none', NULL, 'large', noise(size)]); r.bounds = int4range(below(5)::int, 9);
    r.prices = ARRAY[below(9999) / 100.0, NULL, -0.05]; r.days = ARRAY[at::date]; r.moments = ARRAY[at];
    r.bytes = decode(noise(size), 'hex'); r.document = jsonb_build_object('n', r.exact, 'text', noise(size));
    r.numbers = ARRAY(SELECT below(2e9::bigint) FROM generate_series(1, 4 * size));
    r.names = ARRAY[r.words, NULL, 'NULL', noise(size)]; r.ids = ARRAY(SELECT noise(1)::uuid FROM generate_series(1, size) WHERE random() >= 0);
    RETURN r;
END $$;

CREATE PROCEDURE change_at_random(changes integer) LANGUAGE plpgsql AS $$
DECLARE
    key bigint;
    r everything;
BEGIN
    FOR i IN 1..changes LOOP
        key = below(60);
        r = random_row(below(60));
        BEGIN
            CASE below(12)
            WHEN 0, 1, 2 THEN INSERT INTO everything SELECT r.*;
            WHEN 3, 4 THEN UPDATE everything SET whole = r.whole, price = r.price, local = r.local, words = r.words WHERE id = key;
            WHEN 5 THEN UPDATE everything SET large = r.large, bytes = r.bytes, exact = r.exact WHERE id = key;
            WHEN 6 THEN UPDATE everything SET id = r.id, large = r.large, bytes = r.bytes, document = r.document, numbers = r.numbers,
                names = r.names, ids = r.ids, pairs = r.pairs WHERE id = key;
            WHEN 7 THEN DELETE FROM everything WHERE id = key;
                        DELETE FROM complete WHERE n = key;
            WHEN 8, 9 THEN INSERT INTO complete VALUES (below(2), key, r.words, r.large) ON CONFLICT (n, region) DO UPDATE SET note = r.words;
            WHEN 10 THEN UPDATE complete SET n = r.id WHERE n = key;
            ELSE IF below(12) = 0 THEN TRUNCATE complete; END IF;
            END CASE;
        EXCEPTION WHEN unique_violation THEN NULL;
        END;
    END LOOP;
END $$;
