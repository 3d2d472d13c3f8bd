-- A column for each kind of schema that a PostgreSQL type becomes, and rows of ordinary, extreme and missing values.
CREATE EXTENSION hstore;
CREATE EXTENSION ltree;
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'so-so', 'happy');
CREATE DOMAIN quantity AS int;

CREATE TABLE things (
    id int, region text DEFAULT 'eu',
    flag bool, small smallint, big bigint, single real, wide double precision,
    price numeric(12,2), whole numeric(40), exact numeric, also_exact numeric, cash money,
    label text, code char(3), raw bytea, one_bit bit(1), bits bit(12),
    uid uuid, doc json, docb jsonb, page xml, feeling mood, amount quantity,
    day date, clock time, short_clock time(3), zoned_clock timetz,
    stamp timestamp, short_stamp timestamp(3), instant timestamptz, span interval,
    address inet, network cidr, mac macaddr, between_ints int4range, place point,
    tags hstore, path ltree, caseless citext,
    ints int[], texts text[], prices numeric(6,2)[], exacts numeric[], uids uuid[], days date[], flags bool[],
    with_flag bool DEFAULT true, with_small smallint DEFAULT 7, with_big bigint NOT NULL DEFAULT 9007199254740995,
    with_single real DEFAULT 0.5, with_wide double precision DEFAULT 1e10, with_price numeric(6,2) DEFAULT 2.55,
    with_label text DEFAULT 'a "b" <é>', with_day date DEFAULT '2020-02-29', with_feeling mood DEFAULT 'happy',
    "odd name" text,
    PRIMARY KEY (id, region)
);
ALTER TABLE things REPLICA IDENTITY FULL;

CREATE PROCEDURE add_things(base int) LANGUAGE sql AS $$
INSERT INTO things VALUES (
    base + 1, 'eu',
    true, 12, 9007199254740995, 1.5, 0.1,
    1234.56, 7, 3.14159, -0.001, 12.34,
    'héllo 🐘', 'ab', '\x00ff10', '1', '101000001111',
    'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": [1, 2]}', '{"b": null}', '<p>x</p>', 'so-so', 5,
    '2024-02-29', '12:34:56.789012', '01:02:03.456', '10:00:00+00',
    '2024-02-29 12:34:56.789012', '2024-02-29 12:34:56.789', '2024-02-29 12:34:56.789012+02', '03:04:05.678',
    '192.0.2.1', '192.0.2.0/24', '08:00:2b:01:02:03', '[1,5)', '(1.5,-2)',
    'a=>1', 'top.middle', 'MiXed',
    '{1,NULL,3}', '{a,"b c",NULL}', '{1.25,-2.50}', '{1.5,100}', '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}', '{2024-01-01}', '{t,f}',
    false, 1, 2, 3, 4, 5, 'six', '2007-07-07', 'sad', 'odd'
), (
    base + 2, '',
    false, -32768, -9223372036854775808, 'NaN', '-Infinity',
    -9999999999.99, 9999999999999999999999999999999999999999, 1e-30, 0, 0,
    '', '', '', '0', '000000000001',
    '00000000-0000-0000-0000-000000000000', 'null', '[]', '<e/>', 'sad', -2147483648,
    '1900-01-01', '00:00:00', '23:59:59.999', '00:00:00+00',
    '1969-12-31 23:59:59.999999', '9999-12-31 23:59:59.999', '1970-01-01 00:00:00+00', '0',
    '2001:db8::1', '::/0', 'ff:ff:ff:ff:ff:ff', 'empty', '(0,0)',
    'k=>NULL', '', '',
    '{}', '{}', '{}', '{}', '{}', '{}', '{}',
    DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, repeat('long ', 100)
);
INSERT INTO things (id) VALUES (base + 3);
$$;
