//! Where a run over exports goes on after a restart, and the check that the files still hold the same rows.

use bincode::{Decode, Encode};
use trail::model::Scn;
use trail::{Error, Result, Stored};

use crate::assembly::{ExportPlace, TransactionId};
use crate::logminer::{Code, Row};

pub(super) const NOTE: &str = "exports";

/// A row that was read, and is expected at the same place again.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(super) struct Landmark {
    pub place: ExportPlace,
    pub id: TransactionId,
    pub scn: Scn,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(super) struct Resume {
    /// After the last row that was read.
    pub end: ExportPlace,
    /// Whether the last input holds more.
    pub has_unread: bool,
    /// The oldest open transaction's first row, or else the last row of an input that is not read to its end.
    pub reread_from: Option<Landmark>,
    pub last_commit: Option<Landmark>,
}

impl Stored for Resume {
    const NAME: &'static str = "extract's position in its exports";
    const TAG: [u8; 4] = *b"XEXP";
    const VERSION: u16 = 1;
}

/// What rereading must find. Commits are skipped by their count, so it must be the same commits.
#[derive(Default)]
pub(super) struct Expected {
    first_row: Option<Landmark>,
    last_commit: Option<Landmark>,
}

impl Expected {
    pub fn of(resume: &Resume) -> Self {
        let is_reread = |commit: &Landmark| {
            resume.reread_from.is_some_and(|from| from.place.commits <= commit.place.commits)
        };
        Self { first_row: resume.reread_from, last_commit: resume.last_commit.filter(is_reread) }
    }

    pub fn is_met(&self) -> bool {
        self.first_row.is_none() && self.last_commit.is_none()
    }

    #[inline]
    pub fn check(&mut self, row: &Row<'_>, place: ExportPlace) -> Result<()> {
        // An open transaction's SCN is its lowest, which need not be its first row's.
        let is_same = self.first_row.take().is_none_or(|first| first.id == row.id && first.scn <= row.scn);
        let commit = self
            .last_commit
            .take_if(|commit| row.code == Code::Commit && commit.place.commits == place.commits);
        if is_same && commit.is_none_or(|commit| (commit.id, commit.scn) == (row.id, row.scn)) {
            Ok(())
        } else {
            Err(changed())
        }
    }
}

pub(super) fn changed() -> Error {
    Error::data("the file no longer holds the rows that an earlier run read from it").hint(
        "They are needed to complete open transactions. Put the earlier file back, and give new rows another \
         name. A row may be mended in place, but no COMMIT row may come or go.",
    )
}
