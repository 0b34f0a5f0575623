//! Getting past damage on purpose: what arrives is whole and right, and all the rest was named as lost.

use std::collections::BTreeSet;
use std::ops::Range;

use testkit::{SimDisk, insert, repository, transaction, write_transaction};
use trail::model::Transaction;
use trail::{Finding, KeyFile, Loss, Reader, Skips, Start, Stored, Wait, Writer, WriterOptions, skip_damage};

use crate::damage::{disk_with, file};
use crate::source::{Consumer, expected, options, series, tables, written};

const MARK_BYTES: usize = 30;

/// By the transactions' numbers.
#[derive(Debug, Default)]
struct Told {
    named: BTreeSet<u32>,
    unnamed: Vec<Range<u32>>,
}

fn give_up(disk: &SimDisk, keys: &KeyFile) -> Told {
    let (mut told, number) = (Told::default(), |transaction: &Transaction| transaction.xid.key().2);
    let skips = skip_damage(&disk.observer(), &series(), keys, &mut |finding| {
        match finding {
            Finding::Damage(_) => {}
            Finding::Lost(Loss::Named(transaction)) => assert!(told.named.insert(number(transaction))),
            Finding::Lost(Loss::Unnamed { after, before }) => {
                told.unnamed
                    .push(after.map_or(0, |after| number(after) + 1)..before.map_or(u32::MAX, number));
            }
        }
        Ok(())
    });
    skips.unwrap().put_in_force(&disk.observer(), &series()).unwrap();
    told
}

fn number_of(event: &str) -> u32 {
    event.split([' ', '.']).nth(1).unwrap().parse().unwrap()
}

/// Returns the numbers of the transactions that do not arrive.
#[track_caller]
fn lost_by_skipping(disk: &SimDisk, keys: &KeyFile, whole: &[String], case: &str) -> BTreeSet<u32> {
    let told = give_up(disk, keys);
    let reader = Reader::new(disk.observer(), series(), None, Start::First).with_keys(keys.clone());
    let mut consumer = Consumer { reader, ..Consumer::of(disk) };
    assert_eq!(consumer.catch_up().expect(case), Wait::CaughtUp, "{case}");
    let arrived: BTreeSet<_> = consumer.events.iter().map(|event| number_of(event)).collect();
    let (kept, lost): (Vec<_>, Vec<_>) =
        whole.iter().cloned().partition(|event| arrived.contains(&number_of(event)));
    assert_eq!(consumer.events, kept, "{case}");
    let lost: BTreeSet<_> = lost.iter().map(|event| number_of(event)).collect();
    for number in arrived.union(&lost) {
        let is_told = told.named.contains(number) || told.unnamed.iter().any(|range| range.contains(number));
        assert_eq!(is_told, lost.contains(number), "{case}: transaction {number}, {told:?}");
    }
    lost
}

#[test]
fn after_any_flipped_byte_cut_or_hole_all_arrives_but_what_was_named() {
    let (files, whole, keys) = (written().files(), expected(), KeyFile::default());
    let trail = series().list(&*disk_with(&files).observer()).unwrap();
    let stride = if testkit::is_long() { 1 } else { 13 };
    let mut losses = BTreeSet::new();
    for (index, (_, path)) in trail.iter().enumerate() {
        // Damage that no mark follows is a torn tail, which is the writer's to mend.
        let is_newest = index + 1 == trail.len();
        let end = files[path].len() - if is_newest { MARK_BYTES } else { 0 };
        for at in (if is_newest { 52 } else { 0 }..end).step_by(stride) {
            let [mut flipped, mut holed] = [(); 2].map(|()| files[path].clone());
            flipped[at] ^= 1 << (at % 8);
            holed[at..end.min(at + 100)].fill(0);
            let cut = files[path][..at].to_vec();
            let harms = [
                ("flipped", true, flipped),
                ("zeroed", at % 3 == 0, holed),
                ("cut", at % 3 == 1 && !is_newest, cut),
            ];
            for (harm, _, bytes) in harms.into_iter().filter(|(_, is_tried, _)| *is_tried) {
                let disk = disk_with(&files);
                disk.put(path, &bytes);
                losses.insert(
                    lost_by_skipping(&disk, &keys, &whole, &format!("{path:?} {harm} at {at}")).len(),
                );
            }
        }
    }
    assert!(losses.contains(&0) && losses.contains(&1) && losses.last() < Some(&7), "{losses:?}");
}

