//! Reads a trail from any record on, across its files, and never past the last mark: a writer's
//! recovery may replace the bytes that follow it.

use std::sync::Arc;

use foldhash::HashSet;

use crate::disk::SharedDisk;
use crate::format::{
    Cipher, Cursor, DefinitionBody, FrameKind, KeyBody, OVERHEAD_BYTES, Scan, decode_begin, decode_change,
    decode_schema,
};
use crate::horizon::{self, Ahead, Horizon, Opened};
use crate::model::{Change, Op, TableDef, Transaction};
use crate::recovery::DurableEnd;
use crate::{
    Error, Fingerprint, Header, KeyFile, Place, Position, Rba, Result, Seqno, Skips, TrailId, TrailPath,
    Wait, codec, is_encrypted_before, mirror,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The oldest file that exists.
    First,
    At(Position),
}

pub enum Event<'a> {
    /// Also the first event of a reader that starts inside a transaction. `next_index` is then not 0.
    Begin {
        transaction: &'a Transaction,
        next_index: u64,
    },
    Change(Entry<'a>),
    Commit(&'a Transaction),
    /// Nothing more for now. Call again later.
    Wait(Wait),
}

/// A change, with all that is known of it.
pub struct Entry<'a> {
    pub position: Position,
    fingerprint: Option<Fingerprint>,
    pub transaction: &'a Transaction,
    /// Counts the transaction's changes from 0.
    pub index: u64,
    /// Equal definitions from one reader are the same `Arc`, so an address can key a cache.
    pub table: &'a Arc<TableDef>,
    pub change: Change<'a>,
    /// The key that it was encrypted with, if any.
    pub key_name: Option<&'a str>,
}

impl<'a> Entry<'a> {
    /// For one from another program's trail.
    pub fn foreign(
        position: Position,
        transaction: &'a Transaction,
        index: u64,
        table: &'a Arc<TableDef>,
        change: Change<'a>,
    ) -> Self {
        Self { position, fingerprint: None, transaction, index, table, change, key_name: None }
    }

    pub fn place(&self) -> Place {
        Place { position: self.position, fingerprint: self.fingerprint }
    }
}

/// A change, with its transaction and its table.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub transaction: &'a Transaction,
    pub table: &'a Arc<TableDef>,
    pub change: &'a Change<'a>,
    /// Where it lies, if it was read from a trail.
    pub position: Option<Position>,
}

pub struct Reader {
    disk: SharedDisk,
    trail: TrailPath,
    id: Option<TrailId>,
    /// Until the reader has got there.
    start: Option<Start>,
    cursor: Option<Box<Cursor>>,
    fingerprint: Option<Fingerprint>,
    /// The end and the checksum of this file's last frame that another writer would not have put there too.
    landmark: Option<(Rba, u32)>,
    horizon: Horizon,
    durable: Position,
    known_end: Option<DurableEnd>,
    /// Where a frame was last found broken. The second time it is corruption.
    broken_at: Option<Position>,
    skips: Skips,
    /// `None` where damage that was skipped has hidden the definition.
    slots: Vec<Option<Arc<TableDef>>>,
    definitions: HashSet<Arc<TableDef>>,
    keys: KeyFile,
    /// The last key frame of this file. Its key is looked up only when a change is to be read.
    key: Option<(KeyBody, Option<Cipher>)>,
    plain_changes: PlainChanges,
    transaction: Transaction,
    /// `None` between transactions.
    next_index: Option<u64>,
    begin_is_due: bool,
}

/// What a change that is not encrypted means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PlainChanges {
    /// It depends on the files before the first that was read.
    Undecided,
    /// No key frame has been met.
    Expected,
    Refused,
    Allowed,
}

enum Step {
    Begin,
    Change(Position),
    Commit,
    /// A frame that gives the caller no event.
    Passed,
    Wait(Wait),
}

impl Reader {
    /// With `id`, a file of any other trail is an error. Nothing is read before the first call.
    pub fn new(disk: SharedDisk, trail: TrailPath, id: Option<TrailId>, start: Start) -> Self {
        let known_end = DurableEnd::file(&disk, &trail).load().unwrap_or_else(|error| {
            tracing::warn!("{}; reading goes on without it", error.message());
            None
        });
        let skips = Skips::file(&disk, &trail).load().unwrap_or_else(|error| {
            tracing::warn!("{}; reading goes on without it, and stops at damage", error.message());
            None
        });
        Self {
            skips: skips.unwrap_or_default(),
            disk,
            trail,
            id,
            start: Some(start),
            cursor: None,
            fingerprint: None,
            landmark: None,
            horizon: Horizon::default(),
            durable: Position::default(),
            known_end,
            broken_at: None,
            slots: Vec::new(),
            definitions: HashSet::default(),
            keys: KeyFile::default(),
            key: None,
            plain_changes: PlainChanges::Undecided,
            transaction: Transaction::default(),
            next_index: None,
            begin_is_due: false,
        }
    }

