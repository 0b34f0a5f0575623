//! The contract between the delivery loop and a target.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use params::{Properties, Scope};
use trail::model::{Change, Op, SchemaChange, TableDef, TableName, Transaction};
use trail::{Error, Position, Record, Result};

use crate::StoredPosition;

/// A target. One thread calls it, in this order:
///
/// ```text
/// [peek] recover resume { begin { define | write | commit } end | commit } commit(Occasion::Finish | Stop)
/// ```
///
/// After any `Err` the handler is dropped, as if its process had been killed. If the error is
/// [`trail::Kind::Unreachable`], the loop pauses, builds all handlers anew and starts again with `recover`.
pub trait Handler: Send {
    /// Where it delivers, in a few words and without passwords.
    fn describe(&self) -> String;

    /// What else than `MAP` decides where in the target its rows go, such as a schema.
    fn destination(&self) -> String {
        String::new()
    }

    /// The position that the target holds for a group of this name. It disturbs no instance that is running, since
    /// that may be another site's.
    fn peek(&mut self) -> Result<Option<StoredPosition>> {
        Ok(None)
    }

    /// Connects, fences older instances, undoes what a crash left half done, and reports what the target holds.
    /// Where that differs by output file, it reports the lowest.
    fn recover(&mut self) -> Result<Recovered>;

    /// Says where this handler's changes will start. If `from` is not comparable with what was recovered,
    /// the group was repositioned: knowledge of what single files hold beyond it no longer applies.
    fn resume(&mut self, _from: &StoredPosition) -> Result<()> {
        Ok(())
    }

    /// Comes before the first operation with that definition, and `id` counts up from 0. Make the table's
    /// plan here, but leave the target alone: this handler may already hold all of the table's changes.
    fn define(&mut self, id: TableId, table: &Arc<TableDef>) -> Result<()>;

    /// Comes after [`Handler::define`], and again between transactions if an operator changes it.
    fn set_policy(&mut self, _id: TableId, _policy: TablePolicy) {}

    /// Comes after [`Handler::resume`] if an earlier instance blamed an operation, or these stretches. More may
    /// follow, and each that is found late costs a new start.
    fn expect_rejects(&mut self, _stretches: &[Stretch]) {}

    /// Whether it drops, renames and restores its tables as the source does. It then commits before each DDL.
    fn follows_schema(&self) -> bool {
        false
    }

    /// Whether under `INSERTALLRECORDS` a truncate adds a row, and neither it nor DDL removes one.
    fn logs_truncates(&self) -> bool {
        false
    }

    /// Comes before [`Handler::write`] of DDL. Says why the target would be left with other rows than the source
    /// has, if it would. The group then stops, unless the user has said to go on.
    fn stale_rows(&mut self, operation: &Operation<'_>) -> Result<Option<String>> {
        Ok(operation.unseen_rows())
    }

    /// Whether its consumers apply this table's changes by key, so that no row may come to a key before another has
    /// left it.
    fn is_applied_by_key(&self, _id: TableId) -> bool {
        false
    }

    /// For such a table: whether an update of the key may become a delete and this insert.
    fn may_split(&self, _insert: &Operation<'_>) -> bool {
        false
    }

    /// An earlier instance has failed with this error for the next transaction alone, and could not say for which
    /// operation. This one should find out, and fail with that [`Blame`]. A commit comes before it and after it.
    fn examine(&mut self, _failure: &Error) -> Result<()> {
        Ok(())
    }

    /// Comes for each transaction and heartbeat, whether or not an operation follows. After a start inside
    /// a transaction, only its remaining operations do.
    fn begin(&mut self, _transaction: &Transaction) -> Result<()> {
        Ok(())
    }

