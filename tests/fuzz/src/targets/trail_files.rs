//! Trail files whose checksums are right and whose frames are not, before all who read one.
//!
//! An input is a header without its checksum, then each frame as its kind, its flags and its body.

use std::fs;
use std::path::PathBuf;

use testkit::{SimDisk, insert, table};
use trail::disk::SharedDisk;
use trail::mirror::{Mirror, Original};
use trail::{Digits, Entry, Event, Reader, Seqno, Start, TrailPath, Writer, WriterOptions, verify};

use super::parameters::CHANGES;
use crate::{SEPARATOR, parts, test_data};

const HEADER_FIELDS: usize = 48;
const TRAILER: u8 = 7;

fn series(prefix: &str) -> TrailPath {
    TrailPath::Series(PathBuf::from(prefix))
}

pub fn trails() -> Vec<Vec<u8>> {
    let disk = SimDisk::new(1);
    let mut writer = Writer::open(disk.shared(), series("dirdat/or"), WriterOptions::default()).unwrap();
    let deflated = insert(&table("A.B(L CLOB)"), &"long ".repeat(7000));
    for (number, changes) in [(1, &CHANGES[..]), (2, &[deflated])] {
        testkit::write_transaction(&mut writer, &testkit::transaction(number), changes).unwrap();
        writer.note("place", Some(vec![number as u8]));
        writer.sync().unwrap();
    }
    let written = disk.files().remove(&series("dirdat/or").file(Seqno(0), Digits::Six)).unwrap();
    let stored = |name: &str| fs::read(test_data("formats").join(name)).unwrap();
    let pair = vec![stored("trail-1/or000041"), stored("trail-1/or000042")];
    [vec![written], pair, vec![stored("trail-1-encrypted/or000000")]]
        .iter()
        .map(|files| input_of(files))
        .collect()
}

fn input_of(files: &[Vec<u8>]) -> Vec<u8> {
    // The identity and the time of a new trail would make the seed differ from run to run.
    let mut header = files[0][..HEADER_FIELDS].to_vec();
    header[12..28].fill(7);
    header[32..40].fill(0);
    let mut parts = vec![header];
    for file in files {
        let mut rest = &file[HEADER_FIELDS + 4..];
        while let Some(len) = rest.first_chunk().map(|len| u32::from_le_bytes(*len) as usize) {
            let is_made_later = matches!(rest[4], 6 | TRAILER);
            parts.push([&rest[4..6], if is_made_later { &[] } else { &rest[10..10 + len] }].concat());
            rest = &rest[len + 14..];
        }
    }
    parts.join(SEPARATOR)
}

/// Follows `docs/internals/trail-format.md`. A mark or trailer with no body is given the right one.
fn files_of(input: &[u8]) -> Vec<(Seqno, Vec<u8>)> {
    let parts = parts(input);
    let mut header = parts[0].to_vec();
    header.resize(HEADER_FIELDS, 0);
    let mut seqno = u32::from_le_bytes(header[28..32].try_into().unwrap());
    let start = |header: &[u8]| [header, &crc32fast::hash(header).to_le_bytes()].concat();
    let (mut files, mut file, mut digest) = (Vec::new(), start(&header), 0u64);
    for part in &parts[1..] {
        let Some((&[kind, flags], body)) = part.split_first_chunk() else { continue };
        let body = match (kind, body) {
            (6, []) => header[12..28].to_vec(),
            (TRAILER, []) => digest.to_le_bytes().into(),
            _ => body.to_vec(),
        };
        let fields = [&(body.len() as u32).to_le_bytes()[..], &[kind, flags]].concat();
        let head_crc =
            crc32fast::hash(&[&header[12..32], &(file.len() as u64).to_le_bytes(), &fields].concat());
        let body_crc = crc32fast::hash(&body) ^ head_crc;
        file.extend([&fields[..], &head_crc.to_le_bytes(), &body, &body_crc.to_le_bytes()].concat());
        if kind == TRAILER {
            let sealed = seqno;
            seqno = seqno.wrapping_add(1);
            header[10] &= !1;
            header[28..32].copy_from_slice(&seqno.to_le_bytes());
            header[40..].copy_from_slice(&std::mem::take(&mut digest).to_le_bytes());
            files.push((Seqno(sealed), std::mem::replace(&mut file, start(&header))));
        } else {
            digest = (digest ^ u64::from(body_crc)).wrapping_mul(0x0100_0000_01b3);
        }
    }
    files.push((Seqno(seqno), file));
    files
}

pub(super) fn read_changes(
    disk: &SharedDisk,
    trail: &TrailPath,
    take: &mut dyn FnMut(&Entry<'_>),
) -> trail::Result<()> {
    let mut reader = Reader::new(disk.clone(), trail.clone(), None, Start::First);
    loop {
        match reader.read()? {
            Event::Change(entry) => take(&entry),
            Event::Wait(_) => return Ok(()),
            _ => {}
        }
    }
}

pub fn read(input: &[u8]) -> bool {
    let (simulated, trail) = (SimDisk::new(1), series("dirdat/or"));
    let disk = simulated.shared();
    for (seqno, bytes) in files_of(input) {
        simulated.put(trail.file(seqno, Digits::Nine), &bytes);
    }
    let mut changes = 0;
    let is_read = read_changes(&disk, &trail, &mut |entry| {
        let rows = entry.change.before.into_iter().chain(entry.change.after);
        rows.flat_map(|row| row.values().take(entry.table.columns.len()))
            .for_each(|value| drop(value.to_string()));
        drop(format!("{} {}", entry.transaction, entry.transaction.commit_time));
        #[cfg(feature = "handlers")]
        super::delivery::encode(entry, crc32fast::hash(input) as usize);
        changes += 1;
    });
    let is_intact = verify(&disk, &trail, Seqno(0)..=Seqno::MAX, &mut |_| ()).damage.is_none();
    let is_copied = copy(&disk, &trail).is_ok();
    let is_recovered = Writer::open(disk, trail, WriterOptions::default()).and_then(Writer::close).is_ok();
    is_read.is_ok() && changes > 0 && is_intact && is_copied && is_recovered
}

/// What shipping does at its two ends.
fn copy(disk: &SharedDisk, trail: &TrailPath) -> trail::Result<()> {
    let Ok(mut source) = Original::open(disk.clone(), trail.clone(), None)? else { return Ok(()) };
    let mut mirror = Mirror::open(disk.clone(), series("copy/or"), source.trail_id(), Digits::Six)?;
    mirror.recover()?;
    while let Ok(piece) = source.read()? {
        mirror.append(piece.at, &piece.bytes)?;
    }
    mirror.sync_and_checkpoint()
}
