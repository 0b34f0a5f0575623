//! What is kept on the server, and the stops where that cannot give every change.

use testkit::{services, wait_until};

use super::Pipeline;
use crate::databases::Site;

const ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)";
const ANEW: &str = "--begin now";

impl Pipeline {
    /// Follows the advice that ends each of these stops.
    #[track_caller]
    pub(super) fn assert_it_begins_anew(&self) {
        self.home().ok(&format!("extract alter {} {ANEW}", self.name));
        self.assert_mirrored();
    }

    fn of_slot(&self, column: &str) -> String {
        self.source
            .sql(&format!("SELECT {column} FROM pg_replication_slots WHERE slot_name = '{}'", self.slot()))
            .concat()
    }
}

#[test]
fn a_slot_that_is_gone_or_ahead_of_the_trail_stops_the_group() {
    let pipeline = Pipeline::started(ITEMS);
    let (slot, drop) = (pipeline.slot(), format!("SELECT pg_drop_replication_slot('{}')", pipeline.slot()));
    let advance = format!("SELECT pg_replication_slot_advance('{slot}', pg_current_wal_lsn())");
    let make = format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')");
    for (statements, cause) in
        [(&[&*drop][..], "is gone"), (&[&advance], "past the trail's"), (&[&drop, &make], "past the trail's")]
    {
        pipeline.run(&["UPDATE items SET id = id + 1"]);
        pipeline.run(statements);
        let before = pipeline.changes();
        (0..2).for_each(|_| _ = pipeline.capture(1).says(&[&slot, cause, ANEW]));
        assert_eq!(pipeline.changes(), before);
        pipeline.assert_it_begins_anew();
    }
}

#[test]
fn a_slot_that_the_server_has_given_up_stops_the_group() {
    let pipeline = Pipeline::on("small_log", ITEMS);
    pipeline.run(&["ALTER SYSTEM SET max_slot_wal_keep_size = '20MB'", "SELECT pg_reload_conf()"]);
    pipeline.capture(0);
    assert!(pipeline.info().contains("of WAL, and is given up after"), "{}", pipeline.info());
    wait_until("the slot to be lost", || {
        pipeline.run(&["UPDATE items SET id = id + 1", "SELECT pg_switch_wal()", "CHECKPOINT"]);
        pipeline.of_slot("wal_status") == "lost"
    });
    pipeline.capture(1).says(&["has been given up by the server", ANEW]);
    pipeline.assert_it_begins_anew();
    services("stop postgres small_log");
}

fn a_publication_must_stay_as_it_is(instance: &str) {
    let pipeline = Pipeline::on(instance, ITEMS);
    let name = pipeline.slot();
    pipeline.capture(0);
    let (drop, make) =
        (format!("DROP PUBLICATION {name}"), format!("CREATE PUBLICATION {name} FOR TABLE items"));
    let narrow = format!("ALTER PUBLICATION {name} SET (publish = 'insert')");
    let change = "UPDATE items SET id = id + 1";
    for (statements, cause) in [
        (&[&*narrow, change][..], "leaves changes out"),
        (&[&drop, change], "is gone"),
        (&[&drop, change, &make], "made again"),
    ] {
        pipeline.run(statements);
        pipeline.capture(1).says(&[&format!("publication {name}"), cause, ANEW]);
        pipeline.assert_it_begins_anew();
    }
    pipeline.run(&[
        &format!("ALTER PUBLICATION {name} DROP TABLE items"),
        change,
        &format!("ALTER PUBLICATION {name} ADD TABLE items"),
        change,
    ]);
    pipeline.capture(1).says(&["public.items has been taken out of the publication", "extract reload"]);
    pipeline.reload("public.items");
    pipeline.assert_mirrored();

    // Under another name for a while, it is the same publication at each look.
    pipeline.run(&[
        &format!("ALTER PUBLICATION {name} RENAME TO away"),
        change,
        &format!("ALTER PUBLICATION away RENAME TO {name}"),
    ]);
    pipeline.capture(1).says(&[&name, ANEW]);
}

#[test]
fn a_publication_that_is_gone_or_has_left_changes_out_stops_the_group() {
    a_publication_must_stay_as_it_is("source");
}

#[test]
fn a_missing_publication_stops_the_group_also_where_the_server_only_warns() {
    if testkit::has_conda() {
        a_publication_must_stay_as_it_is("v18");
    }
}

#[test]
fn another_cluster_or_database_stops_the_group() {
    let pipeline = Pipeline::started(ITEMS);
    for (instance, cause) in
        [("shared", "is another cluster"), ("source", "is not one of pgoutput for this database")]
    {
        let other = Site::postgres(instance);
        other.sql(ITEMS);
        pipeline.configure(&format!("SOURCEDB {}", other.url), "TABLE *.*;");
        pipeline.capture(1).says(&[cause]);
        pipeline
            .home()
            .run(&format!("extract delete {}", pipeline.name))
            .expect(2)
            .says(&["is not the database that the group has read"]);
        assert!(other.sql("SELECT 1 FROM pg_publication").is_empty());
    }
}

