//! A `TABLE` or `--table` that selects nothing.

use super::rows::{Rows, changes};

const TABLES: &str = "CREATE TABLE APP.T (ID NUMBER PRIMARY KEY, NOTE VARCHAR2(9));
                      CREATE TABLE APP.OTHER (ID NUMBER PRIMARY KEY, NOTE VARCHAR2(9));";

#[test]
fn a_mended_name_gets_the_changes_of_every_file_that_was_mined_without_it() {
    let mut rows = Rows::default();
    let home = rows.home(TABLES);
    let mine = |file: &str, second: &str| {
        home.run(&format!(
            "extract mine {file} --tables tables.sql --table APP.T --table {second} --trail dirdat/or"
        ))
    };
    rows.transaction(1).insert(1, "a").insert(11, "b").in_table("APP", "OTHER").commit();
    rows.transaction(2).insert(12, "open").in_table("APP", "OTHER");
    let first = rows.rows.len();
    home.write("1.jsonl", rows.text(..));
    rows.transaction(3).insert(2, "c").commit();
    let second = rows.rows.len();
    home.write("2.jsonl", rows.text(first..));
    rows.transaction(2).insert(3, "d").commit();
    home.write("3.jsonl", rows.text(second..));

    mine("1.jsonl", "APP.OTHRE")
        .expect(0)
        .says(&["nothing was selected by APP.OTHRE", "2 changes of APP.OTHER"]);
    mine("2.jsonl", "APP.OTHRE").expect(0);
    std::fs::rename(home.path("1.jsonl"), home.path("away")).unwrap();
    mine("3.jsonl", "APP.OTHER").expect(1).says(&["has missed changes in 1.jsonl", "Put it back"]);
    std::fs::rename(home.path("away"), home.path("1.jsonl")).unwrap();
    for _ in 0..2 {
        mine("3.jsonl", "APP.OTHER").expect(0);
        let ids: Vec<_> = home
            .dump("dirdat/or")
            .iter()
            .map(|change| change["after"]["ID"].to_string().replace('"', ""))
            .collect();
        assert_eq!(ids, ["1", "2", "11", "12", "3"], "{:?}", changes(&home));
    }
}