    /// Takes the keys of encrypted changes from here, and not from the current folder.
    #[must_use]
    pub fn with_keys(self, keys: KeyFile) -> Self {
        Self { keys, ..self }
    }

    /// With `allows`, it also hands on plain changes that follow encrypted ones.
    #[must_use]
    pub fn allowing_plain_changes(self, allows: bool) -> Self {
        Self { plain_changes: if allows { PlainChanges::Allowed } else { self.plain_changes }, ..self }
    }

    /// Stops even at damage that an operator has given up, for a reader that must see every change.
    #[must_use]
    pub fn without_skips(self) -> Self {
        Self { skips: Skips::default(), ..self }
    }

    /// Known once a file has been opened.
    pub fn trail_id(&self) -> Option<TrailId> {
        self.id
    }

    /// Where a new reader would go on from here. `None` while [`Start::First`] has found no file.
    pub fn position(&self) -> Option<Position> {
        match self.start {
            Some(Start::At(position)) => Some(position),
            _ => self.cursor.as_ref().map(|cursor| cursor.position()),
        }
    }

    /// Like [`Reader::position`]. It has a fingerprint once the reader has got to its start.
    pub fn place(&self) -> Option<Place> {
        let fingerprint = self.fingerprint.filter(|_| self.start.is_none());
        self.position().map(|position| Place { position, fingerprint })
    }

    /// Goes to the start, or says what that waits for. A start that can never be reached is an error
    /// that names the nearest valid positions.
    pub fn seek(&mut self) -> Result<Option<Wait>> {
        let Some(mut start) = self.start else { return Ok(None) };
        if !self.skips.is_empty() {
            start = self.start_past_skips(start)?;
        }
        if self.cursor.is_none()
            && let Some(wait) = self.open_first(start)?
        {
            return Ok(Some(wait));
        }
        if let Start::At(target) = start {
            let mut before = Position::start_of(target.seqno);
            while target.rba != Rba(0) && self.cursor().position().rba != target.rba {
                let at = self.cursor().position();
                if at.rba > target.rba || at.seqno != before.seqno {
                    return Err(not_a_record(target, before, at));
                }
                before = at;
                match self.step()? {
                    Step::Change(_) => self.next_index = self.next_index.map(|index| index + 1),
                    Step::Wait(Wait::CaughtUp | Wait::Unmarked { .. } | Wait::NextFile { .. }) => {
                        return Ok(Some(Wait::Short {
                            file: self.cursor().path().to_owned(),
                            expected: target,
                        }));
                    }
                    Step::Wait(wait) => return Ok(Some(wait)),
                    _ => {}
                }
            }
        }
        self.start = None;
        self.begin_is_due = self.next_index.is_some();
        Ok(None)
    }

    /// How far a reader that [`Reader::seek`] left waiting has got.
    pub fn reached(&self) -> Option<Position> {
        self.cursor.as_ref().map(|cursor| cursor.position())
    }

