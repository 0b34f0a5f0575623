//! Iceberg tables through crashes between their commits, rivals, restores and the loss of this host.

use std::fs;

use testkit::{delete, insert, read, table, truncate, update, wait_until};

use super::Site;

const T: &str = "APP.T(ID NUMBER(9) KEY, A VARCHAR2(9))";

fn catalog(site: &Site) -> rusqlite::Connection {
    rusqlite::Connection::open(site.home.path("lake/catalog.db")).unwrap()
}

/// Delivers, and then has the catalog forget what this table has committed, as a crash before that would.
fn deliver_but_for(site: &Site, table: &str) {
    let location: String = catalog(site)
        .query_row("SELECT metadata_location FROM iceberg_tables WHERE table_name = ?", [table], |row| {
            row.get(0)
        })
        .unwrap();
    site.deliver(0);
    catalog(site)
        .execute("UPDATE iceberg_tables SET metadata_location = ? WHERE table_name = ?", [&location, table])
        .unwrap();
}

#[test]
fn a_table_that_is_ahead_of_the_group_gets_nothing_twice_even_after_a_rewind() {
    let (site, t) = (Site::local("INSERTALLRECORDS", ""), table(T));
    let (mut trail, count) = (site.trail(), || site.delivered().len() - 1);
    trail.commit(&[insert(&t, "1|a")]);
    site.deliver(0);
    trail.commit(&[insert(&t, "2|b")]);
    deliver_but_for(&site, "rep_h");
    trail.commit(&[insert(&t, "3|c")]);
    assert_eq!(count(), 3);
    trail.commit(&[insert(&t, "4|d")]);
    deliver_but_for(&site, "rep_h");
    site.home.ok("replicat delete rep");
    site.home.ok("replicat add rep --trail dirdat/or");
    assert_eq!(count(), 4);
}

#[test]
fn the_index_is_built_again_when_it_is_lost_damaged_old_or_too_new() {
    let (site, t) = (Site::local("", ""), table(T));
    let (mut trail, index) = (site.trail(), site.home.path("dirtmp/REP.h.index"));
    trail.commit(&(1..=6).map(|id| insert(&t, &format!("{id}|a"))).collect::<Vec<_>>());
    site.deliver(0);
    let old = fs::read(&index).unwrap();
    let mishaps: [&dyn Fn(); 3] =
        [&|| fs::remove_file(&index).unwrap(), &|| fs::write(&index, [7; 9000]).unwrap(), &|| {
            fs::write(&index, &old).unwrap()
        }];
    for (id, mishap) in (1..).zip(mishaps) {
        mishap();
        trail.commit(&[delete(&t, &id.to_string()), update(&t, "6", &format!("6|{id}"))]);
        site.deliver(0);
    }
    let backup = fs::read(site.home.path("lake/catalog.db")).unwrap();
    trail.commit(&[delete(&t, "4"), update(&t, "5", "5|b")]);
    site.deliver(0);
    fs::write(site.home.path("lake/catalog.db"), backup).unwrap();
    assert_eq!(site.delivered()[1..], ["5|b", "6|3"]);
}

#[test]
fn a_group_that_has_lost_its_host_goes_on_from_the_catalog() {
    if !testkit::has_conda() {
        return;
    }
    let (site, t) = (Site::rest("", ""), table(T));
    let mut trail = site.trail();
    trail.commit(&[insert(&t, "1|a"), insert(&t, "2|a")]);
    site.deliver(0);
    ["dirchk", "dirtmp"].iter().for_each(|folder| fs::remove_dir_all(site.home.path(folder)).unwrap());
    trail.commit(&[delete(&t, "1")]);
    site.home.ok("replicat add rep --trail dirdat/or");
    assert_eq!(site.delivered()[1..], ["2|a"]);
}

