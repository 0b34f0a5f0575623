//! The record with which each file begins.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use groups::text::{local_time, printable};
use trail::model::UtcTime;
use trail::{Error, IoContext, Rba, Result, Seqno};

use crate::columns::Charset;
use crate::record::julian_time;
use crate::token::{ByteOrder, Bytes};
use crate::{damaged, unknown};

const SIGNATURE: &[u8] = b"GG\r\nTL\n\r";
const SIGNATURE_AT: usize = 12;
/// Its "compatibility", from release 11.2 to 12.3.
const FORMATS: std::ops::RangeInclusive<u16> = 3..=6;
const ORACLE: u16 = 7;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileHeader {
    pub(crate) end: Rba,
    format: u16,
    pub(crate) seqno: Seqno,
    /// It tells a file from another of the same name. Other parts of the header are rewritten in place.
    pub(crate) created: UtcTime,
    pub(crate) database: String,
    pub(crate) charset: Charset,
}

fn start_of(file: impl Read, bytes: usize) -> std::io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(bytes as u64).read_to_end(&mut start).map(|_| start)
}

fn is_signed(start: &[u8]) -> bool {
    start.starts_with(b"F") && start.get(SIGNATURE_AT..).is_some_and(|rest| rest.starts_with(SIGNATURE))
}

/// Whether GoldenGate has written it.
pub fn is_trail_file(path: &Path) -> Result<bool> {
    let start = File::open(path).and_then(|file| start_of(file, SIGNATURE_AT + SIGNATURE.len()));
    Ok(start.if_present("read", path)?.is_some_and(|start| is_signed(&start)))
}

impl FileHeader {
    /// `None` while the file is absent, or too short to hold it.
    pub fn of_file(path: &Path) -> Result<Option<Self>> {
        File::open(path).if_present("open", path)?.map_or(Ok(None), |file| Self::read(&file, path))
    }

    pub(crate) fn read(file: &File, path: &Path) -> Result<Option<Self>> {
        let start = start_of(file, u16::MAX.into()).doing("read", path)?;
        Self::parse(&start).map_err(|error| error.at(format_args!("{}, RBA 0", path.display())))
    }

    fn parse(start: &[u8]) -> Result<Option<Self>> {
        if start.len() < SIGNATURE_AT + SIGNATURE.len() && start.first().is_none_or(|id| *id == b'F') {
            return Ok(None);
        }
        if !is_signed(start) {
            return Err(Error::usage("it is no GoldenGate trail file, though it is named with some")
                .hint("Name the files of one trail, by their prefix: dirdat/tr."));
        }
        let Some(record) = start.get(..u16::from_be_bytes([start[2], start[3]]).into()) else {
            return Ok(None);
        };
        let groups = record.strip_suffix(&[b'Z', start[1], start[2], start[3]]).and_then(|all| all.get(4..));
        let groups = groups.map(|groups| Bytes::new(groups, ByteOrder::Big)).filter(|all| all.holds_tokens());
        let groups = groups.ok_or_else(|| damaged("the lengths in the file's header do not add up"))?;
        let lacks = |what: &str| unknown(format_args!("a file header without {what}"));
        let of_trail = |id| groups.find(0x30)?.find(id);
        let of_database = |id| groups.find(0x32)?.find(id);

        let format = of_trail(0x31).and_then(|mut it| it.u16()).ok_or_else(|| lacks("a format"))?;
        if !FORMATS.contains(&format) {
            return Err(unknown(format_args!("trail format {format}")).hint(
                "Have GoldenGate write a trail for this reader: EXTTRAIL dirdat/rt, FORMAT RELEASE 12.2",
            ));
        }
        let vendor = of_database(0x30).and_then(|mut it| it.u16()).ok_or_else(|| lacks("a database"))?;
        if vendor != ORACLE {
            return Err(unknown(format_args!("a trail from a database of kind {vendor}, not from Oracle")));
        }
        let seqno = of_trail(0x38).and_then(|mut it| it.u32()).ok_or_else(|| lacks("a sequence number"))?;
        let created = of_trail(0x33).and_then(|mut it| julian_time(it.u64()?));
        let charset =
            of_database(0x33).and_then(|mut it| it.u32()).ok_or_else(|| lacks("a character set"))?;
        let database = of_database(0x31).and_then(|mut it| it.counted()).map_or(&[][..], |name| name.rest);
        Ok(Some(Self {
            end: Rba(record.len() as u64),
            format,
            seqno: Seqno(seqno),
            created: created.ok_or_else(|| lacks("its time"))?,
            database: Charset(charset).decode(database)?.into_owned(),
            charset: Charset(charset),
        }))
    }
}

impl Display for FileHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { format, seqno, created, database, .. } = self;
        let (database, created) = (printable(database), local_time(*created));
        write!(f, "GoldenGate trail of {database}, sequence {seqno}, format {format}, created {created}")
    }
}
