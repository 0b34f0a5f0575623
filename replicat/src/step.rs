//! What the session tells the lanes, and how either ends early.

use std::sync::Arc;

use handlers::{Missed, Occasion, Operation, TableId};
use params::{PatternId, Sighting};
use trail::model::{Change, Op, TableDef, TableName, Transaction};
use trail::{ChangeHash, Error, Packed, Place, Position};

use crate::checkpoint::Span;
use crate::tables::Table;

/// A transaction's last operation lies in one batch with its end, so that a lane knows it for the last.
pub enum Step {
    /// Of the next [`TableId`].
    Define(Arc<Table>),
    Begin {
        /// Its number in the batch.
        transaction: usize,
        start: Position,
        /// It lies before the time or SCN at which the group was told to begin.
        is_gated: bool,
        /// Whether `start` lies inside it.
        is_resumed: bool,
        first_change: Option<ChangeHash>,
    },
    Operation(Mapped),
    /// The first lane to get here writes it to the discard file.
    Discard(Box<LeftOut>),
    PassedOver(Box<PassedOver>),
    /// These statements have selected their first change.
    Active(Box<[PatternId]>),
    /// All operations before this record have been sent. A handler that must commit can do so here.
    Reached {
        place: Place,
        index: u64,
    },
    /// With the position after the transaction.
    End(Place),
    /// No transaction lies between the last one and this position.
    PassTo(Place),
    /// The same, and the trail has nothing after it.
    Idle(Place),
    Last(Occasion),
}

/// One of the operations that a trail record was mapped to.
pub struct Mapped {
    pub place: Place,
    pub index: u64,
    /// Counts the record's operations from 0.
    pub ordinal: u32,
    pub table: TableId,
    pub change: Packed,
    pub source_op: Op,
    /// The record's own change, if its table has an exceptions table.
    pub source: Option<Box<Packed>>,
}

impl Mapped {
    /// A change that it has become, for one of the handler's tables.
    #[inline]
    pub fn operation<'a>(
        &self,
        transaction: &'a Transaction,
        (table_id, table): (TableId, &'a Arc<TableDef>),
        change: &'a Change<'a>,
        is_last: bool,
    ) -> Operation<'a> {
        Operation {
            transaction,
            table_id,
            table,
            change,
            source_op: self.source_op,
            position: self.place.position,
            index: self.index,
            is_last,
        }
    }
}

/// A change that a statement which has never selected anything may have been meant for.
pub struct PassedOver {
    pub sighting: Sighting,
    pub table: TableName,
    pub position: Position,
    pub first: Missed,
}

/// A record that `MAP` or an operator has set aside.
pub struct LeftOut {
    pub position: Position,
    /// Counts the record's discards from 0.
    pub ordinal: usize,
    pub table: Arc<TableDef>,
    pub target: TableName,
    pub cause: String,
    /// `None` if its values may not be shown.
    pub change: Option<Packed>,
}

/// Why a session ended before its last commit. The handlers' earlier commits stand.
pub enum Interruption {
    Failed(Error),
    /// The transaction that starts here is not finished, for a fault or a stop. Those before it can be.
    Unfinished(Position, Option<Fault>),
    /// A handler has failed for something that it took earlier. The next session knows more of it.
    Culprit,
}

pub struct Fault {
    pub error: Error,
    /// What `SKIPTRANSACTION` would skip, if the fault is a change's.
    pub span: Option<Span>,
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Interruption {
    /// For an error that is no single change's.
    pub fn at(start: Position, error: Error) -> Self {
        Self::Unfinished(start, Some(Fault { error, span: None }))
    }

    /// Of several, the lowest counts. The others come again in the next session, if there is one.
    pub fn rank(&self) -> (u8, Position) {
        match self {
            Self::Failed(error) if error.kind() != trail::Kind::Unreachable => (0, Position::default()),
            Self::Culprit => (1, Position::default()),
            Self::Unfinished(start, _) => (2, *start),
            Self::Failed(_) => (3, Position::default()),
        }
    }
}
