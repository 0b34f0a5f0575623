//! Finds a bookmark's place in the files that are there now.
//!
//! It lies where it says if the fingerprint there is the same. Else it lies after its last transaction. A lower SCN
//! shows nothing until that transaction is met: the trail may be of another database, or of another history.

use std::fmt::{self, Display};
use std::path::PathBuf;

use super::{Bookmark, ChangeHash, Witness};
use crate::disk::{Disk, SharedDisk};
use crate::format::MARK_BYTES;
use crate::model::{SourceId, Transaction, TransactionKind};
use crate::{
    Error, Event, Header, IoContext, Kind, Place, Position, Rba, Reader, Result, Seqno, Start, TrailId,
    TrailPath, Wait,
};

/// After so many records the caller gets its turn, to see whether it should stop.
const RECORDS_IN_A_POLL: u32 = 1 << 20;

#[derive(Clone, Debug)]
pub enum Located {
    InPlace,
    /// The trail is another, or was written anew from some point on.
    Moved(Bookmark),
    /// Poll again at once.
    Searching,
    /// For a file that should be there.
    Waiting(Wait),
    Missing(Missing),
}

/// Why the trail does not show where a bookmark lies.
#[derive(Clone, Debug)]
pub enum Missing {
    /// It may yet grow that far.
    NotReached,
    /// Its bytes are there, with no mark after them. A power loss leaves that, until the writer has recovered.
    Unmarked,
    /// The oldest file that can be read, which begins after it.
    BeginsAfter(Seqno),
    /// This transaction was not read before, and the last one that was read does not come before it.
    Differs(Position, Box<Transaction>),
    OtherDatabase(SourceId),
}

impl Missing {
    /// Whether the trail's writer may yet mend it.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::NotReached | Self::Unmarked)
    }
}

impl Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotReached => f.write_str("it ends before that"),
            Self::Unmarked => f.write_str("its last bytes are not marked as durable, as after a power loss"),
            Self::BeginsAfter(seqno) => write!(f, "it begins after that, with sequence {seqno}"),
            Self::Differs(at, other) => write!(f, "it goes another way with {other}, at {at}"),
            Self::OtherDatabase(source) => write!(f, "it is of {source}"),
        }
    }
}

pub struct Locator {
    disk: SharedDisk,
    path: TrailPath,
    /// Of the files that are there now.
    trail: TrailId,
    bookmark: Bookmark,
    search: Option<Search>,
    outcome: Option<Located>,
}

enum Check {
    Holds,
    Fails,
    /// The trail has lost its end, or a copy of it is still arriving.
    EndsBefore,
    Unmarked,
    Waits(Wait),
}

struct Search {
    reader: Reader,
    /// Where it began, or went on after a file that cannot be read.
    first: Seqno,
    /// Whether it has met an earlier transaction since, and the newest commit that was ever read.
    has_met_earlier: bool,
    has_met_newest: bool,
    /// How many batches of the snapshot that it looks for it has just met.
    batches: u32,
}

impl TrailPath {
    /// The identity of the trail whose files lie there now. `None` while it has none.
    pub fn identify(&self, disk: &dyn Disk) -> Result<Option<TrailId>> {
        // A reader reports a bad header when it gets there, after handing on what lies before it.
        let header = |(_, path): &(Seqno, PathBuf)| Header::of_file(disk, path).ok().flatten();
        Ok(self.list(disk)?.iter().rev().find_map(header).map(|header| header.trail))
    }
}

impl Locator {
    pub fn new(disk: SharedDisk, path: TrailPath, trail: TrailId, bookmark: Bookmark) -> Self {
        Self { disk, path, trail, bookmark, search: None, outcome: None }
    }

    pub fn bookmark(&self) -> &Bookmark {
        &self.bookmark
    }

    /// After a wait, or what [`Missing::may_pass`], it goes on from where it was.
    pub fn poll(&mut self) -> Result<Located> {
        if let Some(outcome) = &self.outcome {
            return Ok(outcome.clone());
        }
        let located = match self.check()? {
            Check::Holds => Located::InPlace,
            Check::Waits(wait) => Located::Waiting(wait),
            Check::Unmarked => Located::Missing(Missing::Unmarked),
            Check::Fails => self.search()?,
            Check::EndsBefore => match self.search()? {
                // Its last transaction may be purged, and other records may lie between that and its place.
                Located::Missing(Missing::BeginsAfter(_))
                    if self.bookmark.last.is_none() || self.bookmark.read_to < self.bookmark.next =>
                {
                    self.search = None;
                    Located::Missing(Missing::NotReached)
                }
                other => other,
            },
        };
        let is_final = match &located {
            Located::Searching | Located::Waiting(_) => false,
            Located::Missing(missing) => !missing.may_pass(),
            Located::InPlace | Located::Moved(_) => true,
        };
        if is_final {
            (self.outcome, self.search) = (Some(located.clone()), None);
        }
        Ok(located)
    }