    /// May buffer, within bounds. A crash may lose whatever [`Handler::commit`] has not called durable.
    fn write(&mut self, operation: &Operation<'_>) -> Result<Written>;

    fn end(&mut self, _transaction: &Transaction) -> Result<()> {
        Ok(())
    }

    /// Asked after each trail record and while idle, so it must be cheap.
    fn urgency(&self) -> Urgency {
        Urgency::Normal
    }

    /// `reached` lies after all that was written. Returns the point up to which the target now survives a
    /// crash: `reached`, or for a handler that lags, one that an earlier `commit` or `resume` gave it.
    /// That point must be what `recover` would report, and trail files before it may be purged.
    ///
    /// It falls inside a transaction only for `MAXTRANSOPS` or [`Urgency::Now`], and never between two
    /// operations that have one position.
    fn commit(&mut self, reached: &StoredPosition, occasion: Occasion) -> Result<StoredPosition>;

    /// After an `Err`: what caused it, if that is something that the handler took earlier.
    fn blame(&self) -> Option<Blame> {
        None
    }
}

/// The operations from one position to another.
pub type Stretch = RangeInclusive<Position>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blame {
    /// These failed together, and may not fail one by one. The loop delivers them again.
    Stretch(Stretch),
    /// The loop treats this one as [`Written::Rejected`], and delivers the others again.
    Operation(Position, TableId),
    /// One of those since the last commit. The loop delivers them again in smaller groups, until one
    /// transaction is left to [`Handler::examine`].
    Uncommitted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TablePolicy {
    /// `HANDLECOLLISIONS`
    pub handles_collisions: bool,
    /// `REPERROR` goes on after some refusals.
    pub gives_up_rows: bool,
    /// It takes the records that another table has refused, which may be partial and of several shapes.
    pub holds_exceptions: bool,
    /// `INSERTALLRECORDS`
    pub is_log: bool,
    /// With `GETUPDATEBEFORES` too, so that each update is two inserts.
    pub logs_old_rows: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "one is made at each start")]
pub enum Recovered {
    At(StoredPosition),
    /// The target keeps positions, and has none for this group.
    Nothing,
    /// The target keeps no position, so the group's checkpoint counts, and a crash may repeat changes.
    NotKept,
}

/// Numbers the target definitions that a handler has been told of. Keep the plans in a `Vec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableId(pub usize);

/// A change after `MAP`. Several have one position if the table is mapped to several targets.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub transaction: &'a Transaction,
    pub table_id: TableId,
    /// The target's definition.
    pub table: &'a Arc<TableDef>,
    pub change: &'a Change<'a>,
    /// What the change was before `MAP`.
    pub source_op: Op,
    pub position: Position,
    /// Counts the source transaction's changes from 0.
    pub index: u64,
    /// No further operation of the transaction follows.
    pub is_last: bool,
}

impl<'a> Operation<'a> {
    /// Why a consumer who sees only the changes of rows is left with other rows than this DDL leaves, if so.
    pub fn unseen_rows(&self) -> Option<String> {
        let schema = &self.change.schema;
        // A new table's name is cleared by a truncate.
        let replaces = schema.contains(&SchemaChange::Replace) && !schema.contains(&SchemaChange::Create);
        let replacement =
            || replaces.then(|| "the name now stands for another table, with other rows".to_owned());
        schema.iter().find_map(SchemaChange::unlogged_effect).or_else(replacement)
    }

    /// Whether the trail loads the table again further on, so that rows which stand in this DDL's way may go.
    pub fn awaits_reload(&self) -> bool {
        let has = |change| self.change.schema.contains(&change);
        has(SchemaChange::ReloadFollows) && !has(SchemaChange::KeepRows)
    }

    /// Of a table that this DDL renames.
    pub fn former_name(&self) -> Option<TableName> {
        match self.change.schema.first()? {
            SchemaChange::RenameTable { from, .. } => Some(from.beside(&self.table.name)),
            _ => None,
        }
    }

    pub fn record(&self) -> Record<'a> {
        let Self { transaction, table, change, position, .. } = *self;
        Record { transaction, table, change, position: Some(position) }
    }
}

