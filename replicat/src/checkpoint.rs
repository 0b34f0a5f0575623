//! `dirchk/NAME.cpr`: which trail a group reads, where it was positioned, and how far each handler has got.

use bincode::{Decode, Encode};
use groups::{GroupName, Home, Program};
use handlers::{Epoch, StoredPosition};
use trail::disk::SharedDisk;
use trail::model::{Scn, UtcTime};
use trail::{CheckpointFile, Error, Position, Result, Stored, TrailId, TrailPath, disk};

use crate::origin::Origin;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Checkpoint {
    pub added: UtcTime,
    pub(crate) placement: Placement,
    /// What the last `alter` replaced.
    pub(crate) undo: Option<Placement>,
}

impl Stored for Checkpoint {
    const NAME: &'static str = "replicat's checkpoint";
    const TAG: [u8; 4] = *b"RCPT";
    const VERSION: u16 = 1;
}

/// All that belongs to one epoch.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(crate) struct Placement {
    pub input: Input,
    pub epoch: Epoch,
    pub origin: Origin,
    /// Set by the epoch's first start.
    pub trail_id: Option<TrailId>,
    /// Until that start, these are an earlier epoch's, and count only for duplicate suppression.
    pub marks: Vec<Mark>,
    pub repeats_duplicates: bool,
    /// The transaction at which the group last abended.
    pub stuck: Option<Span>,
    /// Transactions that an operator has skipped, until every handler is past them.
    pub skipped: Vec<Span>,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(crate) enum Input {
    /// The parameter file names the input, and no position is kept.
    #[default]
    SpecialRun,
    Series(String),
    Single(String),
}

/// How far one handler is known to be durable. A target that keeps its own position may be further.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) struct Mark {
    pub handler: String,
    pub position: StoredPosition,
    /// Whether the target is known to hold a position.
    pub is_kept: bool,
}

/// From the start of a transaction, or a change of it, to a later change of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Span {
    pub first: Position,
    pub last: Position,
}

impl Input {
    pub fn of(trail: &TrailPath) -> Result<Self> {
        let path = trail.path().to_str().map(str::to_owned);
        let path = path.ok_or_else(|| Error::usage(format!("the path {trail} is not valid UTF-8")))?;
        Ok(if matches!(trail, TrailPath::Series(_)) { Self::Series(path) } else { Self::Single(path) })
    }
}

impl Placement {
    pub fn trail(&self) -> Option<TrailPath> {
        match &self.input {
            Input::SpecialRun => None,
            Input::Series(prefix) => Some(TrailPath::Series(prefix.into())),
            Input::Single(file) => Some(TrailPath::Single(file.into())),
        }
    }

    pub fn has_started(&self) -> bool {
        self.trail_id.is_some()
    }

    pub fn mark(&self, handler: &str) -> Option<&Mark> {
        self.marks.iter().find(|mark| mark.handler.eq_ignore_ascii_case(handler))
    }

    /// The position of the handler that is furthest behind, once the epoch has started.
    pub fn slowest(&self) -> Option<&StoredPosition> {
        let positions = self.marks.iter().map(|mark| &mark.position);
        positions.filter(|_| self.has_started()).min_by_key(|position| position.next)
    }

    pub fn lowest(&self) -> Option<Position> {
        self.slowest().map(|position| position.next).max(self.origin.position)
    }

    /// The newest commit that any handler has delivered, in any epoch.
    pub fn delivered_scn(&self) -> Option<Scn> {
        self.marks.iter().filter_map(|mark| mark.position.history.delivered_scn()).max()
    }
}

impl Checkpoint {
    /// Of a new group that begins with the trail's first file.
    pub fn at_start_of(trail: &TrailPath, epoch: Epoch, added: UtcTime) -> Result<Self> {
        let placement = Placement { input: Input::of(trail)?, epoch, ..Placement::default() };
        Ok(Self { added, placement, undo: None })
    }

    /// `None` for a group that was added as a `SPECIALRUN`.
    pub fn trail(&self) -> Option<TrailPath> {
        self.placement.trail()
    }

    /// The group may still read from here on. `None` if it needs every file.
    pub fn lowest(&self) -> Option<Position> {
        self.placement.lowest()
    }
}

pub(crate) fn file(disk: SharedDisk, home: &Home, name: &GroupName) -> CheckpointFile<Checkpoint> {
    CheckpointFile::new(disk, home.checkpoint_file(Program::Replicat, name))
}

pub fn load(home: &Home, name: &GroupName) -> Result<Checkpoint> {
    read(&file(disk::os(), home, name), name)
}

pub(crate) fn read(file: &CheckpointFile<Checkpoint>, name: &GroupName) -> Result<Checkpoint> {
    let name_typed = name.lower();
    let mend = |error: Error| {
        match error.kind() {
        trail::Kind::Damaged => error.hint(format!(
            "Position the group anew: replicat alter {name_typed} --trail dirdat/PREFIX --extseqno N. Targets \
             that keep their position get nothing twice."
        )),
        _ => error,
    }
    };
    file.load().map_err(mend)?.ok_or_else(|| missing(name))
}

pub(crate) fn missing(name: &GroupName) -> Error {
    Error::usage(format!("REPLICAT {name} does not exist"))
        .hint(format!("Add it first: replicat add {} --trail dirdat/PREFIX", name.lower()))
}
