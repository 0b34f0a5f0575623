//! How far the log has been read, as the trail's notes keep it.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use params::Coverage;
use trail::Stored;
use trail::model::TableName;

use crate::login::Names;
use crate::lsn::Lsn;
use crate::publication::Identity;

pub const PROGRESS_NOTE: &str = "pgoutput";

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Progress {
    /// Noted before the slot is made, so that one which a crash leaves behind is known to be ours.
    pub names: Option<Names>,
    pub system: u64,
    pub timeline: u32,
    pub publication: Identity,
    /// Whether the rest means anything yet.
    pub is_placed: bool,
    /// The end of the last commit that was read, or a later place with none between.
    pub position: Lsn,
    /// The position when the trails last got something.
    pub written: Lsn,
    /// For each trail, the statements whose tables have all been taken up. Another that they select is new, and so has
    /// to be loaded.
    pub coverage: BTreeMap<String, Coverage>,
    /// Whether the trails have rows from before the group was positioned.
    pub has_past: bool,
}

impl Progress {
    pub fn covers(&self, table: &TableName) -> bool {
        self.coverage.values().any(|coverage| coverage.selects(table))
    }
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
            publication: Identity { oid: 16_400, version: 730, owner: 10 },
            is_placed: true,
            position: Lsn(0x1_0000_0028),
            written: Lsn(0xFFFF_0000),
            coverage: [(
                "pg".into(),
                Coverage::of(&params::Selection::from_patterns(&["public.*"]).unwrap()),
            )]
            .into(),
            has_past: false,
        };
        testkit::assert_sample("postgres-position-1", &[progress]);
    }
}
