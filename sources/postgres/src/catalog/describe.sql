SELECT jsonb_build_object(
    'oid', c.oid::int8, 'schema', n.nspname, 'name', c.relname, 'is_partitioned', c.relkind = 'p',
    'key', coalesce(key.numbers, '{}'),
    'ancestors', ARRAY(
        WITH RECURSIVE up(oid) AS (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid
            UNION SELECT inhparent FROM up JOIN pg_inherits ON inhrelid = up.oid)
        SELECT jsonb_build_array(un.nspname, u.relname) FROM up JOIN pg_class u USING (oid)
        JOIN pg_namespace un ON un.oid = u.relnamespace ORDER BY u.oid),
    'columns', ARRAY(
        SELECT jsonb_build_object(
            'number', a.attnum, 'name', a.attname, 'type_oid', a.atttypid::int8, 'modifier', a.atttypmod,
            'is_nullable', NOT a.attnotnull, 'generated', a.attgenerated::text, 'version', a.xmin::text::int8,
            'has_default', a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL,
            'grants', hashtext(a.attacl::text), 'default_oid', (SELECT oid::int8 FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum),
            'missing', (SELECT m.attmissingval::text FROM pg_attribute m
                WHERE m.attrelid = ANY (tree.leaves) AND m.attname = a.attname AND m.atthasmissing LIMIT 1))
        FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum),
    'types', ARRAY({types}),
    'leaves', ARRAY(
        SELECT jsonb_build_object(
            'oid', l.oid::int8, 'schema', ln.nspname, 'name', l.relname, 'file', l.relfilenode::int8, 'attachment', held.attachment,
            'is_logged', l.relkind = 'r' AND l.relpersistence = 'p', 'logs_whole_rows', l.relreplident = 'f',
            -- An identity must find a row of the whole table, and have no column that the server cannot publish.
            'has_identity', CASE WHEN l.relreplident = 'f'
                THEN NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = l.oid AND attgenerated = 'v' AND NOT attisdropped)
                ELSE EXISTS (SELECT FROM pg_index i WHERE i.indrelid = l.oid AND i.indisvalid AND i.indimmediate
                    AND CASE l.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END
                    AND key.names <@ ARRAY(SELECT attname FROM pg_attribute
                        WHERE attrelid = l.oid AND attnum = ANY (i.indkey[:i.indnkeyatts - 1]))) END)
        FROM unnest(tree.leaves, tree.attachments) AS held(oid, attachment) JOIN pg_class l USING (oid)
        JOIN pg_namespace ln ON ln.oid = l.relnamespace ORDER BY l.oid),
    'publications', (SELECT coalesce(jsonb_object_agg(p.pubname, member.oid::int8), '{}') FROM pg_publication p, LATERAL (
        SELECT p.oid WHERE p.puballtables {by_schema}
        UNION ALL SELECT r.oid FROM pg_publication_rel r WHERE r.prpubid = p.oid AND r.prrelid = c.oid
            AND to_jsonb(r) ->> 'prqual' IS NULL AND to_jsonb(r) ->> 'prattrs' IS NULL LIMIT 1) AS member))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
LATERAL (WITH RECURSIVE part(oid, kind, attachment) AS (SELECT c.oid, c.relkind, 0::int8 UNION ALL
        SELECT k.oid, k.relkind, attachment + h.xmin::text::int8
        FROM part JOIN pg_inherits h ON inhparent = part.oid JOIN pg_class k ON k.oid = inhrelid WHERE part.kind = 'p')
    SELECT array_agg(oid) AS leaves, array_agg(attachment) AS attachments FROM part WHERE kind <> 'p') AS tree,
LATERAL (SELECT array_agg(attnum ORDER BY place) AS numbers, array_agg(attname) AS names
    FROM (SELECT indkey, indnkeyatts FROM pg_index WHERE indrelid = c.oid AND indisvalid
            AND (indisprimary OR indisreplident AND c.relreplident = 'i') ORDER BY indisprimary LIMIT 1) AS i,
        unnest(indkey) WITH ORDINALITY AS k(number, place) JOIN pg_attribute ON attrelid = c.oid AND attnum = number
    WHERE place <= indnkeyatts HAVING bool_and(attgenerated = '' OR {publishes_generated}) IS NOT FALSE
    UNION ALL SELECT NULL, NULL LIMIT 1) AS key
WHERE c.oid = ANY ({tables}) AND c.relkind IN ('r', 'p') AND NOT c.relispartition
