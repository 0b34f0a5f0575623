//! What the two kinds of database handler share: recovery, commits, and finding the row at fault.

use std::sync::Arc;

use trail::model::{Cell, Row, TableDef, Transaction};
use trail::{Error, Position, Result};

use super::address::Target;
use super::session::{PositionRow, Session};
use super::storage::Misfit;
use crate::{Context, Handler, Host, Occasion, Operation, Recovered, StoredPosition, TableId, Written};

/// After a refused row, this many are applied one by one before batching resumes.
const UNBATCHED_ROWS: u32 = 5000;

/// Turns operations into statements.
pub trait Applier: Send {
    fn describe(&self) -> String;

    /// Comes in the transaction that fences older instances.
    fn start(&mut self, _session: &mut Session) -> Result<()> {
        Ok(())
    }

    fn allow_collisions(&mut self, _table: TableId) {}

    /// Queues the operation's steps. If it runs `singly`, they run at once, so that a refusal is its own.
    fn write(&mut self, session: &mut Session, operation: &Operation<'_>, singly: bool) -> Result<Written>;

    fn end_transaction(&mut self) {}

    fn before_commit(&mut self, _session: &mut Session) -> Result<()> {
        Ok(())
    }
}

pub struct DatabaseHandler<A> {
    applier: A,
    target: Target,
    host: Host,
    /// `None` in a `SPECIALRUN`.
    row: Option<PositionRow>,
    stored: Option<StoredPosition>,
    session: Option<Session>,
    unbatched_rows: u32,
}

impl<A: Applier + 'static> DatabaseHandler<A> {
    pub fn boxed(applier: A, target: Target, context: &Context<'_>) -> Box<dyn Handler> {
        target.address.refuse_if_shared(context);
        let host = context.host.clone();
        let row = host.group.as_deref().map(|group| PositionRow::new(group, context.name));
        Box::new(Self { applier, target, host, row, stored: None, session: None, unbatched_rows: 0 })
    }
}

impl<A: Applier> Handler for DatabaseHandler<A> {
    fn describe(&self) -> String {
        format!("{} in {}", self.applier.describe(), self.target.address)
    }

    fn recover(&mut self) -> Result<Recovered> {
        let session = self.session.insert(Session::open(self.target.address.connect(&self.host)?)?);
        if let Some(row) = &mut self.row {
            row.fence(session.connection()?)?;
            self.stored = row.load(session.connection()?)?;
        }
        // Made later, inside a transaction, it would block another handler of this group that names it.
        if let Some(schema) = &self.target.schema {
            session.connection()?.create_schema(schema)?;
        }
        self.applier.start(session)?;
        session.commit()?;
        let otherwise = if self.row.is_some() { Recovered::Nothing } else { Recovered::NotKept };
        Ok(self.stored.clone().map_or(otherwise, Recovered::At))
    }

    /// A table's plan depends on the target, so it is made with the table's first operation.
    fn define(&mut self, _: TableId, _: &Arc<TableDef>) -> Result<()> {
        Ok(())
    }

    fn allow_collisions(&mut self, id: TableId) {
        self.applier.allow_collisions(id);
    }

    fn expect_rejects(&mut self) {
        self.unbatched_rows = UNBATCHED_ROWS;
    }

    fn write(&mut self, operation: &Operation<'_>) -> Result<Written> {
        let session = self.session.as_mut().expect("recover comes first");
        if session.batch.is_full() {
            session.flush()?;
        }
        let written = self.applier.write(session, operation, self.unbatched_rows > 0)?;
        self.unbatched_rows = match written {
            Written::Rejected(_) if self.unbatched_rows > 0 => UNBATCHED_ROWS,
            _ => self.unbatched_rows.saturating_sub(1),
        };
        Ok(written)
    }

    fn end(&mut self, _: &Transaction) -> Result<()> {
        self.applier.end_transaction();
        Ok(())
    }

    fn commit(&mut self, reached: &StoredPosition, _: Occasion) -> Result<StoredPosition> {
        let session = self.session.as_mut().expect("recover comes first");
        if session.has_work() || self.stored.as_ref() != Some(reached) {
            self.applier.before_commit(session)?;
            if let Some(row) = &self.row {
                row.store(session.connection()?, reached)?;
            }
            session.commit()?;
            self.stored = Some(reached.clone());
        }
        Ok(reached.clone())
    }

    fn culprit(&self) -> Option<(Position, TableId)> {
        self.session.as_ref()?.culprit
    }
}

/// The image's cells, then absent ones without end.
pub fn cells(image: Option<Row<'_>>) -> impl Iterator<Item = Cell<'_>> {
    image.unwrap_or_default().cells().chain(std::iter::repeat(Cell::ABSENT))
}

pub fn misfit(column: &str, cause: Misfit) -> Error {
    Error::data(format!("the column {column} {cause}")).hint(
        "Give the target's column a type that holds it, such as text. To accept a loss, leave the column out with \
         COLSEXCEPT, or such changes with REPERROR (DEFAULT, DISCARD).",
    )
}
