//! Finds whole transactions, and gives their changes.

use std::path::PathBuf;
use std::sync::Arc;

use trail::model::{Change, SourceId, TableDef, TableName, Transaction, UtcTime};
use trail::{Error, Position, Result, Seqno};

use crate::changes::{Found, Images, op_of};
use crate::defgen::Defgen;
use crate::definitions::Definitions;
use crate::files::Files;
use crate::record::{Record, io_type};
use crate::records::{Halt, Records, Step, replaced};
use crate::unknown;

pub enum Next {
    /// [`Reader::changes`] gives its changes.
    Whole(Transaction),
    /// Another has begun before its end, as after a crash of GoldenGate. The text says where it began.
    Unfinished(Transaction, String),
    /// Records that belong to no known transaction.
    Stray(Error),
    /// A file begins. `after` is where the last one ended.
    File {
        after: Option<Position>,
    },
    /// GoldenGate has restarted.
    Restart,
    Halt(Halt),
}

enum Within {
    Nothing,
    /// With the place of its first record.
    Transaction(Transaction, Position, PathBuf),
    Strays,
}

pub struct Reader {
    pub(crate) files: Files,
    /// Finds where transactions end.
    ahead: Records,
    within: Within,
    /// Whether the last record that it has read is still to be dealt with.
    is_undigested: bool,
    /// Decodes them.
    behind: Records,
    definitions: Definitions,
    images: Images,
    /// The first record of the last whole transaction.
    start: Position,
    source: Arc<SourceId>,
    /// The file and the time of the last record of a transaction.
    last_record: (Seqno, UtcTime),
}

impl Reader {
    /// Begins with the file `first`, or else with the oldest of `paths`. If it `follows`, they may still be written.
    pub fn new(paths: &[PathBuf], first: Option<Seqno>, defgen: Defgen, follows: bool) -> Result<Self> {
        let mut files = Files::default();
        files.refresh(paths)?;
        Ok(Self::of(files, first, defgen, follows))
    }

    /// Another, at the oldest file.
    pub(crate) fn rewound(&self) -> Self {
        Self::of(self.files.clone(), None, Defgen::default(), false)
    }

    fn of(files: Files, first: Option<Seqno>, defgen: Defgen, follows: bool) -> Self {
        let first = first.or(files.oldest()).unwrap_or_default();
        Self {
            files,
            ahead: Records::new(first, follows),
            within: Within::Nothing,
            is_undigested: false,
            behind: Records::new(first, false),
            definitions: Definitions::new(defgen),
            images: Images::default(),
            start: Position::start_of(first),
            source: Arc::default(),
            last_record: Default::default(),
        }
    }

    /// After a halt, with the files that exist now.
    pub fn refresh(&mut self, paths: &[PathBuf]) -> Result<()> {
        self.files.refresh(paths)
    }

    /// After the last record that it has read.
    pub fn position(&self) -> Position {
        self.ahead.next_position()
    }

    /// Of the last record, for messages.
    pub(crate) fn place(&self) -> String {
        self.ahead.place()
    }

    /// Where it would go on, and when that file was created. `None` inside a transaction.
    pub(crate) fn boundary(&self) -> Option<(Position, UtcTime)> {
        let (next, header) = (self.ahead.next_position(), &self.ahead.file.as_ref()?.header);
        let is_between = matches!(self.within, Within::Nothing) && !self.is_undigested;
        (is_between && header.seqno == next.seqno).then_some((next, header.created))
    }

    /// Goes to a [`Self::boundary`] in the first file.
    pub(crate) fn resume(&mut self, (position, created): (Position, UtcTime)) -> Result<()> {
        while self.ahead.next_position() < position {
            match self.ahead.step(&self.files)? {
                Step::Halt(Halt::Missing(seqno)) if seqno == position.seqno => return Err(missing(seqno)),
                Step::Record | Step::File => {}
                Step::Halt(_) | Step::Torn(_) => break,
            }
        }
        if self.boundary() == Some((position, created)) {
            return Ok(());
        }
        Err(replaced(self.files.path(position.seqno).unwrap_or(self.ahead.path())))
    }

    /// For a run that is to end at this halt. Says what is left for the next, or fails if the files have a gap.
    pub fn end_at(&self, halt: &Halt) -> Result<()> {
        if let Halt::Missing(seqno) = halt {
            return Err(missing(*seqno));
        }
        let (path, read) = (self.ahead.path(), self.ahead.next_position().rba);
        if let Within::Transaction(transaction, start, path) = &self.within {
            let (path, rba) = (path.display(), start.rba);
            tracing::warn!("{path}, RBA {rba}: {transaction} does not end in these files, so it is left out");
        } else if path.metadata().is_ok_and(|facts| facts.len() > read.0) {
            tracing::warn!("{}, RBA {read}: the record is not whole, so it is left out", path.display());
        }
        if let Some(path) = &self.files.headless {
            tracing::warn!("{} is too short for its header, so it is left out", path.display());
        }
        Ok(())
    }

    pub fn advance(&mut self) -> Result<Next> {
        loop {
            if !std::mem::take(&mut self.is_undigested) {
                match self.ahead.step(&self.files)? {
                    Step::Record => {}
                    Step::File => return Ok(Next::File { after: self.ahead.left }),
                    Step::Torn(fault) => {
                        self.within = Within::Nothing;
                        return Ok(Next::Stray(fault));
                    }
                    Step::Halt(halt) => return Ok(Next::Halt(halt)),
                }
            }
            if let Some(next) = self.digest()? {
                return Ok(next);
            }
        }
    }