#[test]
fn the_slot_moves_while_its_tables_are_quiet_and_never_past_the_trail() {
    let pipeline = Pipeline::with(&format!("{ITEMS}; CREATE SCHEMA other; CREATE TABLE other.noise (a int)"));
    pipeline.configure("HEARTBEAT 1s", "TABLE public.*;");
    let mut extract = pipeline.follow();
    wait_until("the slot", || !pipeline.of_slot("confirmed_flush_lsn").is_empty());
    let end = pipeline
        .source
        .sql("INSERT INTO other.noise SELECT generate_series(1, 1000); SELECT pg_current_wal_insert_lsn()")
        .concat();
    wait_until("the slot to pass the other table's changes", || {
        pipeline.of_slot(&format!("confirmed_flush_lsn >= '{end}'")) == "t"
    });
    assert!(pipeline.info().contains(&format!("{} holds back", pipeline.slot())));
    pipeline.run(&["INSERT INTO items VALUES (2)"]);
    pipeline.await_change(&mut extract, "insert public.items");
    extract.kill();
    // A start stops if the slot is past the trail.
    pipeline.capture(0);
    assert_eq!(pipeline.outline(), ["insert public.items"]);
}

#[test]
fn until_end_has_the_commits_that_were_not_flushed_yet() {
    let pipeline = Pipeline::started(ITEMS);
    for id in 2..5 {
        pipeline.run(&[&format!("SET synchronous_commit = off; INSERT INTO items VALUES ({id})")]);
        pipeline.assert_mirrored();
    }
}

#[test]
fn delete_drops_the_groups_own_slot_and_publication_and_no_others() {
    let pipeline = Pipeline::started(ITEMS);
    let (name, slot) = (&pipeline.name, pipeline.slot());
    let twin = testkit::Sandbox::default();
    twin.write(&pipeline.file(), pipeline.home().read(&pipeline.file()));
    twin.run(&format!("extract paramfile {} --until-end", pipeline.file()))
        .expect(2)
        .says(&["exists, and this trail has not made it"]);
    assert!(!twin.ok(&format!("extract delete {name}")).stdout.contains("slot"));

    pipeline.run(&["INSERT INTO items VALUES (2)"]);
    assert!(pipeline.home().ok(&format!("extract delete {name} --keep-slot")).stdout.contains("stays"));
    pipeline.assert_mirrored();
    let reply = pipeline.home().ok(&format!("trail shell -c 'delete extract {name}'")).stdout;
    assert!(
        reply.contains(&format!("Dropped the replication slot {slot}. Dropped the publication {slot}.")),
        "{reply}"
    );
    assert_eq!(
        (pipeline.of_slot("1"), pipeline.source.sql("SELECT pubname FROM pg_publication")),
        (String::new(), Vec::new())
    );
    pipeline.capture(1).says(&["is gone"]);
}

#[test]
fn a_slot_of_another_reader_is_taken_over_where_it_stands() {
    let pipeline = Pipeline::with(ITEMS);
    let slot = format!("old_{}", pipeline.name);
    pipeline.run(&[
        "CREATE PUBLICATION theirs FOR ALL TABLES",
        &format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"),
    ]);
    pipeline.run(&[
        "INSERT INTO items VALUES (2)",
        "ALTER TABLE items ADD n int",
        "INSERT INTO items VALUES (3, 3)",
    ]);
    pipeline.configure(&format!("PGOUTPUT SLOT {slot}"), "TABLE public.*;");
    pipeline.capture(2).says(&["PGOUTPUT PUBLICATION"]);
    pipeline.configure(&format!("PGOUTPUT SLOT {slot}, PUBLICATION theirs"), "TABLE public.*;");
    pipeline.capture(0);
    assert_eq!(pipeline.outline(), ["insert public.items", "ddl public.items", "insert public.items"]);
    assert!(
        pipeline
            .home()
            .ok(&format!("extract delete {}", pipeline.name))
            .stdout
            .contains("theirs was not made for it, and stays")
    );
}

#[test]
fn a_trail_reaches_back_to_the_lsn_that_it_began_at() {
    let pipeline = Pipeline::started(ITEMS);
    let (home, slot) = (pipeline.home(), pipeline.slot());
    let begin: u64 = pipeline.source.sql("SELECT pg_current_wal_lsn() - '0/0'").concat().parse().unwrap();
    pipeline.run(&["INSERT INTO items VALUES (2)"]);
    let source = format!("SOURCEDB {}\nPGOUTPUT SLOT {slot}, PUBLICATION {slot}", pipeline.source.url);
    home.write("dirprm/heir.prm", format!("EXTRACT heir\n{source}\nEXTTRAIL dirdat/he\nTABLE public.*;"));
    home.ok(&format!("extract add heir --scn {begin}"));
    home.ok("extract run heir --until-end");
    assert_eq!((home.captured_from("dirdat/he"), home.dump("dirdat/he").len()), (Some(begin), 1));
}

#[test]
fn a_group_is_moved_forward_by_an_lsn_and_never_before_its_slot() {
    let pipeline = Pipeline::started(ITEMS);
    let (alter, old) = (
        |place: &str| pipeline.home().ok(&format!("extract alter {} {place}", pipeline.name)),
        pipeline.of_slot("confirmed_flush_lsn"),
    );
    pipeline.run(&["INSERT INTO items VALUES (2)"]);
    let between = pipeline.source.sql("SELECT pg_current_wal_lsn()").concat();
    pipeline.run(&["INSERT INTO items VALUES (3)"]);
    alter(&format!("--scn {between}"));
    pipeline.capture(0);
    assert_eq!(
        pipeline.changes().iter().map(|change| change["after"]["id"].clone()).collect::<Vec<_>>(),
        ["1", "3"]
    );
    alter(&format!("--scn {old}"));
    pipeline.capture(1).says(&["has only the log from"]);
    alter("--begin 2024-05-01");
    pipeline.capture(2).says(&["cannot be searched by time"]);
    alter("--undo");
}
