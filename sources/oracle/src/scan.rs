//! Looks at sixteen bytes at a time. The texts here are so short that a call of `memchr` costs more than
//! the search, so these are made to be inlined.

use wide::u8x16;

pub(crate) const BLOCK_BYTES: usize = 16;

/// Its tests give one bit for each byte, the first byte's lowest.
#[derive(Clone, Copy)]
pub(crate) struct Block(u8x16);

impl Block {
    #[inline(always)]
    pub fn of(bytes: &[u8; BLOCK_BYTES]) -> Self {
        Self(u8x16::from_array(*bytes))
    }

    #[inline(always)]
    pub fn equal_to(self, other: Self) -> u32 {
        self.0.simd_eq(other.0).to_bitmask()
    }

    /// Quotes, backslashes and control characters.
    #[inline(always)]
    pub fn special_in_json(self) -> u32 {
        let is = |byte| self.0.simd_eq(u8x16::splat(byte));
        (is(b'"') | is(b'\\') | self.0.simd_eq(self.0.min(u8x16::splat(0x1F)))).to_bitmask()
    }
}

/// The index of the first `wanted` from `from` on.
#[inline(always)]
pub(crate) fn find(wanted: u8, bytes: &[u8], from: usize) -> Option<usize> {
    let (mut rest, all_wanted) = (bytes.get(from..)?, Block(u8x16::splat(wanted)));
    while let Some((block, after)) = rest.split_first_chunk() {
        match Block::of(block).equal_to(all_wanted) {
            0 => rest = after,
            hits => return Some(bytes.len() - rest.len() + hits.trailing_zeros() as usize),
        }
    }
    rest.iter().position(|byte| *byte == wanted).map(|index| bytes.len() - rest.len() + index)
}

/// `one == other`, without a call of `memcmp` for a short name.
#[inline(always)]
pub fn is_same_name(one: &str, other: &str) -> bool {
    /// Its first and last bytes, which may overlap.
    fn ends<const N: usize>(text: &str) -> Option<([u8; N], [u8; N])> {
        Some((*text.as_bytes().first_chunk()?, *text.as_bytes().last_chunk()?))
    }
    one.len() == other.len()
        && match one.len() {
            2..4 => ends::<2>(one) == ends(other),
            4..8 => ends::<4>(one) == ends(other),
            8..=16 => ends::<8>(one) == ends(other),
            _ => one == other,
        }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_the_same_only_if_each_byte_is() {
        for len in 0..20 {
            let name = "A".repeat(len);
            assert!(super::is_same_name(&name, &name) && !super::is_same_name(&name, &"A".repeat(len + 1)));
            for at in 0..len {
                assert!(!super::is_same_name(&name, &format!("{}B{}", &name[..at], &name[at + 1..])));
            }
        }
    }

    #[test]
    fn it_finds_what_memchr_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let bytes: Vec<u8> = (0..random.usize(..70)).map(|_| random.u8(..40)).collect();
            let from = random.usize(..=bytes.len());
            assert_eq!(super::find(7, &bytes, from), memchr::memchr(7, &bytes[from..]).map(|at| from + at));
        }
    }
}
