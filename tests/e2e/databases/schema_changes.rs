//! DDL that takes a table's rows away, or changes them with no redo.

use testkit::{ddl, insert, read, table, truncate, update};
use trail::model::SchemaChange;

use super::{MIRROR, Site};
use crate::broker::{Broker, unique};
use crate::mining::rows::{NOTES, Rows};

on_both!(
    a_dropped_table_is_set_aside_and_must_be_there_to_come_back,
    rows_that_change_without_redo_stop_the_group_until_they_are_kept,
    a_reload_further_on_lets_the_group_pass,
    stale_rows_do_not_stand_in_the_way_of_a_new_key,
    only_its_own_reload_lets_a_table_pass_whatever_its_name,
    an_announced_reload_ends_with_its_table,
    stale_rows_that_fit_a_new_key_stay_until_the_reload,
    a_reload_that_misses_the_target_lets_nothing_pass,
    a_reload_counts_though_the_table_has_left_its_map_for_a_while,
    a_reload_gets_a_history_past_a_missing_row,
    keycols_stay_the_key_when_they_can_no_longer_be_null,
    a_subscribed_change_table_stays_and_marks_its_successor,
    nothing_touches_the_other_rows_of_a_shared_target,
    a_column_that_was_added_ahead_gets_its_default,
    a_history_keeps_a_dropped_and_a_narrowed_column,
    a_column_takes_no_values_from_an_earlier_one_of_its_name,
    a_column_of_the_users_does_not_pass_for_the_sources,
    no_foreign_key_follows_a_parent_that_is_set_aside,
    a_mapped_column_outlives_its_namesake,
    what_the_user_has_built_on_a_table_is_not_left_on_its_old_rows,
    a_truncate_cascades_to_no_other_table,
    a_renaming_that_comes_again_stops,
);

const UNLOGGED: [&str; 6] = [
    "alter table t drop partition p1",
    "alter table t truncate partition p1",
    "alter table t exchange partition p1 with table staging",
    "alter table t move including rows where id > 5",
    "truncate table t cascade",
    "alter table t add seen date default sysdate",
];

/// Row 1, the statement, and row 2.
fn around(statement: &str) -> Rows {
    Rows::default().insert(1, "a").commit().ddl(statement).insert(2, "b").commit().clone()
}

fn mine_around(site: &Site, statement: &str) {
    let mut rows = around(statement);
    if statement.contains("add seen") {
        let sql = r#"insert into "APP"."T"("ID","NOTE","SEEN") values ('2','b',NULL);"#;
        rows.rows.iter_mut().rfind(|row| row["OPERATION_CODE"] == 1).unwrap()["SQL_REDO"] = sql.into();
    }
    site.mine(&format!("{NOTES}\n{}", NOTES.replace("APP.T", "APP.STAGING")), &rows);
}

fn a_dropped_table_is_set_aside_and_must_be_there_to_come_back(site: &Site) {
    let mut rows = Rows::default();
    site.configure("", MIRROR);
    site.mine(NOTES, rows.insert(1, "a").commit().ddl("drop table t").ddl(NOTES).insert(2, "b").commit());
    site.deliver(0);
    assert_eq!([site.sql("SELECT * FROM t_dropped_1004"), site.sql("SELECT * FROM t")], [["1|a"], ["2|b"]]);

    site.sql("ALTER TABLE t_dropped_1004 RENAME TO archive");
    site.mine(NOTES, rows.ddl("flashback table t to before drop rename to u"));
    site.deliver(1).says(&["_dropped_1004", "is not there"]);
    site.sql("ALTER TABLE archive RENAME TO t_dropped_1004");
    site.deliver(0);
    assert_eq!([site.sql("SELECT * FROM u"), site.sql("SELECT * FROM t")], [["1|a"], ["2|b"]]);
}

