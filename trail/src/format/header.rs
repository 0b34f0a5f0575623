//! The fixed-size start of a trail file.

use std::path::Path;

use super::FORMAT_VERSION;
use crate::disk::{Access, Disk, DiskFile};
use crate::model::UtcTime;
use crate::position::HEADER_BYTES;
use crate::{Error, IoContext, Result, Seqno, TrailId};

const MAGIC: &[u8; 8] = b"RDTRAIL\n";
const FLAG_FIRST: u16 = 1;

/// A running sum of a file's frame checksums. It ties a file to the one that follows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Digest(pub u64);

impl Digest {
    #[must_use]
    pub fn with(self, body_crc: u32) -> Self {
        Self((self.0 ^ u64::from(body_crc)).wrapping_mul(0x0100_0000_01b3))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub version: u16,
    pub trail: TrailId,
    pub seqno: Seqno,
    pub created: UtcTime,
    /// What the trailer of the file before says. `None` in a trail's first file.
    pub(crate) previous: Option<Digest>,
}

impl Header {
    /// `None` if the file is too short to hold one, as a copy that has just begun is.
    pub fn of_file(disk: &dyn Disk, path: &Path) -> Result<Option<Self>> {
        Self::read(&*disk.open(path, Access::Read).doing("open", path)?, path)
    }

    /// Whether its trail began with this file.
    pub fn is_first(&self) -> bool {
        self.previous.is_none()
    }

    pub(crate) fn read(file: &dyn DiskFile, path: &Path) -> Result<Option<Self>> {
        let mut bytes = [0; HEADER_BYTES];
        let filled = file.read_at(0, &mut bytes).doing("read", path)?;
        Self::parse(&bytes[..filled]).map_err(|error| error.at(path.display()))
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            return Err(Error::damaged("this is not a Redotrail trail file, or it is damaged at RBA 0").hint(
                "Restore it from a good copy. If GoldenGate has written it, give our trail another prefix; `extract mine` can read that one.",
            ));
        }
        let Some(bytes) = bytes.first_chunk::<HEADER_BYTES>() else { return Ok(None) };
        fn field<const N: usize>(bytes: &[u8; HEADER_BYTES], at: usize) -> [u8; N] {
            std::array::from_fn(|index| bytes[at + index])
        }
        if crc32fast::hash(&bytes[..48]) != u32::from_le_bytes(field(bytes, 48)) {
            return Err(Error::damaged(format!("the header is damaged (RBA 0 to {HEADER_BYTES})"))
                .hint("Restore the file from a good copy."));
        }
        let (version, flags) = (u16::from_le_bytes(field(bytes, 8)), u16::from_le_bytes(field(bytes, 10)));
        if !(1..=FORMAT_VERSION).contains(&version) || flags & !FLAG_FIRST != 0 {
            let found = format!("format version {version} (flags {flags:#06x})");
            return Err(Error::data(format!(
                "the file has {found}; this release reads up to version {FORMAT_VERSION}"
            ))
            .hint("Use the release that wrote it, or a later one."));
        }
        Ok(Some(Self {
            version,
            trail: TrailId(field(bytes, 12)),
            seqno: Seqno(u32::from_le_bytes(field(bytes, 28))),
            created: UtcTime(i64::from_le_bytes(field(bytes, 32))),
            previous: (flags & FLAG_FIRST == 0).then(|| Digest(u64::from_le_bytes(field(bytes, 40)))),
        }))
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let flags = if self.previous.is_none() { FLAG_FIRST } else { 0 };
        let mut bytes = [
            &MAGIC[..],
            &self.version.to_le_bytes(),
            &flags.to_le_bytes(),
            &self.trail.0,
            &self.seqno.0.to_le_bytes(),
            &self.created.0.to_le_bytes(),
            &self.previous.unwrap_or_default().0.to_le_bytes(),
        ]
        .concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Checks that the file at `path` is the one that its name promises.
    pub(crate) fn expect(&self, path: &Path, trail: Option<TrailId>, seqno: Seqno) -> Result<()> {
        let path = path.display();
        if let Some(trail) = trail.filter(|trail| *trail != self.trail) {
            let found = self.trail;
            return Err(Error::damaged(format!("{path} belongs to trail {found}, not to trail {trail}")).hint(
                "If the file strayed here, put the right one back. If the trail was made anew, position its readers with `replicat alter`.",
            ));
        }
        // A file of a series may be read alone, under any name.
        if self.seqno != seqno && seqno != Seqno::SINGLE {
            return Err(Error::damaged(format!("{path} holds sequence {}, not {seqno}", self.seqno))
                .hint("Give the file its own name back."));
        }
        Ok(())
    }
}
