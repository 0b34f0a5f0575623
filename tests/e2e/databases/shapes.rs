//! Targets that are wide, many, partitioned or behind a pooler.

use testkit::{TestChange, TestTrail, delete, insert, services, table, update, wait_until};

use super::{MIRROR, Site};

on_both!(a_thousand_columns_work_with_and_without_a_key);

fn a_thousand_columns_work_with_and_without_a_key(site: &Site) {
    let columns: String = (1..1000).map(|number| format!(", C{number} NUMBER(5)")).collect();
    let row = |id: u32, value: u32| format!("{id}{}", format!("|{value}").repeat(999));
    let mut trail = site.trail();
    site.configure("", MIRROR);
    for (name, key) in [("keyed", " KEY"), ("heap", "")] {
        let wide = table(&format!("APP.{}(ID NUMBER(5){key}{columns})", name.to_uppercase()));
        trail.commit(&(0..40).map(|id| insert(&wide, &row(id, 1))).collect::<Vec<_>>());
        site.deliver(0);
        trail.commit(&(0..40).map(|id| update(&wide, &row(id, 1), &row(id, 2))).collect::<Vec<_>>());
        site.deliver(0);
        trail.commit(&(0..40).map(|id| update(&wide, &row(id, 2), &row(id + 1, 3))).collect::<Vec<_>>());
        trail.commit(&[delete(&wide, &row(40, 3))]);
        site.deliver(0);
        assert_eq!(site.sql(&format!("SELECT count(*), min(id), sum(c999) FROM {name}")), ["39|1|117"]);
    }
    site.home.ok("replicat compare rep");
}

/// A transaction of PostgreSQL's has too few locks to make the 5,000 of the long form.
#[test]
fn one_transaction_may_bring_any_number_of_tables() {
    let (site, count) = (Site::postgres("shared"), if testkit::is_long() { 5000 } else { 450 });
    let first_row = |number| insert(&table(&format!("APP.T{number}(ID NUMBER(5) KEY, V CLOB)")), "1|a");
    site.trail().commit(&(0..count).map(first_row).collect::<Vec<_>>());
    site.configure("", MIRROR);
    site.deliver(0);
    assert_eq!(site.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'app'"), [count.to_string()]);
    assert_eq!(site.sql(&format!("SELECT * FROM t0 UNION ALL SELECT * FROM t{}", count - 1)), ["1|a"; 2]);
    let most_at_once = "SELECT count(*) FROM pg_class WHERE relnamespace = 'app'::regnamespace AND relkind = 'r' \
        GROUP BY xmin::text ORDER BY 1 DESC LIMIT 1";
    assert_eq!(site.sql(most_at_once), ["200"]);
}

#[test]
fn rows_move_between_partitions_and_equal_ones_are_told_apart() {
    let site = Site::postgres("shared");
    site.sql("CREATE SCHEMA app");
    site.configure("", MIRROR);
    let mut trail = site.trail();
    for (name, key, own_key) in [("keyed", " KEY", "PRIMARY KEY"), ("heap", "", "")] {
        site.sql(&format!(
            "CREATE TABLE app.{name} (id integer {own_key}, v integer) PARTITION BY RANGE (id); \
             CREATE TABLE {name}_low PARTITION OF app.{name} FOR VALUES FROM (0) TO (50); \
             CREATE TABLE {name}_high PARTITION OF app.{name} DEFAULT"
        ));
        let sales = table(&format!("APP.{}(ID NUMBER(5){key}, V NUMBER(5))", name.to_uppercase()));
        let row = |id: u32, value: u32| format!("{id}|{value}");
        trail.commit(&(0..100).map(|id| insert(&sales, &row(id, id))).collect::<Vec<_>>());
        site.deliver(0);
        // The first row of each partition has the same `ctid`.
        trail.commit(&[delete(&sales, "0|0")]);
        site.deliver(0);
        trail.commit(&(1..100).map(|id| update(&sales, &row(id, id), &row(id + 1, id))).collect::<Vec<_>>());
        site.deliver(0);
        assert_eq!(site.sql(&format!("SELECT count(*) FROM {name} WHERE id = v + 1")), ["99"]);
        assert_eq!(site.sql(&format!("SELECT count(*) FROM {name}_high")), ["51"]);
    }
    site.home.ok("replicat compare rep");
}

/// Two groups take turns in the pool's one session, where their statements would have the same names.
#[test]
fn groups_share_a_session_of_pgbouncer() {
    let mut site = Site::postgres("shared");
    let pooler = &services("start pgbouncer shared")["PGBOUNCER_URL"];
    site.url = format!("{}{}", pooler.trim_end_matches("postgres"), site.url.rsplit('/').next().unwrap());
    let other = Site { home: Default::default(), url: site.url.clone(), server: site.server.clone() };
    site.configure("", MIRROR);
    other.configure("", &["type=mirror", "schema=shop"]);
    other.home.write("dirprm/two.prm", other.home.read("dirprm/rep.prm").replace("rep\n", "two\n"));
    other.home.write("dirprm/two.properties", other.home.read("dirprm/rep.properties"));
    other.home.ok("replicat add two --trail dirdat/or");
    let mut groups = [(&site, "rep", "A"), (&other, "two", "B")].map(|(site, group, name)| {
        let items = table(&format!("APP.{name}(ID NUMBER(5) KEY, AT TIMESTAMP(6) WITH TIME ZONE)"));
        (site.trail(), items, site.home.spawn(&format!("replicat run {group}")))
    });
    let commit = |trail: &mut TestTrail, changes: &mut dyn Iterator<Item = TestChange>| {
        trail.commit(&changes.collect::<Vec<_>>())
    };
    for round in 0..3 {
        for (trail, items, _) in &mut groups {
            let row = |id: u32, hour: u32| format!("{}|2024-05-01 {hour}:00:00 +02:00", 50 * round + id);
            commit(trail, &mut (0..50).map(|id| insert(items, &row(id, 10))));
            let has_all = |hour: u32| {
                let query =
                    format!("SELECT count(*) FROM {} WHERE at = '2024-05-01 {hour}:00+02'", items.name.name);
                let query = query.replace(" A ", " app.a ").replace(" B ", " shop.b ");
                let expected = if hour == 10 { 50 } else { 50 * round + 50 };
                wait_until("the rows", || site.try_sql(&query) == Ok(vec![expected.to_string()]));
            };
            has_all(10);
            commit(trail, &mut (0..50).map(|id| update(items, &row(id, 10), &row(id, 11))));
            has_all(11);
        }
    }
    groups.into_iter().for_each(|(.., group)| _ = group.terminate().expect(0));
    site.home.ok("replicat compare rep");
    services("stop pgbouncer shared");
}