    pub fn read(&mut self) -> Result<Event<'_>> {
        if self.start.is_some()
            && let Some(wait) = self.seek()?
        {
            return Ok(Event::Wait(wait));
        }
        loop {
            let step = if std::mem::take(&mut self.begin_is_due) { Step::Begin } else { self.step()? };
            return Ok(match step {
                Step::Passed => continue,
                Step::Begin => {
                    Event::Begin { transaction: &self.transaction, next_index: self.next_index.unwrap_or(0) }
                }
                Step::Change(position) => Event::Change(self.entry(position)?),
                Step::Commit => Event::Commit(&self.transaction),
                Step::Wait(wait) => Event::Wait(wait),
            });
        }
    }

    /// Reads on to the end of what is there, and gives each definition that it has met. It needs no key.
    pub fn skim_definitions(&mut self) -> Result<Vec<Arc<TableDef>>> {
        self.skim_until(|_| false)?.map_or(Ok(()), Wait::into_end)?;
        Ok(self.definitions.iter().cloned().collect())
    }

    /// Shows `is_enough` the definition of each table on the way. Gives what it would wait for, if it got so far.
    pub fn skim_until(&mut self, mut is_enough: impl FnMut(&TableDef) -> bool) -> Result<Option<Wait>> {
        let (mut wait, mut shown) = (self.seek()?, self.definitions.len());
        while wait.is_none() {
            match self.step()? {
                Step::Change(_) => self.next_index = self.next_index.map(|index| index + 1),
                Step::Wait(found) => wait = Some(found),
                _ => {}
            }
            let is_new = std::mem::replace(&mut shown, self.definitions.len()) < self.definitions.len();
            if is_new && self.slots.last().and_then(Option::as_deref).is_some_and(&mut is_enough) {
                break;
            }
        }
        Ok(wait)
    }

    fn start_past_skips(&mut self, start: Start) -> Result<Start> {
        if self.cursor.is_none() && !self.skips.apply_to(&*self.disk, &self.trail, self.id)? {
            self.skips = Skips::default();
        }
        let at = match start {
            Start::At(at) => Some(at),
            Start::First => {
                self.trail.list(&*self.disk)?.first().map(|(seqno, _)| Position::start_of(*seqno))
            }
        };
        Ok(at.and_then(|at| self.skips.holding(at)).map_or(start, |stretch| Start::At(stretch.to)))
    }

    /// Goes to the end of the stretch that was given up, if it stands in one.
    #[cold]
    fn skip(&mut self, at: Position) -> Result<Option<Step>> {
        let Some(stretch) = self.skips.holding(at).cloned() else { return Ok(None) };
        if stretch.to.seqno != at.seqno
            && let Some(wait) = self.open(stretch.to.seqno)?
        {
            return Ok(Some(Step::Wait(wait)));
        }
        let (trail, from, to) = (&self.trail, stretch.from, stretch.to);
        tracing::warn!("passing over {trail} from {from} to {to}, which `trail skip-damage` has given up");
        self.cursor.as_mut().expect("it was just used").jump(to.rba);
        self.fingerprint = None;
        self.key = stretch.key.map(|key| (key, None)).or(self.key.take());
        for definition in stretch.definitions {
            self.define(definition, to.rba)?;
        }
        Ok(Some(Step::Passed))
    }

    fn cursor(&self) -> &Cursor {
        self.cursor.as_ref().expect("a file is opened before any is read")
    }

    fn open_first(&mut self, start: Start) -> Result<Option<Wait>> {
        let Some((first, first_path)) = self.trail.list(&*self.disk)?.into_iter().next() else {
            return Ok(Some(Wait::NoFiles { trail: self.trail.path().to_owned() }));
        };
        let seqno = match start {
            Start::At(target) if first != Seqno::SINGLE => target.seqno,
            _ => first,
        };
        if seqno < first {
            let (trail, first_path) = (&self.trail, first_path.display());
            return Err(Error::data(format!("sequence {seqno} of the trail {trail} is gone"))
                .hint(format!("Restore the missing files. The oldest that is there is {first_path}.")));
        }
        let id = self.id;
        let mut wait = self.open(seqno)?;
        // Until a file grows its name may not be durable, and a power loss would start the trail anew.
        if wait.is_none() && self.cursor().stamp()?.len == self.cursor().position().rba.0 {
            wait = self.look_ahead()?;
            if wait.is_some() {
                (self.cursor, self.id) = (None, id);
            }
        }
        if let (None, Start::At(target)) = (&wait, start)
            && target.seqno != self.cursor().header.seqno
        {
            let (path, seqno) = (first_path.display(), self.cursor().header.seqno);
            self.cursor = None;
            return Err(Error::data(format!("{path} holds sequence {seqno}, not {}", target.seqno))
                .hint("Give a position in that file."));
        }
        Ok(wait)
    }

    fn open(&mut self, seqno: Seqno) -> Result<Option<Wait>> {
        match horizon::open(&*self.disk, &self.trail, self.id, seqno)? {
            Opened::File(cursor) => {
                let Header { trail, created, previous, .. } = cursor.header;
                let fingerprint = Fingerprint::EMPTY.with(created.0.cast_unsigned());
                self.fingerprint = Some(fingerprint.with(previous.unwrap_or_default().0));
                (self.id, self.landmark) = (Some(trail), None);
                self.slots.clear();
                self.key = None;
                self.cursor = Some(cursor);
                Ok(None)
            }
            Opened::Nothing(wait) => Ok(Some(wait)),
        }
    }

    /// Finds out how far reading may go on.
    fn look_ahead(&mut self) -> Result<Option<Wait>> {
        let (header, from) = (self.cursor().header, self.cursor().position());
        let ahead = match self.skips.next_after(from) {
            // A mark follows it, but damage may hide that from here.
            Some(stretch) => Ahead::Durable(stretch.from),
            None => self.horizon.look(&*self.disk, &self.trail, header.trail, from)?,
        };
        let durable = match ahead {
            Ahead::Durable(durable) => durable,
            Ahead::Nothing(wait) => return Ok(Some(self.explain(wait))),
        };
        match horizon::open(&*self.disk, &self.trail, self.id, header.seqno)? {
            Opened::File(reopened) if reopened.header != header || !reopened.has_frame(self.landmark)? => {
                return Err(replaced(reopened.path()));
            }
            Opened::File(reopened) => self.cursor.as_mut().expect("it was just used").adopt(*reopened),
            Opened::Nothing(wait) => return Ok(Some(wait)),
        }
        self.durable = durable;
        Ok(None)
    }

    fn explain(&self, wait: Wait) -> Wait {
        let cursor = self.cursor();
        match (&self.known_end, &wait) {
            (Some(known), Wait::CaughtUp | Wait::Unmarked { .. } | Wait::NextFile { .. })
                if known.trail == cursor.header.trail && known.end > cursor.position() =>
            {
                let (Wait::Unmarked { file } | Wait::NextFile { file }) = wait else {
                    return Wait::Short { file: cursor.path().to_owned(), expected: known.end };
                };
                Wait::Short { file, expected: known.end }
            }
            _ => wait,
        }
    }

    fn step(&mut self) -> Result<Step> {
        let at = self.cursor().position();
        if !self.skips.is_empty()
            && let Some(step) = self.skip(at)?
        {
            return Ok(step);
        }
        if at >= self.durable
            && let Some(wait) = self.look_ahead()?
        {
            return Ok(Step::Wait(wait));
        }
        let limit = if self.durable.seqno == at.seqno { self.durable.rba } else { Rba(u64::MAX) };
        let cursor = self.cursor.as_mut().expect("it was just used");
        if self.durable.seqno > at.seqno && cursor.is_at_trailer(limit)? {
            // The cursor stays before the trailer until the next file is open, so that this can be repeated.
            let digest = self.fingerprint.map(|_| cursor.digest());
            let wait = self.open(at.seqno.next())?;
            if wait.is_none() && digest.is_some() && self.cursor().header.previous != digest {
                return Err(replaced(self.cursor().path()));
            }
            return Ok(wait.map_or(Step::Passed, Step::Wait));
        }
        match cursor.next(limit)? {
            Scan::Frame(kind) => self.take(kind, at).map_err(|error| self.cursor().malformed(at.rba, error)),
            Scan::Broken(_)
                if self.broken_at == Some(at) && mirror::will_refetch(&self.disk, &self.trail, at)? =>
            {
                // The next look reopens the file, and so drops the broken bytes that were read ahead.
                (self.durable, self.broken_at) = (at, None);
                Ok(Step::Wait(Wait::Incomplete { file: cursor.path().to_owned() }))
            }
            Scan::Broken(cause) if self.broken_at == Some(at) => Err(cursor.corruption(cause)?),
            // A copying tool may be rewriting the file in place. Look again before calling it damage.
            Scan::Broken(_) | Scan::End => {
                self.durable = at;
                self.horizon = Horizon::default();
                let wait = self.look_ahead()?;
                self.broken_at = wait.is_none().then_some(at);
                Ok(wait.map_or(Step::Passed, Step::Wait))
            }
        }
    }

    fn take(&mut self, kind: FrameKind, at: Position) -> Result<Step> {
        let cursor = self.cursor.as_ref().expect("it was just used");
        let body = cursor.body();
        if matches!(kind, FrameKind::Begin | FrameKind::Progress) {
            self.landmark = Some((cursor.position().rba, cursor.checksum()));
        }
        match (kind, self.next_index) {
            (FrameKind::Key, Some(_)) => {
                self.key = Some((codec::decode(body)?, None));
                if self.plain_changes != PlainChanges::Allowed {
                    self.plain_changes = PlainChanges::Refused;
                }
                Ok(Step::Passed)
            }
            (FrameKind::Change, Some(_)) => Ok(Step::Change(at)),
            (FrameKind::Begin, open) => {
                self.fingerprint =
                    self.fingerprint.map(|sum| sum.with(at.rba.0 << 32 ^ u64::from(cursor.checksum())));
                let unended = open.map(|index| (index, self.transaction.clone()));
                let index = decode_begin(body, &mut self.transaction)?;
                if let Some((_, earlier)) =
                    unended.filter(|open| (open.0, &open.1) != (index, &self.transaction))
                {
                    return Err(Error::damaged(format!("{earlier} has no end")));
                }
                self.next_index = Some(index);
                Ok(if open.is_some() { Step::Passed } else { Step::Begin })
            }
            (FrameKind::Commit, Some(_)) => {
                self.next_index = None;
                Ok(Step::Commit)
            }
            (FrameKind::Definition, _) => self.define(codec::decode(body)?, at.rba).map(|()| Step::Passed),
            (FrameKind::Progress | FrameKind::Mark, None) => Ok(Step::Passed),
            _ => Err(Error::damaged(format!("a {kind:?} record is out of place"))),
        }
    }

    fn define(&mut self, (slot, table): DefinitionBody, at: Rba) -> Result<()> {
        // Each lower slot has had a frame of its own before this one.
        let is_possible = u64::from(slot.0) * OVERHEAD_BYTES as u64 <= at.0;
        if !is_possible || table.key.iter().any(|key| *key >= table.columns.len()) {
            return Err(Error::damaged(format!("the definition of {} is inconsistent", table.name)));
        }
        let table = self.definitions.get(&table).cloned().unwrap_or_else(|| Arc::new(table));
        self.definitions.insert(Arc::clone(&table));
        self.slots.resize(slot.0 as usize, None);
        self.slots.push(Some(table));
        Ok(())
    }

    fn decrypt(&mut self, at: Rba) -> Result<()> {
        let cursor = self.cursor.as_mut().expect("it was just used");
        let Some((key, cipher)) = &mut self.key else {
            return Err(
                cursor.malformed(at, Error::damaged("an encrypted record has no key frame before it"))
            );
        };
        let cipher = match cipher {
            Some(cipher) => cipher,
            None => cipher.insert(Cipher::resume(&self.keys, key, &cursor.header).map_err(|error| {
                error.at(format_args!("trail file {} is encrypted", cursor.path().display()))
            })?),
        };
        cursor.decrypt(at, cipher)
    }

    #[cold]
    fn check_plain_change(&mut self, at: Position) -> Result<()> {
        if self.plain_changes == PlainChanges::Undecided {
            // A home with no keys has read no encrypted change, and is spared the search.
            let follows_encrypted = self.key.is_some()
                || self.keys.path().exists()
                    && is_encrypted_before(&*self.disk, &self.trail, Some(at.seqno))?;
            self.plain_changes =
                if follows_encrypted { PlainChanges::Refused } else { PlainChanges::Expected };
        }
        if self.plain_changes != PlainChanges::Refused {
            return Ok(());
        }
        let cause =
            Error::data("this change is not encrypted, though the trail is, so anyone may have written it");
        Err(self.cursor().malformed(at.rba, cause).hint(
            "Restore the file from the extract's copy. If encryption was turned off on purpose, add \
             ALLOWPLAINCHANGES to this group's parameters, or give `trail dump` --allow-plain-changes.",
        ))
    }

    fn entry(&mut self, position: Position) -> Result<Entry<'_>> {
        let is_encrypted = self.cursor().is_encrypted();
        if is_encrypted {
            self.decrypt(position.rba)?;
        } else if matches!(self.plain_changes, PlainChanges::Undecided | PlainChanges::Refused) {
            self.check_plain_change(position)?;
        }
        let key_name = self.key.as_ref().filter(|_| is_encrypted).map(|(key, _)| &*key.name);
        let cursor = self.cursor.as_ref().expect("it was just used");
        let malformed = |error| cursor.malformed(position.rba, error);
        let (table, index, mut change, rest) = decode_change(cursor.body()).map_err(malformed)?;
        let Some(Some(table)) = self.slots.get(table.0 as usize).filter(|_| self.next_index == Some(index))
        else {
            return Err(malformed(Error::damaged("a change is out of order, or its table is not defined")));
        };
        if change.op == Op::Ddl {
            change.schema = decode_schema(rest, change.statement, table).map_err(malformed)?;
        }
        self.next_index = Some(index.saturating_add(1));
        Ok(Entry {
            position,
            fingerprint: self.fingerprint,
            transaction: &self.transaction,
            index,
            table,
            change,
            key_name,
        })
    }
}

/// A new reader can find the true place with its [`crate::Bookmark`].
fn replaced(file: &std::path::Path) -> Error {
    Error::unreachable(format!("{} is no longer the file that was being read", file.display()))
        .hint("The trail was restored or copied over. Read it again from its start.")
}

fn not_a_record(target: Position, before: Position, after: Position) -> Error {
    let place = if after.seqno == target.seqno { "inside a record" } else { "past the file's last record" };
    Error::data(format!("{target} lies {place}"))
        .hint(format!("The record before it begins at {before}. `trail dump` shows each change's position."))
}
