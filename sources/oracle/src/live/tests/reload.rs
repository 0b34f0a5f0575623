//! Loading one table again, and reading the source as of an SCN.

use std::sync::Arc;

use trail::Result;
use trail::model::{Row, RowId, Scn, TableDef, TableName};

use super::Site;
use super::scenarios::database;
use super::simulated::tables::Table;
use super::simulated::{Fault, Simulated};
use crate::live::RowReceiver;
use crate::live::snapshot::{reload, rows_at};

fn request(site: &Site, database: &Simulated, pattern: &str) -> Result<String> {
    reload::request(&site.home(), (&"ext".parse()?, &site.params()), database, pattern)
}

#[test]
fn a_reload_resets_one_table_and_loses_no_open_transaction() {
    let (database, site) = (database(), Site::new("SNAPSHOT THREADS 1\nTABLE RT.*;"));
    site.run(&database);
    database.state().engine.put(2, "B", 3).put(1, "B", 2).put(1, "A", 2).commit(1);
    assert!(request(&site, &database, "RT.C").unwrap_err().to_string().contains("captures no table"));
    assert!(request(&site, &database, "rt.b").unwrap().contains("will load RT.B again"));
    site.run(&database);
    database.state().engine.put(2, "A", 3).commit(2);
    site.run(&database);
    assert_eq!(
        site.replay("dirdat/or").records.join(", "),
        "read A 1, read B 1, insert B 2, insert A 2, truncate B, read B 1, read B 2, insert B 3, insert A 3"
    );
}

#[test]
fn a_reload_survives_a_kill_at_any_statement() {
    for fatal in 0.. {
        let (database, site) = (database(), Site::new("SNAPSHOT THREADS 1, BATCHSIZE 2\nTABLE RT.*;"));
        (2..=5).for_each(|id| _ = database.state().engine.put(1, "B", id).commit(1));
        site.run(&database);
        request(&site, &database, "RT.B").unwrap();
        let mut statements = 0..;
        database.state().meddler =
            Some(Box::new(move |_, _| (statements.next() == Some(fatal)).then_some(Fault::Kill)));
        let was_killed = site.try_run(&database).is_none();
        database.state().meddler = None;
        database.state().engine.put(1, "B", 2).put(1, "B", 6).commit(1);
        site.run(&database);
        let replay = site.replay("dirdat/or");
        assert_eq!(replay.tables, database.state().engine.contents(), "{fatal}");
        assert_eq!([replay.count("truncate B"), replay.count("read B")].map(|n| n > 0), [true; 2], "{fatal}");
        if !was_killed {
            return assert!(fatal > 5);
        }
    }
}

#[test]
fn rows_that_go_without_redo_are_followed_by_a_reload_on_request() {
    let (database, site) = (database(), Site::new("SNAPSHOT THREADS 1\nUNLOGGEDROWS RELOAD\nTABLE RT.*;"));
    site.run(&database);
    {
        let engine = &mut database.state().engine;
        let table = engine.put(1, "B", 2).commit(1).table("B");
        engine.ddl(table, "alter table RT.B truncate partition p1".into(), |table| {
            _ = table.history.remove(&1)
        });
    }
    site.run(&database);
    let replay = site.replay("dirdat/or");
    assert_eq!(replay.records[2..], ["insert B 2", "ddl B", "truncate B", "read B 2"]);
    assert_eq!(replay.tables, database.state().engine.contents());
}

#[test]
fn a_reload_that_is_due_follows_its_table_to_a_new_name() {
    for (is_renaming_mined_later, is_name_taken) in [(false, false), (true, false), (true, true)] {
        let site =
            Site::new("SNAPSHOT THREADS 1\nLOGMINER ARCHIVEDLOGONLY\nUNLOGGEDROWS RELOAD\nTABLE RT.*;");
        let database = database();
        site.run(&database);
        {
            let engine = &mut database.state().engine;
            let table = engine.put(1, "B", 2).commit(1).table("B");
            engine.ddl(table, "alter table RT.B truncate partition p1".into(), |table| {
                _ = table.history.remove(&1)
            });
            if is_renaming_mined_later {
                engine.archive_all();
            }
            engine.ddl(table, "alter table RT.B rename to Z".into(), |table| table.name = "Z".into());
            if is_name_taken {
                engine.create(Table::new("B", &[], &["ID"]));
            }
        }
        site.run(&database);
        database.state().engine.archive_all();
        site.run(&database);
        let replay = site.replay("dirdat/or");
        let of_z: Vec<_> = replay.records.iter().filter(|record| record.contains('Z')).collect();
        assert_eq!(of_z, ["ddl Z", "truncate Z", "read Z 2"]);
        assert_eq!(replay.tables, database.state().engine.contents());
    }
}

#[test]
fn a_table_that_was_dropped_before_its_reload_is_loaded_when_it_comes_back() {
    let (database, site) = (database(), Site::new("SNAPSHOT THREADS 1\nUNLOGGEDROWS RELOAD\nTABLE RT.*;"));
    site.run(&database);
    let table = database.state().engine.put(1, "B", 2).commit(1).table("B");
    {
        let engine = &mut database.state().engine;
        engine.ddl(table, "alter table RT.B truncate partition p1".into(), |table| {
            _ = table.history.remove(&1)
        });
        engine.ddl(table, "drop table RT.B".into(), |table| table.is_dropped = true);
    }
    site.run(&database);
    let flashback = "flashback table RT.B to before drop".into();
    database.state().engine.ddl(table, flashback, |table| table.is_dropped = false);
    site.run(&database);
    let replay = site.replay("dirdat/or");
    assert_eq!(replay.records[2..], ["insert B 2", "ddl B", "ddl B", "ddl B", "truncate B", "read B 2"]);
    assert_eq!(replay.tables, database.state().engine.contents());
}

/// Takes table B.
struct Seen(Vec<String>);

impl RowReceiver for Seen {
    fn choose(&mut self, tables: Vec<TableName>) -> Result<Vec<TableName>> {
        Ok(tables.into_iter().filter(|table| table.name == "B").collect())
    }

    fn table(&mut self, table: &Arc<TableDef>) -> Result<()> {
        self.0.push(table.name.to_string());
        Ok(())
    }

    fn row(&mut self, _: &Arc<TableDef>, row: Row<'_>, _: Option<RowId>) -> Result<()> {
        self.0.push(row.get(0).to_string());
        Ok(())
    }
}

#[test]
fn the_source_is_read_as_it_was_at_an_scn() {
    let (database, site, mut seen) = (database(), Site::new("TABLE RT.*;"), Seen(Vec::new()));
    let then = Scn(database.state().engine.put(1, "B", 2).commit(1).scn);
    database.state().engine.put(1, "B", 3).commit(1);
    rows_at::read(&database, &site.params(), then, &mut seen).unwrap();
    assert_eq!(seen.0, ["RT.B", "1", "2"]);
    database.state().undo_from = u64::MAX;
    let error = rows_at::read(&database, &site.params(), then, &mut seen).unwrap_err().to_string();
    assert!(error.contains("RT.B as of SCN") && error.contains("Let the replicat catch up"), "{error}");
}
