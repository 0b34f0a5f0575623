//! What is particular to MongoDB.

use serde_json::json;
use testkit::{ddl, has_conda, insert, services, table, update, wait_until};

use super::{Site, Store, ask_mongodb};
use crate::delivery::{inserts, items};

#[test]
fn each_value_is_exact_in_a_type_of_its_own_or_stops_the_group() {
    if !has_conda() {
        return;
    }
    let (site, mut trail) = Site::new(Store::MongoDb, "WriteConcern=1");
    let all = table(
        "APP.T(ID NUMBER(18) KEY, N NUMBER, F BINARY_FLOAT, D DATE, T TIMESTAMP(9), Z TIMESTAMP(0) WITH TIME ZONE, B BLOB, V VARCHAR2(5), A.B BOOLEAN)",
    );
    let rest = "0.1|2024-05-01 10:00:00|2024-05-01 10:00:00.000000001|2024-05-01 10:00:00 Europe/Berlin|00ff|NULL|true";
    let (widest, wider) =
        ("-123456789012345678901234567890.1234", "0.33333333333333333333333333333333333333");
    trail.commit(&[
        insert(&all, &format!("999999999999999999|{widest}|{rest}")),
        insert(&all, &format!("2|1e100|{rest}")),
    ]);
    trail.commit(&[insert(&all, &format!("3|{wider}|{rest}"))]);
    site.deliver(1).says(&[
        "column",
        ".T.N",
        "a decimal of 34 digits",
        "gg.handler.s.misfitValueHandling=string",
    ]);
    site.set("misfitValueHandling=string");
    trail.commit(&[update(&all, "2", "2|<absent>|<absent>|<absent>|<absent>|<absent>|<absent>|v|false")]);
    site.deliver(0).says(&["exactly once"]);
    let found =
        ask_mongodb(&Store::MongoDb.url(), &format!("[typed(row) for row in tables('{}')['T']]", site.name));
    let expected = json!({
        "_id": "str 999999999999999999", "ID": "Int64 999999999999999999", "N": format!("Decimal128 {widest}"), "F": "float 0.1",
        "D": "datetime 2024-05-01 10:00:00", "T": "str 2024-05-01 10:00:00.000000001", "Z": "str 2024-05-01 10:00:00.000000000 Europe/Berlin",
        "B": "bytes 00ff", "V": "NoneType None", "A.B": "bool True",
    });
    assert_eq!(found[2], expected);
    let power = format!("Decimal128 1{}", "0".repeat(100));
    assert_eq!(
        json!([found[0]["N"], found[0]["A.B"], found[1]["N"]]),
        json!([power, "bool False", format!("str {wider}")])
    );
}

#[test]
fn its_users_fields_and_indexes_stay_through_changes_and_a_renaming() {
    if !has_conda() {
        return;
    }
    let ((site, mut trail), items) = (Site::new(Store::MongoDb, ""), items());
    let ask = |expression: &str| {
        ask_mongodb(&Store::MongoDb.url(), &expression.replace("db.", &format!("client.{}.", site.name)))
    };
    trail.commit(&[insert(&items, "1|a"), insert(&items, "2|b")]);
    site.deliver(0);
    ask(
        "db.ITEMS.create_index('NOTE', unique=True), db.ITEMS.update_one({'_id': '1'}, {'$set': {'own': {'tags': [1]}}})",
    );
    trail.commit(&[update(&items, "1|a", "1|b"), update(&items, "2|b", "2|a")]);
    trail.commit(&[update(&items, "1", "3")]);
    let goods = table("APP.GOODS(ID NUMBER(10) KEY, NOTE VARCHAR2(4000))");
    trail.commit(&[ddl(&goods, "alter table items rename to goods")]);
    trail.commit(&[insert(&goods, "4|a")]);
    site.deliver(1).says(&["refuses a document", "E11000", "transaction 1.1.5"]);
    assert_eq!(site.rows(&["NOTE", "own"]), ["GOODS 2=a|NULL", r#"GOODS 3=b|{"tags":[1]}"#]);
}

#[test]
fn an_outage_is_waited_out_and_a_wrong_password_stops_the_group_unshown() {
    if !has_conda() {
        return;
    }
    services("stop mongodb outage");
    let url = services("start mongodb outage")["MONGODB_URL"].clone();
    let (site, mut trail) = Site::new(Store::MongoDb, &format!("clientURI={url}"));
    trail.commit(&inserts(1..=2));
    let running = site.start();
    wait_until("the first rows", || site.has_delivered(1));
    services("kill mongodb outage");
    trail.commit(&[update(&items(), "2", "3"), update(&items(), "1", "2")]);
    wait_until("a word of the outage", || running.stderr().contains("warning"));
    services("start mongodb outage");
    wait_until("the shift", || site.has_delivered(2));
    running.terminate().expect(0);
    assert_eq!(
        ask_mongodb(&url, &format!("[row['ID'] for row in tables('{}')['ITEMS']]", site.name)),
        json!([2, 3])
    );

    site.set(&format!("clientURI={}", url.replace("://", "://nobody:hunter2@")));
    let said = site.deliver(1).says(&["Check the login"]).stderr;
    assert!(!(said + &site.read(&format!("dirrpt/{}.rpt", site.name))).contains("hunter2"));
    services("stop mongodb outage");
}

#[test]
fn large_rows_after_many_small_ones_are_committed_in_parts() {
    if !testkit::has_conda() {
        return;
    }
    let (site, mut trail) = Site::new(Store::MongoDb, "");
    let notes = table("APP.T(ID NUMBER(9) KEY, N NUMBER(5), NOTE CLOB)");
    let note = |id: u32| if id < 1500 { "a".to_owned() } else { "b".repeat(1 << 20) };
    trail.commit(&Vec::from_iter((0..1560).map(|id| insert(&notes, &format!("{id}|0|{}", note(id))))));
    site.deliver(0);
    trail.commit(&Vec::from_iter(
        (0..1560).map(|id| testkit::update(&notes, &id.to_string(), &format!("{id}|1"))),
    ));
    assert!(!site.deliver(0).stderr.contains("trying again"));
    let count = format!("client['{}']['T'].count_documents({{'N': 1}})", site.name);
    assert_eq!(ask_mongodb(&Store::MongoDb.url(), &count), 1560);
}

#[test]
fn a_load_is_delivered_again_only_into_a_table_that_was_emptied() {
    if !testkit::has_conda() {
        return;
    }
    let (site, mut trail) = Site::new(Store::MongoDb, "");
    site.parameters("HANDLECOLLISIONS\nGROUPTRANSOPS 1");
    trail.snapshot(&[testkit::read(&table("APP.T(ID NUMBER(9) KEY, V NUMBER(5))"), "1|7")]);
    trail.commit(&[testkit::ddl(
        &table("APP.T(ID NUMBER(9) KEY, W NUMBER(5))"),
        "alter table t rename column v to w",
    )]);
    site.deliver(0);
    site.ok(&format!("replicat alter {} --extseqno 0 --extrba 0", site.name));
    site.run(&format!("replicat run {} --until-end --no-filter-duplicates", site.name))
        .expect(2)
        .says(&["older than the DDL"]);
    assert_eq!(site.rows(&["V", "W"]), ["T 1=NULL|7"]);
    ask_mongodb(&Store::MongoDb.url(), &format!("client['{}']['T'].drop()", site.name));
    site.ok(&format!("replicat run {} --until-end --no-filter-duplicates", site.name));
    assert_eq!(site.rows(&["V", "W"]), ["T 1=NULL|7"]);
}
