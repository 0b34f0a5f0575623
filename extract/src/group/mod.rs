//! An extract group: what `add` and `alter` have said of it. How far it has got is in its trails.

mod alter;
mod info;

use std::fmt::{self, Display};
use std::path::Path;

pub use alter::{Alteration, alter, undo_alter};
use bincode::{Decode, Encode};
use groups::{GroupLock, GroupName, Home, Program};
pub use info::{info, info_json};
use ship::Hold;
use trail::model::{Scn, Transaction, UtcTime};
use trail::{CheckpointFile, Error, IoContext, Position, Result, Seqno, Stored, TrailPath, disk};

/// What `add` said that the group reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Input {
    /// A database's log, or the files that its parameters name.
    #[default]
    Log,
    /// `SOURCEISTABLE`
    Table,
    /// A pump's: the prefix of a trail.
    Trail(String),
    /// A pump's: one file.
    File(String),
}

impl Input {
    /// What a pump reads.
    pub fn trail(&self) -> Option<TrailPath> {
        match self {
            Self::Trail(prefix) => Some(TrailPath::Series(prefix.into())),
            Self::File(path) => Some(TrailPath::Single(path.into())),
            Self::Log | Self::Table => None,
        }
    }

    pub fn trail_in(&self, home: &Home) -> Option<TrailPath> {
        self.trail().map(|trail| match trail {
            TrailPath::Series(prefix) => TrailPath::Series(home.path(prefix)),
            TrailPath::Single(path) => TrailPath::Single(home.path(path)),
        })
    }
}

/// The first commit to capture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Begin {
    /// After what the trail holds. For a new trail: where the parameter file says, or else at the
    /// source's present end for a database, and at its start for files and trails.
    #[default]
    Resume,
    /// `BEGIN NOW`, with the moment at which it was said.
    Now(UtcTime),
    Time(UtcTime),
    /// At or after this SCN.
    Scn(Scn),
    /// In a pump's source.
    Position(Position),
}

impl Begin {
    /// Whether a reader of trails that has passed over all before this transaction begins with it.
    pub fn admits(self, transaction: &Transaction) -> bool {
        match self {
            Self::Now(time) | Self::Time(time) => transaction.commit_time >= time,
            Self::Scn(scn) => transaction.commit_scn >= scn,
            Self::Resume | Self::Position(_) => true,
        }
    }
}

impl Display for Begin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resume => f.write_str("the end of what its trail holds"),
            Self::Now(time) | Self::Time(time) => f.write_str(&groups::text::local_time(*time)),
            Self::Scn(scn) => write!(f, "SCN {scn}"),
            Self::Position(position) => position.fmt(f),
        }
    }
}

/// What `ADD EXTTRAIL` or `ADD RMTTRAIL` said. The parameter file says which trails are written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct AddedTrail {
    pub prefix: String,
    pub is_remote: bool,
    pub roll_size: Option<u64>,
    pub first_seqno: Option<Seqno>,
}