fn rows_that_change_without_redo_stop_the_group_until_they_are_kept(site: &Site) {
    let change_tables = &["type=changetable", "truncateHandling=row"][..];
    for (properties, table) in [(MIRROR, "t"), (change_tables, "t_ct")] {
        for statement in UNLOGGED {
            let (site, second) = (site.another(), format!("SELECT note FROM {table} WHERE id = 2"));
            mine_around(&site, statement);
            site.configure("", properties);
            site.deliver(1).says(&["APP.T", statement, "extract reload NAME APP.T", "UNLOGGEDROWS KEEP"]);
            assert_eq!(site.sql(&second), [""; 0]);
            site.configure("UNLOGGEDROWS KEEP", properties);
            site.deliver(0);
            assert_eq!(site.sql(&second), ["b"]);
            assert!(site.home.read("dirrpt/REP.dsc").contains("the target keeps its rows"));
        }
    }
}

#[test]
fn they_stop_files_and_topics_too() {
    for statement in UNLOGGED {
        for is_topic in [false, true] {
            let (site, topic) = (Site::sqlite(), unique("unlogged"));
            mine_around(&site, statement);
            let keys = match is_topic {
                true => format!(
                    "type=kafka kafkaProducerConfigFile=p.properties topicName={topic} progressTopic={topic}-at"
                ),
                false => "type=filewriter pathMappingTemplate=out".to_owned(),
            };
            let keys: String = keys.split(' ').map(|key| format!("gg.handler.h.{key}\n")).collect();
            let deliver = |parameters: &str, status: i32| {
                site.configure(parameters, &[]);
                site.home.write("dirprm/rep.properties", format!("gg.handlerlist=h\n{keys}"));
                site.deliver(status)
            };
            site.home
                .write("dirprm/p.properties", format!("bootstrap.servers={}", Broker::shared().address()));
            deliver("", 1).says(&[statement, "UNLOGGEDROWS KEEP"]);
            deliver("UNLOGGEDROWS KEEP", 0);
        }
    }
}

fn a_reload_further_on_lets_the_group_pass(site: &Site) {
    let notes = table("APP.T(ID NUMBER(10) KEY, NOTE VARCHAR2(4000))");
    // Row 7 has come with the partition, so the target lacks it.
    site.mine(
        NOTES,
        around("alter table t exchange partition p1 with table other.staging").delete(7).commit(),
    );
    site.configure("MAP APP.*, TARGET APP.*;", MIRROR);
    site.deliver(1);
    let mut trail = site.trail();
    trail.last = 10;
    trail.snapshot(&[truncate(&notes)]);
    trail.snapshot(&[read(&notes, "2|b"), read(&notes, "8|swapped in")]);
    site.deliver(0).says(&["the table is loaded again further on"]);
    assert_eq!(site.sql("SELECT * FROM t ORDER BY id"), ["2|b", "8|swapped in"]);
    site.home.ok("replicat compare rep");
}

fn stale_rows_do_not_stand_in_the_way_of_a_new_key(site: &Site) {
    let keyless = "CREATE TABLE APP.T (ID NUMBER(10), NOTE VARCHAR2(4000));";
    let add_key = "alter table t add primary key (id)";
    let keyed = "APP.T(ID NUMBER(10) KEY, NOTE VARCHAR2(4000))";
    for (statements, loaded, row) in [
        (&["alter table t drop partition p1", add_key][..], keyed, "1|a"),
        // Nothing tells why the source has fewer rows.
        (&[add_key], keyed, "1|a"),
        (
            &[
                "alter table t drop partition p1",
                "alter table t add (n number(10) default 5 not null, primary key (id, n))",
            ],
            "APP.T(ID NUMBER(10) KEY, NOTE VARCHAR2(4000), N NUMBER(10) KEY)",
            "1|a|5",
        ),
        (
            &["alter table t add n number(10) generated always as identity primary key"],
            "APP.T(ID NUMBER(10), NOTE VARCHAR2(4000), N NUMBER(10) KEY)",
            "1|a|5",
        ),
    ] {
        let (site, loaded, mut rows) = (site.another(), table(loaded), Rows::default());
        rows.insert(1, "a").commit().insert(1, "b").commit();
        statements.iter().for_each(|statement| _ = rows.ddl(statement));
        site.configure("MAP APP.*, TARGET APP.*;", MIRROR);
        site.mine(keyless, &rows);
        site.deliver(1).says(&[statements[0], "extract reload NAME APP.T"]);
        assert_eq!(site.sql("SELECT id, note FROM t ORDER BY note"), ["1|a", "1|b"]);
        let mut trail = site.trail();
        trail.last = 10;
        trail.snapshot(&[truncate(&loaded), read(&loaded, row)]);
        site.deliver(0);
        assert_eq!(site.sql("SELECT * FROM t"), [row]);
    }
}

