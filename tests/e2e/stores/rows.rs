//! What both stores do with rows.

use std::time::Duration;

use testkit::{ddl, delete, insert, read, table, truncate, update, wait_until};

use super::{Site, Store};
use crate::delivery::{inserts, items};

on_both!(
    a_row_that_does_not_fit_stops_the_group_or_is_set_aside_as_asked,
    keys_are_told_apart_whatever_they_hold,
    a_large_shift_and_ddl_on_all_its_rows_survive_kills,
    a_second_instance_fences_the_first,
    rows_that_lack_a_new_key_make_way_for_the_reload,
    so_do_stale_rows_that_repeat_a_later_key,
    rows_that_ddl_or_another_key_has_reshaped_are_left_alone,
);

fn a_row_that_does_not_fit_stops_the_group_or_is_set_aside_as_asked(store: Store) {
    let ((site, mut trail), items) = (Site::new(store, ""), items());
    trail.commit(&[insert(&items, "1|a"), insert(&items, "2|b")]);
    trail.commit(&[insert(&items, "1|again"), insert(&items, "3|c")]);
    site.deliver(1).says(&[
        "the row with the key `1` is a duplicate",
        "transaction 1.1.2",
        "HANDLECOLLISIONS",
    ]);
    site.parameters("REPERROR (DEFAULT, DISCARD)");
    trail.commit(&[update(&items, "7|x", "7|y"), update(&items, "3", "2"), delete(&items, "8")]);
    site.deliver(0);
    assert_eq!(site.read(&format!("dirrpt/{}.dsc", site.name)).matches("the row with the key").count(), 4);

    site.parameters("");
    trail.commit(&[update(&items, "2", "2|kept"), update(&items, "9|x", "9|y")]);
    site.deliver(1).says(&["the row with the key `9` is missing"]);
    site.parameters("HANDLECOLLISIONS");
    trail.commit(&[insert(&items, "1|new"), update(&items, "3|c", "2|c"), delete(&items, "8")]);
    trail.commit(&[
        insert(&table("APP.HEAP(NOTE CHAR(1))"), "h"),
        insert(&table("APP.HEAP(NOTE CHAR(1))"), "h"),
    ]);
    site.deliver(1).says(&["the table has no key", "KEYCOLS"]);
    site.parameters("INSERTALLRECORDS");
    site.deliver(0);
    let rows = site.rows(&["NOTE"]);
    assert!(rows[..2].iter().all(|row| row.starts_with("HEAP 0000") && row.ends_with("=h")), "{rows:?}");
    assert_eq!(rows[2..], ["ITEMS 1=new", "ITEMS 2=c", "ITEMS 9=y"]);
}

fn keys_are_told_apart_whatever_they_hold(store: Store) {
    let (site, mut trail) = Site::new(store, if store == Store::HBase { "rowkeyDelimiter=:" } else { "" });
    let (pairs, words) = (
        table("APP.P(A VARCHAR2(9) KEY, B VARCHAR2(9) KEY, N NUMBER(5))"),
        table("APP.W(A VARCHAR2(9) KEY, N NUMBER(5))"),
    );
    let keys = ["a", "a*", "*", "schema", "a/b,c?d", "..", "é %2F+", "$x.y"];
    trail.commit(&[insert(&pairs, "a:b|c|1"), insert(&pairs, "a|b:c|2")]);
    trail.commit(&keys.map(|key| insert(&words, &format!("{key}|1"))));
    site.deliver(0);
    trail.commit(&keys[1..6].iter().map(|key| delete(&words, key)).collect::<Vec<_>>());
    trail.commit(&keys[6..].iter().map(|key| update(&words, key, &format!("{key}|2"))).collect::<Vec<_>>());
    site.deliver(0);
    assert_eq!(site.rows(&["N"]), ["P a:b:c=2", r"P a\:b:c=1", "W $x.y=2", "W a=1", "W é %2F+=2"]);
}

fn a_large_shift_and_ddl_on_all_its_rows_survive_kills(store: Store) {
    const ROWS: u32 = 1500;
    let ((site, mut trail), mut random) = (Site::new(store, ""), fastrand::Rng::with_seed(7));
    site.parameters("MAXTRANSOPS 100");
    let [narrow, padded] =
        [5, 8].map(|length| table(&format!("APP.T(ID NUMBER(9) KEY, NOTE CHAR({length}))")));
    let mut ids: Vec<_> = (1..=ROWS).collect();
    trail.commit(&ids.iter().map(|id| insert(&narrow, &format!("{id}|{id:05}"))).collect::<Vec<_>>());
    random.shuffle(&mut ids);
    // Only the key is logged, so each row's note must come from the store.
    trail.commit(
        &ids.iter().map(|id| update(&narrow, &id.to_string(), &(id + 1).to_string())).collect::<Vec<_>>(),
    );
    trail.commit(&[ddl(&padded, "alter table t modify (note char(8))")]);
    trail.commit(&[ddl(
        &table("APP.T(ID NUMBER(9) KEY, WORD CHAR(8))"),
        "alter table t rename column note to word",
    )]);
    let mut kills = 0;
    while !site.has_delivered(4) {
        let mut running = site.start();
        wait_until("a start", || running.has_ended() || running.stderr().contains("starts at"));
        // Any instant is as good as another.
        std::thread::sleep(Duration::from_millis(random.u64(..100 + 50 * kills)));
        assert!(!running.has_ended(), "{}", running.stderr());
        kills += 1;
    }
    site.deliver(0);
    let mut expected: Vec<_> =
        (1..=ROWS).map(|id| (format!("{}", id + 1), format!("{id:05}|NULL"))).collect();
    expected.sort();
    let found: Vec<_> = site.rows(&["WORD", "NOTE"]).iter().map(|row| row.replace("   |", "|")).collect();
    assert_eq!(found, expected.iter().map(|(key, values)| format!("T {key}={values}")).collect::<Vec<_>>());
}