    fn reader_at(&self, position: Position) -> Reader {
        Reader::new(self.disk.clone(), self.path.clone(), Some(self.trail), Start::At(position))
            .allowing_plain_changes(true)
    }

    fn check(&self) -> Result<Check> {
        let Bookmark { trail, next, fingerprint, .. } = self.bookmark;
        if trail != self.trail {
            return Ok(Check::Fails);
        }
        let mut reader = self.reader_at(next);
        Ok(match (reader.seek(), fingerprint) {
            (Ok(None), _) if reader.place().is_some_and(|place| place.may_be(self.bookmark.place())) => {
                Check::Holds
            }
            (Ok(None), _) => Check::Fails,
            // No reader has been there yet, as when an operator names a file that is still to come.
            (Ok(Some(_)), None) => Check::Holds,
            (Ok(Some(Wait::Short { .. })), _) if self.lacks_only_a_mark(&reader)? => Check::Unmarked,
            (Ok(Some(Wait::Short { .. } | Wait::NextFile { .. })), _) => Check::EndsBefore,
            (Ok(Some(wait)), _) => Check::Waits(wait),
            // Its file is gone, or has no record there.
            (Err(error), _) if error.kind() == Kind::Data => Check::Fails,
            (Err(error), _) => return Err(error),
        })
    }

    /// Whether unmarked bytes lead from where `reader` waits to the bookmark, or to the mark that it follows.
    fn lacks_only_a_mark(&self, reader: &Reader) -> Result<bool> {
        let next = self.bookmark.next;
        let Some((path, file)) = self.path.open(&*self.disk, next.seqno)? else { return Ok(false) };
        let end = Rba(file.stamp().doing("read", &path)?.len);
        Ok(reader.reached().is_some_and(|reached| reached.rba < end) && end.plus(MARK_BYTES) >= next.rba)
    }

    fn search(&mut self) -> Result<Located> {
        let files = self.path.list(&*self.disk)?;
        match self.search_in(&files) {
            // A purge took the oldest file meanwhile. The next poll begins with those that are left.
            Err(_) if self.path.list(&*self.disk)?.first() != files.first() => Ok(Located::Searching),
            located => located,
        }
    }

    fn search_in(&mut self, files: &[(Seqno, PathBuf)]) -> Result<Located> {
        let Some((oldest, oldest_path)) = files.first() else {
            return Ok(Located::Waiting(Wait::NoFiles { trail: self.path.path().to_owned() }));
        };
        let Some(last) = self.bookmark.last.clone() else {
            let is_whole = Header::of_file(&*self.disk, oldest_path)?.is_some_and(|header| header.is_first());
            if self.trail == self.bookmark.trail && *oldest >= self.bookmark.next.seqno && !is_whole {
                return Ok(Located::Missing(Missing::BeginsAfter(*oldest)));
            }
            return Ok(Located::Moved(Bookmark::new(self.trail, Position::start_of(*oldest).into())));
        };
        let mut search = self.search.take().unwrap_or_else(|| self.search_from(*oldest));
        let located = loop {
            let outcome = search.go_on(&self.bookmark, &last);
            let is_blocked = match &outcome {
                Ok(Located::Waiting(wait)) => matches!(wait, Wait::Gap { .. }),
                Err(error) => error.kind() == Kind::Damaged,
                Ok(_) => false,
            };
            // What lies before a file that cannot be read is of no use, if the transaction comes after it.
            let reached = search.reader.reached().map_or(search.first, |at| at.seqno);
            match files.iter().find(|(seqno, _)| is_blocked && *seqno > reached) {
                Some((later, _)) => search = self.search_from(*later),
                None => break outcome?,
            }
        };
        self.search = Some(search);
        Ok(located)
    }

    fn search_from(&self, first: Seqno) -> Search {
        let reader = self.reader_at(Position::start_of(first));
        Search { reader, first, has_met_earlier: false, has_met_newest: false, batches: 0 }
    }
}