/// What became of an operation. All but `Taken` leave the handler as if it had not been offered.
#[derive(Debug)]
#[must_use]
pub enum Written {
    Taken,
    /// The target had it before the start, or it is of a kind that means nothing there.
    Passed,
    /// This one cannot be delivered. `REPERROR` decides whether the group stops; the loop adds the place.
    Rejected(Error),
    /// Like `Rejected`, but the handler's own properties say to go on. The loop writes it to the discard file.
    Discarded(Error),
}

/// When a handler wants its next commit. Each handler's commits are its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Not yet, even if the trail has nothing more. A stop still commits.
    Hold,
    /// After `GROUPTRANSOPS` operations, or when the trail has nothing more.
    Normal,
    /// At the end of this transaction.
    Soon,
    /// Before the next change, even inside a transaction.
    Now,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// More is coming.
    Group,
    /// The trail has nothing more. This repeats about every second, with or without progress, so that
    /// timers can act; with no progress it should cost nothing.
    Idle,
    /// The last call: an operator stops the group.
    Stop,
    /// The last call of `--until-end`, `END` or `SPECIALRUN`: finish open files under their final names.
    Finish,
}

/// What a handler is built with, besides its own properties.
pub struct Context<'a> {
    /// Its name in `gg.handlerlist`.
    pub name: &'a str,
    /// The whole property file, for keys such as `goldengate.userexit.timestamp`.
    pub root: Scope<'a>,
    /// The path of the property file.
    pub file: &'a Path,
    pub host: &'a Host,
}

impl Context<'_> {
    /// The further property file that the handler's `key` names. GoldenGate finds it on its class path, which in
    /// practice means `dirprm`. `needs` are the lines that it must have.
    pub(crate) fn companion_file(
        &self,
        scope: &Scope<'_>,
        (key, default): (&str, &str),
        needs: &str,
    ) -> Result<Properties> {
        let name = scope.text(key).unwrap_or(default);
        let (host, last_part) = (self.host, name.rsplit(['/', '\\']).next().unwrap_or(name));
        let beside =
            |name: &str| self.file.parent().map_or_else(|| PathBuf::from(name), |folder| folder.join(name));
        let places = [beside(name), host.path("dirprm").join(name), host.path(name), beside(last_part)];
        let Some((index, path)) = places.iter().enumerate().find(|(_, path)| path.is_file()) else {
            let cause = format!("the file {} does not exist", places[0].display());
            scope.note(key, &format!("{cause}, and is needed to start"));
            return Err(Error::usage(cause)
                .hint(format!("Write {needs} in it, or name another with {}.", scope.full_key(key))));
        };
        if index == places.len() - 1 {
            scope.note(key, &format!("it does not exist, so {} is read", path.display()));
        }
        Properties::read_in(path, scope.environment()).inspect_err(|error| scope.reject(key, error.message()))
    }
}

type Report = dyn Fn(Option<String>) + Send + Sync;

/// The run that a handler serves. Clone it to keep it.
#[derive(Clone, Default)]
pub struct Host {
    /// The group's name, in upper case. `None` in a `SPECIALRUN`, which must store no position anywhere.
    pub group: Option<String>,
    /// Empty for the current folder.
    pub home: PathBuf,
    pub stop: Arc<AtomicBool>,
    pub on_wait: Option<Arc<Report>>,
}

impl Host {
    /// Where a path that a user wrote leads.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.home.join(path)
    }

    /// A call that has waited for some seconds should then give up, with an `Unreachable` error.
    /// It is also set during a stop's last commit.
    pub fn should_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Tells operators what a long call is waiting for, until [`Host::working`].
    pub fn waiting(&self, reason: impl Display) {
        self.on_wait.iter().for_each(|report| report(Some(reason.to_string())));
    }

    pub fn working(&self) {
        self.on_wait.iter().for_each(|report| report(None));
    }
}
