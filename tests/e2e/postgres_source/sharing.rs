//! Publications, slots and servers that others use too, and trails that share an extract.

use super::{Pipeline, contents};

const TABLES: &str = "CREATE TABLE a (id int PRIMARY KEY, v text); CREATE TABLE b (id int PRIMARY KEY, w int); \
    INSERT INTO a VALUES (1, 'x'), (2, 'y'); INSERT INTO b VALUES (1, 1), (2, 2)";

fn doctor(pipeline: &Pipeline, status: i32) -> String {
    pipeline.home().run(&format!("extract doctor {} --apply", pipeline.file())).expect(status).stdout
}

#[test]
fn anothers_publication_that_leaves_changes_out_is_refused_and_not_altered() {
    let pipeline = Pipeline::with(&format!(
        "{TABLES}; CREATE TABLE log (x int); CREATE PUBLICATION p FOR ALL TABLES WITH (publish = 'insert'); \
         CREATE PUBLICATION q FOR TABLE a WITH (publish_via_partition_root)"
    ));
    for name in ["p", "q"] {
        pipeline.configure(&format!("PGOUTPUT PUBLICATION {name}"), "TABLE public.a;");
        assert!(doctor(&pipeline, 1).contains("leaves a kind of change out"));
        pipeline.capture(1).says(&["leaves a kind of change out"]);
    }
    pipeline.run(&["UPDATE log SET x = 1"]);
}

#[test]
fn a_publication_that_was_narrowed_for_a_while_stops_the_group_but_a_new_owner_does_not() {
    let pipeline = Pipeline::started(TABLES);
    let alter = format!("ALTER PUBLICATION {}", pipeline.slot());
    pipeline.run(&[&format!("CREATE ROLE {0} SUPERUSER; {alter} OWNER TO {0}", pipeline.name)]);
    pipeline.assert_mirrored();
    pipeline.run(&[&format!("{alter} SET (publish = 'insert')"), "DELETE FROM a WHERE id = 1"]);
    assert!(doctor(&pipeline, 1).contains("has left changes out"));
    pipeline.run(&[&format!("{alter} SET (publish = 'insert, update, delete, truncate')")]);
    pipeline.capture(1).says(&["may have left changes out", "--begin now"]);
    let end = &pipeline.source.sql("SELECT pg_current_wal_lsn()")[0];
    pipeline.home().ok(&format!("extract alter {} --after-scn {end}", pipeline.name));
    pipeline.capture(1).says(&["may have left changes out"]);
}

#[test]
fn a_second_home_with_the_same_group_name_leaves_the_firsts_slot_and_publication() {
    let first = Pipeline::started(TABLES);
    let mut second = Pipeline::with("CREATE TABLE a (id int PRIMARY KEY)");
    second.name.clone_from(&first.name);
    second.configure("SNAPSHOT", "TABLE public.a;");
    second.capture(1).says(&["another reader's"]);
    let same_database = format!("SOURCEDB {}", first.source.url);
    second.configure(&same_database, "TABLE public.a;");
    assert!(doctor(&second, 1).contains("this group has not made it"));
    second.configure(&format!("{same_database}\nPGOUTPUT SLOT other_{}", first.name), "TABLE public.a;");
    second.capture(1).says(&["is that of the extract with the slot"]);
    first.run(&["DELETE FROM b WHERE id = 1"]);
    first.assert_mirrored();
}

