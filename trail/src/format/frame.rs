//! A frame: `length u32 | kind u8 | flags u8 | head CRC u32 | body | body CRC u32`.

use std::io::Write;
use std::sync::Arc;

use crc32fast::Hasher;
use flate2::Compression;
use flate2::write::DeflateEncoder;

use super::cipher::TAG_BYTES;
use super::{Cipher, Header, MAX_BODY_BYTES};
use crate::{Error, Rba, Result};

pub(crate) const HEAD_BYTES: usize = 10;
pub(crate) const OVERHEAD_BYTES: usize = HEAD_BYTES + 4;
pub(crate) const MARK_BYTES: usize = OVERHEAD_BYTES + 16;
pub(crate) const TRAILER_BYTES: usize = OVERHEAD_BYTES + 8;

pub(super) const FLAG_DEFLATED: u8 = 1;
/// Only on change frames. The body was deflated first, if at all.
pub(super) const FLAG_ENCRYPTED: u8 = 2;
const DEFLATE_FROM_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FrameKind {
    Definition = 1,
    Begin = 2,
    Change = 3,
    Commit = 4,
    /// Ends a group of whole transactions, and says how far the source has been read.
    Progress = 5,
    /// Written only once all before it is durable. Its body is the trail's identity.
    Mark = 6,
    /// Seals the file. Its body is the file's digest.
    Trailer = 7,
    /// Names the key of the encrypted change frames after it.
    Key = 8,
}

impl FrameKind {
    pub(super) fn from_byte(byte: u8) -> Option<Self> {
        use FrameKind::*;
        [Definition, Begin, Change, Commit, Progress, Mark, Trailer, Key]
            .get(usize::from(byte).checked_sub(1)?)
            .copied()
    }
}

/// A frame's first bytes, once their checksum has passed.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub len: usize,
    pub kind: u8,
    pub flags: u8,
    crc: u32,
}

/// Makes and checks the frames of one file.
#[derive(Clone)]
pub(crate) struct Framer {
    /// The CRC of the trail's identity and the file's sequence.
    file_crc: Hasher,
    /// Kept to be cloned, which spares asking the processor for its features again.
    fresh: Hasher,
    /// Encrypts the change frames that are appended.
    pub cipher: Option<Arc<Cipher>>,
}

impl Framer {
    pub fn new(header: &Header) -> Self {
        let mut file_crc = Hasher::new();
        file_crc.update(&header.trail.0);
        file_crc.update(&header.seqno.0.to_le_bytes());
        Self { file_crc, fresh: Hasher::new(), cipher: None }
    }

    /// Appends a frame that will lie at `rba`, and returns its body's CRC. On an error `out` is as it was.
    pub fn append(
        &self,
        out: &mut Vec<u8>,
        rba: Rba,
        kind: FrameKind,
        write_body: impl FnOnce(&mut Vec<u8>),
    ) -> Result<u32> {
        let start = out.len();
        let body = start + HEAD_BYTES;
        out.extend_from_slice(&[0; HEAD_BYTES]);
        write_body(out);
        let plain_len = out.len() - body;
        let cipher = self.cipher.as_ref().filter(|_| kind == FrameKind::Change);
        if plain_len + cipher.map_or(0, |_| TAG_BYTES) > MAX_BODY_BYTES {
            out.truncate(start);
            return Err(Error::data(format!(
                "a record of {plain_len} bytes passes the limit of {MAX_BODY_BYTES}"
            ))
            .hint("Leave its table, or its LOB columns, out of the capture."));
        }
        let mut flags = 0;
        if let Some(deflated) = deflate_if_worthwhile(&out[body..]) {
            out.truncate(body);
            out.extend(deflated);
            flags = FLAG_DEFLATED;
        }
        if let Some(cipher) = cipher {
            flags |= FLAG_ENCRYPTED;
            cipher.seal(rba, flags, out, body);
        }
        let [l0, l1, l2, l3] = ((out.len() - body) as u32).to_le_bytes();
        let fields = [l0, l1, l2, l3, kind as u8, flags];
        let head_crc = self.head_crc(rba, &fields);
        out[start..start + 6].copy_from_slice(&fields);
        out[start + 6..body].copy_from_slice(&head_crc.to_le_bytes());
        let body_crc = self.body_crc(head_crc, &out[body..]);
        out.extend_from_slice(&body_crc.to_le_bytes());
        Ok(body_crc)
    }

    /// `None` unless `bytes` begin with a head that was written at `rba` of this file.
    #[inline]
    pub fn check_head(&self, rba: Rba, bytes: &[u8]) -> Option<Head> {
        let (fields, rest) = bytes.split_first_chunk::<6>()?;
        let crc = u32::from_le_bytes(*rest.first_chunk()?);
        let [l0, l1, l2, l3, kind, flags] = *fields;
        let len = u32::from_le_bytes([l0, l1, l2, l3]) as usize;
        (len <= MAX_BODY_BYTES && kind != 0 && crc == self.head_crc(rba, fields)).then_some(Head {
            len,
            kind,
            flags,
            crc,
        })
    }

    /// The body and its CRC, if `frame` begins with the whole frame and the body is intact.
    #[inline]
    pub fn check_body<'a>(&self, head: Head, frame: &'a [u8]) -> Option<(&'a [u8], u32)> {
        let (body, rest) = frame.get(HEAD_BYTES..)?.split_at_checked(head.len)?;
        let crc = u32::from_le_bytes(*rest.first_chunk()?);
        (crc == self.body_crc(head.crc, body)).then_some((body, crc))
    }

    /// The body, if `bytes` begin with an intact frame of that kind.
    pub fn check<'a>(&self, rba: Rba, kind: FrameKind, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let head = self.check_head(rba, bytes).filter(|head| head.kind == kind as u8)?;
        self.check_body(head, bytes).map(|(body, _)| body)
    }

    #[inline]
    fn head_crc(&self, rba: Rba, fields: &[u8; 6]) -> u32 {
        let mut bytes = [0; 14];
        bytes[..8].copy_from_slice(&rba.0.to_le_bytes());
        bytes[8..].copy_from_slice(fields);
        let mut crc = self.file_crc.clone();
        crc.update(&bytes);
        crc.finalize()
    }

    #[inline]
    fn body_crc(&self, head_crc: u32, body: &[u8]) -> u32 {
        let mut crc = self.fresh.clone();
        crc.update(body);
        crc.finalize() ^ head_crc
    }
}

fn deflate_if_worthwhile(body: &[u8]) -> Option<Vec<u8>> {
    if body.len() < DEFLATE_FROM_BYTES {
        return None;
    }
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
    let deflated = encoder.write_all(body).and_then(|()| encoder.finish()).expect("deflating into memory");
    (deflated.len() < body.len() - body.len() / 8).then_some(deflated)
}
