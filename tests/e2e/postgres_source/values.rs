//! Types, large values and row images.

use serde_json::json;

use super::{Pipeline, contents};
use crate::databases::Site;

/// The statements that make its table, and those that fill it.
pub fn script(name: &str) -> (String, String) {
    let text =
        std::fs::read_to_string(testkit::repository().join(format!("tests/data/postgres/{name}-types.sql")))
            .unwrap();
    text.split_once("-- The rows\n").map(|(tables, rows)| (tables.to_owned(), rows.to_owned())).unwrap()
}

const RARE: &str = r#""Odd ""Schema"."Rare Types""#;

fn every_type_is_mirrored(instance: &str) {
    let ((common, common_rows), (rare, rare_rows)) = (script("common"), script("rare"));
    let pipeline = Pipeline::on(instance, &[&*common, &rare, &common_rows, &rare_rows].concat());
    // A role's own settings must not reach the text of the values.
    let database = pipeline.source.url.rsplit('/').next().unwrap();
    let settings = [
        "DateStyle = 'German'",
        "IntervalStyle = 'sql_standard'",
        "bytea_output = 'escape'",
        "extra_float_digits = -5",
        "TimeZone = 'Asia/Kathmandu'",
    ];
    let with_settings = |work: &dyn Fn()| {
        settings
            .iter()
            .for_each(|setting| pipeline.run(&[&format!("ALTER DATABASE {database} SET {setting}")]));
        work();
        pipeline.run(&[&format!("ALTER DATABASE {database} RESET ALL")]);
    };
    with_settings(&|| drop(pipeline.capture(0)));
    pipeline.assert_mirrored();
    pipeline.run(&[&format!("DELETE FROM common; DELETE FROM {RARE}"), &common_rows, &rare_rows]);
    with_settings(&|| drop(pipeline.capture(0)));
    pipeline.assert_mirrored();
    pipeline.home().ok("replicat compare rep");

    // With no key, each row is found by all its values.
    pipeline.run(&[&format!(
        "CREATE TABLE heap AS SELECT * FROM {RARE}; CREATE TABLE pile AS SELECT * FROM common"
    )]);
    pipeline.install_trigger();
    pipeline.assert_mirrored();
    pipeline.run(&["UPDATE heap SET id = 'new'", "UPDATE pile SET needed = 'new'"]);
    pipeline.assert_mirrored();
    pipeline.home().ok("replicat compare rep");
    pipeline.target.sql("UPDATE heap SET grid = '{{1,2},{3,4}}' WHERE \"ID\" = 1");
    pipeline.home().run("replicat compare rep").expect(1);
}

#[test]
fn every_type_keeps_its_name_and_its_values_in_a_snapshot_and_in_the_stream() {
    every_type_is_mirrored("source");
}

#[test]
fn the_oldest_and_the_newest_version_give_every_type_too() {
    for instance in ["v14", "v18"].into_iter().filter(|_| testkit::has_conda()) {
        every_type_is_mirrored(instance);
    }
}

#[test]
fn every_format_and_database_takes_the_common_types() {
    let (tables, rows) = script("common");
    let pipeline = Pipeline::started(&tables);
    // No typed layout has an infinite timestamp, and SQLite has no NaN.
    pipeline.run(&[
        "ALTER TABLE common REPLICA IDENTITY FULL",
        &rows.replace("'NaN'", "2"),
        "UPDATE common SET t = 'new'",
        "DELETE FROM common WHERE id = 2",
    ]);
    pipeline.capture(0);
    let (home, changes) = (pipeline.home(), Site::postgres("shared"));
    let files =
        ["json", "json_row", "xml", "delimitedtext", "avro_op_ocf format.mapLargeNumbersAsStrings=true"]
            .map(|format| format!("type=filewriter format={format}"));
    let databases = [
        "type=mirror url=sqlite:m.db".to_owned(),
        "type=changetable url=sqlite:c.db".to_owned(),
        format!("type=changetable url={}", changes.url),
    ];
    for (number, keys) in files.iter().chain(&databases).enumerate() {
        let keys: String = keys.split(' ').map(|key| format!("gg.handler.h.{key}\n")).collect();
        let folder = if keys.contains("filewriter") {
            format!("gg.handler.h.pathMappingTemplate=out{number}\n")
        } else {
            String::new()
        };
        home.write(&format!("dirprm/r{number}.properties"), format!("gg.handlerlist=h\n{keys}{folder}"));
        home.write(
            &format!("dirprm/r{number}.prm"),
            format!("REPLICAT r{number}\nTARGETDB LIBFILE libggjava.so\nMAP public.*, TARGET public.*;"),
        );
        home.ok(&format!("replicat add r{number} --trail dirdat/or"));
        home.ok(&format!("replicat run r{number} --until-end"));
    }
    home.ok("replicat compare r5");
    let first = testkit::json_lines(&home.read(&format!("out0/{}", home.list("out0")[0]))).remove(0);
    let shown =
        ["counted", "n", "m", "d", "tstz", "iv", "ai", "jb"].map(|column| first["after"][column].clone());
    let expected = json!([
        i64::MAX,
        1.5,
        1234.56,
        "2024-02-29",
        "2024-05-01 08:00:00.250000000 +00:00",
        "P1Y2M3DT4H5M6.789S",
        r#"["1",null,"-3"]"#,
        r#"{"a": [1.50, null], "b": 1}"#
    ]);
    assert_eq!((&first["table"], json!(shown)), (&json!("public.common"), expected));
    let columns = "id, n, ai, iv, e, jb, by, b10, c, p, tz";
    let captured = changes
        .sql(&format!("SELECT {columns} FROM common_ct WHERE operation$ = 'UN' AND id <> 2 ORDER BY id"));
    assert_eq!(captured, pipeline.source.sql(&format!("SELECT {columns} FROM common ORDER BY id")));
}

