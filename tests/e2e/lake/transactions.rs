//! PostgreSQL's DDL falls inside transactions, between the changes of other tables.

use serde_json::json;

use super::Lake;
use crate::postgres_source::Pipeline;

const TABLES: &str = "CREATE SCHEMA app; CREATE TABLE app.other (id int PRIMARY KEY); \
    CREATE TABLE app.t (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text); ALTER TABLE app.t REPLICA IDENTITY FULL; \
    INSERT INTO app.t VALUES (1, 'a'), (2, 'b'); INSERT INTO app.other VALUES (1)";
const EXCHANGE: &str =
    "ALTER TABLE app.t RENAME TO z; ALTER TABLE app.other RENAME TO t; ALTER TABLE app.z RENAME TO other";

fn start(parameters: &str) -> (Pipeline, Lake) {
    let pipeline = Pipeline::started(TABLES);
    let home = pipeline.home();
    let lake = Lake::local(home, "lake");
    home.write(
        "dirprm/lake.prm",
        format!("REPLICAT lake\nTARGETDB LIBFILE libggjava.so\n{parameters}\nMAP app.*, TARGET app.*;"),
    );
    home.write(
        "dirprm/lake.properties",
        "gg.handlerlist=h\ngg.handler.h.type=iceberg\ngg.handler.h.warehouseLocation=lake",
    );
    home.ok("replicat add lake --trail dirdat/or");
    home.ok("replicat run lake --until-end");
    (pipeline, lake)
}

#[track_caller]
fn deliver(pipeline: &Pipeline, transaction: &str, status: i32) -> testkit::Output {
    pipeline.run(&[transaction]);
    pipeline.capture(0);
    pipeline.home().run("replicat run lake --until-end").expect(status)
}

fn swap_around(statements: &str) -> String {
    format!(
        "UPDATE app.t SET id = 3 - id WHERE v = 'a'; {statements}; UPDATE app.t SET id = 3 - id WHERE v = 'b'"
    )
}

#[test]
fn keys_are_swapped_around_another_tables_ddl() {
    let statements = [
        "CREATE TABLE app.audit (id int PRIMARY KEY)",
        "TRUNCATE app.other",
        "ALTER TABLE app.other ADD n int",
        "ALTER TABLE app.audit RENAME TO trace; DROP TABLE app.other",
    ];
    for parameters in ["", "HANDLECOLLISIONS"] {
        let (pipeline, lake) = start(parameters);
        for (statement, rows) in statements.iter().zip([["1|b", "2|a"], ["1|a", "2|b"]].iter().cycle()) {
            deliver(&pipeline, &swap_around(statement), 0);
            assert_eq!(lake.read("t")[1..], *rows, "{statement}");
        }
        assert!(lake.read("other").is_empty() && lake.read("trace") == ["id"]);
    }
}

#[test]
fn a_staging_table_does_not_part_its_transaction() {
    let (pipeline, lake) = start("");
    let through_stage = "CREATE TABLE app.stage (id int PRIMARY KEY); INSERT INTO app.stage VALUES (1); DELETE FROM app.t; \
        DROP TABLE app.stage; INSERT INTO app.t VALUES (1, 'c'), (2, 'd')";
    assert!(!deliver(&pipeline, through_stage, 0).stderr.contains("in parts"));
    assert_eq!(lake.read("t")[1..], ["1|c", "2|d"]);
    assert!(lake.read("stage").is_empty());
    let sizes =
        "sorted({table.scan(snapshot_id=s.snapshot_id).to_arrow().num_rows for s in table.snapshots()})";
    assert_eq!(lake.pyiceberg("t", sizes), json!([2]));
}

#[test]
fn a_name_is_reused_within_the_transaction_that_frees_it() {
    let (pipeline, lake) = start("");
    let exchange = "ALTER TABLE app.other RENAME TO old; INSERT INTO app.t VALUES (3, 'c'); \
        CREATE TABLE app.other (id int PRIMARY KEY); INSERT INTO app.other VALUES (7); INSERT INTO app.old VALUES (2); \
        UPDATE app.t SET v = 'd' WHERE id = 3";
    deliver(&pipeline, exchange, 0);
    let rows = ["t", "old", "other"].map(|table| lake.read(table)[1..].join(" "));
    assert_eq!(rows, ["1|a 2|b 3|d", "1 2", "7"]);
}

