//! The homes of `trail init`, and the queries that the manual ends in.

use super::parquet::duckdb;

#[test]
fn the_manuals_queries_show_the_same_orders_in_parquet_iceberg_and_a_mirror() {
    let home = crate::install::sample_home("iceberg", |_| ());
    for (target, group) in [("parquet", "rparquet"), ("sqlite", "rsqlite")] {
        home.ok(&format!("trail init {target} --sample"));
        home.ok(&format!("replicat add {group} --trail dirdat/or"));
        home.ok(&format!("replicat run {group} --until-end"));
    }
    let mirror = rusqlite::Connection::open(home.path("dirout/mirror.db")).unwrap();
    let mut counts = mirror.prepare("SELECT coalesce(status, 'NULL') || '|' || count(*) FROM orders GROUP BY status ORDER BY status NULLS LAST").unwrap();
    let expected: Vec<String> = counts.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    let page = std::fs::read_to_string(testkit::repository().join("docs/tasks/lakehouse.md")).unwrap();
    let queries: Vec<_> =
        page.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(queries.len() == 2 && expected.len() > 1);
    for query in queries {
        // The reader has loaded the extension from its package.
        let query = query
            .replace("INSTALL iceberg;", "")
            .replace("'lake/", &format!("'{}/", home.path("lake").display()));
        assert_eq!(duckdb(&home, &query)[1..], expected);
    }
}
