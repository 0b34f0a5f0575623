//! Pins the format: the sample of each version must stay readable, and new files must match the newest.

use std::path::{Path, PathBuf};

use testkit::{
    TestChange, TestTrail, ddl, delete, insert, read, repository, table, transaction, truncate, update,
};
use trail::model::{Change, LogAddress, RowId, Scn, SourceId, Transaction, TransactionKind, TxId};
use trail::{Event, Header, Reader, Seqno, Start, TrailPath, Wait, WriterOptions, disk, verify};

fn sample_folder(version: u8) -> PathBuf {
    repository().join(format!("tests/data/formats/trail-{version}"))
}

/// Every type, kind of cell, operation and kind of transaction, and a record that is deflated.
fn content(version: u8) -> Vec<(Transaction, Vec<TestChange>)> {
    let small = table("APP.T(ID NUMBER(5) KEY, NOTE CLOB)");
    let every = table(
        "PDB1.APP.EVERY(A unknown, B NUMBER(9,-2) KEY, C FLOAT(53), D BINARY_FLOAT, E BINARY_DOUBLE, \
         F NCHAR(2), G VARCHAR2(300) NOT NULL, H RAW(2), I DATE, J TIMESTAMP(9), \
         K TIMESTAMP(3) WITH TIME ZONE, L TIMESTAMP(3) WITH TIME ZONE, M TIMESTAMP(0) WITH LOCAL TIME ZONE, \
         N INTERVAL YEAR TO MONTH, O INTERVAL DAY TO SECOND, P NCLOB, Q BLOB, R LONG, S LONG RAW, T XMLTYPE, \
         U ROWID, V BOOLEAN, W SDO_GEOMETRY)",
    );
    let values = format!(
        "a|-100|0.5|1.5|-inf|é |{}|00FF|1500-02-29 01:02:03|2024-05-01 10:00:00.000000007|\
         2024-05-01 10:00:00.5 -03:30|2024-05-01 10:00:00 Europe/Berlin|2024-05-01 10:00:00|-1-11|\
         -5 04:03:02.5|NULL||<absent>|01|<a/>|AAAV3kAAHAAAAKUAAB|true|<unavailable>",
        "g".repeat(255)
    );
    let full = Transaction {
        container: "PDB1".to_owned(),
        address: Some(LogAddress { sequence: 42, block: 70_000, offset: 16 }),
        source_zone: "Europe/Berlin".to_owned(),
        ..transaction(2)
    };
    let of_kind = |kind, number| Transaction { kind, ..transaction(number) };
    let mut content = vec![
        (transaction(1), vec![insert(&small, "1|hi")]),
        (
            full,
            vec![
                insert(&every, &values).token("TK-HOST", "db1"),
                update(&small, "1", &format!("1|{}", "long ".repeat(8000))),
                delete(&small, "1"),
                truncate(&small),
                ddl(&small, "alter table t move"),
            ],
        ),
        (of_kind(TransactionKind::Snapshot, 3), vec![read(&small, "2|NULL")]),
        (of_kind(TransactionKind::Heartbeat, 4), vec![]),
    ];
    content.extend((version >= 2).then(new_in_version_2));
    content
}

fn new_in_version_2() -> (Transaction, Vec<TestChange>) {
    let source = SourceId {
        kind: "postgres".into(),
        database: "shop".into(),
        database_id: Some(u64::MAX),
        incarnation: Some(3),
    };
    let t = table(
        "APP.U(A CALENDAR DATE, B TIME(3), C TIME(6) WITH TIME ZONE, D UUID, E JSON, F NUMBER(3) ARRAY, G NUMBER, \
         H NUMBER, I TIMESTAMP(6))",
    );
    let statements = [
        "create table app.u as select * from t",
        "create table u as select a b from x.t",
        "create table u (a) as select * from t",
        "alter table u add (g number default 7, h number, i date default sysdate) modify (a date) drop (z) add unique (a)",
        "alter table u rename column a to b",
        "alter table u exchange partition p with table v",
        "alter table u rename to v",
        "drop table u",
        "no statement",
    ];
    let row = insert(&t, "2024-02-29|10:00:00|10:00:00+01:00|0|{}|[null]|NaN|Infinity|-Infinity");
    let changes = statements.map(|statement| ddl(&t, statement)).into_iter().chain([row]).collect();
    (Transaction { source: source.into(), xid: TxId::Number(1 << 50 | 77), ..transaction(5) }, changes)
}

fn as_written(change: &TestChange, scn: Scn) -> Change<'_> {
    Change {
        row_id: RowId::parse("AAAV3kAAHAAAAKUAAB").filter(|_| change.before.is_some()),
        ..change.at(scn)
    }
}