fn only_its_own_reload_lets_a_table_pass_whatever_its_name(site: &Site) {
    let [old, new] =
        ["APP.OLD", "APP.T"].map(|name| table(&format!("{name}(ID NUMBER(10) KEY, NOTE VARCHAR2(4000))")));
    for leaving in [
        &["alter table t rename to old"][..],
        &["drop table t", "flashback table t to before drop rename to old"],
    ] {
        let (site, mut rows) = (site.another(), around("alter table t drop partition p1"));
        leaving.iter().chain(&[NOTES]).for_each(|statement| _ = rows.ddl(statement));
        site.configure("MAP APP.*, TARGET APP.*;", MIRROR);
        site.mine(NOTES, &rows);
        let mut trail = site.trail();
        trail.last = 20;
        trail.snapshot(&[truncate(&new), read(&new, "7|new")]);
        site.deliver(1).says(&["drop partition p1", "extract reload NAME APP.OLD"]);
        trail.snapshot(&[truncate(&old), read(&old, "2|b")]);
        site.deliver(0);
        assert_eq!([site.sql("SELECT * FROM old"), site.sql("SELECT * FROM t")], [["2|b"], ["7|new"]]);
    }
}

fn an_announced_reload_ends_with_its_table(site: &Site) {
    let (notes, mut trail) = (table("APP.T(ID NUMBER(10) KEY, NOTE VARCHAR2(4000))"), site.trail());
    let mut announcing = ddl(&notes, "alter table t drop partition p1");
    announcing.marker = Some(SchemaChange::ReloadFollows);
    trail.commit(&[insert(&notes, "1|a")]);
    trail.commit(&[announcing]);
    trail.commit(&[ddl(&notes, "drop table t")]);
    trail.commit(&[ddl(&notes, NOTES)]);
    trail.commit(&[ddl(&notes, "alter table t exchange partition p2 with table staging")]);
    site.configure("", MIRROR);
    site.deliver(1).says(&["exchange partition p2", "extract reload"]);
}

fn stale_rows_that_fit_a_new_key_stay_until_the_reload(site: &Site) {
    let (keyless, keyed) = (table("APP.T(ID NUMBER(10))"), table("APP.T(ID NUMBER(10) KEY)"));
    let (mut announcing, mut trail) = (ddl(&keyed, "alter table t add primary key (id)"), site.trail());
    announcing.marker = Some(SchemaChange::ReloadFollows);
    trail.commit(&[insert(&keyless, "1")]);
    trail.commit(&[announcing]);
    site.configure("", MIRROR);
    site.deliver(0);
    assert_eq!(site.sql("SELECT * FROM t"), ["1"]);
}

fn a_reload_that_misses_the_target_lets_nothing_pass(site: &Site) {
    for (map, statements, reloaded) in [
        ("MAP APP.T, TARGET APP.T;", &["alter table t rename to u"][..], "U"),
        ("MAP APP.*, TARGET APP.*;", &["drop table t", NOTES], "T"),
        (
            "DDL INCLUDE ALL EXCLUDE INSTR 'rename to'\nMAP APP.*, TARGET APP.*;",
            &["alter table t rename to u"],
            "U",
        ),
        ("IGNOREINSERTS\nMAP APP.*, TARGET APP.*;", &[], "T"),
    ] {
        let (site, mut rows) = (site.another(), Rows::default());
        rows.ddl("alter table t exchange partition p1 with table staging");
        statements.iter().for_each(|statement| _ = rows.ddl(statement));
        site.configure(map, MIRROR);
        site.mine(NOTES, &rows);
        let mut trail = site.trail();
        trail.last = 20;
        trail.snapshot(&[truncate(&table(&format!(
            "APP.{reloaded}(ID NUMBER(10) KEY, NOTE VARCHAR2(4000))"
        )))]);
        site.deliver(1).says(&["exchange partition p1", "No reload can mend that", "UNLOGGEDROWS KEEP"]);
        site.configure(&format!("UNLOGGEDROWS KEEP\n{map}"), MIRROR);
        site.deliver(0);
    }
}

