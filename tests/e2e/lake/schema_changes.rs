//! What DDL does to Iceberg tables. The referee tries its combinations.

use serde_json::json;
use testkit::{insert, table, update};

use super::Site;
use crate::mining::rows::Rows;

const TABLES: &str = "CREATE TABLE APP.T (ID NUMBER(9) PRIMARY KEY, NOTE VARCHAR2(9));";

fn with_a_row() -> Rows {
    let mut rows = Rows::default();
    rows.insert(1, "a").commit();
    rows
}

#[test]
fn a_wider_type_and_a_new_name_change_only_the_metadata() {
    let (site, mut rows) = (Site::local("", ""), with_a_row());
    site.mine(TABLES, &rows);
    site.deliver(0);
    let files = site.home.list("lake/app/t/data");
    for statement in ["modify (ID NUMBER(18))", "rename column NOTE to REMARK", "add (NOTE DATE)"] {
        rows.ddl(&format!("alter table T {statement}")).commit();
    }
    site.mine(TABLES, &rows);
    assert_eq!(site.delivered(), ["id|remark|note", "1|a|NULL"]);
    assert_eq!(
        (
            site.lake.pyiceberg("t", "str(table.schema().fields[0].field_type)"),
            site.home.list("lake/app/t/data")
        ),
        (json!("long"), files)
    );
    rows.update(1, r#""REMARK" = 'b'"#).commit();
    site.mine(TABLES, &rows);
    assert_eq!(site.delivered()[1..], ["1|b|NULL"]);
}

#[test]
fn a_default_and_another_type_of_the_key_are_written_into_the_rows() {
    if !testkit::has_conda() {
        return;
    }
    let (site, mut rows) = (Site::rest("", "partitionBy.APP.T=ID,NOTE"), with_a_row());
    for statement in ["add (N NUMBER(3,1) default 2.5)", "modify (ID NUMBER)", "drop (NOTE)"] {
        rows.ddl(&format!("alter table T {statement}")).commit();
    }
    rows.update(1, r#""N" = '3'"#).commit();
    site.mine(TABLES, &rows);
    // The columns by which files are partitioned must stay.
    assert_eq!(site.delivered(), ["id|note_dropped_1010|n|id_dropped_1007", "1|a|3.0|1"]);
}

#[test]
fn a_dropped_table_is_set_aside_and_its_folder_leads_to_its_successor() {
    let (site, mut rows) = (Site::local("", ""), with_a_row());
    rows.ddl("drop table T purge").commit();
    site.mine(TABLES, &rows);
    assert!(site.delivered().is_empty() && !site.home.path("lake/app/t/metadata/version-hint.text").exists());
    rows.ddl("create table T (ID NUMBER(9) PRIMARY KEY, NOTE VARCHAR2(9))").commit().insert(2, "b").commit();
    site.mine(TABLES, &rows);
    assert_eq!(site.delivered()[1..], ["2|b"]);
    assert_eq!(site.lake.read("t_dropped_1004")[1..], ["1|a"]);
    let [new, old] = ["t", "t_dropped_1004"].map(|table| site.lake.pyiceberg(table, "table.location()"));
    assert_ne!(new, old);
}

#[test]
fn a_column_that_no_ddl_has_added_stops_the_group_until_the_table_has_it() {
    let site = Site::local("", "");
    let mut trail = site.trail();
    trail.commit(&[insert(&table("APP.T(ID NUMBER(9) KEY)"), "1")]);
    let wider = table("APP.T(ID NUMBER(9) KEY, N NUMBER(9))");
    trail.commit(&[insert(&wider, "2|5")]);
    site.deliver(1).says(&["app.t lacks a column for N", "Add it as int"]);
    let own = "table.update_schema().add_column('own', types.StringType()).add_column('N', types.LongType()).commit()";
    site.lake.pyiceberg("t", own);
    trail.commit(&[update(&wider, "1|NULL", "1|7")]);
    assert_eq!(site.delivered(), ["id|own|N", "1|NULL|7", "2|NULL|5"]);
}

#[test]
fn names_that_would_meet_are_refused() {
    let site = Site::local("", "");
    let mut trail = site.trail();
    trail.commit(&[insert(&table("APP.T(ID NUMBER(9) KEY)"), "1")]);
    trail.commit(&[insert(&table("APP.t(ID NUMBER(9) KEY)"), "2")]);
    trail.commit(&[insert(&table("APP.U(ID NUMBER(9) KEY, id NUMBER(9))"), "1|2")]);
    site.deliver(1).says(&["APP.t would go to the table app.t, which holds APP.T", "TARGET"]);
    site.configure("MAPEXCLUDE APP.\"t\"", "");
    site.deliver(1).says(&["two columns named id", "COLMAP"]);
}

#[test]
fn a_tables_name_cannot_lead_out_of_the_warehouse() {
    let site = Site::local("", "");
    let mut t = (*table("APP.T(ID NUMBER(9) KEY)")).clone();
    t.name.name = "../../x y#?".to_owned();
    site.trail().commit(&[insert(&t.into(), "1")]);
    site.deliver(0);
    assert_eq!(site.lake.read("../../x y#?"), ["id", "1"]);
    assert!(site.home.list("lake/app")[0].starts_with("______x_y___"));
}
