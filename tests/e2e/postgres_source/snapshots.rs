//! Loads: the first one, those of tables that are added later, and reloads.

use std::collections::BTreeSet;

use testkit::{services, wait_until};

use super::{Pipeline, contents};

/// Four tables of some hundred ranges each.
fn tables() -> String {
    (1..=4).map(|n| format!("CREATE TABLE t{n} (id int PRIMARY KEY, n int); INSERT INTO t{n} SELECT g, 0 FROM generate_series(1, 12000) g;")).collect()
}

#[test]
fn a_snapshot_that_is_killed_gives_each_row_once_and_meets_the_stream() {
    let pipeline = Pipeline::with(&tables());
    pipeline.configure("SNAPSHOT THREADS 3, BATCHSIZE 50", "TABLE public.*;");
    for round in 1..=3 {
        let extract = pipeline.follow();
        wait_until("one more table", || {
            extract.stderr().contains("is loaded") || pipeline.info().contains("aught up")
        });
        extract.kill();
        let statements = (1..=4).map(|n| {
            format!("UPDATE t{n} SET n = n + 1 WHERE id % 100 = 0; DELETE FROM t{n} WHERE id = {round};")
        });
        pipeline.run(&[&statements.collect::<String>()]);
    }
    pipeline.assert_mirrored();
    let changes = pipeline.changes();
    let read: Vec<_> = changes
        .iter()
        .filter(|change| change["op"] == "read")
        .map(|change| format!("{}{}", change["table"], change["after"]["id"]))
        .collect();
    assert_eq!(BTreeSet::from_iter(&read).len(), read.len());
    assert!(changes.iter().all(|change| change["op"] != "truncate"));
}

#[test]
fn a_transaction_that_is_open_at_the_start_is_waited_for_and_counted_once() {
    let pipeline = Pipeline::on(
        "held",
        "CREATE TABLE a (id int PRIMARY KEY); CREATE SCHEMA other; CREATE TABLE other.b (id int PRIMARY KEY)",
    );
    pipeline.configure("SNAPSHOT", "TABLE public.*;");
    let (early, mut extract) = (pipeline.begin("INSERT INTO a VALUES (1)"), pipeline.follow());
    wait_until("the wait to show", || pipeline.info().contains("open transactions"));
    early.commit();
    pipeline.await_change(&mut extract, "read public.a");
    extract.terminate().expect(0);

    // The stream goes on while a later table's snapshot waits.
    let early = pipeline.begin("INSERT INTO other.b VALUES (1)");
    pipeline.configure("SNAPSHOT", "TABLE public.*;\nTABLE other.*;");
    let mut extract = pipeline.follow();
    wait_until("the wait to show", || pipeline.info().contains("snapshot waits"));
    pipeline.run(&["INSERT INTO a VALUES (2)", "INSERT INTO other.b VALUES (2)"]);
    pipeline.await_change(&mut extract, "insert public.a");
    early.commit();
    pipeline.await_change(&mut extract, "read other.b");
    pipeline.run(&["INSERT INTO other.b VALUES (3)"]);
    pipeline.await_change(&mut extract, "insert other.b");
    assert_eq!(
        pipeline.outline(),
        ["read public.a", "insert public.a", "read other.b", "read other.b", "insert other.b"]
    );
    drop((extract, pipeline));
    services("stop postgres held");
}

#[test]
fn a_table_that_is_rewritten_or_altered_under_a_snapshot_is_loaded_from_a_later_one() {
    // The first table keeps the one connection busy, so the others are altered between the snapshot and their turn.
    let small: String = ["b", "c", "d"]
        .map(|name| {
            format!(
                "CREATE TABLE {name} (id int PRIMARY KEY, x int, y int); INSERT INTO {name} VALUES (1, 2, 3);"
            )
        })
        .concat();
    let pipeline = Pipeline::with(&format!(
        "CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a SELECT generate_series(1, 300000); {small}
         CREATE TABLE bb (id int PRIMARY KEY, x int); INSERT INTO bb VALUES (1, 2)"
    ));
    pipeline.configure("SNAPSHOT THREADS 1", "TABLE public.*;");
    let mut extract = pipeline.follow();
    await_reading(&pipeline, &extract);
    pipeline.run(&["ALTER TABLE bb RENAME x TO y; ALTER TABLE bb ADD x text DEFAULT 'no number'; ALTER TABLE b ALTER x TYPE bigint; ALTER TABLE c RENAME x TO z; ALTER TABLE c RENAME y TO x; ALTER TABLE c RENAME z TO y; DROP TABLE d"]);
    wait_until("the last table", || extract.has_ended() || extract.stderr().contains("public.c is loaded"));
    extract.terminate().expect(0);
    pipeline.configure("SNAPSHOT\nUNLOGGEDROWS RELOAD", "TABLE public.*;");
    pipeline.assert_mirrored();
}

/// Until the table `a` is being read, or has been.
fn await_reading(pipeline: &Pipeline, extract: &testkit::Running) {
    let reading = format!(
        "SELECT 1 FROM pg_stat_activity WHERE application_name ILIKE 'extract {}' AND query LIKE '%ctid%'",
        pipeline.name
    );
    wait_until("the snapshot to begin", || {
        !pipeline.source.sql(&reading).is_empty() || extract.stderr().contains("public.a is loaded")
    });
}

