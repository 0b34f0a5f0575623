//! What a row store says of itself.

use bincode::{Decode, Encode};
use trail::{Position, Stored};

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Totals {
    /// The store holds the effect of all that lies before this in its trail.
    pub position: Option<Position>,
    pub rows: u64,
    /// Updates and deletes that stayed partial.
    pub misses: u64,
    pub(super) last_prefix: u64,
}

impl Stored for Totals {
    const NAME: &'static str = "row store's position";
    const TAG: [u8; 4] = *b"XROW";
    const VERSION: u16 = 1;
}
