//! What outlasts the handlers when they are opened again.

use std::sync::Arc;

use mapping::Mapper;
use params::{IdleStatements, ReplicatSettings};
use trail::model::UtcTime;
use trail::{Position, Result, TrailPath, Watcher};

use crate::board::Shared;
use crate::lane::Refusals;
use crate::resume::another_trail;
use crate::tables::Tables;

/// When a run ends by itself.
#[derive(Clone, Copy, Default)]
pub struct Until {
    /// The end of the trail's files when the run began.
    pub end: Option<Position>,
    pub commit_time: Option<UtcTime>,
}

pub struct Delivery<'a> {
    pub shared: Arc<Shared>,
    pub settings: &'a ReplicatSettings,
    pub until: Until,
    pub allows_plain_changes: bool,
    pub mapper: Mapper,
    pub tables: Tables,
    pub idle: IdleStatements,
    /// The unselected changes before this are in the statistics.
    pub unselected_to: Position,
    pub watcher: Watcher,
    /// Whether the targets' positions are known to be no other site's.
    pub is_vetted: bool,
    /// `SKIPTRANSACTION`, until its transaction is found.
    pub skips_next: bool,
    /// By lane.
    pub refusals: Vec<Refusals>,
}

impl Delivery<'_> {
    /// A trail that was made anew may lack the file that the group is in, and would be waited on for ever.
    pub fn check_identity(&self) -> Result<()> {
        let Shared { run, trail, .. } = &*self.shared;
        let (expected, lowest) = {
            let board = self.shared.board();
            (board.ledger.placement().trail_id, board.ledger.placement().reading())
        };
        let files = trail.list(&**run.disk())?;
        let own_file = files.iter().find(|(seqno, _)| Some(*seqno) == lowest.map(|at| at.seqno));
        let looked_at = own_file.map_or(trail.clone(), |(_, path)| TrailPath::Single(path.clone()));
        match expected.zip(looked_at.identify(&**run.disk())?) {
            Some((expected, found)) if expected != found => {
                Err(another_trail(&self.shared.group(), expected, found).at(trail))
            }
            _ => Ok(()),
        }
    }

    pub fn ends_when_idle(&self) -> bool {
        self.until.end.is_some()
    }
}
