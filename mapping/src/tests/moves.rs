//! Filters, as they meet updates that cross them and records that have no row.

use super::*;

fn items() -> Arc<TableDef> {
    table("APP.T(ID NUMBER KEY, REGION VARCHAR2(9), N NUMBER)")
}

const EU: &str = "MAP app.t, TARGET app.t, WHERE (region = 'EU');";

#[test]
fn an_update_that_crosses_a_filter_is_a_delete_or_an_insert() {
    let changes = [
        ("1|EU|1", "1|US|1"),
        ("2|US|1", "2|EU|2"),
        ("3|EU|1", "3|EU|2"),
        ("4|US|1", "4|NULL|1"),
        ("5|NULL|1", "5|EU|1"),
    ];
    let changes = changes.map(|(before, after)| update(&items(), before, after));
    let expected =
        ["delete APP.T 1|EU|1", "insert APP.T 2|EU|2", "update APP.T 3|EU|1 > 3|EU|2", "insert APP.T 5|EU|1"];
    for filters in [
        "WHERE (region = 'EU')",
        "WHERE (region = 'EU'), FILTER (@GETENV ('GGHEADER', 'OPTYPE') <> 'TRUNCATE')",
        "FILTER (ON INSERT, region = 'EU'), FILTER (ON UPDATE, region = 'EU'), FILTER (ON DELETE, region = 'EU')",
        "FILTER (@AFTER (region) = 'EU')",
    ] {
        assert_eq!(
            map(&replicat(&format!("MAP app.t, TARGET app.t, {filters};")), &changes),
            expected,
            "{filters}"
        );
    }
    let audit = replicat("MAP app.t, TARGET app.t, FILTER (region <> @BEFORE (region));");
    assert_eq!(map(&audit, &changes), ["update APP.T 1|EU|1 > 1|US|1", "update APP.T 2|US|1 > 2|EU|2"]);
    for lines in [
        format!("IGNOREFILTERMOVES\n{EU}"),
        format!("IGNOREINSERTS\n{EU}"),
        format!("IGNOREDELETES\n{EU}"),
        format!("UPDATEDELETES\n{EU}"),
        EU.replace("WHERE (", "FILTER (ON UPDATE, "),
    ] {
        let found = map(&replicat(&lines), &changes);
        assert!(
            found.len() == 3 && found.iter().all(|line| line.starts_with("update")),
            "{lines}: {found:?}"
        );
    }
    let history = replicat(
        "INSERTALLRECORDS\nMAP app.t, TARGET app.h, WHERE (region = 'EU'), COLMAP (id = id, op = @GETENV ('GGHEADER', 'OPTYPE'));",
    );
    assert_eq!(map(&history, &changes[..2]), ["insert APP.H 1|DELETE", "insert APP.H 2|INSERT"]);
}

#[test]
fn a_row_comes_in_only_whole_and_a_move_is_never_guessed() {
    let partial = || update(&items(), "1|US", "1|EU");
    let error = failure(&replicat(EU), partial());
    assert!(
        ["did not log N", "FULLROWS", "IGNOREFILTERMOVES"].iter().all(|word| error.contains(word)),
        "{error}"
    );
    assert_eq!(map(&replicat(&EU.replace(';', ", COLSEXCEPT (n);")), &[partial()]), ["insert APP.T 1|EU"]);
    let guarded = replicat(&EU.replace("region =", "region = @PRESENT AND region ="));
    assert!(failure(&guarded, update(&items(), "1", "1|US|1")).contains("the old value of REGION"));
    assert!(
        map(&replicat(&format!("REPERROR (DEFAULT, DISCARD)\n{EU}")), &[partial()])[0]
            .starts_with("discarded")
    );
}

