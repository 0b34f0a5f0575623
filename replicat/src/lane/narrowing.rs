//! Finds the change for which a handler fails only later, as at a commit.
//!
//! Each new session delivers the suspects in groups a sixteenth the size. When one transaction is left, the handler
//! examines it.

use handlers::TableId;
use trail::{Error, Position};

use crate::checkpoint::Span;

const PARTS: u64 = 16;

/// What a handler has taken since its last commit.
#[derive(Default)]
pub struct Uncommitted {
    transactions: u64,
    operations: u64,
    /// The start of the last operation's transaction, and that operation.
    last: Option<(Span, TableId)>,
}

impl Uncommitted {
    #[inline]
    pub fn add(&mut self, span: Span, table: TableId) {
        self.transactions += u64::from(self.last.is_none_or(|(last, _)| last.first != span.first));
        self.operations += 1;
        self.last = Some((span, table));
    }
}

/// It outlasts the handler.
#[derive(Default)]
pub struct Narrowing {
    /// Up to this operation, a commit follows each so many transactions.
    groups: Option<(Position, u64)>,
    /// The transaction that has failed alone.
    suspect: Option<(Span, Error)>,
}

pub enum Verdict {
    Operation(Position, TableId),
    /// The handler has examined it, and has named no operation.
    Transaction(Span, TableId),
    /// Another session will tell more.
    Open,
}

impl Narrowing {
    /// `None` if nothing that the handler took can be the cause.
    pub fn narrow(&mut self, uncommitted: &Uncommitted, failure: &Error) -> Option<Verdict> {
        let (span, table) = uncommitted.last?;
        Some(if uncommitted.operations == 1 {
            Verdict::Operation(span.last, table)
        } else if uncommitted.transactions > 1 {
            self.groups = Some((span.last, uncommitted.transactions.div_ceil(PARTS)));
            Verdict::Open
        } else if self.suspect.take().is_some_and(|(suspect, _)| suspect.last >= span.first) {
            Verdict::Transaction(span, table)
        } else {
            self.suspect = Some((span, failure.clone()));
            Verdict::Open
        })
    }

    /// Once the culprit is known, the rest of its transaction needs no examination unless it fails again.
    pub fn acquit(&mut self) {
        self.suspect = None;
    }

    /// Between transactions.
    #[inline]
    pub fn wants_commit(&self, uncommitted: &Uncommitted) -> bool {
        self.groups.is_some_and(|(last, size)| {
            uncommitted.transactions >= size || uncommitted.last.is_some_and(|(span, _)| span.last >= last)
        })
    }

    /// How the transaction of the operation at this position has failed, if it is to be examined.
    #[inline]
    pub fn suspicion(&self, position: Position) -> Option<&Error> {
        let suspect = self.suspect.as_ref().filter(|(span, _)| (span.first..=span.last).contains(&position));
        suspect.map(|(_, failure)| failure)
    }

    pub fn forget_before(&mut self, committed: Position) {
        self.groups.take_if(|(last, _)| *last < committed);
        self.suspect.take_if(|(span, _)| span.last < committed);
    }
}
