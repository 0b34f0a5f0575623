use std::sync::Arc;

use testkit::{TestChange, insert, row, table, update};
use trail::model::{Change, RowId, Scn, TableDef};

use super::cache::Cache;
use super::policy::Replay;
use super::store::Store;
use super::view::{Subject, TableId, View};

fn notes() -> Arc<TableDef> {
    table("APP.T(ID NUMBER KEY, NOTE VARCHAR2(9), N NUMBER)")
}

fn follow(view: &mut View, change: &TestChange, row_id: Option<char>, transaction: u32) {
    let xid = (0, 0, transaction);
    let subject = Subject { id: TableId(1), def: &change.table, keeps_lobs: false, xid };
    let row_id = row_id.and_then(|digit| RowId::parse(&digit.to_string().repeat(18)));
    view.follow_row(subject, &Change { row_id, ..change.at(Scn(1)) }, &mut Replay).unwrap();
}

#[test]
fn the_sample_of_version_1_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let sample = testkit::repository().join("tests/data/formats/row-store-1");
    std::fs::copy(sample, folder.path().join("rows")).unwrap();
    let mut view = View::open(Cache::open(&folder.path().join("rows"), 1 << 20).unwrap()).unwrap();
    follow(&mut view, &update(&notes(), "1", "1|<absent>|5"), Some('B'), 2);
    assert_eq!((view.totals.rows, view.after), (1, row(&notes(), "1|hi|5")));
}

#[test]
fn a_log_whose_sync_failed_is_made_durable_before_it_is_believed() {
    let (disk, log) = (testkit::SimDisk::new(1), std::path::Path::new("dirdat/rows-wal"));
    disk.put(log, &[]);
    let mut file = disk.shared().open(log, trail::disk::Access::Write).unwrap();
    file.write_at(0, &[7; 4096]).unwrap();
    disk.fail_after(0, testkit::Fault::Error);
    file.sync().unwrap_err();
    Store::settle_log(&*disk.shared(), "dirdat/rows".as_ref()).unwrap();
    disk.lose_power();
    assert_eq!(disk.files()[log], [7; 4096]);
}

#[test]
fn the_trails_note_of_version_1_is_read() {
    let (source, target) = (notes().name.clone(), table("DW.T(ID NUMBER KEY)").name.clone());
    let since = trail::Position { seqno: trail::Seqno(41), rba: trail::Rba(230) };
    let note = super::Followed { id: TableId(7), source, target, since, keeps_lobs: true };
    testkit::assert_sample("full-rows-note-1", &[note]);
}

#[test]
fn a_change_is_never_completed_from_another_row_that_had_its_key() {
    let (folder, t) = (tempfile::tempdir().unwrap(), notes());
    let mut view = View::open(Cache::open(&folder.path().join("rows"), 1 << 20).unwrap()).unwrap();

    // Row B takes the key of row C, which was never seen.
    follow(&mut view, &insert(&t, "1|b|0"), Some('B'), 1);
    follow(&mut view, &update(&t, "1", "2"), Some('B'), 2);
    follow(&mut view, &update(&t, "2", "3"), Some('C'), 2);
    assert_eq!(view.after, row(&t, "3|<absent>|<absent>"));

    // Later, a new ROWID means only that the row was moved.
    follow(&mut view, &update(&t, "2", "2|<absent>|1"), Some('D'), 3);
    assert_eq!(view.after, row(&t, "2|b|1"));

    // Its partition is dropped, and the key is used again.
    follow(&mut view, &insert(&t, "2|e|0"), Some('E'), 4);
    follow(&mut view, &update(&t, "2", "2|<absent>|1"), None, 5);
    assert_eq!(view.after, row(&t, "2|e|1"));
}
