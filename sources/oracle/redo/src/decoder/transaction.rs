//! What an open transaction does to wanted rows: forward, and back again.

use std::path::Path;

use trail::Error;
use trail::model::Op;

use super::history::{Entry, History};
use super::pieces::{Pair, Pieces};
use super::split_undo::SplitUndo;
use super::{Ddl, Event, Obstacle, OpenTransaction, RowChange, Sink};
use crate::field::Malformed;
use crate::record::{ObjectId, Origin, Record, SegmentId};
use crate::vector::{DdlChunk, RowAddress, RowOp, RowOpKind, Statement};

/// An obstacle concerns one transaction. An error ends the decoding.
pub(super) enum Failure {
    Obstacle(Obstacle),
    Error(Error),
}

impl From<Obstacle> for Failure {
    fn from(obstacle: Obstacle) -> Self {
        Self::Obstacle(obstacle)
    }
}

impl From<Malformed> for Failure {
    fn from(cause: Malformed) -> Self {
        Self::Obstacle(cause.into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// The record at hand and where its events go.
pub(super) struct Context<'a, 'r, S> {
    pub record: &'a Record<'r>,
    pub sink: &'a mut S,
    pub spill_folder: &'a Path,
    /// For the next row. A transaction keeps such buffers only while one of its rows is in pieces.
    pub spare_pieces: &'a mut Option<Box<Pieces>>,
}

/// The storage of a transaction, which the next one reuses.
#[derive(Debug, Default)]
pub(super) struct Buffers {
    pub user: Vec<u8>,
    pub split_undo: SplitUndo,
    history: History,
}

#[derive(Debug)]
pub(super) struct Transaction {
    pub open: OpenTransaction,
    /// Its first record, if this decoder has read that.
    pub began: Option<Origin>,
    pub has_events: bool,
    pub has_ddl: bool,
    pub buffers: Box<Buffers>,
    /// A change whose last piece is still to come.
    assembling: Option<(ObjectId, Box<Pieces>)>,
    /// The object of a change of which only some pieces have been rolled back.
    half_undone: Option<ObjectId>,
    /// A statement's text so far, and how many chunks that took.
    ddl: Option<Box<(Ddl, u16)>>,
}

impl Transaction {
    pub fn new(open: OpenTransaction, mut buffers: Box<Buffers>) -> Self {
        buffers.user.clear();
        buffers.split_undo.clear();
        Self {
            open,
            began: None,
            has_events: false,
            has_ddl: false,
            buffers,
            assembling: None,
            half_undone: None,
            ddl: None,
        }
    }

    pub fn into_buffers(mut self) -> Box<Buffers> {
        self.buffers.history.clear();
        self.buffers
    }

    pub fn has_changes(&self) -> bool {
        !self.buffers.history.is_empty()
    }

    pub fn lacks_ddl_text(&self) -> bool {
        self.ddl.is_some()
    }

    pub fn emit(&mut self, cx: &mut Context<'_, '_, impl Sink>, event: Event<'_>) -> trail::Result<()> {
        self.has_events = true;
        cx.sink.event(&self.open, cx.record, event)
    }

    /// Yields an obstacle as an event.
    pub fn settle(
        &mut self,
        cx: &mut Context<'_, '_, impl Sink>,
        object: ObjectId,
        outcome: Result<(), Failure>,
    ) -> trail::Result<()> {
        match outcome {
            Ok(()) => Ok(()),
            Err(Failure::Error(error)) => Err(error),
            Err(Failure::Obstacle(obstacle)) => {
                self.assembling = None;
                self.emit(cx, Event::Undecodable { object, obstacle })
            }
        }
    }

    /// Reports a row that was left half changed or half rolled back. Locks and carriers may be left over.
    pub fn close_row(&mut self, cx: &mut Context<'_, '_, impl Sink>) -> trail::Result<()> {
        let half_changed = self.assembling.take().filter(|(_, pieces)| pieces.effective() > 0);
        match half_changed.map(|(object, _)| object).or(self.half_undone.take()) {
            Some(object) => self.emit(cx, Event::Undecodable { object, obstacle: Obstacle::IncompleteRow }),
            None => Ok(()),
        }
    }

    /// `in_place` says that the undo lies in the record, as the redo does.
    pub fn forward(
        &mut self,
        cx: &mut Context<'_, '_, impl Sink>,
        (object, segment): (ObjectId, SegmentId),
        (undo, redo): (&RowOp<'_>, &RowOp<'_>),
        in_place: bool,
    ) -> Result<(), Failure> {
        let kind = redo.kind.map_err(Obstacle::UnknownOperation)?;
        let undo_kind = undo.kind.map_err(Obstacle::UnknownOperation)?;
        if kind.changes_columns() && (undo_kind != kind.inverse() || undo.dba != redo.dba) {
            return Err(Malformed("an undo record does not match its change").into());
        }
        match kind {
            RowOpKind::InsertArray => {
                return self.array(cx, (object, segment), (redo, Statement::Insert), true);
            }
            RowOpKind::DeleteArray => {
                return self.array(cx, (object, segment), (undo, Statement::Delete), in_place);
            }
            _ => {}
        }
        let undo = undo.columns()?;
        let supplement = undo.clone().supplement()?.ok_or(Obstacle::NoSupplementalLogging)?;
        let entry = redo.address()?.filter(|_| kind.changes_columns()).map(|piece| Entry {
            undone_by: kind.inverse() as u8,
            object: object.number,
            piece,
            has_older: false,
            change: None,
        });
        if supplement.statement == Statement::ClusterKey {
            return Ok(entry.map_or(Ok(()), |entry| self.buffers.history.push(entry, cx.spill_folder))?);
        }
        let is_last = supplement.is_last();
        let mut pieces = if supplement.is_first() {
            self.start_row(cx, supplement.statement, in_place && is_last)?
        } else {
            self.assembling.take().filter(|(begun, _)| *begun == object).ok_or(Obstacle::IncompleteRow)?.1
        };
        let has_older = pieces.effective() > 0;
        pieces.add(Pair { kind, redo, undo, supplement })?;
        let entry = entry.map(|entry| Entry { has_older, ..entry });
        if is_last {
            return self.finish_row(cx, (object, segment), pieces, entry);
        }
        self.assembling = Some((object, pieces));
        Ok(entry.map_or(Ok(()), |entry| self.buffers.history.push(entry, cx.spill_folder))?)
    }

    /// `holder` is the array insert: the redo of an insert, or the undo of a delete.
    fn array(
        &mut self,
        cx: &mut Context<'_, '_, impl Sink>,
        (object, segment): (ObjectId, SegmentId),
        (holder, statement): (&RowOp<'_>, Statement),
        in_place: bool,
    ) -> Result<(), Failure> {
        let undone_by =
            if statement == Statement::Insert { RowOpKind::DeleteArray } else { RowOpKind::InsertArray };
        for (piece, row) in holder.array_addresses()?.zip(holder.array_rows(cx.record.format.version)?) {
            let mut pieces = self.start_row(cx, statement, in_place)?;
            pieces.add_stored(piece, row?)?;
            let entry = Entry {
                undone_by: undone_by as u8,
                object: object.number,
                piece,
                has_older: false,
                change: None,
            };
            self.finish_row(cx, (object, segment), pieces, Some(entry))?;
        }
        Ok(())
    }

    fn start_row(
        &mut self,
        cx: &mut Context<'_, '_, impl Sink>,
        statement: Statement,
        in_place: bool,
    ) -> Result<Box<Pieces>, Failure> {
        self.close_row(cx)?;
        let mut pieces = cx.spare_pieces.take().unwrap_or_default();
        pieces.start(statement, in_place)?;
        (pieces.scn, pieces.address) = (cx.record.scn, cx.record.origin.address);
        Ok(pieces)
    }

    /// `last` is the last piece, unless that is a carrier.
    fn finish_row(
        &mut self,
        cx: &mut Context<'_, '_, impl Sink>,
        (object, segment): (ObjectId, SegmentId),
        pieces: Box<Pieces>,
        last: Option<Entry>,
    ) -> Result<(), Failure> {
        self.has_events = true;
        let (history, pieces) = (&mut self.buffers.history, cx.spare_pieces.insert(pieces));
        let (scn, address) = (pieces.scn, pieces.address);
        let Some(whole) = pieces.finish(cx.record.bytes())? else { return Ok(()) };
        let newest = match last {
            Some(entry) => entry,
            None => history.pop(cx.spill_folder)?.ok_or(Obstacle::IncompleteRow)?,
        };
        history.push(
            Entry { change: Some((whole.op, segment.number, whole.head)), ..newest },
            cx.spill_folder,
        )?;
        let (op, before, after, rewrites_piece) = (whole.op, whole.before, whole.after, whole.rewrites_piece);
        let row_id = whole.head.row_id(segment.number);
        let change = RowChange { op, object, segment, row_id, scn, address, before, after, rewrites_piece };
        Ok(cx.sink.event(&self.open, cx.record, Event::Change(&change))?)
    }

    /// Applies one step of a rollback.
    pub fn backward(
        &mut self,
        cx: &mut Context<'_, '_, impl Sink>,
        object: ObjectId,
        undo: &RowOp<'_>,
    ) -> Result<(), Failure> {
        let kind = undo.kind.map_err(Obstacle::UnknownOperation)?;
        if kind.is_array() {
            let rows = undo.array_addresses()?;
            return rows.clone().try_for_each(|_| {
                self.cancel(cx, object, kind, |piece| rows.clone().any(|row| row == piece))
            });
        }
        let address = undo.address()?;
        if kind.changes_columns() {
            self.cancel(cx, object, kind, |piece| Some(piece) == address)
        } else {
            Ok(())
        }
    }

    fn cancel(
        &mut self,
        cx: &mut Context<'_, '_, impl Sink>,
        object: ObjectId,
        kind: RowOpKind,
        is_named: impl Fn(RowAddress) -> bool,
    ) -> Result<(), Failure> {
        let history = &mut self.buffers.history;
        let matches = |entry: &Entry| {
            entry.undone_by == kind as u8 && entry.object == object.number && is_named(entry.piece)
        };
        let entry = history.newest().filter(matches).ok_or(Obstacle::UnmatchedUndo)?;
        history.pop(cx.spill_folder)?;
        if let Some((_, pieces)) = self.assembling.as_mut().filter(|(_, pieces)| pieces.effective() > 0) {
            pieces.cancel_newest();
            return Ok(());
        }
        (self.assembling, self.half_undone) = (None, entry.has_older.then_some(object));
        let undo = |(op, segment, head): (Op, u32, RowAddress)| Event::Undo {
            object,
            op,
            row_id: head.row_id(segment),
        };
        Ok(entry.change.map_or(Ok(()), |change| self.emit(cx, undo(change)))?)
    }

    pub fn add_ddl(
        &mut self,
        cx: &mut Context<'_, '_, impl Sink>,
        chunk: DdlChunk<'_>,
    ) -> Result<(), Failure> {
        let mut statement = match self.ddl.take() {
            None if chunk.number <= 1 => {
                Box::new((Ddl { schema: chunk.schema.to_vec(), object: chunk.object, text: Vec::new() }, 0))
            }
            None if !self.open.begin_seen => return Ok(()),
            Some(statement) if chunk.number.checked_sub(1) == Some(statement.1) => statement,
            _ => return Err(Malformed("the parts of a DDL statement are out of order").into()),
        };
        statement.0.text.extend_from_slice(chunk.text);
        statement.1 += 1;
        if chunk.number < chunk.count {
            self.ddl = Some(statement);
            return Ok(());
        }
        self.has_ddl = true;
        Ok(self.emit(cx, Event::Ddl(&statement.0))?)
    }
}
