//! A trail refuses a source that did not write it.

use super::rows::{MINE, NOTES, Rows, changes, changes_of};

#[test]
fn exports_are_refused_by_a_pumps_trail_and_a_pump_by_theirs() {
    let home = Rows::default().insert(1, "a").commit().home(NOTES);
    home.ok(MINE);
    home.ok(&MINE.replace("dirdat/or", "dirdat/ex"));
    let pump = |name: &str, trail: &str| {
        home.write(
            &format!("dirprm/{name}.prm"),
            format!("EXTRACT {name}\nEXTTRAIL {trail}\nTABLE APP.T;\n"),
        );
        home.ok(&format!("extract add {name} --source-trail dirdat/or"));
        home.run(&format!("extract run {name} --until-end"))
    };
    pump("p1", "dirdat/pp").expect(0);
    home.run(&MINE.replace("dirdat/or", "dirdat/pp")).expect(2).says(&["mined from another trail"]);
    pump("p2", "dirdat/ex").expect(2).says(&["mined from exported rows"]);
    assert!(["dirdat/pp", "dirdat/ex"].iter().all(|trail| changes_of(&home, trail) == ["insert 1|a"]));
}

#[test]
fn another_databases_export_stops_at_its_first_commit() {
    let mut rows = Rows::default();
    rows.insert(1, "a")
        .commit()
        .with("SRC_CON_NAME", "PROD")
        .insert(2, "b")
        .commit()
        .with("SRC_CON_NAME", "TEST");
    let home = rows.home(NOTES);
    home.write("rows.jsonl", rows.text(..2));
    home.ok(MINE);
    home.write("rows.jsonl", rows.text(..));
    home.run(MINE).expect(1).says(&["comes from oracle database TEST", "mined from oracle database PROD"]);
    assert_eq!(changes(&home), ["insert 1|a"]);
}

#[test]
fn containers_with_no_ids_are_not_merged() {
    let mut rows = Rows::default();
    rows.insert(1, "a")
        .commit()
        .with("SRC_CON_NAME", "P1")
        .insert(2, "b")
        .commit()
        .with("SRC_CON_NAME", "P2");
    let home = rows.home(NOTES);
    home.run(MINE).expect(1).says(&["rows.jsonl:4", "export SRC_CON_ID too"]);
    assert_eq!(changes(&home), ["insert 1|a"]);
}