#[test]
fn a_table_that_has_lost_changes_stops_the_group_until_it_is_loaded_again() {
    type Mishap = fn(&Site);
    let mishaps: [(Mishap, &str); 3] = [
        (|site| drop((site.deliver(0), site.lake.java("roll back", "t"))), "has been rolled back"),
        (|site| deliver_but_for(site, "t"), "is older than the group's position"),
        (|site| drop(site.lake.pyiceberg("t", "catalog.drop_table('app.t')")), "which held APP.T, is gone"),
    ];
    for (mishap, words) in mishaps {
        let (site, t) = (Site::local("", ""), table(T));
        let mut trail = site.trail();
        trail.commit(&[insert(&t, "1|a")]);
        site.deliver(0);
        trail.commit(&[insert(&t, "2|b")]);
        mishap(&site);
        trail.commit(&[insert(&t, "3|c")]);
        site.deliver(1).says(&[words, "extract reload"]);
        trail.snapshot(&[truncate(&t), read(&t, "1|a"), read(&t, "2|b"), read(&t, "3|c")]);
        site.deliver(0);
        trail.commit(&[delete(&t, "1")]);
        assert_eq!(site.delivered()[1..], ["2|b", "3|c"]);
    }
}

#[test]
fn an_instance_that_another_has_replaced_stops_and_writes_nothing() {
    let (old, t) = (Site::local("", "commitInterval=0s"), table(T));
    let mut trail = old.trail();
    trail.commit(&[insert(&t, "1|a")]);
    let running = old.home.spawn("replicat run rep");
    wait_until("the first commit", || old.home.path("lake/app/t").exists() && old.lake.read("t").len() == 2);
    let new = Site::local("", &format!("warehouseLocation={}", old.home.path("lake").display()));
    fs::remove_dir(new.home.path("dirdat")).ok();
    std::os::unix::fs::symlink(old.home.path("dirdat"), new.home.path("dirdat")).unwrap();
    new.deliver(0);
    trail.commit(&[insert(&t, "2|b")]);
    running.wait().expect(1).says(&["another instance of this group has taken over"]);
    assert_eq!(old.lake.read("t").len(), 2);
    new.deliver(0);
    assert_eq!(old.lake.read("t")[1..], ["1|a", "2|b"]);
}

#[test]
fn another_group_is_refused_unless_it_takes_the_table_over() {
    let (site, t) = (Site::local("", ""), table(T));
    let mut trail = site.trail();
    trail.commit(&[insert(&t, "1|a")]);
    site.deliver(0);
    trail.commit(&[update(&t, "1", "1|b")]);
    site.home.write("dirprm/two.prm", site.home.read("dirprm/rep.prm").replacen("rep", "two", 1));
    site.home.ok("replicat add two --trail dirdat/or");
    site.home
        .run("replicat run two --until-end --after-scn 1010")
        .expect(1)
        .says(&["is written by REP.h", "gg.handler.h.takesOverFrom=REP"]);
    site.configure("", "takesOverFrom=rep");
    site.home.ok("replicat run two --until-end");
    site.configure("", "");
    site.deliver(1).says(&["is written by TWO.h"]);
    assert_eq!(site.lake.read("t")[1..], ["1|b"]);
}

#[test]
fn a_group_goes_on_with_the_table_that_a_special_run_has_loaded() {
    let (site, t) = (Site::local("", ""), table(T));
    let mut load =
        testkit::TestTrail::with(trail::TrailPath::Single(site.home.path("dirdat/load")), Default::default());
    load.snapshot(&[read(&t, "1|a"), read(&t, "2|b")]);
    load.close();
    let library = "TARGETDB LIBFILE libggjava.so SET property=dirprm/rep.props";
    site.home.write(
        "load.prm",
        format!("SPECIALRUN\nEND RUNTIME\nEXTFILE dirdat/load\n{library}\nMAP *.*, TARGET *.*;"),
    );
    site.home.ok("replicat paramfile load.prm");
    assert_eq!(site.home.list("lake"), ["app", "catalog.db"]);
    site.trail().commit(&[delete(&t, "1")]);
    assert_eq!(site.delivered()[1..], ["2|b"]);
    site.home.ok("replicat delete rep");
    assert!(site.home.list("dirtmp").is_empty(), "{:?}", site.home.list("dirtmp"));
}