fn a_reload_counts_though_the_table_has_left_its_map_for_a_while(site: &Site) {
    let (notes, mut rows) = (table("APP.T(ID NUMBER(10) KEY, NOTE VARCHAR2(4000))"), Rows::default());
    rows.insert(1, "a").commit().ddl("alter table t drop partition p1").ddl("alter table t rename to u");
    rows.ddl("alter table u rename to t");
    site.configure("MAP APP.T, TARGET APP.T;", MIRROR);
    site.mine(NOTES, &rows);
    let mut trail = site.trail();
    trail.last = 20;
    trail.snapshot(&[truncate(&notes), read(&notes, "2|b")]);
    site.deliver(0);
    assert_eq!(site.sql("SELECT * FROM t"), ["2|b"]);
}

fn a_reload_gets_a_history_past_a_missing_row(site: &Site) {
    let (notes, mut trail) = (table("APP.T(ID NUMBER(10) KEY, NOTE VARCHAR2(4000))"), site.trail());
    trail.commit(&[update(&notes, "1|a", "1|b")]);
    site.configure("UPDATEDELETES\nMAP APP.*, TARGET APP.*;", MIRROR);
    site.deliver(1).says(&["is missing"]);
    trail.snapshot(&[truncate(&notes), read(&notes, "1|b")]);
    site.deliver(0);
    assert_eq!(site.sql("SELECT * FROM t"), ["1|b"]);
}

fn keycols_stay_the_key_when_they_can_no_longer_be_null(site: &Site) {
    let mut rows = Rows::default();
    rows.insert(1, "a").commit().ddl("alter table t add primary key (id, note)").insert(2, "b").commit();
    site.configure("MAP APP.*, TARGET APP.*, KEYCOLS (ID);", MIRROR);
    site.mine("CREATE TABLE APP.T (ID NUMBER(10), NOTE VARCHAR2(4000));", &rows);
    site.deliver(0);
    assert_eq!(site.sql("SELECT * FROM t ORDER BY id"), ["1|a", "2|b"]);
}

fn a_subscribed_change_table_stays_and_marks_its_successor(site: &Site) {
    let mut rows = Rows::default();
    site.configure("", &["type=changetable", "truncateHandling=row"]);
    site.mine(NOTES, rows.insert(1, "a").commit());
    site.deliver(0);
    let request = |words: &str| site.home.ok(&format!("replicat subscription {words}"));
    _ = ["create rep job", "subscribe rep job APP.T", "activate rep job"].map(request);
    site.mine(NOTES, rows.ddl("drop table t").ddl(NOTES).insert(2, "b").commit());
    site.deliver(0);
    request("extend-window rep job");
    assert_eq!(site.sql("SELECT operation$, id FROM job_t ORDER BY rsid$"), ["I |1", "T |NULL", "I |2"]);

    site.mine(NOTES, rows.ddl("rename t to u"));
    site.deliver(1).says(&["its subscribers would keep the rows"]);
}

