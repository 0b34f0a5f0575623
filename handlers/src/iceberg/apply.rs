//! Applies one insert, update or delete to its table.

use std::ops::ControlFlow;

use trail::model::{Change, Op, Row, RowBuf, Value};
use trail::{Error, Position, Result};

use super::index::{Key, Keying};
use super::knot::Knot;
use super::lake::Lake;
use super::plan::{LogOp, Plan};
use super::table::{Found, NewRow, Table};
use crate::{Operation, TableId, TablePolicy, Written, row_faults};

/// What is kept from one change to the next.
#[derive(Default)]
pub struct Scratch {
    before: RowBuf,
    after: RowBuf,
    completed: RowBuf,
    /// The updates at this position whose old rows logs have had.
    old_rows: (Position, Vec<TableId>),
}

pub struct Application<'a> {
    pub lake: &'a mut Lake,
    pub table: &'a mut Table,
    pub plan: &'a Plan,
    pub policy: TablePolicy,
    pub knot: &'a mut Knot,
    pub scratch: &'a mut Scratch,
}

/// The error is the change's own, and the table is as it was.
macro_rules! or_reject {
    ($outcome:expr) => {
        match $outcome {
            Ok(value) => value,
            Err(error) => return Ok(Written::Rejected(error)),
        }
    };
}

