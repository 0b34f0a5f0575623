//! Finding a reader's place again, in a trail that a power loss or a purge has changed.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use testkit::{SimDisk, insert, transaction, write_transaction};
use trail::disk::{Access, Disk, DiskFile, LockGuard, SharedDisk};
use trail::{Bookmark, Event, Located, Locator, Missing, Position, TrailId, Writer};

use crate::source::{Consumer, options, series, tables, written};

/// Where a reader stands that has read all.
fn bookmark_at_end(disk: &SimDisk) -> Bookmark {
    let trail = series().identify(disk).unwrap().unwrap();
    let mut bookmark = Bookmark::new(trail, Position::start_of(options().first_seqno).into());
    let mut reader = Consumer::of(disk).reader;
    loop {
        match reader.read().unwrap() {
            Event::Commit(transaction) => {
                let transaction = transaction.clone();
                bookmark.pass(&transaction, None, reader.place().unwrap());
            }
            Event::Wait(_) => break,
            _ => {}
        }
    }
    bookmark.pass_to(reader.place().unwrap());
    bookmark
}

fn locator(disk: SharedDisk, trail: TrailId, bookmark: &Bookmark) -> Locator {
    Locator::new(disk, series(), trail, bookmark.clone())
}

#[test]
fn a_lost_mark_is_waited_for_and_moves_nothing() {
    let disk = SimDisk::new(0);
    let mut writer = Writer::open(disk.shared(), series(), options()).unwrap();
    write_transaction(&mut writer, &transaction(1), &[insert(&tables()[0], "1|a")]).unwrap();
    writer.sync().unwrap();
    writer.note("next", Some(vec![2]));
    writer.sync().unwrap();
    let (files, bookmark) = (disk.files(), bookmark_at_end(&disk));
    drop(writer);
    let (_, newest) = series().list(&disk).unwrap().pop().unwrap();
    disk.put(&newest, &files[&newest][..files[&newest].len() - 5]);

    let mut locator = locator(disk.observer(), bookmark.trail, &bookmark);
    let located = locator.poll().unwrap();
    assert!(matches!(located, Located::Missing(Missing::Unmarked)), "{located:?}");
    let _recovered = Writer::open(disk.shared(), series(), options()).unwrap();
    assert!(matches!(locator.poll().unwrap(), Located::InPlace));
}

/// Loses its oldest trail file right after each of its first listings.
struct Purged {
    disk: SimDisk,
    purges_left: AtomicUsize,
}

impl Disk for Purged {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let names = self.disk.list(dir)?;
        if self.purges_left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(1)).is_ok() {
            self.disk.remove(&series().list(&self.disk).unwrap()[0].1)?;
        }
        Ok(names)
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        self.disk.open(path, access)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.disk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.disk.remove(path)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.disk.create_dir(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.disk.sync_dir(dir)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<LockGuard>> {
        self.disk.try_lock(path)
    }
}

#[test]
fn a_search_goes_on_when_a_purge_takes_the_files_from_under_it() {
    let bookmark = bookmark_at_end(&written());
    for purges in 1..=3 {
        let disk = written();
        let (trail, expected) = (series().identify(&disk).unwrap().unwrap(), bookmark_at_end(&disk));
        let mut locator = locator(Arc::new(Purged { disk, purges_left: purges.into() }), trail, &bookmark);
        let located = std::iter::repeat_with(|| locator.poll().unwrap())
            .find(|located| !matches!(located, Located::Searching));
        let Some(Located::Moved(moved)) = located else { panic!("{located:?} after {purges} purges") };
        assert_eq!((moved.trail, moved.last()), (trail, expected.last()));
    }
}