#[test]
fn a_table_is_loaded_whole_though_its_names_are_gone_or_swapped_for_a_moment() {
    let plain = "CREATE TABLE a (id int PRIMARY KEY, x int, y int)";
    // The partition has its columns in another order.
    let parted = "CREATE TABLE a (id int PRIMARY KEY, x int, y int) PARTITION BY RANGE (id); \
        CREATE TABLE p (id int PRIMARY KEY, y int, x int); ALTER TABLE a ATTACH PARTITION p DEFAULT";
    let tables = "ALTER TABLE a RENAME TO c; ALTER TABLE b RENAME TO a; ALTER TABLE c RENAME TO b";
    let columns = "ALTER TABLE a RENAME x TO z; ALTER TABLE a RENAME y TO x; ALTER TABLE a RENAME z TO y";
    for (table, there, back) in [
        (plain, tables, tables),
        (plain, columns, columns),
        (parted, columns, columns),
        (plain, "ALTER TABLE a RENAME TO c", "ALTER TABLE c RENAME TO a"),
        (plain, "ALTER TABLE a RENAME x TO z", "ALTER TABLE a RENAME z TO x"),
    ] {
        let pipeline = Pipeline::with(&format!(
            "{table}; INSERT INTO a SELECT n, n, -n FROM generate_series(1, 60000) n; CREATE TABLE b (LIKE a INCLUDING ALL)"
        ));
        pipeline.configure("SNAPSHOT THREADS 1, BATCHSIZE 100", "TABLE public.*;");
        pipeline.install_trigger();
        let mut extract = pipeline.follow();
        await_reading(&pipeline, &extract);
        pipeline.run(&[&format!("BEGIN; {there}; COMMIT"), &format!("BEGIN; {back}; COMMIT")]);
        wait_until("the load", || extract.has_ended() || extract.stderr().contains("public.a is loaded:"));
        extract.terminate().expect(0);
        pipeline.assert_mirrored();
    }
}

#[test]
fn tables_that_are_selected_later_are_loaded_or_followed_from_then_on() {
    let pipeline = Pipeline::with(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL); CREATE TABLE c (LIKE a INCLUDING ALL)",
    );
    let step = |id: u32, settings: &str, tables: &str| {
        pipeline.run(&[&["a", "b", "c"].map(|table| format!("INSERT INTO {table} VALUES ({id});")).concat()]);
        pipeline.configure(settings, tables);
        let before = if id == 1 { 0 } else { pipeline.outline().len() };
        pipeline.capture(0);
        pipeline.outline().split_off(before).join(", ").replace("public.", "")
    };
    assert_eq!(step(1, "SNAPSHOT", "TABLE public.a;"), "read a");
    assert_eq!(step(2, "SNAPSHOT", "TABLE public.a;\nTABLE public.b;"), "insert a, read b, read b");
    assert_eq!(step(3, "", "TABLE public.b;\nTABLE public.c;"), "insert b");
    assert_eq!(
        step(4, "SNAPSHOT", "TABLE public.*;"),
        "insert b, insert c, truncate a, read a, read a, read a, read a"
    );
    pipeline.reload("public.c");
    pipeline.assert_mirrored();
}

#[test]
fn sourceistable_loads_tables_with_no_identity_and_leaves_nothing_on_the_server() {
    let pipeline = Pipeline::with(
        "CREATE TABLE heap (a int); INSERT INTO heap VALUES (1), (1); CREATE TABLE empty (a int)",
    );
    pipeline.configure("SOURCEISTABLE", "TABLE public.*;");
    pipeline.assert_mirrored();
    let loaded = contents(&pipeline.source);
    pipeline.run(&["INSERT INTO heap VALUES (2)"]);
    pipeline.capture(0).says(&["every table is loaded"]);
    pipeline.target.deliver(0);
    assert_eq!(contents(&pipeline.target), loaded);
    assert!(pipeline.source.sql("SELECT 1 FROM pg_publication UNION SELECT 1 FROM pg_replication_slots WHERE database = current_database() AND NOT temporary").is_empty());
}

#[test]
fn a_target_with_the_sources_own_schema_gets_parents_before_their_children() {
    let tables = "CREATE TABLE z (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY); CREATE TABLE m (id int PRIMARY KEY REFERENCES z); \
        CREATE TABLE a (id int PRIMARY KEY REFERENCES m ON DELETE CASCADE)";
    let pipeline = Pipeline::with(&format!(
        "{tables}; INSERT INTO z DEFAULT VALUES; INSERT INTO m VALUES (1); INSERT INTO a VALUES (1)"
    ));
    pipeline.target.sql(tables);
    pipeline.assert_mirrored();
    pipeline.run(&["DELETE FROM m", "INSERT INTO m VALUES (1); INSERT INTO a VALUES (1)"]);
    pipeline.assert_mirrored();
    pipeline.run(&["TRUNCATE z CASCADE", "INSERT INTO z DEFAULT VALUES"]);
    pipeline.assert_mirrored();
}