fn rows_that_lack_a_new_key_make_way_for_the_reload(store: Store) {
    let (site, mut trail) = Site::new(store, "");
    let (old, new) = (table("APP.T(ID NUMBER(9) KEY)"), table("APP.T(ID NUMBER(9), N NUMBER(9) KEY)"));
    trail.commit(&[insert(&old, "1"), insert(&old, "2")]);
    trail.commit(&[ddl(&new, "alter table t add n number(9) generated always as identity primary key")]);
    site.deliver(1).says(&["extract reload NAME APP.T"]);
    assert_eq!(site.rows(&["ID"]), ["T 1=1", "T 2=2"]);
    trail.snapshot(&[truncate(&new), read(&new, "1|7"), read(&new, "2|8")]);
    site.deliver(0);
    assert_eq!(site.rows(&["ID"]), ["T 7=1", "T 8=2"]);
}

fn so_do_stale_rows_that_repeat_a_later_key(store: Store) {
    let (site, mut trail) = Site::new(store, "");
    let (old, new) =
        (table("APP.T(ID NUMBER(9) KEY, N NUMBER(9))"), table("APP.T(ID NUMBER(9), N NUMBER(9) KEY)"));
    trail.commit(&[insert(&old, "1|7"), insert(&old, "2|7")]);
    trail.commit(&[ddl(&old, "alter table t drop partition p1")]);
    trail.commit(&[ddl(&new, "alter table t add primary key (n)")]);
    trail.snapshot(&[truncate(&new), read(&new, "2|7")]);
    site.deliver(0).says(&["is empty until it is loaded again"]);
    assert_eq!(site.rows(&["ID"]), ["T 7=2"]);
}

fn a_second_instance_fences_the_first(store: Store) {
    let (site, mut trail) = Site::new(store, "");
    trail.commit(&inserts(1..=1));
    let first = site.start();
    wait_until("the first row", || site.has_delivered(1));
    let copy = testkit::Sandbox::default();
    let folders = ["dirprm", "dirchk", "dirdat"].map(|folder| site.path(folder));
    assert!(
        std::process::Command::new("cp")
            .arg("-r")
            .args(folders)
            .arg(copy.path(""))
            .status()
            .unwrap()
            .success()
    );
    copy.ok(&format!("replicat run {} --until-end", site.name));
    trail.commit(&inserts(2..=2));
    first.wait().expect(1).says(&["another instance of this group has taken over"]);
    assert_eq!(site.rows(&["ID"]), ["ITEMS 1=1"]);
}

fn rows_that_ddl_or_another_key_has_reshaped_are_left_alone(store: Store) {
    let (site, mut trail) = Site::new(store, "");
    let [first, renamed, wider] = ["A NUMBER(5)", "B NUMBER(5)", "B NUMBER(5), A NUMBER(5)"]
        .map(|columns| table(&format!("APP.T(ID NUMBER(9) KEY, {columns})")));
    trail.commit(&[insert(&first, "1|100")]);
    trail.commit(&[ddl(&renamed, "alter table t rename column a to b")]);
    trail.commit(&[ddl(&wider, "alter table t add (a number(5) default 7)")]);
    site.deliver(0);
    site.ok(&format!("replicat alter {} --after-scn 1010", site.name));
    site.run(&format!("replicat run {} --until-end --no-filter-duplicates", site.name))
        .expect(2)
        .says(&["older than the DDL at SCN 1030"]);
    site.ok(&format!("replicat alter {} --after-scn 1030", site.name));

    site.parameters(&format!("HANDLECOLLISIONS\nMAP APP.T, TARGET {}.T, KEYCOLS (ID, B);", site.name));
    trail.commit(&[update(&wider, "1|100|7", "1|100|8")]);
    site.deliver(2).says(&["keyed otherwise", "KEYCOLS"]);
    site.parameters("");
    site.deliver(0);

    // Neither store could hold the row afterwards.
    let (altered, statement) = match store {
        Store::MongoDb => (
            "ID NUMBER(9) KEY, B NUMBER(5), A NUMBER(5), _id NUMBER(5)",
            r#"add ("_id" number(5) default 1)"#,
        ),
        Store::HBase => ("ID NUMBER(9), B NUMBER(5), A NUMBER(5), C CLOB KEY", "add primary key (c)"),
    };
    let long = table("APP.T(ID NUMBER(9) KEY, B NUMBER(5), A NUMBER(5), C CLOB)");
    if store == Store::HBase {
        trail.commit(&[update(&long, "1", &format!("1|100|8|{}", "c".repeat(20_000)))]);
    }
    trail.commit(&[ddl(&table(&format!("APP.T({altered})")), &format!("alter table t {statement}"))]);
    site.deliver(1).says(&["a row of"]);
    site.parameters("DDL EXCLUDE ALL");
    site.deliver(0);
    assert_eq!(site.rows(&["B", "A"]), ["T 1=100|8"]);
}
