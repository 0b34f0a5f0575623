//! Small versioned, checksummed records, and the files that hold one each.
//!
//! Layout: `RDTC`, a four-byte tag, a `u16` version, the bincode body, and a CRC-32 of all before it.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use bincode::{BorrowDecode, Encode};

use crate::disk::{SharedDisk, folder_of, read_file, replace_file};
use crate::{Error, IoContext, Result, codec};

const MAGIC: &[u8; 4] = b"RDTC";

/// A record that outlives the process. Its fields, in their order, are a stored format: any change
/// to them needs a new [`Stored::VERSION`] and an [`Stored::upgrade`] from the old one.
pub trait Stored: Encode + for<'a> BorrowDecode<'a, ()> {
    /// What messages call it.
    const NAME: &'static str;
    const TAG: [u8; 4];
    const VERSION: u16;

    /// Reads the body of another version than the present one.
    fn upgrade(version: u16, _body: &[u8]) -> Result<Self> {
        Err(Self::unknown_version(version))
    }

    fn unknown_version(version: u16) -> Error {
        let (name, known) = (Self::NAME, Self::VERSION);
        Error::data(format!("the {name} has format version {version}; this release reads {known}"))
            .hint("Use the release that wrote it, or a later one.")
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes);
        bytes
    }

    fn append_to(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([&MAGIC[..], &Self::TAG, &Self::VERSION.to_le_bytes()].concat());
        codec::encode(self, out);
        out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = |cause: &str| {
            Error::damaged(format!("the {} is damaged: {cause}", Self::NAME))
                .hint("Restore it from a backup, or remove it and set the position again.")
        };
        let (content, crc) = bytes.split_last_chunk().ok_or_else(|| damaged("it is cut short"))?;
        if crc32fast::hash(content) != u32::from_le_bytes(*crc) {
            return Err(damaged("its checksum is wrong"));
        }
        let (version, body) = content
            .strip_prefix(MAGIC)
            .and_then(|rest| rest.strip_prefix(&Self::TAG)?.split_first_chunk())
            .ok_or_else(|| damaged("it holds another kind of record"))?;
        match u16::from_le_bytes(*version) {
            version if version == Self::VERSION => {
                codec::decode(body).map_err(|error| damaged(error.message()))
            }
            version => Self::upgrade(version, body),
        }
    }
}

/// A file that holds one [`Stored`] record and is replaced as a whole.
pub struct CheckpointFile<T> {
    disk: SharedDisk,
    path: PathBuf,
    record: PhantomData<fn() -> T>,
}

impl<T: Stored> CheckpointFile<T> {
    pub fn new(disk: SharedDisk, path: PathBuf) -> Self {
        Self { disk, path, record: PhantomData }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `None` only if there is no such file. A damaged one is an error, never a first start.
    pub fn load(&self) -> Result<Option<T>> {
        let record = read_file(&*self.disk, &self.path)?.map(|bytes| T::from_bytes(&bytes));
        record.transpose().map_err(|error| error.at(self.path.display()))
    }

    /// The caller must already have made durable whatever `record` describes.
    pub fn store(&self, record: &T) -> Result<()> {
        let folder = folder_of(&self.path);
        self.disk.create_dir(folder).doing("create", folder)?;
        replace_file(&*self.disk, &self.path, &record.to_bytes())
    }

    pub fn remove(&self) -> Result<()> {
        if self.disk.remove(&self.path).if_present("remove", &self.path)?.is_some() {
            self.disk.sync_dir(folder_of(&self.path)).doing("sync", folder_of(&self.path))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Encode, bincode::Decode)]
    struct Sample<const VERSION: u16>(u64);

    impl<const VERSION: u16> Stored for Sample<VERSION> {
        const NAME: &'static str = "sample";
        const TAG: [u8; 4] = *b"SMPL";
        const VERSION: u16 = VERSION;
    }

    #[test]
    fn every_flipped_byte_and_every_cut_is_noticed() {
        let bytes = Sample::<1>(300).to_bytes();
        assert_eq!(&bytes[..13], b"RDTCSMPL\x01\x00\xfb\x2c\x01");
        assert_eq!(Sample::<1>::from_bytes(&bytes).unwrap(), Sample(300));
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert!(Sample::<1>::from_bytes(&flipped).is_err());
            assert!(Sample::<1>::from_bytes(&bytes[..at]).is_err());
        }
    }

    #[test]
    fn a_newer_version_is_named_as_such() {
        let error = Sample::<1>::from_bytes(&Sample::<2>(1).to_bytes()).unwrap_err();
        assert_eq!(error.message(), "the sample has format version 2; this release reads 1");
    }
}