    fn digest(&mut self) -> Result<Option<Next>> {
        let record = self.ahead.record()?;
        if record.io_type == io_type::METADATA {
            return Ok(None);
        }
        let mut found = None;
        // Only its first record names a transaction, so a file that was cut short could join two.
        let (file, time) = std::mem::replace(&mut self.last_record, (self.ahead.at.seqno, record.time));
        let is_anothers = file != self.ahead.at.seqno && time != record.time;
        if record.begins_transaction() || record.is_restart() || is_anothers {
            if let Within::Transaction(open, start, path) =
                std::mem::replace(&mut self.within, Within::Nothing)
            {
                self.is_undigested = true;
                return Ok(Some(Next::Unfinished(open, format!("{}, RBA {}", path.display(), start.rba))));
            }
            if record.is_restart() {
                return Ok(Some(Next::Restart));
            }
            if let Some((commit_scn, xid)) = record.commit().filter(|_| record.begins_transaction()) {
                let database = self.ahead.file.as_ref().map_or("", |file| &file.header.database);
                if self.source.database != database || self.source.kind.is_empty() {
                    let (kind, database) = ("oracle".to_owned(), database.to_owned());
                    self.source = Arc::new(SourceId { kind, database, ..SourceId::default() });
                }
                let (source, commit_time) = (self.source.clone(), record.time);
                let transaction =
                    Transaction { source, xid, commit_scn, commit_time, ..Transaction::default() };
                self.within = Within::Transaction(transaction, self.ahead.at, self.ahead.path().to_owned());
            }
        }
        if matches!(self.within, Within::Nothing) {
            (self.within, found) = (Within::Strays, Some(Next::Stray(stray(&record).at(self.ahead.place()))));
        }
        if record.ends_transaction()
            && let Within::Transaction(whole, start, _) = std::mem::replace(&mut self.within, Within::Nothing)
        {
            self.start = start;
            found = Some(Next::Whole(Transaction { commit_time: record.time, ..whole }));
        }
        Ok(found)
    }

    /// Those of the transaction that was last found. Only the tables that it `wants` are decoded.
    ///
    /// A fault that concerns this transaction alone goes through `own_fault`.
    pub fn changes(
        &mut self,
        transaction: &Transaction,
        mut wants: impl FnMut(&TableName) -> bool,
        mut own_fault: impl FnMut(Error) -> Error,
        mut take: impl FnMut(Found<'_>) -> Result<()>,
    ) -> Result<()> {
        let scn = transaction.commit_scn;
        self.images.held = None;
        while self.step_behind()? {
            let (behind, images) = (&self.behind, &mut self.images);
            let (record, charset) =
                (behind.record()?, behind.file.as_ref().expect("it has a record").header.charset);
            let in_record = |error: Error| error.at(behind.place());
            if record.io_type == io_type::METADATA {
                self.definitions.take_in(&record, charset).map_err(in_record)?;
                continue;
            }
            if behind.at < self.start {
                continue;
            }
            let mut give = |table: &Arc<TableDef>, change: Change<'_>| {
                let (file, position, end) = (behind.path(), behind.at, behind.next_position());
                take(Found { file, position, end, table, change })
                    .map_err(|error| error.at(format_args!("{}, table {}", behind.place(), table.name)))
            };
            let (op, table) = (op_of(&record), self.definitions.of(&record, charset));
            let unwanted = match &table {
                Ok(table) => (!wants(&table.definition.name)).then(|| table.definition.clone()),
                Err((name, _)) => name
                    .clone()
                    .filter(|name| !wants(name))
                    .map(|name| TableDef { name, ..TableDef::default() }.into()),
            };
            if let Some(table) = unwanted {
                // Were its flags misread, the transaction would not end as it must.
                op.ok().flatten().map_or(Ok(()), |op| give(&table, Change::new(op, scn)))?;
                continue;
            }
            let known = op.and_then(|op| Ok((op, table.map_err(|(_, error)| error)?)));
            let (op, table) = known.map_err(|error| own_fault(in_record(error)))?;
            let change = match op {
                None => images.hold(&record, &table, charset).map(|()| None),
                Some(op) => images.change((op, scn), &record, &table, charset).map(Some),
            };
            let in_table =
                |error: Error| error.at(format_args!("{}, table {}", behind.place(), table.definition.name));
            if let Some(change) = change.map_err(|error| own_fault(in_table(error)))? {
                give(&table.definition, change)?;
            }
        }
        self.images.refuse_held().map_err(|error| own_fault(error.at(self.behind.place())))
    }

    /// Says whether it has read another record that `ahead` has passed.
    fn step_behind(&mut self) -> Result<bool> {
        // Each file repeats the definitions, so those before the transaction's first have nothing for it.
        if self.behind.next_position().seqno < self.start.seqno {
            self.behind = Records::new(self.start.seqno, false);
        }
        while self.behind.next_position() < self.ahead.next_position() {
            match self.behind.step(&self.files)? {
                Step::Record => return Ok(true),
                Step::File => self.definitions.begin_file(),
                Step::Torn(fault) => return Err(fault),
                Step::Halt(Halt::Missing(seqno)) => return Err(missing(seqno)),
                Step::Halt(_) => return Err(replaced(self.behind.path())),
            }
        }
        Ok(false)
    }
}

fn stray(record: &Record<'_>) -> Error {
    if record.begins_transaction() {
        let io_type = record.io_type;
        return unknown(format_args!("a record of IOType {io_type} that has no SCN or no transaction id"));
    }
    Error::data("the record belongs to a transaction that began before it, and that was not read")
        .hint("If that lies in an earlier file, name that file too.")
}

pub fn missing(seqno: Seqno) -> Error {
    Error::data(format!("{} is missing", Halt::Missing(seqno))).hint(
        "Restore it. GoldenGate's manager does not know this reader's checkpoint, so have it keep files by \
         MINKEEPDAYS.",
    )
}
