//! `FULLROWS` over a live source.

use trail::{Event, Reader, Start, TrailPath, disk};

use super::Site;
use super::replay::Values;
use super::simulated::Simulated;
use super::simulated::tables::{Table, Type};

/// Table A, whose row 1 is older than any extract.
fn database() -> Simulated {
    let database = Simulated::new(1);
    database.state().engine.create(Table::new("A", &[("NOTE", Type::Text), ("N", Type::Number)], &["ID"]));
    commit(&database, "old", "0");
    database
}

fn commit(database: &Simulated, note: &str, n: &str) {
    let row = Values::from(
        [("ID", "1"), ("NOTE", note), ("N", n)].map(|(name, value)| (name.into(), value.into())),
    );
    let engine = &mut database.state().engine;
    engine.change(1, engine.table("A"), 1, Some(row));
    engine.end(1, true);
}

/// The rows that the trail's updates begin with.
fn old_rows(site: &Site) -> Vec<String> {
    let trail = TrailPath::Series(site.home().path("dirdat/or"));
    let (mut reader, mut rows) = (Reader::new(disk::os(), trail, None, Start::First), Vec::new());
    loop {
        match reader.read().unwrap() {
            Event::Change(entry) => {
                rows.extend(entry.change.before.map(|row| format!("{}|{}", row.get(1), row.get(2))))
            }
            Event::Wait(_) => return rows,
            _ => {}
        }
    }
}

#[test]
fn a_row_is_known_from_the_snapshot_or_is_fetched_once_as_it_was_then() {
    for (parameters, fetches) in
        [("SNAPSHOT\nTABLE RT.*, FULLROWS (MISSING FETCH);", 0), ("TABLE RT.*, FULLROWS (MISSING FETCH);", 1)]
    {
        let (database, site) = (database(), Site::new(parameters));
        site.run(&database);
        commit(&database, "old", "1");
        commit(&database, "new", "1");
        site.run(&database);
        assert_eq!(old_rows(&site), ["old|0", "old|1"]);
        assert_eq!(
            database.state().statements.iter().filter(|sql| sql.contains(":key0) FETCH NEXT 2")).count(),
            fetches
        );
    }
}

#[test]
fn a_fetch_past_the_undo_stops_the_group_and_names_the_way_on() {
    let (database, mut site) = (database(), Site::new("TABLE RT.*, FULLROWS (MISSING FETCH);"));
    site.run(&database);
    commit(&database, "old", "1");
    database.state().undo_from = u64::MAX;
    site.stops(&database, &["FULLROWS cannot fetch a row of RT.A", "MISSING PARTIAL"]);
    site.parameters = "TABLE RT.*, FULLROWS;".into();
    site.run(&database);
    assert_eq!(old_rows(&site), ["<absent>|0"]);
}