impl Search {
    fn go_on(&mut self, bookmark: &Bookmark, last: &Witness) -> Result<Located> {
        for _ in 0..RECORDS_IN_A_POLL {
            let start = self.reader.position().unwrap_or_default();
            let (transaction, next_index) = match self.reader.read()? {
                Event::Begin { transaction, next_index } => (transaction, next_index),
                Event::Change(_) | Event::Commit(_) => continue,
                Event::Wait(Wait::CaughtUp | Wait::Unmarked { .. } | Wait::NextFile { .. }) => {
                    return Ok(Located::Missing(Missing::NotReached));
                }
                Event::Wait(wait) => return Ok(Located::Waiting(wait)),
            };
            self.has_met_newest |= Some(transaction.commit_scn) >= bookmark.commits.scn();
            let is_alike = last.is(transaction);
            let is_last = is_alike
                && last.time.is_none_or(|time| time == transaction.commit_time)
                // A snapshot that is taken again may give its rows in another order.
                && (last.kind == TransactionKind::Committed || last.first_change.is_some() && self.batches == last.batch);
            let is_earlier_batch =
                is_alike && last.kind == TransactionKind::Snapshot && self.batches < last.batch;
            if transaction.kind != TransactionKind::Heartbeat {
                self.batches = if is_alike { self.batches + 1 } else { 0 };
            }
            if is_earlier_batch || !is_last && comes_before(transaction, bookmark, last) {
                self.has_met_earlier = true;
                continue;
            }
            let transaction = transaction.clone();
            if !is_last {
                return Ok(Located::Missing(self.why_not(start, transaction, last)));
            }
            if last.part.is_some_and(|part| part < next_index) {
                return Ok(Located::Missing(Missing::BeginsAfter(self.first)));
            }
            let Some(mut place) = self.end_of_last(last, next_index)?.filter(|_| self.has_met_newest) else {
                return Ok(Located::Missing(Missing::Differs(start, transaction.into())));
            };
            if last.part.is_none() {
                place = self.end_of_its_scn(bookmark, last)?.unwrap_or(place);
            }
            let trail = self.reader.trail_id().unwrap_or(bookmark.trail);
            let Place { position: next, fingerprint } = place;
            return Ok(Located::Moved(Bookmark {
                trail,
                next,
                fingerprint,
                read_to: next,
                ..bookmark.clone()
            }));
        }
        Ok(Located::Searching)
    }

    fn why_not(&self, at: Position, transaction: Transaction, last: &Witness) -> Missing {
        let any_history = SourceId { incarnation: None, ..SourceId::clone(&last.source) };
        if self.has_met_earlier {
            Missing::Differs(at, transaction.into())
        } else if !any_history.may_be(&transaction.source) {
            Missing::OtherDatabase(SourceId::clone(&transaction.source))
        } else if transaction.commit_scn > last.scn || transaction.refilled.is_some() {
            Missing::BeginsAfter(self.first)
        } else {
            Missing::Differs(at, transaction.into())
        }
    }

    /// Reads as far into the open transaction as `last` was read. `None` if it has other changes.
    fn end_of_last(&mut self, last: &Witness, mut count: u64) -> Result<Option<Place>> {
        let mut is_alike = last.first_change.is_none() || count > 0;
        loop {
            match self.reader.read()? {
                Event::Change(entry) if Some(entry.index) == last.part => {
                    return Ok(is_alike.then_some(entry.place()));
                }
                Event::Change(entry) => {
                    // Mined with more tables it begins otherwise, and then an index would mean another change.
                    let may_be_first = last.part.is_none() || entry.index == 0;
                    is_alike |=
                        may_be_first && last.first_change == Some(ChangeHash::of(entry.table, &entry.change));
                    count += 1;
                }
                Event::Commit(_) => {
                    return Ok(self
                        .reader
                        .place()
                        .filter(|_| is_alike && last.part.is_none_or(|part| part == count)));
                }
                Event::Wait(wait) => return Err(Error::unreachable(wait.to_string())),
                Event::Begin { .. } => {}
            }
        }
    }

    /// Commits with one SCN may come in another order when they are mined again. Gives the end of those that
    /// follow `last` here, and were read before it.
    fn end_of_its_scn(&mut self, bookmark: &Bookmark, last: &Witness) -> Result<Option<Place>> {
        let mut end = None;
        loop {
            match self.reader.read()? {
                Event::Begin { transaction, .. }
                    if transaction.kind == TransactionKind::Committed
                        && (transaction.commit_scn, transaction.refilled, last.refilled)
                            == (last.scn, None, None)
                        && bookmark.commits.scn() == Some(last.scn)
                        && bookmark.commits.covers(transaction)
                        && !last.is(transaction) => {}
                Event::Change(_) => {}
                Event::Commit(_) => end = self.reader.place(),
                Event::Begin { .. } | Event::Wait(_) => return Ok(end),
            }
        }
    }
}

/// Whether it would have been read before `last`, if both are of one history.
fn comes_before(transaction: &Transaction, bookmark: &Bookmark, last: &Witness) -> bool {
    if transaction.refilled.is_some() {
        // It is met before the last one, so it was read if its refill had begun.
        return transaction.refilled <= bookmark.refilled && last.source.may_be(&transaction.source);
    }
    let newest = bookmark.commits.scn().map_or(last.scn, |scn| scn.max(last.scn));
    last.source.may_be(&transaction.source)
        && match transaction.kind {
            TransactionKind::Committed => {
                bookmark.commits.covers(transaction) || transaction.commit_scn < last.scn
            }
            TransactionKind::Snapshot => {
                transaction.commit_scn < newest
                    || last.kind == TransactionKind::Committed && transaction.commit_scn == newest
            }
            TransactionKind::Heartbeat => transaction.commit_scn <= newest,
        }
}
