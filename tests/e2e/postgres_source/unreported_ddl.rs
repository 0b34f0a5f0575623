//! DDL with no event trigger.

use testkit::wait_until;

use super::Pipeline;
use super::ddl::EVENTS;

fn without_trigger(tables: &str) -> Pipeline {
    let pipeline = Pipeline::with(tables);
    pipeline.capture(0).says(&["The event trigger is not installed"]);
    pipeline
}

const ITEMS: &str = "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE items (id int PRIMARY KEY, a text NOT NULL, b varchar(5), mood mood, moods mood[]); \
    INSERT INTO items VALUES (1, 'a', 'b'), (2, 'c', 'd')";

#[test]
fn what_the_relation_messages_and_the_catalog_prove_is_followed() {
    let pipeline = without_trigger(ITEMS);
    for statements in [
        &[
            "ALTER TABLE items ADD c int DEFAULT 7",
            "INSERT INTO items VALUES (3, 'e')",
            "ALTER TABLE items ADD d int",
            "UPDATE items SET d = 1 WHERE id = 1",
        ][..],
        &["ALTER TABLE items RENAME b TO bee", "UPDATE items SET bee = 'x' WHERE id = 1"],
        &[
            "ALTER TABLE items DROP c",
            "DELETE FROM items WHERE id = 3",
            "ALTER TABLE items ALTER bee TYPE text",
            "UPDATE items SET bee = 'longer than five'",
        ],
        &["ALTER TABLE items ALTER a DROP NOT NULL", "INSERT INTO items VALUES (4)"],
        &["ALTER TYPE mood ADD VALUE 'glad'", "UPDATE items SET mood = 'glad'"],
        &["ALTER TYPE mood ADD VALUE 'mad'", "UPDATE items SET moods = '{mad}'"],
        &[
            "ALTER TABLE items RENAME TO things",
            "INSERT INTO things VALUES (5)",
            "TRUNCATE things",
            "INSERT INTO things VALUES (6, 'f')",
        ],
        // No change follows these, so only the catalog shows them.
        &["ALTER TABLE things DROP d, ADD d int DEFAULT 9"],
        &["ALTER TABLE things RENAME TO items", "VACUUM FULL items"],
        &["CREATE TABLE more (id int PRIMARY KEY); INSERT INTO more VALUES (1)"],
        &[
            "ALTER TABLE items RENAME TO swap; ALTER TABLE more RENAME TO items; ALTER TABLE swap RENAME TO more",
        ],
        &["DROP TABLE more"],
    ] {
        pipeline.run(statements);
        pipeline.assert_mirrored();
    }
}

#[test]
fn what_they_leave_open_stops_the_group_until_the_table_is_loaded_again() {
    let pipeline = without_trigger(ITEMS);
    pipeline.run(&[
        "INSERT INTO items VALUES (3, 'before')",
        "ALTER TABLE items RENAME b TO c",
        "UPDATE items SET c = 'x'",
        "ALTER TABLE items RENAME c TO d",
    ]);
    let advice = format!("extract reload {} public.items", pipeline.name);
    pipeline.capture(1).says(&["it is not known which was renamed, dropped or added", &advice]);
    assert_eq!(pipeline.outline().last().unwrap(), "insert public.items");
    pipeline.reload("public.items");
    pipeline.assert_mirrored();

    for rewrite in [
        "ALTER TABLE items ALTER a TYPE text USING upper(a)",
        "ALTER TABLE items ADD luck float8 DEFAULT random()",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
    ] {
        pipeline.run(&[rewrite]);
        pipeline.capture(0);
        pipeline.target.deliver(1).says(&["extract reload"]);
        pipeline.reload("public.items");
        pipeline.assert_mirrored();
    }
}

