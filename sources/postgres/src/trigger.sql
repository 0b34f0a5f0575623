DECLARE
    touched oid[];
    created oid[];
    reports jsonb[] := '{}';
    report jsonb;
    member record;
    leaf jsonb;
    stack text;
    typed text;
    is_hidden bool;
    secret bytea;
    body bytea;
    -- The other two events come first, and leave their findings in settings of the transaction.
    rewritten oid[] := coalesce(nullif(current_setting('redotrail.rewritten', true), ''), '{}');
    dropped oid[] := coalesce(nullif(current_setting('redotrail.dropped', true), ''), '{}');
    shrunk oid[] := coalesce(nullif(current_setting('redotrail.shrunk', true), ''), '{}');
BEGIN
    IF current_setting('redotrail.is_reporting', true) = 'on' OR NOT EXISTS (SELECT FROM pg_publication) THEN
        RETURN;
    ELSIF TG_EVENT = 'table_rewrite' THEN
        PERFORM set_config('redotrail.rewritten', (rewritten || pg_event_trigger_table_rewrite_oid())::text, true);
        RETURN;
    ELSIF TG_EVENT = 'sql_drop' THEN
        PERFORM set_config('redotrail.dropped', (dropped || ARRAY(
            SELECT objid FROM pg_event_trigger_dropped_objects() WHERE object_type = 'table' AND NOT is_temporary))::text, true);
        PERFORM set_config('redotrail.shrunk', (shrunk || ARRAY(
            SELECT objid FROM pg_event_trigger_dropped_objects() WHERE object_type = 'table column' AND NOT is_temporary
            -- A dropped index does not say whose it was.
            UNION SELECT oid FROM pg_class c WHERE relreplident = 'i'
                AND EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE object_type = 'index' AND NOT is_temporary)
                AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisreplident)))::text, true);
        RETURN;
    END IF;

    WITH RECURSIVE command AS (
        SELECT classid, objid, command_tag FROM pg_event_trigger_ddl_commands() WHERE schema_name IS DISTINCT FROM 'pg_temp'
            AND command_tag IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE FOREIGN TABLE', 'ALTER TABLE',
                'ALTER TYPE', 'ALTER DOMAIN', 'ALTER SCHEMA')
    ), used(classid, objid) AS (
        SELECT classid, objid FROM command
        UNION SELECT 'pg_class'::regclass, unnest(shrunk)
        UNION SELECT 'pg_type'::regclass, reltype FROM command JOIN pg_class c ON classid = c.tableoid AND objid = c.oid
        UNION SELECT d.classid, d.objid FROM used JOIN pg_depend d ON refclassid = used.classid AND refobjid = used.objid
            WHERE d.classid IN ('pg_class'::regclass, 'pg_type'::regclass)
    ) SELECT ARRAY(SELECT DISTINCT coalesce(pg_partition_root(c.oid), c.oid)::oid
            FROM used JOIN pg_class c ON classid = c.tableoid AND objid = c.oid JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'p', 'f') AND {is_users_schema}),
        ARRAY(SELECT objid FROM command WHERE command_tag = 'CREATE TABLE') INTO touched, created;
    PERFORM set_config(name, '', true) FROM unnest('{redotrail.rewritten,redotrail.dropped,redotrail.shrunk}'::text[]) AS name;
    IF touched = '{}' AND dropped = '{}' THEN
        RETURN;
    END IF;
    PERFORM set_config('redotrail.is_reporting', 'on', true);

    -- A table that an extract selects joins its publication at once, and keeps an identity. Nothing is done here that the
    -- publication's owner could not do.
    FOR member IN
        SELECT p.pubname, c.oid, EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = c.oid) AS is_in
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, pg_publication p,
            LATERAL (SELECT substring(obj_description(p.oid, 'pg_publication') FROM '^{mark}(.*)')::jsonb -> 'rules') AS own(rules)
        WHERE c.oid = ANY (touched) AND rules IS NOT NULL AND pg_has_role(p.pubowner, c.relowner, 'USAGE') AND (
            EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = c.oid) OR (
            SELECT bool_and((rule -> 'takes')::bool) FROM jsonb_array_elements(rules) AS rule
            WHERE (n.nspname LIKE rule ->> 'schema' OR (rule -> 'schema_in_any_case')::bool AND n.nspname ILIKE rule ->> 'schema')
                AND (c.relname LIKE rule ->> 'table' OR (rule -> 'table_in_any_case')::bool AND c.relname ILIKE rule ->> 'table')))
    LOOP
        SELECT * INTO report FROM redotrail_capture.describe(ARRAY[member.oid]);
        IF NOT jsonb_path_exists(report, '$.leaves[*] ? (!(@.is_logged == true))') THEN
            FOR leaf IN SELECT jsonb_path_query(report, '$.leaves[*] ? (@.has_identity == false && @.logs_whole_rows == false)') LOOP
                EXECUTE format('ALTER TABLE %I.%I REPLICA IDENTITY FULL', leaf ->> 'schema', leaf ->> 'name');
                SELECT * INTO report FROM redotrail_capture.describe(ARRAY[member.oid]);
            END LOOP;
        END IF;
        IF member.is_in = jsonb_path_exists(report, '$.leaves[*] ? (@.is_logged == false || @.has_identity == false)') THEN
            EXECUTE format('ALTER PUBLICATION %I %s TABLE ONLY %s', member.pubname,
                CASE WHEN member.is_in THEN 'DROP' ELSE 'ADD' END, member.oid::regclass);
        END IF;
    END LOOP;

    -- The statement itself may stand beside others that hold values or passwords, so only two facts of it are sent.
    -- Its text cannot be seen within a function in SQL or an extension's script.
    GET DIAGNOSTICS stack = PG_CONTEXT;
    typed := coalesce(CASE WHEN strpos(stack, E'\n') > 0 THEN stack ELSE current_query() END, '');
    is_hidden := typed !~* '\malter\s+(table|type|domain)\M';
    IF dropped <> '{}' THEN
        reports := reports || jsonb_build_object('dropped', dropped::int8[]);
    END IF;
    reports := reports || ARRAY(
        SELECT jsonb_build_object('altered', jsonb_build_object('table', described,
            'is_new', (described ->> 'oid')::oid = ANY (created),
            'is_rewritten', EXISTS (SELECT FROM unnest(rewritten) AS r
                WHERE coalesce(pg_partition_root(r), r)::oid = (described ->> 'oid')::oid),
            'may_compute', is_hidden OR typed ~* '\m(using|expression)\M',
            'may_hide_default', is_hidden OR typed ~* '\m(set|drop)\s+(default|identity)\M',
            'snapshot', pg_current_snapshot()::text,
            'filled_partitions', ARRAY(
                SELECT l::int8 FROM jsonb_path_query(described, '$.leaves[*].oid') AS l
                WHERE CASE WHEN EXISTS (SELECT FROM pg_inherits WHERE age(xmin) <= 0
                        AND inhrelid IN (SELECT pg_partition_ancestors(l::int8::oid)))
                    THEN pg_relation_size(l::int8::oid) > 0 END)))
        FROM redotrail_capture.describe(touched) AS described WHERE described -> 'publications' <> '{}');
    -- Anyone may send a message, so each is signed.
    SELECT key INTO STRICT secret FROM redotrail_capture.signing_key;
    FOREACH report IN ARRAY reports LOOP
        body := convert_to((report || jsonb_build_object('xid', pg_current_xact_id()::text::int8))::text, 'UTF8');
        PERFORM pg_logical_emit_message(true, '{prefix}',
            sha256(secret || sha256(secret || convert_to(pg_current_xact_id()::xid::text, 'UTF8') || body)) || body);
    END LOOP;
    -- A message has the place of the record after it, and the server may send that one first. This empty one takes the tie.
    PERFORM pg_logical_emit_message(true, '{prefix}', '') WHERE reports <> '{}';
    PERFORM set_config('redotrail.is_reporting', '', true);
EXCEPTION WHEN OTHERS THEN
    -- The application's statement must go through. Extract then does as it would with no trigger.
    RAISE WARNING 'Redotrail could not report this statement: %', SQLERRM;
END
