WITH RECURSIVE used(oid) AS ({seeds} UNION
            SELECT part FROM used JOIN pg_type t USING (oid), LATERAL (
                SELECT t.typbasetype UNION ALL SELECT t.typelem
                UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
                UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid
                UNION ALL SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid) AS parts(part))
        SELECT jsonb_build_object(
            'oid', t.oid::int8, 'schema', tn.nspname, 'name', t.typname, 'delimiter', ascii(t.typdelim::text),
            'kind', CASE
                WHEN EXISTS (SELECT FROM pg_type e WHERE e.oid = t.typelem AND e.typarray = t.oid)
                    THEN jsonb_build_object('array', t.typelem::int8)
                WHEN t.typtype = 'd' THEN jsonb_build_object('domain', jsonb_build_array(t.typbasetype::int8, t.typtypmod))
                WHEN t.typtype = 'e' THEN jsonb_build_object('enum', ARRAY(
                    SELECT jsonb_build_array(oid::int8, enumlabel) FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder))
                WHEN t.typtype = 'c' THEN jsonb_build_object('composite', ARRAY(
                    SELECT jsonb_build_array(attname, atttypid::int8, atttypmod) FROM pg_attribute
                    WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum))
                WHEN t.typtype = 'r' THEN jsonb_build_object('range', (SELECT rngsubtype::int8 FROM pg_range WHERE rngtypid = t.oid))
                WHEN t.typtype = 'm' THEN jsonb_build_object('multirange', (SELECT rngtypid::int8 FROM pg_range WHERE rngmultitypid = t.oid))
                ELSE jsonb_build_object('base', (SELECT extname FROM pg_depend JOIN pg_extension x ON x.oid = refobjid
                    WHERE classid = 'pg_type'::regclass AND objid = t.oid AND deptype = 'e')) END)
        FROM used JOIN pg_type t USING (oid) JOIN pg_namespace tn ON tn.oid = t.typnamespace ORDER BY t.oid
