//! DDL that the event trigger reports.

use super::{Pipeline, contents};

const ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY, name varchar(5), n int); INSERT INTO items VALUES (1, 'a', 1), (2, 'b', 2)";
pub const EVENTS: &str = "CREATE TABLE events (id int, day int, note text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day); \
    CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (0) TO (10); \
    CREATE TABLE events_2 (gone int, note text, day int NOT NULL, id int NOT NULL); ALTER TABLE events_2 DROP gone; \
    ALTER TABLE events ATTACH PARTITION events_2 FOR VALUES FROM (10) TO (20); INSERT INTO events VALUES (1, 1, 'a'), (2, 11, 'b')";

#[test]
fn columns_keys_and_types_are_followed_in_their_order_among_the_rows() {
    let pipeline = Pipeline::started(ITEMS);
    pipeline.run(&[
        "ALTER TABLE items ADD price numeric DEFAULT 1.50, ADD tags text[] DEFAULT '{\"a b\",c}', ADD at timestamptz DEFAULT now(), ADD none box",
        "INSERT INTO items (id) VALUES (3); ALTER TABLE items RENAME name TO title; UPDATE items SET title = 'c' WHERE id = 3",
        "ALTER TABLE items DROP n, ADD n text DEFAULT 'new'",
        "ALTER TABLE items ALTER id TYPE bigint, ALTER title TYPE text",
        "INSERT INTO items (id, title) VALUES (5000000000, 'longer than five')",
        "ALTER TABLE items DROP CONSTRAINT items_pkey; INSERT INTO items (id) VALUES (1); UPDATE items SET title = 'twin' WHERE title IS NULL",
        "ALTER TABLE items ADD PRIMARY KEY (id, title)",
        "BEGIN; ALTER TABLE items ADD lost int; SAVEPOINT s; ALTER TABLE items DROP price; ROLLBACK TO s; ALTER TABLE items DROP lost; COMMIT",
        "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN code AS text DEFAULT 'x'; ALTER TABLE items ADD mood mood DEFAULT 'sad', ADD code code",
        "ALTER TYPE mood ADD VALUE 'fine' BEFORE 'glad'",
        "UPDATE items SET mood = 'fine' WHERE id = 2",
        "ALTER TYPE mood RENAME TO feeling",
        "DROP DOMAIN code CASCADE",
        "VACUUM FULL items",
        "ALTER TABLE items ADD last int",
        "DO $$ BEGIN CREATE TABLE made (a int); INSERT INTO made VALUES (1), (1); UPDATE made SET a = 2; ALTER TABLE made RENAME TO kept; END $$",
        "CREATE SCHEMA shop; ALTER TABLE kept SET SCHEMA shop; INSERT INTO shop.kept VALUES (3)",
        "ALTER SCHEMA shop RENAME TO store",
        "INSERT INTO store.kept VALUES (4)",
        "CREATE TABLE brief (a int PRIMARY KEY); INSERT INTO brief VALUES (1); DROP TABLE brief; CREATE TABLE brief (b text PRIMARY KEY)",
        "CREATE TABLE child (PRIMARY KEY (b)) INHERITS (brief); INSERT INTO child VALUES ('c'); INSERT INTO brief VALUES ('p'); ALTER TABLE brief ADD z int DEFAULT 1",
    ]);
    pipeline.assert_mirrored();
    assert_eq!(pipeline.target.sql("SELECT enum_range(NULL::feeling)"), ["{sad,fine,glad}"]);
    assert_eq!(
        pipeline.outline().iter().filter(|line| line.starts_with("read")).count(),
        2,
        "no table was loaded again"
    );
    pipeline.run(&["TRUNCATE items, brief", "INSERT INTO items (id, title) VALUES (1, 'again')"]);
    pipeline.assert_mirrored();
}