impl AddedTrail {
    pub fn check(&self, home: &Home) -> Result<()> {
        let trail = TrailPath::Series(home.path(&self.prefix));
        self.first_seqno.filter(|_| !self.is_remote).map_or(Ok(()), |first| check_first_seqno(&trail, first))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Checkpoint {
    pub added: UtcTime,
    pub input: Input,
    pub begin: Begin,
    /// When `begin` was set. A trail that was written under an earlier epoch gives way to it.
    pub epoch: UtcTime,
    /// When `ETROLLOVER` last asked for a new trail file.
    pub rollover: UtcTime,
    pub trails: Vec<AddedTrail>,
    /// Of a pump that writes its own trail: a lower bound on its place in the source.
    reached: Option<Position>,
    /// Earlier epochs that an undo has put in force again. A trail that is still in one just goes on.
    restored: Vec<UtcTime>,
    undo: Option<alter::Undo>,
}

impl Stored for Checkpoint {
    const NAME: &'static str = "extract's checkpoint";
    const TAG: [u8; 4] = *b"XGRP";
    const VERSION: u16 = 1;
}

impl Checkpoint {
    fn position(&mut self, begin: Begin) -> Result<()> {
        match (begin, self.input.trail()) {
            (Begin::Resume, _) => return Ok(()),
            (Begin::Position(_), None) => {
                return Err(Error::usage("only a pump is positioned by sequence and RBA")
                    .hint("Give a time or an SCN."));
            }
            _ if self.input == Input::Table => {
                return Err(Error::usage("an initial load has no position")
                    .hint("It reads the tables as they are when it starts."));
            }
            _ => {}
        }
        self.begin_epoch(begin);
        Ok(())
    }

    fn begin_epoch(&mut self, begin: Begin) {
        (self.begin, self.epoch) = (begin, UtcTime(UtcTime::now().0.max(self.epoch.0 + 1)));
        (self.reached, self.restored) = (None, Vec::new());
    }

    /// Whether a trail that was last written in that epoch goes on from where it is.
    pub(crate) fn is_continued_by(&self, epoch: UtcTime) -> bool {
        epoch >= self.epoch || self.restored.contains(&epoch)
    }

    /// The lowest position of its source that a pump may still read. `None` if that may be any.
    pub fn needed_from(&self, home: &Home, name: &GroupName) -> Result<Option<Position>> {
        let Some(source) = self.input.trail_in(home) else { return Ok(None) };
        let begin = if let Begin::Position(position) = self.begin { Some(position) } else { None };
        let mirrors = mirrors(home, name.as_str(), &source)?;
        Ok(mirrors.iter().map(|hold| hold.acknowledged).min().unwrap_or(self.reached).or(begin))
    }

    /// Fails if a pump can never read from where it is to begin.
    fn check_source(&self, home: &Home) -> Result<()> {
        match (self.input.trail_in(home), self.begin) {
            (Some(TrailPath::Series(prefix)), _) if prefix.exists() => Err(Error::usage(format!(
                "{} is a file or folder, not the prefix of a trail",
                prefix.display()
            ))
            .hint("Give dirdat/or for the files dirdat/or000041 and so on.")),
            (Some(trail), Begin::Position(position)) => {
                trail::Reader::new(disk::os(), trail, None, trail::Start::At(position)).seek().map(drop)
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn added_trail(&self, home: &Home, path: &Path) -> Option<&AddedTrail> {
        self.trails.iter().find(|trail| home.path(&trail.prefix) == home.path(path))
    }
}

/// What a mirroring pump holds of its source. Empty for any other extract.
pub(crate) fn mirrors(home: &Home, group: &str, source: &TrailPath) -> Result<Vec<Hold>> {
    let mut holds = Hold::all(home)?;
    holds.retain(|hold| hold.group.as_deref() == Some(group) && hold.trail == home.path(source.path()));
    Ok(holds)
}

fn file(home: &Home, name: &GroupName) -> CheckpointFile<Checkpoint> {
    CheckpointFile::new(disk::os(), home.checkpoint_file(Program::Extract, name))
}

pub fn exists(home: &Home, name: &GroupName) -> bool {
    file(home, name).path().exists()
}

pub fn load(home: &Home, name: &GroupName) -> Result<Checkpoint> {
    file(home, name).load()?.ok_or_else(|| {
        Error::usage(format!("EXTRACT {name} does not exist"))
            .hint(format!("Add it with `extract add {}`.", name.lower()))
    })
}

/// This and the functions below return the text for the operator.
pub fn add(home: &Home, name: &GroupName, input: Input, begin: Begin) -> Result<String> {
    let stopped = GroupLock::take(home, name)?;
    home.ensure_unused(name)?;
    let mut checkpoint = Checkpoint { added: UtcTime::now(), input, ..Checkpoint::default() };
    checkpoint.position(begin)?;
    checkpoint.check_source(home)?;
    groups::forget(home, name, &stopped)?;
    file(home, name).store(&checkpoint).map(|()| "EXTRACT added.".to_owned())
}

/// Fails if the trail has begun with a lower one, and not yet got there.
pub(crate) fn check_first_seqno(trail: &TrailPath, first: Seqno) -> Result<()> {
    match trail.list(&*disk::os())?.pop() {
        Some((newest, _)) if newest < first => Err(Error::usage(format!(
            "{trail} cannot begin with sequence {first}: it has files, up to sequence {newest}"
        ))
        .hint("Give another prefix, or leave the sequence number out.")),
        _ => Ok(()),
    }
}

pub fn add_trail(home: &Home, name: &GroupName, trail: AddedTrail) -> Result<String> {
    let kind = if trail.is_remote { "RMTTRAIL" } else { "EXTTRAIL" };
    trail.check(home)?;
    change(home, name, |checkpoint, _| {
        checkpoint.trails.retain(|added| home.path(&added.prefix) != home.path(&trail.prefix));
        checkpoint.trails.push(trail);
        Ok(format!("{kind} added."))
    })
}

/// Forgets what [`add_trail`] said, in whichever extract has the trail.
pub fn delete_trail(home: &Home, prefix: &str) -> Result<String> {
    for (_, name) in home.groups()?.into_iter().filter(|(program, _)| *program == Program::Extract) {
        let Some(added) = load(home, &name)?.added_trail(home, prefix.as_ref()).cloned() else { continue };
        return change(home, &name, |checkpoint, _| {
            checkpoint.trails.retain(|trail| *trail != added);
            Ok(format!("Deleting extract trail {prefix} for extract {name}. Its files stay."))
        });
    }
    Err(Error::usage(format!("no extract has had the trail {prefix} added")))
}

/// For the running pump itself, which holds the group's lock.
pub(crate) fn record_progress(home: &Home, name: &GroupName, reached: Option<Position>) -> Result<()> {
    file(home, name).store(&Checkpoint { reached, ..load(home, name)? })
}

/// Its trails stay. Added again with no position, it goes on from what they hold.
///
/// `release` frees what the group has at its source, and says so.
pub fn delete(
    home: &Home,
    name: &GroupName,
    release: impl FnOnce() -> Result<Option<String>>,
) -> Result<String> {
    if !exists(home, name) {
        load(home, name)?;
    }
    let stopped = GroupLock::take(home, name)?;
    let released = release()?.map(|text| format!("\n{text}")).unwrap_or_default();
    Hold::release_group(home, name.as_str(), |_| false)?;
    groups::forget(home, name, &stopped)?;
    for request in crate::reload::request_files(home, name)? {
        std::fs::remove_file(&request).if_present("remove", &request)?;
    }
    file(home, name).remove()?;
    let outbox = ship::outbox(home, name.as_str());
    let note =
        outbox.exists().then(|| format!("\nWhat it wrote for shipping stays in {}.", outbox.display()));
    Ok(format!("Deleted EXTRACT {name}.{released}{}", note.unwrap_or_default()))
}

fn change(
    home: &Home,
    name: &GroupName,
    change: impl FnOnce(&mut Checkpoint, &GroupLock) -> Result<String>,
) -> Result<String> {
    load(home, name)?;
    let stopped = GroupLock::take(home, name)?;
    let mut checkpoint = load(home, name)?;
    let reply = change(&mut checkpoint, &stopped)?;
    file(home, name).store(&checkpoint).map(|()| reply)
}
