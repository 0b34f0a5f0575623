//! The contract between the driver and a source.

use groups::OpenTransactions;
use trail::Result;

use crate::emitter::{Emitter, Method};
use crate::group::Begin;
use crate::job::Job;

/// Where changes come from. It knows nothing of trail files. The driver calls it in this order:
///
/// ```text
/// { poll | acknowledge save | wait } save acknowledge finish
/// ```
pub trait Source {
    /// Gives `out` the next committed transactions, in order. What it gives again after a restart is dropped.
    ///
    /// In a long call it must look at [`groups::Run::should_stop`], and call [`crate::checkpoint`] between two
    /// transactions when [`Emitter::is_sync_due`]. After an error of the kind `Unreachable` the driver pauses and
    /// polls again.
    fn poll(&mut self, out: &mut Emitter) -> Result<Poll>;

    /// Whether it has accepted its position. Until then the trails stay as they are.
    fn has_started(&self) -> bool {
        true
    }

    /// Sets the notes from which a restart would go on: no later than the start of any transaction that is still
    /// to be given. It also comes after a failed poll. Unless `is_last`, a source that has given nothing since the
    /// last call may leave the notes as they are.
    fn save(&mut self, out: &mut Emitter, is_last: bool);

    /// What the last [`Source::save`] noted is durable, so the source may let go of all before it.
    fn acknowledge(&mut self) -> Result<()> {
        Ok(())
    }

    /// Sleeps until there may be more, for no more than a few seconds.
    fn wait(&mut self);

    /// `None` if it reads only committed transactions.
    fn uncommitted(&self) -> Option<&dyn Uncommitted> {
        None
    }

    /// The last call, also after an error.
    fn finish(&mut self, _out: &Emitter, _has_succeeded: bool) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Poll {
    /// There is more to read at once.
    More,
    CaughtUp,
    /// It waits for what this names.
    Waiting(String),
    /// It has given all that the run was to read.
    Ended,
}

/// The transactions that a source holds until they end.
pub trait Uncommitted {
    fn totals(&self) -> OpenTransactions;

    /// The answer to `SHOWTRANS`.
    fn listing(&self) -> String;
}

/// A source that has accepted its parameters, and has touched nothing yet.
pub struct Plan<'a> {
    pub method: Method,
    /// What it reads, in a few words and without passwords.
    pub description: String,
    pub open: Open<'a>,
}

/// It finds its position in the emitter's notes. With none, it begins where it is told to.
type Open<'a> = Box<dyn FnOnce(&mut Emitter, Begin) -> Result<Box<dyn Source + 'a>> + 'a>;

/// A line in the table of sources. It gives `None` for a job that is another's.
pub type Planner = for<'a> fn(&'a Job<'a>) -> Result<Option<Plan<'a>>>;