fn nothing_touches_the_other_rows_of_a_shared_target(site: &Site) {
    let maps = ["MAP APP.*, TARGET APP.*;\nMAP US.*, TARGET APP.*;", "MAP *.T, TARGET APP.T;"];
    let statements = [
        "truncate table t",
        "drop table t",
        "alter table t drop column note",
        "alter table t add region char(2) default 'EU'",
    ];
    for (map, statement) in maps.into_iter().cycle().zip(statements) {
        let (site, mut rows) = (site.another(), Rows::default());
        rows.insert(1, "a").insert(2, "b").in_table("US", "T").commit();
        let tables = format!("{NOTES}\n{}", NOTES.replace("APP", "US"));
        site.mine(&tables, rows.ddl("alter table t modify note varchar2(1)").ddl(statement));
        site.configure(map, MIRROR);
        site.deliver(1).says(&["APP.T may have other tables' rows too", statement, "UNSHAREDTARGETS"]);
        site.configure(&format!("UNLOGGEDROWS KEEP\n{map}"), MIRROR);
        site.deliver(0);
        assert_eq!(site.sql("SELECT id, note FROM t ORDER BY id"), ["1|a", "2|b"]);
        assert!(site.sql("SELECT * FROM t").iter().all(|row| !row.contains("EU")));
        site.home.run("replicat compare rep").expect(1).says(&["does not show all"]);
    }
    site.mine(NOTES, &around("truncate table t"));
    site.configure(&format!("UNSHAREDTARGETS\n{}", maps[1]), MIRROR);
    site.deliver(0);
    assert_eq!(site.sql("SELECT * FROM t"), ["2|b"]);
}

/// Delivers row 1.
fn begin(site: &Site, parameters: &str) -> Rows {
    let rows = Rows::default().insert(1, "a").commit().clone();
    site.configure(parameters, MIRROR);
    site.mine(NOTES, &rows);
    site.deliver(0);
    rows
}

fn a_column_that_was_added_ahead_gets_its_default(site: &Site) {
    let mut rows = begin(site, "");
    site.sql("ALTER TABLE t ADD COLUMN state text; ALTER TABLE t ADD COLUMN seen timestamp");
    rows.ddl("alter table t add state varchar2(3) default 'NEW'");
    site.mine(NOTES, rows.ddl("alter table t add seen date default sysdate"));
    site.deliver(1).says(&["SEEN has a default that only the source can compute"]);
    assert_eq!(site.sql("SELECT * FROM t"), ["1|a|NEW|NULL"]);
}