#[test]
fn a_table_that_a_slots_publication_has_lacked_is_loaded() {
    let pipeline = Pipeline::with(&format!("{TABLES}; CREATE PUBLICATION dbz FOR TABLE a; TRUNCATE a"));
    let name = &pipeline.name;
    pipeline.run(&[
        &format!("SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')"),
        "INSERT INTO a VALUES (9); INSERT INTO b VALUES (9)",
    ]);
    pipeline.configure(&format!("PGOUTPUT SLOT {name}, PUBLICATION dbz"), "TABLE public.*;");
    pipeline.home().ok(&format!("extract add {name} --begin now"));
    let refusal = pipeline.capture(2).stderr;
    let advice = refusal.split('`').find(|part| part.starts_with("extract alter")).unwrap();
    pipeline.home().ok(&advice.replace("NAME", name));
    pipeline.assert_mirrored();
    assert_eq!(pipeline.outline()[0], "insert public.a");

    pipeline.install_trigger();
    let position = &pipeline.source.sql("SELECT pg_current_wal_lsn()")[0];
    pipeline.run(&["CREATE TABLE n AS SELECT 1 AS id; ALTER TABLE n ADD PRIMARY KEY (id); ALTER PUBLICATION dbz ADD TABLE n", "INSERT INTO n VALUES (2)"]);
    pipeline.home().ok(&format!("extract alter {name} --after-scn {position}"));
    pipeline.assert_mirrored();
}

#[test]
fn a_table_that_a_second_trail_takes_up_must_be_reloaded() {
    let pipeline = Pipeline::with(TABLES);
    let configure = |tables| pipeline.configure("SNAPSHOT\nEXTTRAIL dirdat/two/or\nTABLE public.*;", tables);
    for _ in 0..2 {
        configure("TABLE public.a;");
        pipeline.run(&["UPDATE b SET w = w + 1"]);
        pipeline.capture(0);
        configure("TABLE public.*;");
        pipeline.capture(2).says(&["the trail dirdat/or lacks the rows of public.b", "extract reload"]);
        pipeline.reload("public.b");
        pipeline.assert_mirrored();
    }
}

#[test]
fn beginning_anew_or_taking_a_table_back_brings_the_ddl_of_the_gap() {
    let pipeline = Pipeline::started(&format!("{TABLES}; CREATE TABLE c (id int PRIMARY KEY)"));
    pipeline.assert_mirrored();
    pipeline.run(&[
        &format!("SELECT pg_drop_replication_slot('{}')", pipeline.slot()),
        "DROP TABLE b; ALTER TABLE a RENAME v TO vv",
    ]);
    assert!(doctor(&pipeline, 1).contains("is gone"));
    pipeline.home().ok(&format!("extract alter {} --begin now", pipeline.name));
    pipeline.assert_mirrored();
    assert!(pipeline.outline().contains(&"truncate public.c".to_owned()));

    pipeline.configure("SNAPSHOT", "TABLE public.c;");
    pipeline.capture(0);
    pipeline.run(&["ALTER TABLE a RENAME vv TO vvv"]);
    pipeline.configure("SNAPSHOT", "TABLE public.*;");
    pipeline.assert_mirrored();
}

#[test]
fn beginning_anew_with_no_snapshot_keeps_a_load_that_was_owed() {
    let pipeline = Pipeline::with(TABLES);
    pipeline.assert_mirrored();
    // An unlogged table cannot be loaded, so its reload stays owed.
    let publication = pipeline.slot();
    pipeline.run(&[&format!("ALTER PUBLICATION {publication} DROP TABLE b; ALTER TABLE b SET UNLOGGED")]);
    pipeline.reload("public.b");
    pipeline.home().run(&format!("extract paramfile {} --until-end", pipeline.file()));
    pipeline.run(&["UPDATE b SET w = 7; ALTER TABLE b SET LOGGED"]);
    let before = pipeline.outline().len();
    pipeline.configure("", "TABLE *.*;");
    pipeline.home().ok(&format!("extract alter {} --begin now", pipeline.name));
    pipeline.assert_mirrored();
    assert!(pipeline.outline()[before..].iter().all(|change| change.ends_with("public.b")));
}