fn write(folder: &Path) {
    let options = WriterOptions { first_seqno: Seqno(41), roll_size: 1000, ..WriterOptions::default() };
    let mut trail = TestTrail::with(TrailPath::Series(folder.join("or")), options);
    for (number, (transaction, changes)) in content(2).into_iter().enumerate() {
        trail.writer.begin(&transaction).unwrap();
        for change in &changes {
            trail.writer.change(&change.table, &as_written(change, transaction.commit_scn)).unwrap();
        }
        trail.writer.commit().unwrap();
        trail.writer.note("n", (number < 3).then(|| vec![number as u8]));
        trail.sync();
    }
    trail.close();
}

/// Follows `docs/internals/trail-format.md` and shares no code with the product. Returns the kind, flags and plain
/// body of each frame that does not depend on the trail's identity.
fn frames(folder: &Path) -> Vec<(u8, u8, Vec<u8>)> {
    let word = |bytes: &[u8]| u32::from_le_bytes(bytes[..4].try_into().unwrap());
    let (mut frames, mut digest) = (Vec::new(), 0u64);
    for (seqno, path) in TrailPath::Series(folder.join("or")).list(&*disk::os()).unwrap() {
        let file = std::fs::read(path).unwrap();
        assert_eq!(file[..12], [&b"RDTRAIL\n"[..], &[2, 0, u8::from(seqno.0 == 41), 0]].concat());
        assert_eq!((word(&file[28..]), word(&file[48..])), (seqno.0, crc32fast::hash(&file[..48])));
        assert_eq!(file[40..48], std::mem::take(&mut digest).to_le_bytes());
        let mut rba = 52;
        while let Some(frame) = file.get(rba..).filter(|rest| !rest.is_empty()) {
            let (body, kind, flags) = (&frame[10..][..word(frame) as usize], frame[4], frame[5]);
            let head_crc =
                crc32fast::hash(&[&file[12..32], &(rba as u64).to_le_bytes(), &frame[..6]].concat());
            let body_crc = crc32fast::hash(body) ^ head_crc;
            assert_eq!((word(&frame[6..]), word(&frame[10 + body.len()..])), (head_crc, body_crc));
            match (kind, flags) {
                (6, 0) => assert_eq!(body, &file[12..28]),
                (7, 0) => {
                    assert_eq!(body, digest.to_le_bytes());
                    break;
                }
                (_, 0) => frames.push((kind, flags, body.to_vec())),
                _ => {
                    let mut plain = Vec::new();
                    std::io::copy(&mut flate2::read::DeflateDecoder::new(body), &mut plain).unwrap();
                    frames.push((kind, flags, plain));
                }
            }
            digest = (digest ^ u64::from(body_crc)).wrapping_mul(0x0100_0000_01b3);
            rba += 14 + body.len();
        }
    }
    frames
}

fn assert_holds(folder: &Path, content: Vec<(Transaction, Vec<TestChange>)>) {
    let (path, count) =
        (TrailPath::Series(folder.join("or")), content.iter().flat_map(|(_, all)| all).count());
    let mut reader = Reader::new(disk::os(), path.clone(), None, Start::First);
    for (written, changes) in content {
        assert!(matches!(reader.read(), Ok(Event::Begin { transaction, .. }) if *transaction == written));
        for change in &changes {
            let Ok(Event::Change(entry)) = reader.read() else { panic!("{change:?} is missing") };
            assert_eq!((entry.table, entry.change), (&change.table, as_written(change, written.commit_scn)));
        }
        assert!(matches!(reader.read(), Ok(Event::Commit(_))));
    }
    assert!(matches!(reader.read(), Ok(Event::Wait(Wait::CaughtUp))));
    // This also opens the stored record of the durable end.
    assert!(folder.join(".or.end").exists());
    let verified = verify(&disk::os(), &path, Seqno(0)..=Seqno::MAX, &mut |_| ());
    assert!(verified.damage.is_none() && verified.changes == count as u64, "{verified:?}");
}

#[test]
fn each_stored_sample_reads_as_it_was_written() {
    [1, 2].into_iter().for_each(|version| assert_holds(&sample_folder(version), content(version)));
}

#[test]
fn a_trail_of_version_1_goes_on_in_a_new_file() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["or000041", "or000042", ".or.end"] {
        std::fs::copy(sample_folder(1).join(name), folder.path().join(name)).unwrap();
    }
    let (mut trail, (transaction, changes)) = (TestTrail::open(folder.path().join("or")), new_in_version_2());
    trail.write(&transaction, &changes);
    trail.close();
    let version = |name| Header::of_file(&*disk::os(), &folder.path().join(name)).unwrap().unwrap().version;
    assert_eq!(["or000042", "or000043"].map(version), [1, 2]);
    assert_holds(folder.path(), content(2));
}

#[test]
fn new_files_hold_the_same_bytes_as_the_sample_and_follow_the_specification() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path());
    if std::env::var_os("REDOTRAIL_WRITE_SAMPLE").is_some() && !sample_folder(2).exists() {
        write(&sample_folder(2));
    }
    let stored = frames(&sample_folder(2));
    assert!(stored.iter().any(|(_, flags, _)| *flags == 1));
    assert_eq!(frames(folder.path()), stored);
}
