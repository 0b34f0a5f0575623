
-- Oracle's DBMS_CDC_SUBSCRIBE. sqlite_procedures.rs does the same for SQLite.
-- None of these locks what a replicat writes, so a slow subscriber never holds capture back.
CREATE SCHEMA IF NOT EXISTS dbms_cdc_subscribe;

CREATE OR REPLACE FUNCTION redotrail_state.locked_subscription(wanted text, needed_status text)
RETURNS redotrail_state.subscriptions LANGUAGE plpgsql AS $$
DECLARE
    held redotrail_state.subscriptions;
BEGIN
    SELECT * INTO held FROM redotrail_state.subscriptions WHERE name = upper(wanted) FOR UPDATE;
    IF NOT FOUND THEN
        RAISE 'there is no subscription %', upper(wanted);
    ELSIF held.status <> needed_status AND held.status = 'A' THEN
        RAISE 'the subscription % is already active', held.name;
    ELSIF held.status <> needed_status THEN
        RAISE 'the subscription % is not active; activate it first', held.name;
    END IF;
    RETURN held;
END $$;

CREATE OR REPLACE PROCEDURE redotrail_state.purge_tables(relations text[]) LANGUAGE plpgsql AS $$
DECLARE
    passed record;
BEGIN
    FOR passed IN
        SELECT v.relation, min(s.window_low) AS rsid
        FROM redotrail_state.subscriber_views v JOIN redotrail_state.subscriptions s ON s.name = v.subscription
        WHERE v.relation = ANY(relations) AND to_regclass(v.relation) IS NOT NULL
        GROUP BY v.relation ORDER BY v.relation
    LOOP
        EXECUTE format('DELETE FROM %s WHERE rsid$ <= $1', passed.relation::regclass) USING passed.rsid;
    END LOOP;
END $$;

CREATE OR REPLACE PROCEDURE dbms_cdc_subscribe.create_subscription(
    change_set_name text, description text, subscription_name text) LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM redotrail_state.change_sets WHERE name = upper(change_set_name)) THEN
        RAISE 'there is no change set %', upper(change_set_name);
    END IF;
    INSERT INTO redotrail_state.subscriptions VALUES (upper(subscription_name), upper(change_set_name), description)
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE 'the subscription % already exists', upper(subscription_name);
    END IF;
END $$;

CREATE OR REPLACE PROCEDURE dbms_cdc_subscribe.subscribe(
    subscription_name text, source_schema text, source_table text, column_list text, subscriber_view text)
LANGUAGE plpgsql AS $$
DECLARE
    held redotrail_state.subscriptions := redotrail_state.locked_subscription(subscription_name, 'N');
    view_parts text[] := parse_ident(subscriber_view);
    controls text[] := ARRAY['operation$', 'cscn$', 'commit_timestamp$', 'rsid$', 'row_id$', 'username$',
                             'timestamp$', 'source_colmap$', 'target_colmap$', 'absent_colmap$'];
    change_table text;
    view_name text;
    columns text[];
    wanted text;
    column_name text;
BEGIN
    SELECT relation INTO change_table FROM redotrail_state.tables
    WHERE change_set = held.change_set AND upper(owner) = upper(source_schema) AND upper(name) = upper(source_table)
        AND to_regclass(relation) IS NOT NULL
    ORDER BY (owner, name) = (source_schema, source_table) DESC, relation;
    IF NOT FOUND THEN
        RAISE 'the change set % has no change table for %.%', held.change_set, source_schema, source_table
        USING HINT = 'It is made with the first change, or at once if table.OWNER.NAME.columns gives the types.';
    END IF;

    SELECT array_agg(quote_ident(attname) ORDER BY attnum) INTO columns FROM pg_attribute
    WHERE attrelid = change_table::regclass AND attnum > 0 AND NOT attisdropped
        AND (attname = ANY(controls) OR coalesce(column_list, '') = '');
    FOREACH wanted IN ARRAY string_to_array(coalesce(column_list, ''), ',') LOOP
        wanted := btrim(wanted, E' \t\r\n"');
        SELECT quote_ident(attname) INTO column_name FROM pg_attribute
        WHERE attrelid = change_table::regclass AND attnum > 0 AND upper(attname) = upper(wanted)
        ORDER BY attname = lower(wanted) DESC;
        IF NOT FOUND THEN
            RAISE '% has no column %', change_table, wanted;
        ELSIF column_name <> ALL(columns) THEN
            columns := columns || column_name;
        END IF;
    END LOOP;

    view_name := format('%I.%I', coalesce(view_parts[cardinality(view_parts) - 1], current_schema()),
                        view_parts[cardinality(view_parts)]);
    EXECUTE format(
        'CREATE VIEW %s AS SELECT %s FROM %s '
        'WHERE rsid$ > (SELECT window_low FROM redotrail_state.subscriptions s WHERE s.name = %4$L) '
        'AND rsid$ <= (SELECT window_high FROM redotrail_state.subscriptions s WHERE s.name = %4$L)',
        view_name, array_to_string(columns, ', '), change_table::regclass, held.name);
    INSERT INTO redotrail_state.subscriber_views VALUES (view_name, held.name, change_table);
END $$;

CREATE OR REPLACE PROCEDURE dbms_cdc_subscribe.activate_subscription(subscription_name text)
LANGUAGE plpgsql AS $$
DECLARE
    held redotrail_state.subscriptions := redotrail_state.locked_subscription(subscription_name, 'N');
BEGIN
    IF NOT EXISTS (SELECT FROM redotrail_state.subscriber_views WHERE subscription = held.name) THEN
        RAISE 'the subscription % has no table; subscribe to one first', held.name;
    END IF;
    UPDATE redotrail_state.subscriptions SET status = 'A' WHERE name = held.name;
END $$;

CREATE OR REPLACE PROCEDURE dbms_cdc_subscribe.extend_window(subscription_name text) LANGUAGE plpgsql AS $$
DECLARE
    held redotrail_state.subscriptions := redotrail_state.locked_subscription(subscription_name, 'A');
BEGIN
    UPDATE redotrail_state.subscriptions
    SET window_high = (SELECT complete_rsid FROM redotrail_state.change_sets c WHERE c.name = held.change_set)
    WHERE name = held.name;
END $$;

CREATE OR REPLACE PROCEDURE dbms_cdc_subscribe.purge_window(subscription_name text) LANGUAGE plpgsql AS $$
DECLARE
    held redotrail_state.subscriptions := redotrail_state.locked_subscription(subscription_name, 'A');
    relations text[] := ARRAY(SELECT relation FROM redotrail_state.subscriber_views WHERE subscription = held.name);
BEGIN
    UPDATE redotrail_state.subscriptions SET window_low = window_high WHERE name = held.name;
    CALL redotrail_state.purge_tables(relations);
END $$;

CREATE OR REPLACE PROCEDURE dbms_cdc_subscribe.drop_subscription(subscription_name text) LANGUAGE plpgsql AS $$
DECLARE
    held redotrail_state.subscriptions := redotrail_state.locked_subscription(subscription_name, NULL);
    relations text[] := '{}';
    gone record;
BEGIN
    FOR gone IN DELETE FROM redotrail_state.subscriber_views WHERE subscription = held.name RETURNING * LOOP
        relations := relations || gone.relation;
        IF to_regclass(gone.subscriber_view) IS NOT NULL THEN
            EXECUTE format('DROP VIEW %s', gone.subscriber_view::regclass);
        END IF;
    END LOOP;
    DELETE FROM redotrail_state.subscriptions WHERE name = held.name;
    CALL redotrail_state.purge_tables(relations);
END $$;
