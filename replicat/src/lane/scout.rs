//! Reads a transaction ahead of its lane, and finds the rows that come to a key before another has left it.
//!
//! What it finds depends only on the transaction, so a lane that starts inside one goes on as the last would have.

use std::sync::Arc;

use bincode::{Decode, Encode};
use foldhash::HashMap;
use handlers::TableId;
use handlers::net_effect::{Added, Identity, Input, MEMORY_BYTES, NetEffect, SpillMap};
use mapping::Mapper;
use params::Selection;
use trail::model::{Change, Op, RowBuf, RowId, Scn, TableDef};
use trail::{Error, Event, Position, Reader, Record, Result, Seqno};

use crate::board::Shared;

/// An operation's position, and its number among those of its record.
pub type Address = (Position, u32);

/// A row as one change has left it.
#[derive(Clone, Encode, Decode)]
pub struct Arrival {
    image: RowBuf,
    row_id: Option<RowId>,
    scn: Scn,
    tokens: Vec<(String, String)>,
}

impl Arrival {
    pub fn as_insert(&self) -> Change<'_> {
        let tokens = self.tokens.iter().map(|(name, value)| (&**name, &**value)).collect();
        Change {
            row_id: self.row_id,
            after: Some(self.image.as_row()),
            tokens,
            ..Change::new(Op::Insert, self.scn)
        }
    }
}

/// How one operation is delivered, if not as it is.
#[derive(Default, Encode, Decode)]
pub struct Detour {
    /// Its row comes to a key that is not free yet.
    pub waits: bool,
    /// What becomes of the key that its row leaves.
    pub leaves: Option<Succession>,
}

#[derive(Encode, Decode)]
pub enum Succession {
    /// This row has waited for it.
    Arrives(Arrival),
    /// This row has it too, and was delivered already.
    Stays(Arrival),
    /// This row came to it and has waited. It either leaves now or is equal to the one that does, so the key is as
    /// it was.
    Cancels(Arrival),
}

/// A row's last change, if that gave it its key.
type Mark = Option<(Address, Arrival)>;

pub struct Scout {
    shared: Arc<Shared>,
    selection: Selection,
    /// It only moves forward, so all scouting together reads the trail once.
    reader: Option<(Reader, Mapper)>,
    findings: Findings,
}

struct Findings {
    /// By the addresses of the source's and the target's definition.
    tables: HashMap<(usize, usize), (TableId, Identity, Arc<TableDef>)>,
    rows: NetEffect<Mark>,
    detours: SpillMap<Detour>,
}

fn key((position, ordinal): Address) -> Vec<u8> {
    [&position.seqno.0.to_be_bytes()[..], &position.rba.0.to_be_bytes(), &ordinal.to_be_bytes()].concat()
}

impl Scout {
    pub fn new(shared: &Arc<Shared>, selection: &Selection) -> Self {
        let folder = shared.run.home().path("dirtmp");
        let (rows, detours) =
            (NetEffect::new(folder.clone(), MEMORY_BYTES), SpillMap::new(folder, MEMORY_BYTES / 2));
        let findings = Findings { tables: HashMap::default(), rows, detours };
        Self { shared: shared.clone(), selection: selection.clone(), reader: None, findings }
    }

    pub fn detour(&mut self, address: Address) -> Result<Detour> {
        let detours = &mut self.findings.detours;
        if detours.is_empty() { Ok(Detour::default()) } else { detours.take(0, &key(address)) }
    }

    pub fn forget(&mut self) {
        self.findings.detours.clear();
    }

    /// Reads the transaction that begins at `start`.
    pub fn explore(&mut self, start: Position) -> Result<()> {
        let is_near = |(reader, _): &(Reader, Mapper)| {
            reader.position().is_some_and(|at| at.seqno == start.seqno && at <= start)
        };
        let (mut reader, mut mapper) = self.reader.take().filter(is_near).unwrap_or_else(|| {
            self.findings.tables.clear();
            self.shared.mapping_reader_at(start, &self.selection)
        });
        let outcome = self.findings.read(&mut reader, &mut mapper, start);
        self.findings.rows.clear();
        outcome.map(|()| self.reader = Some((reader, mapper)))
    }