#[test]
fn a_row_that_goes_from_one_statement_to_another_stays_in_their_target() {
    let changes = [update(&items(), "1|EU|1", "1|US|1"), update(&items(), "1|US|1", "1|EU|1")];
    let alike = replicat(&format!("{EU}\n{}", EU.replace("EU", "US")));
    assert_eq!(map(&alike, &changes), ["update APP.T 1|EU|1 > 1|US|1", "update APP.T 1|US|1 > 1|EU|1"]);
    let keeps_rows = replicat(&format!("{EU}\nIGNOREDELETES\n{}", EU.replace("EU", "US")));
    assert_eq!(map(&keeps_rows, &changes), map(&alike, &changes));
    let unlike = replicat(&format!("{EU}\nMAP app.t, TARGET app.t, COLMAP (USEDEFAULTS, n = n * 2);"));
    let expected =
        ["delete APP.T 1|EU|1", "insert APP.T 1|US|2", "delete APP.T 1|US|2", "insert APP.T 1|EU|1"];
    assert_eq!(map(&unlike, &changes), expected);
}

#[test]
fn the_shares_of_a_range_together_hold_the_table_whatever_its_updates_do() {
    let mut random = fastrand::Rng::with_seed(16);
    let (mut rows, mut changes) = (Vec::new(), Vec::new());
    for id in 0..300 {
        let at = random.usize(..=rows.len());
        let row = format!("{id}|R{}|0", random.u8(..9));
        match rows.get_mut(at) {
            Some(old) if id % 3 > 0 => {
                changes.push(update(&items(), &std::mem::replace(old, row.clone()), &row))
            }
            _ => {
                changes.push(insert(&items(), &row));
                rows.push(row);
            }
        }
    }
    rows.sort();
    for columns in ["", ", region"] {
        let mut held = Vec::new();
        for share in 1..=3 {
            let mut own = std::collections::BTreeSet::new();
            for line in map(
                &replicat(&format!("MAP app.t, TARGET app.t, FILTER (@RANGE ({share}, 3{columns}));")),
                &changes,
            ) {
                let is_sound = match line.split(' ').collect::<Vec<_>>()[..] {
                    ["insert", _, row] => own.insert(row.to_owned()),
                    ["delete", _, row] => own.remove(row),
                    ["update", _, old, ">", new] => own.remove(old) && own.insert(new.to_owned()),
                    _ => false,
                };
                assert!(is_sound, "{line}");
            }
            held.extend(own);
        }
        held.sort();
        assert_eq!(held, rows);
    }
}

#[test]
fn what_a_filter_asks_of_the_transaction_it_asks_of_truncates_and_ddl_too() {
    let changes = [truncate(&items()), ddl(&items(), "alter table t add x date")];
    let (old, new) = ("@GETENV ('TRANSACTION', 'CSN') > 1010", "@GETENV ('TRANSACTION', 'CSN') > 1009");
    for (filter, expected) in [
        (old.to_owned(), ""),
        (new.to_owned(), "td"),
        (format!("region = 'EU' AND {old}"), ""),
        (format!("region = 'EU' OR {old}"), "td"),
        (format!("({old} AND region = 'EU') OR ({old} AND region = 'US')"), ""),
        (format!("NOT ({new} OR region = 'US')"), ""),
        (format!("NOT ({old} OR region = 'US')"), "td"),
        ("region = @PRESENT AND region = 'EU'".to_owned(), "td"),
        ("@RANGE (1, 1000)".to_owned(), "td"),
        ("@STREQ (@TOKEN ('region'), 'EU')".to_owned(), "td"),
        ("@GETENV ('GGHEADER', 'OPTYPE') = 'INSERT'".to_owned(), "d"),
        (format!("ON INSERT, {old}"), "td"),
        (format!("ON DELETE, {old}"), "d"),
    ] {
        let passed = map(&replicat(&format!("MAP app.t, TARGET app.t, FILTER ({filter});")), &changes);
        assert_eq!(passed.iter().map(|line| &line[..1]).collect::<String>(), expected, "{filter}");
    }
}
