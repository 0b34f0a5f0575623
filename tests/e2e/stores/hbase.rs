//! What is particular to HBase.

use serde_json::json;
use testkit::{Faults, Proxy, delete, insert, table, update};

use super::{Site, Store};
use crate::delivery::items;

#[test]
fn cells_are_text_and_none_is_taken_for_null() {
    let (site, mut trail) = Site::new(Store::HBase, "includeTokens=true nullValueRepresentation=none");
    let all = table("APP.T(ID NUMBER KEY, AT DATE KEY, B RAW(2), V VARCHAR2(5))");
    trail.commit(&[insert(&all, "-0.5|2024-05-01 10:00:00|4142|NULL").token("A", "1").token("B", "2")]);
    trail.commit(&[insert(&all, "1|2024-05-01 10:00:00|NULL|none")]);
    site.deliver(1).says(&[".T.V", "spelt as NULL is", "omitNullValues=true"]);
    site.set("omitNullValues=true includeTokens=false");
    trail.commit(&[insert(&all, "2|2024-05-01 10:00:00|43|")]);
    site.deliver(0);
    trail.commit(&[update(&all, "2|2024-05-01 10:00:00", "2|2024-05-01 10:00:00|NULL")]);
    site.deliver(0);
    let at = "2024-05-01 10:00:00";
    let expected = json!({"T": [
        {"_id": format!("-0.5|{at}"), "AT": at, "B": "AB", "ID": "-0.5", "TOKENS": "A=1,B=2", "V": "none"},
        {"_id": format!("1|{at}"), "AT": at, "ID": "1", "V": "none"},
        {"_id": format!("2|{at}"), "AT": at, "ID": "2", "V": ""},
    ]});
    assert_eq!(Store::HBase.tables(&site.name), expected);
}

#[test]
fn no_put_is_lost_behind_a_delete_or_a_connection_that_breaks() {
    let proxy = Proxy::start(Faults { cut_after: Some(5_000..40_000), ..Faults::default() });
    proxy.lead_to(Store::HBase.url().rsplit(':').next().unwrap().parse().ok());
    let (site, mut trail) = Site::new(Store::HBase, &format!("url=http://127.0.0.1:{}", proxy.port));
    site.parameters("GROUPTRANSOPS 1");
    for id in 0..40 {
        trail.commit(&[insert(&items(), &format!("{id}|old"))]);
        trail.commit(&[delete(&items(), &id.to_string())]);
        trail.commit(&[insert(&items(), &format!("{id}|new"))]);
        trail.commit(&[update(&items(), &id.to_string(), &(id + 100).to_string())]);
    }
    site.deliver(0).says(&["cannot reach HBase"]);
    assert_eq!(site.rows(&["NOTE"]), (100..140).map(|id| format!("ITEMS {id}=new")).collect::<Vec<_>>());
}