#[test]
fn a_new_table_that_the_login_may_not_read_does_not_hold_up_the_others() {
    let pipeline = Pipeline::with(TABLES);
    let role = &pipeline.name;
    pipeline.run(&[&format!("CREATE ROLE {role} LOGIN PASSWORD 'test-secret'")]);
    let (admin, url) = (&pipeline.source.url, pipeline.source.url.replace("redotrail:", &format!("{role}:")));
    pipeline.configure(&format!("SOURCEDB {url}\nSNAPSHOT"), "TABLE public.*;");
    let mend = || {
        let mut doctor = pipeline
            .home()
            .command(&format!("extract doctor {} --apply --admin-alias admin", pipeline.file()));
        assert!(doctor.env("REDOTRAIL_LOGIN_ADMIN", admin).output().unwrap().status.success());
    };
    mend();
    pipeline.capture(0);
    let mut extract = pipeline.follow();
    pipeline.run(&["CREATE TABLE copy AS SELECT * FROM a"]);
    testkit::wait_until("the trouble", || {
        extract.has_ended() || pipeline.info().contains("may not read all its rows")
    });
    pipeline.run(&["DELETE FROM b"]);
    pipeline.await_change(&mut extract, "delete public.b");
    mend();
    pipeline.await_change(&mut extract, "read public.copy");
    extract.terminate().expect(0);
    pipeline.target.deliver(0);
    assert_eq!(contents(&pipeline.target), contents(&pipeline.source));
}

#[test]
fn extract_does_not_become_a_synchronous_standby() {
    let pipeline = Pipeline::on("synchronous", TABLES);
    let name_standbys = |names| {
        pipeline.run(&[
            &format!("ALTER SYSTEM SET synchronous_standby_names = '{names}'"),
            "SELECT pg_reload_conf()",
        ])
    };
    let mut extract = pipeline.follow();
    pipeline.await_change(&mut extract, "read public.b");
    name_standbys("*");
    testkit::wait_until("its retreat", || {
        pipeline.info().contains("synchronous_standby_names")
            && pipeline.source.sql("SELECT 1 FROM pg_stat_replication").is_empty()
    });
    assert!(
        pipeline
            .home()
            .run(&format!("extract doctor {}", pipeline.file()))
            .expect(1)
            .stdout
            .contains("name the standbys")
    );
    name_standbys("");
    pipeline.run(&["DELETE FROM b"]);
    pipeline.await_change(&mut extract, "delete public.b");
    drop((extract, pipeline));
    testkit::services("stop postgres synchronous");
}

#[test]
fn ddl_after_a_new_position_is_followed_and_stops_the_targets_of_a_slot_that_is_taken_over() {
    let pipeline = Pipeline::started(TABLES);
    let (name, slot) = (&pipeline.name, pipeline.slot());
    for ddl in [
        "ALTER TABLE a ADD c int DEFAULT 7; ALTER TABLE a RENAME v TO vv",
        "ALTER TABLE a RENAME TO t; ALTER TABLE b RENAME TO a; ALTER TABLE t RENAME TO b",
        "DROP TABLE b; CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (9)",
    ] {
        pipeline.assert_mirrored();
        let position = &pipeline.source.sql("SELECT pg_current_wal_lsn()")[0];
        pipeline.run(&[ddl]);
        pipeline.home().ok(&format!("extract alter {name} --scn {position}"));
    }
    pipeline.assert_mirrored();

    pipeline.run(&["ALTER TABLE a ALTER w TYPE int USING w * 100"]);
    pipeline.home().write("dirprm/heir.prm", format!("EXTRACT heir\nSOURCEDB {}\nPGOUTPUT SLOT {slot}, PUBLICATION {slot}\nEXTTRAIL dirdat/he\nTABLE public.*;", pipeline.source.url));
    pipeline.home().ok("extract paramfile dirprm/heir.prm --until-end");
    pipeline.home().write("dirprm/rheir.properties", "gg.handlerlist=h\ngg.handler.h.type=mirror");
    pipeline
        .home()
        .write("dirprm/rheir.prm", "REPLICAT rheir\nTARGETDB LIBFILE libggjava.so\nMAP *.*, TARGET *.*;");
    pipeline.home().ok("replicat add rheir --trail dirdat/he");
    pipeline
        .home()
        .run("replicat run rheir --until-end")
        .expect(1)
        .says(&["altered before the slot was taken over"]);
}
