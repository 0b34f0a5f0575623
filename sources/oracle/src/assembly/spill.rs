//! One nameless file for all that open transactions cannot keep in memory.
//!
//! It is encrypted with a key that lives only in this process, since rows are masked only at their commit.
//! It is never synced: a restart reads open transactions again from their source.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use trail::{Error, IoContext, Kind, Result};

/// A stretch of the file. Its room is its length rounded up to a power of two, so that it is easily reused.
#[derive(Debug)]
pub(super) struct Extent {
    offset: u64,
    len: usize,
    nonce: u64,
}

impl Extent {
    pub fn len(&self) -> usize {
        self.len
    }

    fn class(&self) -> u32 {
        self.len.next_power_of_two().ilog2()
    }
}

pub(super) struct Spill {
    folder: PathBuf,
    /// Made when first needed.
    file: Option<(File, LessSafeKey)>,
    end: u64,
    /// Offsets of free stretches, by their class.
    free: [Vec<u64>; usize::BITS as usize],
    nonces: u64,
    bytes_held: u64,
}

impl Spill {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            file: None,
            end: 0,
            free: std::array::from_fn(|_| Vec::new()),
            nonces: 0,
            bytes_held: 0,
        }
    }

    pub fn bytes_held(&self) -> u64 {
        self.bytes_held
    }

    pub fn write(&mut self, mut bytes: Vec<u8>) -> Result<Extent> {
        let (file, key) = match &mut self.file {
            Some(open) => open,
            none => none.insert(create(&self.folder)?),
        };
        self.nonces += 1;
        key.seal_in_place_append_tag(nonce(self.nonces), Aad::empty(), &mut bytes).map_err(cipher_failed)?;
        let mut extent = Extent { offset: self.end, len: bytes.len(), nonce: self.nonces };
        match self.free[extent.class() as usize].pop() {
            Some(offset) => extent.offset = offset,
            None => self.end += 1 << extent.class(),
        }
        file.write_all_at(&bytes, extent.offset).doing("spill open transactions to", &self.folder)?;
        self.bytes_held += extent.len as u64;
        Ok(extent)
    }

    pub fn read(&self, extent: &Extent) -> Result<Vec<u8>> {
        let (file, key) = self.file.as_ref().expect("an extent was written to the file");
        let mut bytes = vec![0; extent.len];
        file.read_exact_at(&mut bytes, extent.offset).doing("read spilled transactions in", &self.folder)?;
        let len = key.open_in_place(nonce(extent.nonce), Aad::empty(), &mut bytes).map(|plain| plain.len());
        bytes.truncate(len.map_err(|_| {
            Error::damaged(format!("a spilled transaction changed on the disk of {}", self.folder.display()))
                .hint("Check that disk, then start again. Open transactions are read again from the source.")
        })?);
        Ok(bytes)
    }

    pub fn free(&mut self, extent: Extent) {
        self.bytes_held -= extent.len as u64;
        self.free[extent.class() as usize].push(extent.offset);
        if self.bytes_held == 0 {
            *self = Self::new(std::mem::take(&mut self.folder));
        }
    }
}

fn create(folder: &std::path::Path) -> Result<(File, LessSafeKey)> {
    std::fs::create_dir_all(folder).doing("create", folder)?;
    let file = tempfile::tempfile_in(folder).doing("make a spill file in", folder)?;
    let mut key = [0; 32];
    SystemRandom::new().fill(&mut key).map_err(cipher_failed)?;
    Ok((file, LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).map_err(cipher_failed)?)))
}

fn nonce(count: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&count.to_le_bytes());
    Nonce::assume_unique_for_key(nonce)
}

fn cipher_failed(_: ring::error::Unspecified) -> Error {
    Error::new(Kind::Io, "cannot encrypt the spill file").hint("Check that this host gives random numbers.")
}
