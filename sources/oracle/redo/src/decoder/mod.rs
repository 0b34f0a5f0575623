//! Turns records, in the order of their changes, into the events of transactions.
//!
//! A forward change is an undo vector and the row vector that follows it. A step of a rollback is a row
//! vector and the "undo applied" that follows it. Of unwanted objects only the number is read.

mod event;
mod history;
mod image;
mod pieces;
mod recording;
mod split_undo;
mod strays;
mod transaction;

use std::collections::hash_map::Entry;
use std::path::PathBuf;

pub use event::{Commit, Ddl, Event, Obstacle, OpenTransaction, RowChange, Sink, Stray, TransactionId};
use foldhash::HashMap;
pub use image::Image;
pub(crate) use image::MAX_COLUMNS;
use pieces::Pieces;
pub use recording::{Recording, Yield};
use split_undo::JoinedUndo;
use strays::{report_direct_load, report_row, report_unpaired};
use trail::{Error, Result};
use transaction::{Buffers, Context, Failure, Transaction};

use crate::field::Malformed;
use crate::record::{Container, ObjectId, Origin, Record, SegmentId};
use crate::vector::{Opcode, Undo, UndoHeader, Vector};

const SPARE_BUFFERS: usize = 64;

/// A container, undo segment and slot hold one transaction at a time. A rollback names no more.
type Slot = (Container, u16, u16);

fn slot_of(id: TransactionId) -> Slot {
    (id.container, id.xid.usn, id.xid.slot)
}

#[derive(Debug)]
pub struct Decoder {
    transactions: Transactions,
    joined: JoinedUndo,
    spill_folder: PathBuf,
    spare_pieces: Option<Box<Pieces>>,
}

/// The vectors of a record that wait for the one that completes them.
#[derive(Default)]
struct Waiting<'r> {
    undo: Option<Vector<'r>>,
    row: Option<Vector<'r>>,
    transaction: Option<Slot>,
}

impl Decoder {
    /// The bookkeeping of very large transactions goes to nameless files in `spill_folder`.
    pub fn new(spill_folder: PathBuf) -> Self {
        Self {
            transactions: Transactions::default(),
            joined: JoinedUndo::default(),
            spill_folder,
            spare_pieces: None,
        }
    }

    /// Each with its user, and its first record if this decoder has read that.
    pub fn open_transactions(&self) -> impl Iterator<Item = (&OpenTransaction, &[u8], Option<Origin>)> {
        self.transactions.open.values().map(|it| (&it.open, &it.buffers.user[..], it.began))
    }

    /// Tells a restart of a transaction whose begin an earlier run saw, so that it need not be read again.
    pub fn remember_begin(&mut self, id: TransactionId, user: &[u8]) {
        let open = OpenTransaction { id, needed_from: None, begin_seen: true };
        let mut transaction = Transaction::new(open, Box::default());
        transaction.buffers.user.extend_from_slice(user);
        self.transactions.open.insert(slot_of(id), transaction);
    }

    pub fn decode(&mut self, record: &Record<'_>, sink: &mut impl Sink) -> Result<()> {
        if !record.holds_changes() {
            return Ok(());
        }
        let cx = &mut Context {
            record,
            sink,
            spill_folder: &self.spill_folder,
            spare_pieces: &mut self.spare_pieces,
        };
        let mut waiting = Waiting::default();
        let outcome = record
            .vectors()
            .try_for_each(|vector| self.transactions.take(cx, vector?, &mut waiting, &mut self.joined))
            .and_then(|()| report_unpaired(cx, waiting.undo, waiting.row));
        outcome.map_err(|failure| match failure {
            Failure::Error(error) => error,
            Failure::Obstacle(cause) => {
                Error::data(format!("the redo record at {} cannot be read: {cause}", record.origin.address))
                    .hint("`extract inspect` shows the record. Capture this part of the redo with LogMiner.")
            }
        })
    }
}

#[derive(Debug, Default)]
struct Transactions {
    open: HashMap<Slot, Transaction>,
    #[expect(clippy::vec_box, reason = "they move in and out of the map for every transaction")]
    spare: Vec<Box<Buffers>>,
}

type Step = Result<(), Failure>;