const DOCUMENTS: &str = "CREATE TABLE docs (id int PRIMARY KEY, title text, body text); ALTER TABLE docs ALTER body SET STORAGE EXTERNAL; \
    INSERT INTO docs VALUES (1, 'a', repeat('x', 5000)), (2, 'b', repeat('y', 5000))";

#[test]
fn a_large_value_that_an_update_leaves_alone_is_absent_and_stays_in_the_mirror() {
    let pipeline = Pipeline::started(DOCUMENTS);
    pipeline.run(&[
        "UPDATE docs SET title = NULL WHERE id = 1",
        "UPDATE docs SET id = 3 WHERE id = 2",
        "DELETE FROM docs WHERE id = 1",
    ]);
    pipeline.run(&["ALTER TABLE docs REPLICA IDENTITY FULL", "UPDATE docs SET title = ''"]);
    pipeline.assert_mirrored();
    let images: Vec<_> =
        pipeline.changes()[2..].iter().map(|change| json!([change["before"], change["after"]])).collect();
    let body = "y".repeat(5000);
    assert_eq!(
        images,
        [
            json!([{"id": "1"}, {"id": "1", "title": null}]),
            json!([{"id": "2"}, {"id": "3", "title": "b"}]),
            json!([{"id": "1"}, null]),
            json!([{"id": "3", "title": "b", "body": body}, {"id": "3", "title": "", "body": body}]),
        ]
    );
}

#[test]
fn fullrows_fills_in_old_rows_and_large_values() {
    let pipeline = Pipeline::with(DOCUMENTS);
    pipeline.configure("SNAPSHOT", "TABLE public.docs, FULLROWS;");
    pipeline.capture(0);
    pipeline.run(&["UPDATE docs SET id = 3, title = 'c' WHERE id = 2", "DELETE FROM docs WHERE id = 3"]);
    pipeline.assert_mirrored();
    let (changes, body) = (pipeline.changes(), "y".repeat(5000));
    let [old, new] =
        [("2", "b"), ("3", "c")].map(|(id, title)| json!({"id": id, "title": title, "body": body}));
    assert_eq!([&changes[2]["before"], &changes[2]["after"], &changes[3]["before"]], [&old, &new, &new]);
}

#[test]
fn rows_with_no_key_that_are_equal_but_spelt_differently_are_told_apart() {
    let pipeline = Pipeline::started(
        "CREATE TABLE twins (n numeric, i interval, f float8, j json, b box); INSERT INTO twins VALUES \
         (1.0, '1 day', 0, '{}', '(1,1),(0,0)'), (1.00, '1 day', 0, '{}', '(1,1),(0,0)'), (1.0, '24 hours', 0, '{}', '(1,1),(0,0)'), \
         (1.0, '1 day', '-0', '{}', '(1,1),(0,0)'), (1.0, '1 day', 0, '{ }', '(1,1),(0,0)'), (1.0, '1 day', 0, '{}', '(2,2),(1,1)')",
    );
    pipeline.assert_mirrored();
    for row in (2..=6).rev() {
        pipeline.run(&[&format!("DELETE FROM twins WHERE ctid = '(0,{row})'")]);
        pipeline.assert_mirrored();
    }
}