    /// The start of the transaction that goes on at `inside`. `None` if its file is gone.
    pub fn find_start(&self, inside: Position) -> Result<Option<Position>> {
        let files = self.shared.trail.list(&**self.shared.run.disk())?;
        let is_there = |seqno: &Seqno| files.iter().any(|(listed, _)| listed == seqno);
        for seqno in (0..=inside.seqno.0).rev().map(Seqno).take_while(is_there) {
            let (mut at, mut start) = (Position::start_of(seqno), None);
            let mut reader = self.shared.reader_at(at);
            while at < inside && at.seqno == seqno {
                match reader.read()? {
                    Event::Begin { next_index: 0, .. } => start = Some(at),
                    Event::Wait(_) => break,
                    _ => {}
                }
                at = reader.position().unwrap_or(inside);
            }
            if start.is_some() {
                return Ok(start);
            }
        }
        Ok(None)
    }
}

impl Findings {
    fn read(&mut self, reader: &mut Reader, mapper: &mut Mapper, start: Position) -> Result<()> {
        let mut has_begun = false;
        loop {
            match reader.read()? {
                Event::Change(entry) if entry.position >= start => {
                    has_begun = true;
                    let (source, position, mut ordinal) = (entry.table, entry.position, 0);
                    let record = Record {
                        transaction: entry.transaction,
                        table: source,
                        change: &entry.change,
                        position: Some(position),
                    };
                    // The lane writes what is set aside to the discard file.
                    drop(mapper.map(record, |target, change| {
                        ordinal += 1;
                        self.take((source, target), change, (position, ordinal - 1))
                    })?);
                }
                Event::Commit(_) if has_begun => return Ok(()),
                Event::Wait(wait) => {
                    return Err(Error::unreachable(format!(
                        "a transaction cannot be read to its end: {wait}"
                    )));
                }
                _ => {}
            }
        }
    }

    fn take(
        &mut self,
        (source, target): (&Arc<TableDef>, &Arc<TableDef>),
        change: &Change<'_>,
        address: Address,
    ) -> Result<()> {
        if target.key.is_empty() || !matches!(change.op, Op::Insert | Op::Update | Op::Delete) {
            return Ok(());
        }
        let next = TableId(self.tables.len());
        let known = self.tables.entry((Arc::as_ptr(source).addr(), Arc::as_ptr(target).addr()));
        let (table, identity, _) =
            known.or_insert_with(|| (next, Identity::new(target, &target.key), target.clone()));
        let (table, moves) = (*table, identity.moves(change));
        let arrival = |image: RowBuf, row_id| {
            let tokens =
                change.tokens.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
            Arrival { image, row_id, scn: change.scn, tokens }
        };
        let mark =
            change.after.filter(|_| moves).map(|after| (address, arrival(after.into(), change.row_id)));
        let input = Input { table, identity, change, position: address.0, expects_duplicates: false };
        self.rows.grow(if moves { change.size() } else { 0 });
        let added = self.rows.add(input, mark, None)?;
        let (waiter, succession) = match added {
            _ if !moves && change.op != Op::Delete => return Ok(()),
            Added::ByGuess(Some((came_at, came))) if change.before == Some(came.image.as_row()) => {
                (Some(came_at), Succession::Cancels(came))
            }
            Added::Plainly | Added::ByGuess(_) | Added::AgainstGuess
                if let Some(left) = self.rows.left_at_old_key(table)? =>
            {
                match left.mark.take() {
                    Some((came_at, came)) => (Some(came_at), Succession::Arrives(came)),
                    None => (None, Succession::Stays(arrival(left.image.clone(), left.row_id))),
                }
            }
            _ => return Ok(()),
        };
        if let Some(waiter) = waiter {
            self.detours.entry(0, &key(waiter))?.waits = true;
        }
        self.detours.grow(change.size());
        self.detours.entry(0, &key(address)).map(|detour| detour.leaves = Some(succession))
    }
}