#[test]
fn a_missing_file_and_one_of_another_trail_are_given_up_whole() {
    let (files, stray) = (written().files(), written().files());
    for replacement in [None, Some(&stray[&file(43)])] {
        let mut files = files.clone();
        files.remove(&file(43));
        files.extend(replacement.map(|bytes| (file(43), bytes.clone())));
        let lost = lost_by_skipping(&disk_with(&files), &KeyFile::default(), &expected(), "file 43");
        assert!(lost.contains(&4), "{lost:?}");
    }
}

#[test]
fn a_reader_that_stood_anywhere_goes_on_after_the_stretch() {
    let disk = written();
    let mut intact = Consumer::of(&disk);
    intact.catch_up().unwrap();
    disk.observer().remove(&file(43)).unwrap();
    let lost = lost_by_skipping(&disk, &KeyFile::default(), &expected(), "file 43");
    for (index, position) in intact.positions.iter().enumerate() {
        let mut consumer = Consumer::new(disk.observer(), &series(), Start::At(*position));
        assert_eq!(consumer.catch_up().unwrap(), Wait::CaughtUp, "from {position}");
        let changes = |events: &[String]| -> Vec<String> {
            events.iter().filter(|event| event.starts_with("change")).cloned().collect()
        };
        let mut rest = changes(&intact.events[index + 1..]);
        rest.retain(|event| !lost.contains(&number_of(event)));
        assert_eq!(changes(&consumer.events), rest, "from {position}");
    }
}

/// Each writer defines its table anew and draws another salt, so a later change must not pass for an earlier one's.
#[test]
fn a_lost_definition_or_key_costs_the_changes_that_need_it_and_never_alters_them() {
    let home = tempfile::tempdir().unwrap();
    let keys = KeyFile::in_home(home.path());
    keys.generate("k").unwrap();
    for is_encrypted in [false, true] {
        let (disk, mut ends) = (SimDisk::new(0), Vec::new());
        for run in 0..3 {
            let options = WriterOptions { roll_size: u64::MAX, ..options() };
            let mut writer = Writer::open(disk.shared(), series(), options).unwrap();
            if is_encrypted {
                writer.encrypt_with(keys.key("k").unwrap());
            }
            let change = [insert(&tables()[run as usize % 2], "1|00")];
            for number in [2 * run, 2 * run + 1] {
                write_transaction(&mut writer, &transaction(number), &change).unwrap();
                ends.push(writer.sync().unwrap().rba.0 as usize);
            }
        }
        let reader = Reader::new(disk.observer(), series(), None, Start::First).with_keys(keys.clone());
        let mut intact = Consumer { reader, ..Consumer::of(&disk) };
        intact.catch_up().unwrap();
        let mut bytes = disk.files()[&file(41)].clone();
        bytes[ends[1]..ends[2]].fill(0);
        disk.put(file(41), &bytes);
        assert_eq!(lost_by_skipping(&disk, &keys, &intact.events, "the second run's start"), [2, 3].into());
    }
}

#[test]
fn the_record_ends_with_the_damage_and_means_nothing_to_another_trail() {
    let (disk, keys) = (written(), KeyFile::default());
    let good = disk.files()[&file(43)].clone();
    disk.put(file(43), b"gone");
    give_up(&disk, &keys);
    let (path, record) = disk.files().into_iter().find(|(path, _)| path.ends_with(".or.skips")).unwrap();
    assert!(
        Reader::new(disk.observer(), series(), None, Start::First)
            .without_skips()
            .skim_definitions()
            .is_err()
    );

    let other = written();
    other.put(&path, &record);
    disk.put(file(43), &good);
    assert!(lost_by_skipping(&disk, &keys, &expected(), "restored").is_empty());
    assert!(!disk.files().contains_key(&path));
    let mut consumer = Consumer::of(&other);
    assert_eq!((consumer.catch_up().unwrap(), consumer.events), (Wait::CaughtUp, expected()));
}

#[test]
fn the_first_format_of_the_record_is_still_read() {
    let bytes = std::fs::read(repository().join("tests/data/formats/skips-1")).unwrap();
    let skips = Skips::from_bytes(&bytes).unwrap();
    assert!(!skips.is_empty() && skips.to_bytes() == bytes);
}
