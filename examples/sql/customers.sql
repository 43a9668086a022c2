CREATE TABLE customers (
    id        bigint PRIMARY KEY,
    name      text NOT NULL,
    balance   numeric(12, 2),
    born      date,
    seen_at   timestamp,
    copied_at timestamptz NOT NULL
);