impl Application<'_> {
    #[inline]
    pub fn apply(mut self, operation: &Operation<'_>) -> Result<Written> {
        let Some(keying) = self.plan.keying.as_deref() else { return Ok(self.append(operation)) };
        let (change, settings, scratch) = (operation.change, &*self.lake.settings, &mut *self.scratch);
        let is_whole = change.after.is_none()
            || or_reject!(self.plan.new_row(settings, (operation, LogOp::default()), &mut scratch.after));
        if self.knot.has_table(self.plan.slot) {
            return self.tie(operation);
        }
        let new_key = change.after.map(|_| keying.key(scratch.after.as_row()));
        let (mut old, mut is_moved) = (None, false);
        if matches!(change.op, Op::Update | Op::Delete) {
            or_reject!(self.plan.old_row(
                settings,
                operation,
                !self.plan.opaque.is_empty(),
                &mut scratch.before
            ));
            let key = keying.key(scratch.before.as_row());
            is_moved = new_key.is_some_and(|new| new != key);
            if self.policy.handles_collisions && keying.is_key && is_moved {
                return self.tie(operation);
            }
            match or_reject!(self.find(operation, &key)?) {
                Some(found) => old = Some((key, found)),
                None => return self.without_row(operation, keying),
            }
        }
        if let Some(key) = new_key.filter(|key| key.is_unique && (is_moved || old.is_none()))
            && let Some(holder) = self.table.find(self.lake, &key)?
        {
            // The source checks keys when a statement or a transaction ends, so the holder may still leave.
            let is_final = change.op == Op::Read || operation.is_last;
            if !is_final && (is_moved || !self.policy.gives_up_rows || self.policy.handles_collisions) {
                return self.tie(operation);
            }
            if !self.policy.handles_collisions {
                let key = self.table.shown_key(self.scratch.after.as_row());
                return Ok(Written::Rejected(row_faults::duplicate(
                    key,
                    Error::data("the table has a row with that key"),
                )));
            }
            old = Some((key, holder));
        }
        let Scratch { after, completed, .. } = &mut *self.scratch;
        let (mut cells, mut base) = (after.as_row(), None);
        if let Some((key, found)) = old {
            if !is_whole {
                base = self.table.complete(cells, found, completed);
                cells = completed.as_row();
            }
            self.table.delete(self.lake, (&key, found), new_key == Some(key))?;
        }
        if new_key.is_some() {
            self.table.add(new_key, NewRow { cells, base, row_id: change.row_id });
        }
        Ok(Written::Taken)
    }

    fn append(&mut self, operation: &Operation<'_>) -> Written {
        let (position, tables) = &mut self.scratch.old_rows;
        if std::mem::replace(position, operation.position) != operation.position {
            tables.clear();
        }
        let (letter, is_gone) = match operation.source_op {
            Op::Update if self.policy.logs_old_rows && !tables.contains(&operation.table_id) => {
                tables.push(operation.table_id);
                ("B", true)
            }
            Op::Update => ("U", false),
            Op::Delete => ("D", true),
            Op::Truncate | Op::Ddl => ("T", true),
            Op::Insert | Op::Read => ("I", false),
        };
        let op = LogOp { letter, may_lack_columns: is_gone || self.policy.holds_exceptions };
        // An exceptions table may get a delete as it is.
        let change =
            Change { after: operation.change.after.or(operation.change.before), ..operation.change.clone() };
        let made = self.plan.new_row(
            &self.lake.settings,
            (&Operation { change: &change, ..*operation }, op),
            &mut self.scratch.after,
        );
        made.map_or_else(Written::Rejected, |_| {
            self.table.add(None, NewRow { cells: self.scratch.after.as_row(), base: None, row_id: None });
            Written::Taken
        })
    }

    /// The row that the change means. The inner error is a refusal.
    #[inline]
    fn find(&mut self, operation: &Operation<'_>, key: &Key) -> Result<Result<Option<Found>>> {
        if self.plan.opaque.is_empty() {
            self.table.find(self.lake, key).map(Ok)
        } else {
            self.find_among_equals(operation, key)
        }
    }

    /// With no key, rows that are equal in all that the source logs may differ in a LOB.
    fn find_among_equals(&mut self, operation: &Operation<'_>, key: &Key) -> Result<Result<Option<Found>>> {
        let mut equals = Vec::new();
        self.table.each_with_key(self.lake, key, |found| {
            if operation.change.row_id.is_some() && self.table.row_id(found) == operation.change.row_id {
                equals = vec![found];
                return ControlFlow::Break(());
            }
            equals.push(found);
            ControlFlow::Continue(())
        })?;
        if equals.len() < 2 {
            return Ok(Ok(equals.pop()));
        }
        let (before, opaque) = (self.scratch.before.as_row(), &self.plan.opaque);
        let agree = |known: Row<'_>, row: Row<'_>| {
            opaque.iter().all(|at| known.get(*at) == Value::Absent || known.get(*at) == row.get(*at))
        };
        let mut chosen: Option<(Found, RowBuf)> = None;
        for found in equals {
            let row = self.table.whole_row(self.lake, found)?;
            match &chosen {
                _ if !agree(before, row.as_row()) => {}
                None if opaque.iter().all(|at| before.get(*at) != Value::Absent) => {
                    return Ok(Ok(Some(found)));
                }
                None => chosen = Some((found, row)),
                Some((_, other)) if !agree(other.as_row(), row.as_row()) => {
                    return Ok(Err(row_faults::ambiguity(operation.table)));
                }
                Some(_) => {}
            }
        }
        Ok(Ok(chosen.map(|(found, _)| found)))
    }

    /// For an update or a delete whose row the table lacks.
    #[cold]
    fn without_row(&mut self, operation: &Operation<'_>, keying: &Keying) -> Result<Written> {
        let Scratch { before, after, completed, .. } = &mut *self.scratch;
        if self.policy.handles_collisions
            && operation.change.after.is_some()
            && self.plan.has_all_columns(after.as_row())
        {
            super::knot::with_nulls(after.as_row(), completed);
            self.table.add(
                Some(keying.key(after.as_row())),
                NewRow { cells: completed.as_row(), base: None, row_id: operation.change.row_id },
            );
            return Ok(Written::Taken);
        }
        Ok(missing(self.table, before.as_row(), self.policy))
    }

    /// Has the knot follow the change's row, as others may have its key.
    #[cold]
    fn tie(&mut self, operation: &Operation<'_>) -> Result<Written> {
        let (change, Scratch { before, after, .. }) = (operation.change, &mut *self.scratch);
        let is_new = matches!(change.op, Op::Insert | Op::Read);
        if !is_new {
            or_reject!(self.plan.old_row(&self.lake.settings, operation, true, before));
        }
        let images = ((!is_new).then(|| before.as_row()), change.after.map(|_| after.as_row()));
        Ok(match self.knot.add(self.lake, (self.table, self.plan, self.policy), operation, images)? {
            Ok(true) => Written::Taken,
            Ok(false) => missing(self.table, before.as_row(), self.policy),
            Err(doubt) => Written::Rejected(doubt),
        })
    }
}

fn missing(table: &Table, before: Row<'_>, policy: TablePolicy) -> Written {
    let error = row_faults::missing(table.shown_key(before));
    if policy.handles_collisions {
        Written::Discarded(error.at("HANDLECOLLISIONS"))
    } else {
        Written::Rejected(error)
    }
}