#[test]
fn names_without_quotes_find_tables_and_columns_for_filters_masks_and_targets() {
    let pipeline = Pipeline::with(
        r#"CREATE TABLE "Users" (id int PRIMARY KEY, "Email" text, active bool); CREATE TABLE orders (id int PRIMARY KEY);
           CREATE TABLE "ORDERS" (id int PRIMARY KEY); CREATE TABLE secrets (id int);
           INSERT INTO "Users" VALUES (1, 'a@example.com', true), (2, 'b@example.com', false); INSERT INTO orders VALUES (1); INSERT INTO "ORDERS" VALUES (2)"#,
    );
    let tables = "TABLEEXCLUDE PUBLIC.Secrets\nTABLE public.users, WHERE (active = 't'), COLMAP (USEDEFAULTS, email = @REDACT (email), Origin = 'shop');\nTABLE public.*;";
    pipeline.configure("SNAPSHOT", tables);
    pipeline.capture(1).says(&["public.Users needs the old value of active"]);
    pipeline.install_trigger();
    pipeline.capture(0);
    pipeline.run(&[
        r#"UPDATE "Users" SET active = NOT active"#,
        "INSERT INTO secrets VALUES (1); UPDATE secrets SET id = 2",
    ]);
    pipeline.capture(0);
    pipeline.target.configure(
        "MAP public.USERS, TARGET Shop.Users;\nMAP public.\"ORDERS\", TARGET \"Shop\".Old_*;",
        &["type=mirror"],
    );
    pipeline.target.deliver(0);
    let found = contents(&pipeline.target);
    assert!(!found.concat().contains("example.com") && !pipeline.outline().concat().contains("secrets"));
    assert_eq!(found[0], r#""Shop"."old_ORDERS"(id integer): (2)"#);
    assert!(
        found[1].starts_with(
            r#"shop."Users"(id integer, Email character varying(4000), active boolean, origin "#
        ),
        "{found:?}"
    );
    assert_eq!(
        (found.len(), pipeline.target.sql(r#"SELECT id, origin FROM shop."Users""#)),
        (2, vec!["2|shop".to_owned()])
    );
}

#[test]
fn generated_columns_arrive_where_the_server_publishes_them() {
    let table = "CREATE TABLE sums (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id) STORED); INSERT INTO sums VALUES (1)";
    let old = Pipeline::with(table);
    if old.source.sql("SELECT current_setting('server_version_num')::int < 180000") == ["t"] {
        old.capture(0).says(&["public.sums is captured without twice"]);
        old.run(&["INSERT INTO sums VALUES (2)"]);
        old.capture(0);
        assert_eq!(
            old.changes().iter().map(|change| change["after"].clone()).collect::<Vec<_>>(),
            [json!({"id": "1"}), json!({"id": "2"})]
        );
    }
    if testkit::has_conda() {
        let new = Pipeline::on("v18", table);
        new.install_trigger();
        new.capture(0);
        new.run(&["ALTER TABLE sums REPLICA IDENTITY FULL", "UPDATE sums SET id = 5"]);
        new.assert_mirrored();
        // No identity may have a virtual column, so the table must leave the publication for its update to work.
        new.run(&[
            "ALTER TABLE sums ADD thrice int GENERATED ALWAYS AS (3 * id) VIRTUAL",
            "UPDATE sums SET id = 6",
        ]);
        new.capture(1).says(&["public.sums has no replica identity"]);
    }
}

#[test]
fn the_stored_sample_of_a_trail_still_gives_every_type() {
    let ((common, common_rows), (rare, rare_rows)) = (script("common"), script("rare"));
    let pipeline = Pipeline::with(&[&*common, &rare, &common_rows, &rare_rows].concat());
    let sample = testkit::repository().join("tests/data/formats/trail-2-postgres/or000000");
    if !sample.exists() && std::env::var_os("REDOTRAIL_WRITE_SAMPLE").is_some() {
        pipeline.capture(0);
        std::fs::create_dir_all(sample.parent().unwrap()).unwrap();
        std::fs::copy(pipeline.home().path("dirdat/or000000"), &sample).unwrap();
    }
    pipeline.home().write("dirdat/or000000", std::fs::read(sample).unwrap());
    pipeline.target.deliver(0);
    assert_eq!(contents(&pipeline.target), contents(&pipeline.source));
}

#[test]
fn a_row_that_shares_a_deferred_key_for_a_while_is_told_from_the_one_that_keeps_it() {
    let pipeline = Pipeline::started(
        "CREATE TABLE a (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text); INSERT INTO a VALUES (1, 'x'), (2, 'y')",
    );
    pipeline.assert_mirrored();
    for change in [
        "UPDATE a SET id = 7 WHERE v = 'twin'",
        "DELETE FROM a WHERE id = 2 AND v = 'twin'",
        "DELETE FROM a WHERE v = 'y'",
    ] {
        pipeline.run(&[&format!("INSERT INTO a VALUES (2, 'twin'); {change}")]);
        pipeline.assert_mirrored();
    }
}

#[test]
fn text_that_is_not_utf_8_is_named_and_a_reload_gets_past_it() {
    let pipeline = Pipeline::with("SELECT 1");
    let (url, name) = (&pipeline.source.url, &pipeline.name);
    pipeline.run(&[&format!("CREATE DATABASE {name} ENCODING 'SQL_ASCII' TEMPLATE template0")]);
    let url = format!("{}/{name}", url.rsplit_once('/').unwrap().0);
    let run = |sql: &str| {
        let mut psql = std::process::Command::new(&pipeline.source.server["PSQL"]);
        psql.args(["-Xq", "-c", sql, &url]);
        testkit::Running::start(psql).wait().expect(0);
    };
    run("CREATE TABLE a (id int PRIMARY KEY, v text)");
    pipeline.configure(&format!("SOURCEDB {url}"), "TABLE public.a;");
    pipeline.capture(0);
    run(r"INSERT INTO a VALUES (1, E'\xe9')");
    pipeline.capture(1).says(&["public.a.v has text that is not UTF-8", "extract reload"]);
    run(r"UPDATE a SET v = E'\xc3\xa9'");
    pipeline.reload("public.a");
    pipeline.capture(0);
    assert_eq!(pipeline.changes().last().unwrap()["after"]["v"], "é");
    pipeline.home().ok(&format!("extract delete {name}"));
}
