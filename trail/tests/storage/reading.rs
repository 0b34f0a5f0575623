//! Starting anywhere, tailing, and reading copies as they arrive.

use std::collections::BTreeSet;
use std::time::Instant;

use testkit::{SimDisk, insert, transaction, wait_until, write_transaction};
use trail::disk::{self, Disk};
use trail::{Digits, Position, Rba, Seqno, Start, TrailPath, Wait, Watcher, Writer};

use crate::source::{Consumer, expected, extract, options, series, tables, written};

fn from(disk: &SimDisk, seqno: u32, rba: u64) -> Consumer {
    Consumer::new(disk.observer(), &series(), Start::At(Position { seqno: Seqno(seqno), rba: Rba(rba) }))
}

#[test]
fn a_new_reader_goes_on_from_where_any_other_stood() {
    let disk = written();
    let mut whole = Consumer::of(&disk);
    whole.catch_up().unwrap();
    assert_eq!(whole.events, expected());
    assert!(whole.positions.last().unwrap().seqno > Seqno(45));
    for (done, position) in whole.positions.iter().enumerate() {
        let mut rest = from(&disk, position.seqno.0, position.rba.0);
        assert_eq!(rest.catch_up().unwrap(), Wait::CaughtUp);
        let words: Vec<_> = whole.events[done].split([' ', '.']).collect();
        let begin = match words[..] {
            ["begin", ..] => Some(whole.events[done].clone()),
            ["change", number, index, ..] => {
                Some(format!("begin {number} at {}", index.parse::<u64>().unwrap() + 1))
            }
            _ => None,
        };
        assert_eq!(rest.events, [begin.as_slice(), &whole.events[done + 1..]].concat());
    }
}

#[test]
fn an_rba_inside_a_record_names_the_valid_one_before_it() {
    let disk = written();
    let len = disk.files()[&series().file(Seqno(42), Digits::Six)].len() as u64;
    let seek = |rba| from(&disk, 42, rba).reader.seek();
    let valid: BTreeSet<_> = (0..len + 9).filter(|rba| seek(*rba).is_ok_and(|wait| wait.is_none())).collect();
    assert!((5..30).contains(&valid.len()), "{valid:?}");
    for rba in (0..len + 9).filter(|rba| !valid.contains(rba)) {
        let before = valid.range(..rba).next_back().unwrap();
        let hint = format!("The record before it begins at sequence 42, RBA {before}.");
        assert!(seek(rba).unwrap_err().next_step().unwrap().starts_with(&hint), "{rba}");
    }
}

#[test]
fn reading_can_start_at_any_file_once_those_before_it_are_gone() {
    let disk = written();
    for (seqno, path) in series().list(&disk).unwrap() {
        let mut consumer = Consumer::new(disk.observer(), &series(), Start::First);
        assert_eq!(consumer.catch_up().unwrap(), Wait::CaughtUp);
        assert!(expected().ends_with(consumer.events.get(1..).unwrap_or_default()), "{seqno}");
        if seqno > Seqno(41) {
            let error = from(&disk, 41, 0).catch_up().unwrap_err();
            assert_eq!(error.message(), "sequence 41 of the trail dirdat/or is gone");
            assert!(error.next_step().unwrap().contains(&path.display().to_string()));
        }
        disk.remove(&path).unwrap();
    }
}

#[test]
fn a_start_beyond_the_end_is_a_named_wait() {
    let disk = written();
    let (last, _) = series().list(&disk).unwrap().pop().unwrap();
    assert!(matches!(from(&disk, 99, 0).catch_up(), Ok(Wait::NextFile { .. })));
    assert!(matches!(from(&disk, last.0, 1 << 40).catch_up(), Ok(Wait::Short { .. })));
}

#[test]
fn nothing_is_handed_on_before_its_sync_though_it_fills_sealed_files() {
    let disk = SimDisk::new(0);
    let mut consumer = Consumer::of(&disk);
    assert!(matches!(consumer.catch_up(), Ok(Wait::NoFiles { .. })));
    let mut writer = Writer::open(disk.shared(), series(), options()).unwrap();
    write_transaction(&mut writer, &transaction(1), &vec![insert(&tables()[0], "1|a"); 40]).unwrap();
    assert!(series().list(&disk).unwrap().len() > 3);
    assert!(matches!(consumer.catch_up(), Ok(Wait::Unmarked { .. })));
    assert!(consumer.events.is_empty());
    let end = writer.sync().unwrap();
    assert_eq!(consumer.catch_up().unwrap(), Wait::CaughtUp);
    assert_eq!((consumer.events.len(), consumer.reader.position()), (42, Some(end)));
}

#[test]
fn copies_may_arrive_in_any_order_in_pieces_and_over_again() {
    let source = written();
    let (names, files) = (series().list(&source).unwrap(), source.files());
    for seed in 0..30 {
        let (disk, mut random) = (SimDisk::new(0), fastrand::Rng::with_seed(seed));
        let mut consumer = Consumer::of(&disk);
        disk.put(&names[0].1, b"");
        for _ in 0..60 {
            let (_, path) = random.choice(&names).unwrap();
            let bytes = &files[path];
            disk.put(path, &bytes[..random.usize(..2 * bytes.len()).min(bytes.len())]);
            consumer.catch_up().unwrap();
        }
        names.iter().for_each(|(_, path)| disk.put(path, &files[path]));
        assert_eq!((consumer.catch_up().unwrap(), consumer.events), (Wait::CaughtUp, expected()), "{seed}");
    }
}

#[test]
fn a_copy_from_before_a_recovery_is_not_mixed_with_later_files() {
    let (source, copy) = (SimDisk::new(0), SimDisk::new(0));
    let first = series().file(Seqno(41), Digits::Six);
    let mut writer = Writer::open(source.shared(), series(), options()).unwrap();
    write_transaction(&mut writer, &transaction(77), &vec![insert(&tables()[0], "7|lost"); 40]).unwrap();
    drop(writer);
    let stale = source.files()[&first].clone();
    extract(source.shared(), &series()).unwrap();

    source.files().iter().for_each(|(path, bytes)| copy.put(path, bytes));
    copy.put(&first, &stale);
    let mut consumer = Consumer::of(&copy);
    assert!(matches!(consumer.catch_up(), Ok(Wait::Stale { .. })));
    copy.put(&first, &source.files()[&first]);
    assert_eq!((consumer.catch_up().unwrap(), consumer.events), (Wait::CaughtUp, expected()));
}

#[test]
fn a_reader_tails_a_live_writer_on_a_real_disk() {
    let home = tempfile::tempdir().unwrap();
    let path = TrailPath::Series(home.path().join("dirdat/or"));
    let mut watcher = Watcher::new([path.folder()]);
    let mut consumer = Consumer::new(disk::os(), &path, Start::First);
    std::thread::scope(|scope| {
        scope.spawn(|| extract(disk::os(), &path).unwrap());
        wait_until("the whole trail", || {
            let look = Instant::now();
            consumer.catch_up().unwrap();
            watcher.wait(look);
            consumer.events.len() >= expected().len()
        });
    });
    assert_eq!(consumer.events, expected());
}
