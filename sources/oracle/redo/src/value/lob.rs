//! The locator that a row holds for a LOB, and with it the contents of a short one.

use super::BadValue;

const SECURE_FILE: u16 = 0x4000;
const SECURE_FILE_IN_ROW: u16 = 0x0800;
const BASIC_FILE_IN_ROW: u16 = 0x0100;

#[derive(Clone, Copy, Debug)]
pub struct Locator<'a> {
    pub lob_id: &'a [u8],
    pub is_secure_file: bool,
    in_row: Option<&'a [u8]>,
}

impl<'a> Locator<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BadValue> {
        Self::read(bytes).ok_or(BadValue::NotOfType)
    }

    /// An empty LOB is not NULL.
    pub fn contents(&self) -> Result<&'a [u8], BadValue> {
        self.in_row.ok_or(BadValue::OutOfLine)
    }

    fn read(bytes: &'a [u8]) -> Option<Self> {
        let number = |at: usize, width: usize| {
            Some(bytes.get(at..at + width)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
        };
        let mut locator = Self { lob_id: bytes.get(10..20)?, is_secure_file: false, in_row: None };
        if bytes[5] & 0x04 == 0 {
            return Some(locator);
        }
        (number(20, 2)? == bytes.len() - 20).then_some(())?;
        let flags = number(22, 2)? as u16;
        locator.is_secure_file = flags & SECURE_FILE != 0;
        let (len, start) = if locator.is_secure_file && flags & SECURE_FILE_IN_ROW != 0 {
            let width = (number(26, 1)? & 3) + 1;
            (number(28, width)?, 28 + width + (number(27, 1)? & 0xF) + 1)
        } else if !locator.is_secure_file && flags & BASIC_FILE_IN_ROW != 0 {
            (number(28, 2)?, 36)
        } else {
            return Some(locator);
        };
        // A compressed or encrypted SecureFile has other bytes than its length says.
        locator.in_row = Some(bytes.get(start..).filter(|contents| contents.len() == len)?);
        Some(locator)
    }
}
