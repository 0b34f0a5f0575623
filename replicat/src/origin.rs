//! Where a group was told to start.

use std::fmt::{self, Display};

use bincode::{Decode, Encode};
use groups::text::{local_time, plural};
use trail::model::{Scn, Transaction, UtcTime};
use trail::{Error, Event, Position, Rba, Reader, Result, Seqno, Start, TrailPath, Wait, disk};

/// What an operator asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum From {
    /// The oldest file that exists.
    First,
    Position(Position),
    /// In the file that the group is reading.
    Rba(Rba),
    Now,
    Time(UtcTime),
    AtScn(Scn),
    AfterScn(Scn),
}

/// Passes over transactions up to the first that it admits, and has no say after that one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Gate {
    Time(UtcTime),
    AtScn(Scn),
    AfterScn(Scn),
}

impl Gate {
    pub fn admits(self, transaction: &Transaction) -> bool {
        match self {
            Self::Time(time) => transaction.commit_time >= time,
            Self::AtScn(scn) => transaction.commit_scn >= scn,
            Self::AfterScn(scn) => transaction.commit_scn > scn,
        }
    }

    /// Whether it admits commits below this SCN. A time shows nothing, as `BEGIN NOW` precedes a new trail.
    pub fn admits_below(self, scn: Scn) -> bool {
        match self {
            Self::Time(_) => false,
            Self::AtScn(lowest) => lowest < scn,
            Self::AfterScn(passed) => passed.0.saturating_add(1) < scn.0,
        }
    }
}

impl Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time(time) => write!(f, "the first commit at or after {}", local_time(*time)),
            Self::AtScn(scn) => write!(f, "the first commit at or after SCN {scn}"),
            Self::AfterScn(scn) => write!(f, "the first commit after SCN {scn}"),
        }
    }
}

/// Nothing before it is delivered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Origin {
    /// `None` for the oldest file that exists at the first start.
    pub position: Option<Position>,
    pub gate: Option<Gate>,
}

impl Origin {
    pub fn at(position: Position) -> Self {
        Self { position: Some(position), gate: None }
    }

    /// `reading` is the file to which an RBA alone refers.
    pub fn new(from: From, trail: &TrailPath, reading: Option<Seqno>) -> Result<Self> {
        let gated = |gate| Self { position: None, gate: Some(gate) };
        Ok(match from {
            From::First => Self::default(),
            From::Position(position) => Self::at(position),
            From::Rba(rba) => {
                let oldest = trail.list(&*disk::os())?.first().map(|(seqno, _)| *seqno);
                let seqno = reading.or(oldest).ok_or_else(|| {
                    Error::usage(format!("an RBA needs a sequence number, as {trail} has no files yet"))
                })?;
                Self::at(Position { seqno, rba })
            }
            From::Now => gated(Gate::Time(UtcTime::now())),
            From::Time(time) => gated(Gate::Time(time)),
            From::AtScn(scn) => gated(Gate::AtScn(scn)),
            From::AfterScn(scn) => gated(Gate::AfterScn(scn)),
        })
    }

    pub fn start(self) -> Start {
        self.position.map_or(Start::First, Start::At)
    }

    /// Fails if the position can never be reached. Gives a line on what a start would wait for or cut.
    pub fn check(self, trail: &TrailPath) -> Result<String> {
        let mut reader = Reader::new(disk::os(), trail.clone(), None, self.start());
        match (reader.seek()?, self.position, reader.reached()) {
            (Some(Wait::Short { file, .. }), Some(wanted), Some(end)) => {
                Err(Error::data(format!("{wanted} lies past the end of {}", file.display()))
                    .hint(format!("That file ends at {end}. `trail dump` shows each change's position.")))
            }
            (Some(wait), ..) => Ok(format!("When started, it will be {wait}.\n")),
            // A fault further on is for the run to report.
            (None, ..) => Ok(match reader.read() {
                Ok(Event::Begin { transaction, next_index }) if next_index > 0 && self.gate.is_none() => {
                    format!("That lies inside {transaction}, after {} of it.\n", plural(next_index, "change"))
                }
                _ => String::new(),
            }),
        }
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.gate, self.position) {
            (Some(gate), _) => gate.fmt(f),
            (None, Some(position)) => position.fmt(f),
            (None, None) => f.write_str("the first file that exists"),
        }
    }
}
