//! AES-256-GCM for the bodies of change frames.
//!
//! Each time that a writer opens a file it draws a salt, and derives from it a key for that stretch of that file
//! alone. The nonce is the frame's RBA. Recovery may write an RBA again, but only under a new salt.

use bincode::{Decode, Encode};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce};
use ring::hkdf::{HKDF_SHA256, Salt};

use super::Header;
use crate::disk::random_bytes;
use crate::{Error, Key, KeyFile, Rba, Result};

pub(super) const TAG_BYTES: usize = 16;
/// No frame lies here, so its nonce is free for the key's check.
const CHECK_RBA: Rba = Rba(0);

/// The body of a key frame, which holds for the change frames after it in the same file.
#[derive(Clone, Encode, Decode)]
pub(crate) struct KeyBody {
    pub name: String,
    salt: [u8; 32],
    /// Tells a wrong key from an altered record.
    check: Vec<u8>,
}

pub(crate) struct Cipher(LessSafeKey);

impl Cipher {
    pub fn start(key: &Key, header: &Header) -> Result<(Self, KeyBody)> {
        let salt = random_bytes()?;
        let cipher = Self::derive(key, &salt, header);
        let check = cipher.check();
        Ok((cipher, KeyBody { name: key.name().to_owned(), salt, check }))
    }

    pub fn resume(keys: &KeyFile, body: &KeyBody, header: &Header) -> Result<Self> {
        let cipher = Self::derive(&keys.key(&body.name)?, &body.salt, header);
        if cipher.check() != body.check {
            let (name, path) = (&body.name, keys.path().display());
            return Err(Error::usage(format!(
                "the key {name} in {path} is not the one that it was written with"
            ))
            .hint("Copy that key's line from the ENCKEYS of the extract that wrote the trail."));
        }
        Ok(cipher)
    }

    fn derive(key: &Key, salt: &[u8], header: &Header) -> Self {
        let context: [&[u8]; 3] =
            [b"redotrail change frames", &header.trail.0, &header.seqno.0.to_le_bytes()];
        let secret = Salt::new(HKDF_SHA256, salt).extract(key.expose());
        Self(LessSafeKey::new(secret.expand(&context, &AES_256_GCM).expect("HKDF gives 32 bytes").into()))
    }

    fn check(&self) -> Vec<u8> {
        let mut tag = Vec::new();
        self.seal(CHECK_RBA, 0, &mut tag, 0);
        tag
    }

    /// Encrypts `out` from `start` on, and appends the tag.
    pub(super) fn seal(&self, rba: Rba, flags: u8, out: &mut Vec<u8>, start: usize) {
        let tag = self.0.seal_in_place_separate_tag(nonce(rba), Aad::from([flags]), &mut out[start..]);
        out.extend_from_slice(tag.expect("a body is far shorter than GCM's limit").as_ref());
    }

    /// Decrypts `body` in place. False if it is not what was sealed at `rba`.
    #[must_use]
    pub(super) fn open(&self, rba: Rba, flags: u8, body: &mut Vec<u8>) -> bool {
        let is_authentic = self.0.open_in_place(nonce(rba), Aad::from([flags]), body).is_ok();
        body.truncate(body.len().saturating_sub(TAG_BYTES));
        is_authentic
    }
}

fn nonce(rba: Rba) -> Nonce {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&rba.0.to_le_bytes());
    Nonce::assume_unique_for_key(nonce)
}