#[test]
fn a_new_partition_is_followed_and_one_that_brings_or_takes_rows_is_noticed() {
    let pipeline = without_trigger(EVENTS);
    pipeline.run(&[
        "CREATE TABLE events_3 PARTITION OF events FOR VALUES FROM (20) TO (30)",
        "INSERT INTO events VALUES (3, 21, 'c')",
    ]);
    pipeline.run(&[
        "CREATE TABLE events_4 PARTITION OF events FOR VALUES FROM (30) TO (40)",
        "ALTER TABLE events ADD n int DEFAULT 1",
        "UPDATE events SET n = 2 WHERE id > 1",
    ]);
    pipeline.assert_mirrored();
    let filled = "CREATE TABLE events_5 (LIKE events); INSERT INTO events_5 VALUES (5, 41); ALTER TABLE events ATTACH PARTITION events_5 FOR VALUES FROM (40) TO (50)";
    for ddl in [filled, "DROP TABLE events_1"] {
        pipeline.run(&[ddl]);
        pipeline.capture(0);
        pipeline.target.deliver(1).says(&["PARTITION", "extract reload"]);
        pipeline.reload("public.events");
        pipeline.assert_mirrored();
    }
    pipeline.run(&[
        "CREATE TABLE brief PARTITION OF events DEFAULT",
        "INSERT INTO events VALUES (9, 99)",
        "DROP TABLE brief",
    ]);
    pipeline.capture(1).says(&["public.brief has been dropped", "ACCEPTLOSS DROPPED"]);
    pipeline.configure("ACCEPTLOSS DROPPED", "TABLE *.*;");
    pipeline.assert_mirrored();
}

#[test]
fn a_table_with_no_identity_is_never_left_in_the_publication() {
    let pipeline = without_trigger(ITEMS);
    let mut extract = pipeline.follow();
    pipeline.run(&["CREATE TABLE heap (a int); INSERT INTO heap VALUES (1)"]);
    wait_until("the lack to show", || {
        pipeline.info().contains("public.heap is not captured: it has no replica identity")
    });
    pipeline.run(&["UPDATE heap SET a = 2", "INSERT INTO items VALUES (3, 'goes on')"]);
    pipeline.await_change(&mut extract, "insert public.items");
    pipeline.run(&["ALTER TABLE items DROP CONSTRAINT items_pkey"]);
    wait_until("updates to work again", || pipeline.source.try_sql("UPDATE items SET b = 'new'").is_ok());
    pipeline.run(&["ALTER TABLE heap ADD PRIMARY KEY (a)", "ALTER TABLE items ADD PRIMARY KEY (id)"]);
    pipeline.await_change(&mut extract, "read public.heap");
    extract.terminate().expect(0);
    pipeline.assert_mirrored();
}

#[test]
fn new_values_beside_other_ddl_and_a_partition_that_was_away_stop_the_mirror() {
    let pipeline = Pipeline::with(
        "CREATE TABLE a (id int PRIMARY KEY, v text) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF a DEFAULT; INSERT INTO a VALUES (1, 'x')",
    );
    pipeline.assert_mirrored();
    for statement in [
        "ALTER TABLE a ALTER v TYPE text USING v || '!', ALTER v SET NOT NULL",
        "ALTER TABLE a ALTER v TYPE text USING upper(v); ALTER TABLE a RENAME v TO w",
        "ALTER TABLE a DETACH PARTITION part; UPDATE part SET w = 'away'; ALTER TABLE a ATTACH PARTITION part DEFAULT",
    ] {
        pipeline.run(&[statement]);
        pipeline.capture(0);
        pipeline.target.deliver(1);
        pipeline.reload("public.a");
        pipeline.assert_mirrored();
    }
}

#[test]
fn a_column_whose_name_another_takes_keeps_its_values() {
    let pipeline =
        without_trigger("CREATE TABLE a (id int PRIMARY KEY, v int); INSERT INTO a VALUES (1, 1), (2, 2)");
    for statements in [
        "ALTER TABLE a RENAME v TO w; ALTER TABLE a ADD v int; INSERT INTO a VALUES (4, 4, 40)",
        "ALTER TABLE a RENAME v TO t; ALTER TABLE a RENAME w TO v; ALTER TABLE a RENAME t TO w",
        "ALTER TABLE a RENAME v TO v_old; ALTER TABLE a RENAME w TO v; UPDATE a SET v = 5 WHERE id = 1",
    ] {
        pipeline.run(&[statements]);
        pipeline.assert_mirrored();
    }
}
