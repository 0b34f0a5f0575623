-- The rest of the built-in types, types of a user's own, and the values at the ends of each range.
CREATE SCHEMA "Odd ""Schema";
CREATE TYPE "Odd ""Schema"."It's" AS ENUM ('a\b', '', 'NULL');
CREATE TYPE pair AS (n numeric, label text, at timestamptz, mood "Odd ""Schema"."It's");
CREATE TYPE float_range AS RANGE (SUBTYPE = float8);
CREATE DOMAIN triple AS integer[];
CREATE DOMAIN short AS varchar(3);
CREATE DOMAIN shorter AS short;
CREATE TABLE "Odd ""Schema"."Rare Types" (
    "ID" integer PRIMARY KEY, id text, "a;b--" numeric, xmin_ numeric, f4 real, f8 double precision, m money,
    ch "char", nm name, bp bpchar, long varchar(20000), lsn pg_lsn, xi xid, x8 xid8, ci cid, ti tid, snap pg_snapshot,
    rt regtype, rc regconfig, tq tsquery, jp jsonpath, iv2 int2vector, ov oidvector,
    li line, ls lseg, bx box, pa path, pg polygon, cir circle, mr int4multirange,
    d date, ts timestamp, tstz timestamptz(2), tz timetz, iv interval, ym interval year to month, ds interval day to second(3),
    grid integer[], shifted text[], boxes box[], cash money[], spans interval[], bits bit(2)[], chars char(3)[], ranges daterange[],
    e "Odd ""Schema"."It's", es "Odd ""Schema"."It's"[], pr pair, prs pair[], fr float_range, fmr float_multirange,
    tr triple, trs triple[], sh shorter, shs shorter[]
);
-- The rows
INSERT INTO "Odd ""Schema"."Rare Types" VALUES (
    1, E'\\N\t\r\n''"', 1.500, 'NaN', 1.17549435e-38, 1.7976931348623157e308, '-92233720368547758.08',
    'x', 'a name', 'pad  ', repeat('é', 20000), 'FFFFFFFF/FFFFFFFF', '42', '18446744073709551615', '7', '(1,2)', '10:20:14,15',
    'int4', 'english', 'fat & !(rat:* | cat)', '$.a[*] ? (@ > 1)', '1 2', '3 4',
    '{1,-1,0.1}', '[(0,0),(1,1e300)]', '(2,2),(0,0)', '[(0,0),(1,1)]', '((0,0),(1,1),(2,0))', '<(1,2),3>', '{[1,3),[5,7)}',
    '4713-01-01 BC', '4713-01-01 00:00:00 BC', '294276-12-31 23:59:59.99+00', '24:00:00-15:59', '-178000000 years 1 day -00:00:00.000001',
    '1-2', '3 04:05:06.789',
    '{{1,2},{3,NULL}}', '[-1:0]={"a,b","}"}', '{(1,1),(0,0);(3,3),(2,2)}', '{1000.50,-2,0}', '{"1 mon -1 day",24:00}', '{10,01}', '{a,""}',
    '{"[2024-01-01,)",empty}',
    'a\b', ARRAY['', 'NULL', NULL]::"Odd ""Schema"."It's"[], ROW(1.50, 'x, "y"', '2024-05-01 10:00+02', ''), ARRAY[ROW(NULL, '', NULL, 'NULL')::pair],
    '[0.1,0.5)', '{[1,2],[3,4)}', '{1,2,3}', ARRAY['{1}'::triple, '{2,3}'::triple], 'abc', '{a,NULL}'
);
INSERT INTO "Odd ""Schema"."Rare Types" ("ID", "a;b--", xmin_, f4, f8, d, ts, tstz, iv, grid) VALUES
    (2, 0.000, 'Infinity', '-0', '-Infinity', '5874897-12-31', '1582-10-10 00:00:00', '0001-01-01 00:00:00+00 BC', '0', '[2:2][0:1]={{1,2}}'),
    (3, 1e2000 + 1e-2000, '-Infinity', 'NaN', 5e-324, '-infinity', 'infinity', '-infinity', '25:00:00', '{}'),
    (4, NULL, NULL, 3.4028235e38, 0.1, '0001-01-01', '9999-12-31 23:59:59.999999', '9999-12-31 23:59:59.99+00', '1 day 01:00:00', NULL);