#[test]
fn a_swap_around_the_reuse_of_a_name_stops_until_a_reload() {
    let (pipeline, lake) = start("");
    let transaction = swap_around("DROP TABLE app.other; CREATE TABLE app.other (id int PRIMARY KEY)");
    deliver(&pipeline, &transaction, 1).says(&["reuses the name", "extract reload"]);
    assert_eq!(lake.read("t")[1..], ["1|a", "2|b"]);
    pipeline.reload("app.t");
    deliver(&pipeline, "INSERT INTO app.other VALUES (5)", 0);
    assert_eq!([&lake.read("t")[1..], &lake.read("other")[1..]].concat(), ["1|b", "2|a", "5"]);
}

#[test]
fn a_log_follows_its_table_through_a_drop_and_an_exchange_of_names() {
    let (pipeline, lake) = start("INSERTALLRECORDS");
    let ids = |table| {
        let code = "sorted(table.scan(row_filter=\"cdc_op == 'I'\").to_arrow()['id'].to_pylist())";
        lake.pyiceberg(table, code)
    };
    let anew =
        "DROP TABLE app.other; CREATE TABLE app.other (id int PRIMARY KEY); INSERT INTO app.other VALUES (7)";
    deliver(&pipeline, anew, 0);
    assert_eq!(ids("other"), json!([7]));
    deliver(&pipeline, &format!("{EXCHANGE}; INSERT INTO app.t VALUES (8)"), 0);
    assert_eq!([ids("t"), ids("other")], [json!([7, 8]), json!([1, 2])]);
    assert!(lake.read("z").is_empty());
}

#[test]
fn a_group_that_takes_over_does_not_exchange_names_again() {
    let (pipeline, lake) = start("");
    deliver(&pipeline, EXCHANGE, 0);
    let home = pipeline.home();
    home.write("dirprm/two.prm", home.read("dirprm/lake.prm").replace("lake", "two"));
    home.write(
        "dirprm/two.properties",
        home.read("dirprm/lake.properties") + "\ngg.handler.h.takesOverFrom=lake",
    );
    home.ok("replicat add two --trail dirdat/or");
    home.run("replicat run two --until-end").expect(2).says(&["would do it again", "replicat info LAKE"]);
    let info = home.ok("replicat info lake").stdout;
    let rba = info.split("RBA ").nth(1).unwrap().split_whitespace().next().unwrap();
    let sequence: u32 =
        info.split("File dirdat/or").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    home.ok(&format!("replicat alter two --extseqno {sequence} --extrba {rba}"));
    pipeline.run(&["INSERT INTO app.t VALUES (8)"]);
    pipeline.capture(0);
    home.ok("replicat run two --until-end");
    assert_eq!(["t", "other"].map(|table| lake.read(table)[1..].join(" ")), ["1 8", "1|a 2|b"]);

    home.write("dirprm/three.prm", home.read("dirprm/two.prm").replace("two", "three"));
    home.write(
        "dirprm/three.properties",
        home.read("dirprm/two.properties").replace("From=lake", "From=two"),
    );
    home.ok("replicat add three --trail dirdat/or");
    home.run("replicat run three --until-end").expect(2).says(&["TWO.h has renamed"]);
}

#[test]
fn a_group_is_not_rewound_over_an_exchange_of_names() {
    let (pipeline, lake) = start("HANDLECOLLISIONS");
    deliver(&pipeline, EXCHANGE, 0);
    pipeline.home().ok("replicat alter lake --extseqno 0");
    pipeline
        .home()
        .run("replicat run lake --until-end --no-filter-duplicates")
        .expect(2)
        .says(&["would go back before that"]);
    assert_eq!(["t", "other"].map(|table| lake.read(table)[1..].join(" ")), ["1", "1|a 2|b"]);
}

#[test]
fn a_shared_log_does_not_show_one_sources_truncate_as_its_own() {
    let (pipeline, lake) = start("INSERTALLRECORDS\nMAP app.p*, TARGET app.log;");
    let parts = "CREATE TABLE app.p1 (id int PRIMARY KEY); CREATE TABLE app.p2 (id int PRIMARY KEY)";
    deliver(&pipeline, &format!("{parts}; INSERT INTO app.p1 VALUES (1); INSERT INTO app.p2 VALUES (2)"), 0);
    deliver(&pipeline, "TRUNCATE app.p1", 0).says(&["may have other tables' rows too"]);
    assert_eq!(lake.pyiceberg("log", "table.scan().to_arrow()['cdc_op'].to_pylist()"), json!(["I", "I"]));
}
