//! How far the log has been read, as the trail's notes keep it.

use bincode::{Decode, Encode};
use params::Coverage;
use trail::Stored;

use crate::login::Names;
use crate::lsn::Lsn;
use crate::pgoutput::Oid;

pub const PROGRESS_NOTE: &str = "pgoutput";

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Progress {
    /// Noted before the slot is made, so that one which a crash leaves behind is known to be ours.
    pub names: Option<Names>,
    pub system: u64,
    pub timeline: u32,
    pub publication: Oid,
    /// Whether the rest means anything yet.
    pub is_placed: bool,
    /// The end of the last commit that was read, or a later place with none between.
    pub position: Lsn,
    /// The position when the trails last got something.
    pub written: Lsn,
    /// The statements whose tables have all been taken up. Another that they select is new, and so has to be loaded.
    pub coverage: Vec<Coverage>,
    /// Whether the trails have rows from before the group was positioned.
    pub has_past: bool,
}

impl Stored for Progress {
    const NAME: &'static str = "extract's position in PostgreSQL's log";
    const TAG: [u8; 4] = *b"XPGP";
    const VERSION: u16 = 1;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let progress = Progress {
            names: Some(Names { slot: "redotrail_epg".into(), publication: "shop".into() }),
            system: 7_400_000_000_000_000_001,
            timeline: 2,
            publication: 16_400,
            is_placed: true,
            position: Lsn(0x1_0000_0028),
            written: Lsn(0xFFFF_0000),
            coverage: vec![Coverage::of(&params::Selection::from_patterns(&["public.*"]).unwrap())],
            has_past: false,
        };
        testkit::assert_sample("postgres-position-1", &[progress]);
    }
}
