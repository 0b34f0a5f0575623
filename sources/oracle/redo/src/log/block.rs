//! The header and checksum of a block.

use crate::field::{ByteOrder, Field, Malformed, Parsed};

pub const HEADER_BYTES: usize = 16;

/// Whether the XOR of all 16-bit words is zero. Every block size is a multiple of 64.
///
/// The lanes do not depend on one another, so the compiler keeps them in vector registers on every target.
#[inline]
pub fn checksum_holds(block: &[u8]) -> bool {
    let mut lanes = [0u64; 8];
    for line in block.as_chunks::<64>().0 {
        for (lane, word) in lanes.iter_mut().zip(line.as_chunks::<8>().0) {
            *lane ^= u64::from_ne_bytes(*word);
        }
    }
    let sum = lanes.into_iter().fold(0, |sum, lane| sum ^ lane);
    (sum ^ sum >> 16 ^ sum >> 32 ^ sum >> 48) as u16 == 0
}

/// A copy that reserves its space first shows zeros where it has not yet arrived.
#[inline]
pub fn is_unwritten(block: &[u8]) -> bool {
    block.iter().all(|byte| *byte == 0)
}

#[inline]
pub fn check(block: &[u8], order: ByteOrder, number: u32, sequence: u32) -> Parsed<()> {
    let header = Field::new(block, order);
    if !checksum_holds(block) {
        Err(Malformed(match header.u16(14)? {
            0 => "it has no checksum (DB_BLOCK_CHECKSUM must not be OFF)",
            _ => "its checksum is wrong",
        }))
    } else if header.u8(0)? != 1 || header.u32(4)? != number {
        Err(Malformed("it holds another block's number"))
    } else if header.u32(8)? != sequence {
        Err(Malformed("it belongs to a log of another sequence"))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_is_the_xor_of_all_words() {
        let mut random = fastrand::Rng::with_seed(7);
        for size in [512, 1024, 4096] {
            let mut block: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(size).collect();
            let sum = block.as_chunks().0.iter().fold(0, |sum, word| sum ^ u16::from_le_bytes(*word));
            block[14] ^= sum as u8;
            block[15] ^= (sum >> 8) as u8;
            assert!(checksum_holds(&block));
            for at in 0..size {
                block[at] ^= 1 << (at % 8);
                assert!(!checksum_holds(&block), "byte {at}");
                block[at] ^= 1 << (at % 8);
            }
        }
    }
}
