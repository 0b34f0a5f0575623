-- The types that Debezium has a field for, with values that its fields can hold.
CREATE TYPE mood AS ENUM ('sad', 'so, so', 'it''s fine');
CREATE DOMAIN price AS numeric(8,2) CHECK (VALUE >= 0);
CREATE DOMAIN email AS varchar(40);
CREATE TABLE common (
    id integer PRIMARY KEY, needed text NOT NULL, counted bigint NOT NULL,
    bo boolean, i2 smallint, i8 bigint, o oid, f4 real, f8 double precision,
    n numeric, n10 numeric(10), n102 numeric(10,2), n400 numeric(400,100), m money,
    c character(4), v varchar(10), t text, by bytea, b1 bit(1), b10 bit(10), vb varbit(20), vb0 varbit,
    d date, t0 time(0), t3 time(3), t6 time, tz timetz, ts0 timestamp(0), ts3 timestamp(3), ts timestamp,
    tstz timestamptz, iv interval, u uuid, j json, jb jsonb, x xml, p point,
    ip inet, net cidr, mac macaddr, mac8 macaddr8,
    r4 int4range, r8 int8range, rn numrange, rd daterange, rts tsrange, rtz tstzrange, tv tsvector,
    e mood, dp price, de email,
    ai integer[], a2 smallint[], a8 bigint[], ab boolean[], af double precision[], an numeric[], an2 numeric(6,2)[],
    at text[], av varchar(5)[], aby bytea[], ad date[], atm time[], ats timestamp[], atz timestamptz[], au uuid[],
    aj jsonb[], ae mood[], aip inet[]
);
-- The rows
INSERT INTO common VALUES (
    1, 'a', 9223372036854775807,
    true, -32768, -9223372036854775808, 4294967295, 1.1, -2.5e-300,
    1.500, 1234567890, -12.30, 1e250 + 0.25, 1234.56,
    'ab', 'é😀', E'tab\t "quote" \\ line\n', '\x00ff', '1', '1000000011', '101', '110000000',
    '2024-02-29', '23:59:58', '00:00:00.001', '12:34:56.789012', '01:30:00.5+05:30',
    '2024-05-01 10:00:00', '1969-12-31 23:59:59.999', '2024-05-01 10:00:00.000001',
    '2024-05-01 10:00:00.25+02', '1 year 2 mons 3 days 04:05:06.789', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11',
    '{"b": 1,  "a": [1.50, null]}', '{"b": 1,  "a": [1.50, null]}', '<a b="1">c</a>', '(1.5,-2)',
    '192.168.0.1/24', '10.0.0.0/8', '08:00:2b:01:02:03', '08:00:2b:01:02:03:04:05',
    '[1,10]', 'empty', '(1.50,)', '[2024-01-01,2024-02-01)', '[2024-01-01 10:00,2024-01-02 10:00)',
    '[2024-01-01 10:00+00,2024-01-02 10:00+00)', 'a fat:2 cat',
    'so, so', 9.5, 'a@example.com',
    '{1,NULL,-3}', '{}', '{9007199254740993}', '{t,f}', '{0.1,1e300}', '{1.50,2}', '{1.5}',
    ARRAY['a b', '', 'NULL', NULL, E'q"\\', '{}'], '{abc}', ARRAY['\x01'::bytea], '{2024-02-29}', '{10:00:00.5}',
    '{"2024-05-01 10:00:00.5"}', '{"2024-05-01 10:00:00+02"}', '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}',
    ARRAY['{"a": "b"}'::jsonb], ARRAY['sad', 'it''s fine']::mood[], '{::1}'
);
INSERT INTO common (id, needed, counted) VALUES (2, '', 0);
INSERT INTO common (id, needed, counted, bo, f4, n, n102, m, t, by, b10, vb, d, t6, tz, ts, tstz, iv) VALUES
    (3, ' ', -1, false, 'Infinity', -0.00100, 0, -0.01, '', '', '0000000000', '', '0044-03-15 BC', '24:00:00', '23:00:00-08',
     '0044-03-15 12:00:00 BC', '1900-01-01 00:00:00+00', '-1 days +02:00:00'),
    (4, 'z', 1, NULL, 'NaN', 100, NULL, NULL, NULL, NULL, NULL, NULL, '12345-01-01', NULL, NULL, 'infinity', 'infinity', '-0.5 seconds'),
    (5, 'z', 1, NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '-infinity', '-infinity', '0'),
    (6, 'z', 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'infinity', NULL, NULL, '12345-01-01 00:00:00.5', '2024-05-01 10:00:00+00', NULL);