fn a_history_keeps_a_dropped_and_a_narrowed_column(site: &Site) {
    let mut rows = Rows::default();
    rows.row(1, "", r#"insert into "APP"."T"("ID","NOTE","N") values ('1','a','1.25');"#).commit();
    rows.ddl("alter table t drop column note").ddl("alter table t modify n number(5,1)");
    site.mine("CREATE TABLE APP.T (ID NUMBER(9), NOTE VARCHAR2(9), N NUMBER(5,2));", &rows);
    site.configure("INSERTALLRECORDS", MIRROR);
    site.deliver(0);
    assert_eq!(site.sql("SELECT * FROM t"), ["1|a|1.25"]);
}

fn a_column_takes_no_values_from_an_earlier_one_of_its_name(site: &Site) {
    let mut rows = begin(site, "UPDATEDELETES");
    rows.ddl("alter table t add other varchar2(9) default 'new'").ddl("alter table t drop column note");
    site.mine(NOTES, rows.ddl("alter table t rename column other to note"));
    site.deliver(0);
    assert_eq!(site.sql("SELECT note FROM t"), ["new"]);
    site.home.ok("replicat compare rep");
    site.mine(
        NOTES,
        rows.ddl("alter table t drop column note").ddl("alter table t add note varchar2(9) default 'last'"),
    );
    site.deliver(0);
    assert_eq!(site.sql("SELECT * FROM t"), ["1|a|new|last"]);
    site.home.ok("replicat compare rep");
}

fn a_column_of_the_users_does_not_pass_for_the_sources(site: &Site) {
    let mut rows = begin(site, "");
    site.sql("ALTER TABLE t ADD COLUMN state text; ALTER TABLE t ADD COLUMN remark text; UPDATE t SET state = 'mine', remark = 'mine'");
    site.mine(
        NOTES,
        rows.ddl("alter table t add state varchar2(9)").ddl("alter table t rename column note to remark"),
    );
    site.deliver(1).says(&["NOTE is renamed to REMARK", "values in both"]);
    site.sql("UPDATE t SET remark = NULL");
    site.deliver(0);
    assert_eq!(site.sql("SELECT remark, state FROM t"), ["a|NULL"]);
    assert_eq!(site.sql("SELECT * FROM t"), ["1|a|mine|NULL|NULL"]);
}

fn no_foreign_key_follows_a_parent_that_is_set_aside(site: &Site) {
    let mut rows = begin(site, "");
    site.sql("CREATE TABLE lines (id integer REFERENCES t ON DELETE CASCADE)");
    site.mine(NOTES, rows.ddl("drop table t purge"));
    if site.is_postgres() {
        site.deliver(0);
    } else {
        site.deliver(1).says(&["a foreign key of \"lines\" would go with it"]);
        site.sql("DROP TABLE lines; CREATE TABLE lines (id integer)");
        site.deliver(0);
    }
    site.sql("INSERT INTO lines VALUES (7)");
    assert_eq!(site.sql("SELECT * FROM lines"), ["7"]);
}

fn a_mapped_column_outlives_its_namesake(site: &Site) {
    let mut rows = begin(site, "MAP APP.T, TARGET APP.T, COLMAP (ID = ID, NOTE = ID);");
    site.mine(
        NOTES,
        rows.ddl("alter table t rename column note to remark")
            .ddl("alter table t rename column remark to note"),
    );
    site.mine(NOTES, rows.ddl("alter table t drop column note"));
    site.deliver(0);
    assert_eq!(site.sql("SELECT id, note FROM t"), ["1|1"]);
    site.home.ok("replicat compare rep");
}

fn what_the_user_has_built_on_a_table_is_not_left_on_its_old_rows(site: &Site) {
    let own = site.pick("", "CREATE SCHEMA app; SET search_path = app;");
    site.sql(&format!(
        "{own} CREATE TABLE parents (id integer PRIMARY KEY); INSERT INTO parents VALUES (1); \
         CREATE TABLE t (id integer PRIMARY KEY REFERENCES parents, note text); CREATE INDEX by_note ON t (note); \
         CREATE VIEW report AS SELECT id FROM t"
    ));
    let mut rows = begin(site, "");
    rows.ddl("alter table t drop column note").ddl("drop table t purge").ddl(NOTES);
    site.mine(NOTES, rows.insert(2, "b").commit());
    if site.is_postgres() {
        site.deliver(1).says(&["the view app.report would go with it", "make them anew"]);
        site.sql("DROP VIEW report");
    }
    site.deliver(0);
    site.sql("DELETE FROM parents");
    assert_eq!(site.sql(&format!("SELECT id FROM {}", site.pick("report", "t"))), ["2"]);
    assert_eq!(site.sql("SELECT * FROM t_dropped_1006"), ["1"]);
}

fn a_truncate_cascades_to_no_other_table(site: &Site) {
    let mut rows = begin(site, "");
    site.sql("CREATE TABLE lines (id integer REFERENCES t ON DELETE CASCADE); INSERT INTO lines VALUES (1)");
    site.mine(NOTES, rows.ddl("truncate table t").insert(1, "again").commit());
    site.deliver(1).says(&["is truncated", "lines\" refers to it", "Drop that foreign key"]);
    assert_eq!(site.sql("SELECT * FROM lines"), ["1"]);
}

fn a_renaming_that_comes_again_stops(site: &Site) {
    let mut rows = begin(site, "HANDLECOLLISIONS");
    site.mine(NOTES, rows.insert(2, "b").commit().ddl("rename t to u"));
    site.deliver(0);
    site.home.ok("replicat alter rep --at-scn 1003");
    site.home
        .run("replicat run rep --until-end --no-filter-duplicates")
        .expect(1)
        .says(&["moved back over this renaming"]);
    assert_eq!(site.sql("SELECT id FROM u ORDER BY id"), ["1", "2"]);
}