#[test]
fn the_users_statement_and_a_forged_report_do_not_reach_the_trail() {
    let pipeline = Pipeline::started(ITEMS);
    let forged = "SELECT pg_logical_emit_message(true, 'redotrail-ddl-1', repeat('x', 32) || '{\"dropped\": [' || 'items'::regclass::oid || ']}')";
    pipeline.run(&["SELECT 'hunter2'; ALTER TABLE items ADD note text", forged]);
    pipeline.capture(0).says(&["that the event trigger has not signed"]);
    pipeline.assert_mirrored();
    let dump = pipeline.home().ok("trail dump dirdat/or --json").stdout;
    assert!(
        dump.contains(r#"ALTER TABLE \"public\".\"items\" ADD COLUMN \"note\" text"#)
            && !dump.contains("hunter2"),
        "{dump}"
    );
}

#[test]
fn ddl_that_changes_rows_stops_the_mirror_until_the_table_is_loaded_again() {
    let tables = format!(
        "{ITEMS}; {EVENTS}; CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE moods (id mood PRIMARY KEY); INSERT INTO moods VALUES ('sad')"
    );
    let pipeline = Pipeline::started(&tables);
    pipeline.assert_mirrored();
    for (table, ddl) in [
        ("items", "ALTER TABLE items ALTER n TYPE int USING n * 10"),
        ("items", "ALTER TABLE items ALTER name TYPE int USING length(name)"),
        ("items", "ALTER TABLE items ALTER n TYPE bigint USING 3000000000 + n"),
        (
            "items",
            "ALTER TABLE items ALTER n TYPE bigint USING n - 3000000000; ALTER TABLE items ALTER n TYPE int",
        ),
        ("items", "ALTER TABLE items ADD luck float8 DEFAULT random()"),
        ("items", "ALTER TABLE items ALTER luck TYPE numeric(3,1)"),
        ("moods", "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'"),
        ("events", "TRUNCATE events_1"),
        (
            "events",
            "CREATE TABLE events_3 (LIKE events INCLUDING ALL); INSERT INTO events_3 VALUES (3, 21, 'c'); ALTER TABLE events ATTACH PARTITION events_3 FOR VALUES FROM (20) TO (30)",
        ),
        ("events", "ALTER TABLE events DETACH PARTITION events_2"),
        ("events", "DROP TABLE events_3"),
    ] {
        pipeline.run(&[ddl]);
        pipeline.capture(0);
        pipeline.target.deliver(1).says(&["extract reload"]);
        pipeline.reload(&format!("public.{table}"));
        pipeline.assert_mirrored();
    }
    pipeline.configure("SNAPSHOT\nUNLOGGEDROWS RELOAD", "TABLE *.*;");
    pipeline.run(&["ALTER TABLE items ALTER n TYPE text USING 'n' || n", "UPDATE items SET n = n || '!'"]);
    pipeline.assert_mirrored();
}

#[test]
fn a_partitioned_table_is_one_table_whatever_its_partitions_look_like() {
    let pipeline = Pipeline::started(EVENTS);
    pipeline.run(&[
        "UPDATE events SET day = 12 WHERE id = 1",
        "CREATE TABLE events_3 PARTITION OF events FOR VALUES FROM (20) TO (40) PARTITION BY LIST (id); CREATE TABLE events_3a PARTITION OF events_3 DEFAULT",
        "INSERT INTO events VALUES (3, 21, 'c'); ALTER TABLE events ADD n int DEFAULT 7; UPDATE events_2 SET n = 8",
        "CREATE TABLE heaps (a int) PARTITION BY HASH (a); CREATE TABLE heaps_1 PARTITION OF heaps FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
        "INSERT INTO heaps VALUES (1); UPDATE heaps SET a = 2",
    ]);
    pipeline.assert_mirrored();
    pipeline.run(&["TRUNCATE events", "INSERT INTO events VALUES (4, 4, 'd')"]);
    pipeline.assert_mirrored();
    assert!(
        pipeline
            .outline()
            .iter()
            .all(|line| line.ends_with(" public.events") || line.ends_with(" public.heaps"))
    );
}

#[test]
fn a_table_that_comes_with_rows_is_loaded_and_one_that_leaves_is_dropped() {
    let pipeline = Pipeline::with(&format!(
        "{ITEMS}; CREATE SCHEMA other; CREATE TABLE other.staged (id int); INSERT INTO other.staged VALUES (1)"
    ));
    pipeline.configure("", "TABLEEXCLUDE public.tmp_*\nTABLE public.*;");
    pipeline.install_trigger();
    pipeline.capture(0);
    pipeline.run(&[
        "CREATE TABLE copied AS SELECT * FROM items",
        "UPDATE copied SET n = 5",
        "ALTER TABLE other.staged SET SCHEMA public",
        "ALTER TABLE items SET SCHEMA other",
    ]);
    pipeline.assert_mirrored();
    pipeline.run(&["CREATE TABLE tmp_1 (a int)", "CREATE TABLE other.more (a int)"]);
    pipeline.capture(0);
    assert_eq!(
        pipeline.source.sql("SELECT tablename FROM pg_publication_tables ORDER BY 1"),
        ["copied", "staged"]
    );
    assert_eq!(
        pipeline.source.sql("SELECT relname FROM pg_class WHERE relreplident = 'f' ORDER BY 1"),
        ["copied", "staged"]
    );
    assert_eq!(contents(&pipeline.target).len(), 2);
}

#[test]
fn a_copy_of_a_masked_table_does_not_pass_in_the_clear() {
    let pipeline = Pipeline::with(
        "CREATE TABLE users (id int PRIMARY KEY, email text); INSERT INTO users VALUES (1, 'a@example.com')",
    );
    pipeline.configure(
        "SNAPSHOT",
        "TABLE public.users, COLMAP (USEDEFAULTS, email = @REDACT (email));\nTABLE public.*;",
    );
    pipeline.install_trigger();
    pipeline.capture(0);
    pipeline.run(&["CREATE TABLE backup AS SELECT * FROM users"]);
    let stopped = pipeline
        .home()
        .run(&format!("extract paramfile {} --until-end", pipeline.file()))
        .says(&["public.backup", "email"]);
    assert!(
        stopped.code != Some(0) && !pipeline.home().ok("trail dump dirdat/or").stdout.contains("example.com")
    );
}

#[test]
fn a_report_that_other_ddl_has_overtaken_undoes_nothing() {
    let pipeline = Pipeline::on(
        "overtaken",
        "CREATE TYPE m AS ENUM ('a'); CREATE TABLE a (id int PRIMARY KEY, v m); INSERT INTO a VALUES (1, 'a')",
    );
    pipeline.install_trigger();
    pipeline.capture(0);
    let unlocked = pipeline.begin("ALTER TYPE m ADD VALUE 'b'");
    pipeline.run(&["ALTER TABLE a ADD c int", "UPDATE a SET c = 100"]);
    unlocked.commit();
    pipeline.run(&["INSERT INTO a VALUES (2, 'b')"]);
    pipeline.assert_mirrored();

    let mut repeatable = pipeline.begin("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    pipeline.run(&["ALTER TABLE a ADD d int", "UPDATE a SET d = 200"]);
    repeatable.run("ALTER TABLE a ADD e int DEFAULT 3");
    repeatable.commit();
    pipeline.assert_mirrored();

    let first = pipeline.begin("ALTER TABLE a ADD f int; UPDATE a SET f = id * 10");
    pipeline.run(&["ALTER TYPE m ADD VALUE 'y'"]);
    let second = pipeline.begin("ALTER TYPE m ADD VALUE 'z'");
    first.commit();
    second.commit();
    pipeline.run(&["GRANT SELECT (v) ON a TO PUBLIC"]);
    pipeline.assert_mirrored();
    pipeline.run(&["GRANT SELECT (c) ON a TO PUBLIC", "VACUUM FULL a"]);
    pipeline.assert_mirrored();
    drop(pipeline);
    testkit::services("stop postgres overtaken");
}

#[test]
fn a_rewrite_whose_text_or_default_is_hidden_stops_the_mirror() {
    let procedure =
        "CREATE PROCEDURE migrate() LANGUAGE sql AS 'ALTER TABLE a ALTER v TYPE bigint USING v * 100'";
    let pipeline = Pipeline::started(&format!(
        "CREATE TABLE a (id int PRIMARY KEY, v int); INSERT INTO a VALUES (1, 5); {procedure}"
    ));
    for statement in
        ["CALL migrate()", "ALTER TABLE a ADD e float DEFAULT random(), ALTER e SET DEFAULT NULL"]
    {
        pipeline.run(&[statement]);
        pipeline.capture(0);
        pipeline.target.deliver(1);
        pipeline.reload("public.a");
        pipeline.assert_mirrored();
    }
}

#[test]
fn a_reload_counts_after_a_restart_and_for_a_map_that_is_still_to_be_mended() {
    let pipeline = Pipeline::started(
        "CREATE TABLE t (id int PRIMARY KEY, n bigint, c int); INSERT INTO t VALUES (1, 10000000000, 1);
         CREATE TABLE o (id int PRIMARY KEY, n int); INSERT INTO o VALUES (1, 1)",
    );
    pipeline.assert_mirrored();
    let filter = |column| {
        pipeline.target.configure(
            &format!("MAP public.t, TARGET public.t, FILTER ({column} > 0);\nMAP public.o, TARGET public.o;"),
            &["type=mirror"],
        )
    };
    filter("c");
    pipeline.run(&[
        "ALTER TABLE t ALTER n TYPE bigint USING n / 1000",
        "ALTER TABLE o ALTER n TYPE int USING n + 1",
        "ALTER TABLE t ALTER n TYPE int",
        "ALTER TABLE t RENAME c TO d",
    ]);
    for table in ["public.t", "public.o"] {
        pipeline.capture(0);
        pipeline.target.deliver(1).says(&[&format!("extract reload NAME {table}")]);
        pipeline.reload(table);
    }
    pipeline.capture(0);
    pipeline.target.deliver(2).says(&["no column C"]);
    filter("d");
    pipeline.assert_mirrored();
}

#[test]
fn a_key_that_comes_while_a_reload_is_due_does_not_meet_the_old_rows() {
    for statements in [
        &[
            "ALTER TABLE t ADD r float DEFAULT random()",
            "DELETE FROM t WHERE n = 2",
            "ALTER TABLE t ADD PRIMARY KEY (id)",
        ][..],
        &["ALTER TABLE t ALTER id TYPE bigint USING n, ADD PRIMARY KEY (id)"],
        &[
            "BEGIN; ALTER TABLE t ALTER id TYPE bigint USING n; ALTER TABLE t ADD c int DEFAULT 1, ADD PRIMARY KEY (id, c); COMMIT",
        ],
    ] {
        let pipeline = Pipeline::with(
            "CREATE TABLE t (id int, n int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 1), (1, 2)",
        );
        pipeline.configure("SNAPSHOT\nUNLOGGEDROWS RELOAD", "TABLE public.*;");
        pipeline.install_trigger();
        pipeline.capture(0);
        pipeline.run(statements);
        pipeline.assert_mirrored();
        // Any other would pass for the source's own, which also empties shared targets.
        assert_eq!(pipeline.outline().iter().filter(|change| change.starts_with("truncate")).count(), 1);
    }
}