impl Transactions {
    #[inline]
    fn take<'r>(
        &mut self,
        cx: &mut Context<'_, 'r, impl Sink>,
        vector: Vector<'r>,
        waiting: &mut Waiting<'r>,
        joined: &mut JoinedUndo,
    ) -> Step {
        let container = vector.container;
        match vector.opcode {
            Opcode::BEGIN => {
                let id = TransactionId { container, xid: vector.slot_xid()? };
                if id.xid.sequence != 0 {
                    self.find_or_open(cx, id, true)?;
                    waiting.transaction = Some(slot_of(id));
                }
            }
            Opcode::UNDO => {
                report_unpaired(cx, waiting.undo.take(), waiting.row.take())?;
                if !vector.is_encrypted() {
                    let undo = vector.as_undo()?;
                    let id = TransactionId { container, xid: undo.xid };
                    waiting.transaction = Some(slot_of(id));
                    if undo.header.flags & (UndoHeader::TAIL | UndoHeader::MIDDLE) != 0 {
                        self.find_or_open(cx, id, false)?.buffers.split_undo.add(&undo);
                        return Ok(());
                    }
                }
                waiting.undo = Some(vector);
            }
            Opcode::END => self.end(cx, &vector)?,
            Opcode::UNDO_APPLIED | Opcode::UNDO_APPLIED_IN_HEADER => {
                if let Some(row) = waiting.row.take() {
                    self.backward(cx, &row, &vector)?;
                }
            }
            Opcode::FIRST_ORIGINATOR | Opcode::ORIGINATOR => {
                let transaction = waiting.transaction.and_then(|slot| self.open.get_mut(&slot));
                if let (Some(transaction), Some(user)) = (transaction, vector.login_user()) {
                    user.clone_into(&mut transaction.buffers.user);
                }
            }
            Opcode::DDL => {
                let chunk = vector.as_ddl()?;
                if !chunk.is_internal {
                    self.find_or_open(cx, TransactionId { container, xid: chunk.xid }, false)?
                        .add_ddl(cx, chunk)?;
                }
            }
            Opcode::LOB_MARKER if vector.is_encrypted() => {}
            Opcode::LOB_MARKER => {
                if let Some(marker) = vector.as_lob_marker()? {
                    let id = TransactionId { container, xid: marker.xid };
                    self.obstruct(
                        cx,
                        id,
                        ObjectId { container, number: marker.object },
                        Obstacle::LobInPieces,
                    )?;
                }
            }
            Opcode { layer: Opcode::ROW_LAYER, .. } => match waiting.undo.take() {
                Some(undo) => self.forward(cx, &undo, &vector, joined)?,
                None => report_unpaired(cx, None, waiting.row.replace(vector))?,
            },
            Opcode { layer: Opcode::INDEX_LAYER, .. } => {
                if let Some(undo) = waiting.undo.take_if(|undo| !undo.is_encrypted()) {
                    let Undo { xid, header, .. } = undo.as_undo()?;
                    let id = TransactionId { container: undo.container, xid };
                    self.obstruct(
                        cx,
                        id,
                        ObjectId { container, number: header.object },
                        Obstacle::IndexOrganized,
                    )?;
                }
            }
            Opcode { layer: Opcode::DIRECT_LAYER, .. } => report_direct_load(cx, &vector)?,
            _ => {}
        }
        Ok(())
    }

    fn find_or_open(
        &mut self,
        cx: &mut Context<'_, '_, impl Sink>,
        id: TransactionId,
        begins: bool,
    ) -> Result<&mut Transaction> {
        let open = OpenTransaction { id, needed_from: None, begin_seen: begins };
        let mut fresh = || Transaction::new(open, self.spare.pop().unwrap_or_default());
        let transaction = match self.open.entry(slot_of(id)) {
            Entry::Vacant(slot) => slot.insert(fresh()),
            Entry::Occupied(slot) => slot.into_mut(),
        };
        if transaction.open.id != id {
            if transaction.has_changes() {
                let (old, address) = (transaction.open.id.xid, cx.record.origin.address);
                return Err(Error::data(format!(
                    "transaction {} takes the undo slot of transaction {old} at {address}, but that has not ended",
                    id.xid
                ))
                .hint("Redo is missing. Give the logs of every thread."));
            }
            if transaction.has_events {
                transaction.emit(cx, Event::Rollback)?;
            }
            *transaction = fresh();
        }
        if begins {
            transaction.began.get_or_insert(cx.record.origin);
        } else {
            transaction.open.needed_from.get_or_insert(cx.record.origin);
        }
        Ok(transaction)
    }

    fn end(&mut self, cx: &mut Context<'_, '_, impl Sink>, vector: &Vector<'_>) -> Step {
        let id = TransactionId { container: vector.container, xid: vector.slot_xid()? };
        let transaction = self.find_or_open(cx, id, false)?;
        if transaction.lacks_ddl_text() {
            return Err(Malformed("its transaction ends inside a DDL statement").into());
        }
        if transaction.has_events || transaction.has_changes() || !transaction.open.begin_seen {
            let end = vector.as_end()?;
            if !end.rolled_back {
                transaction.close_row(cx)?;
                let commit =
                    Commit { user: &transaction.buffers.user, time: end.time, has_ddl: transaction.has_ddl };
                cx.sink.event(&transaction.open, cx.record, Event::Commit(commit))?;
            } else if transaction.has_events {
                transaction.emit(cx, Event::Rollback)?;
            }
        }
        if let Some(ended) = self.open.remove(&slot_of(id)).filter(|_| self.spare.len() < SPARE_BUFFERS) {
            self.spare.push(ended.into_buffers());
        }
        Ok(())
    }

    #[inline]
    fn forward(
        &mut self,
        cx: &mut Context<'_, '_, impl Sink>,
        undo_vector: &Vector<'_>,
        row: &Vector<'_>,
        joined: &mut JoinedUndo,
    ) -> Step {
        if undo_vector.is_encrypted() || row.is_encrypted() {
            return report_row(cx, row, Obstacle::Encrypted);
        }
        let (undo, container) = (undo_vector.as_undo()?, row.container);
        let object = ObjectId { container, number: undo.header.object };
        if undo.header.undoes != Opcode::ROW_UNDO || undo.header.is_temporary() || !cx.sink.wants(object) {
            return Ok(());
        }
        let place = (object, SegmentId { container, number: undo.header.segment });
        let transaction =
            self.find_or_open(cx, TransactionId { container: undo_vector.container, xid: undo.xid }, false)?;
        let is_split = undo.header.is_split();
        let inverse = if is_split {
            transaction.buffers.split_undo.add(&undo);
            transaction.buffers.split_undo.join(cx.record.format.order, joined)
        } else {
            undo.row_op().map_err(Obstacle::from)
        };
        let outcome = inverse.map_err(Failure::from).and_then(|inverse| {
            let mut redo = row.as_row_op()?;
            if redo.kind.is_ok_and(|kind| kind as u8 != row.opcode.code) {
                redo.kind = Err(row.opcode.code);
            }
            transaction.forward(cx, place, (&inverse, &redo), !is_split)
        });
        Ok(transaction.settle(cx, object, outcome)?)
    }

    fn backward(
        &mut self,
        cx: &mut Context<'_, '_, impl Sink>,
        row: &Vector<'_>,
        applied: &Vector<'_>,
    ) -> Step {
        // Its forward change was encrypted too, and has been reported if it was wanted.
        if row.is_encrypted() || applied.is_encrypted() {
            return Ok(());
        }
        let header = applied.as_undo_applied()?;
        let object = ObjectId { container: row.container, number: header.object };
        if !cx.sink.wants(object) {
            return Ok(());
        }
        // With none open, the change came before the first record that was read.
        let slot = (applied.container, applied.undo_segment()?, header.transaction_slot.into());
        let Some(transaction) = self.open.get_mut(&slot) else { return Ok(()) };
        let outcome =
            row.as_row_op().map_err(Failure::from).and_then(|undo| transaction.backward(cx, object, &undo));
        Ok(transaction.settle(cx, object, outcome)?)
    }

    fn obstruct(
        &mut self,
        cx: &mut Context<'_, '_, impl Sink>,
        id: TransactionId,
        object: ObjectId,
        obstacle: Obstacle,
    ) -> Result<()> {
        if !cx.sink.wants(object) {
            return Ok(());
        }
        self.find_or_open(cx, id, false)?.emit(cx, Event::Undecodable { object, obstacle })
    }
}
