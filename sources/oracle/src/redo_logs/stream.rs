//! The records of all threads, in the order of their SCNs.
//!
//! A record is given only when no thread can still bring an earlier one: each of the others has a later
//! record at hand, or has been read past its SCN.

use redo::{Batch, LogReader, Progress, ReadAhead, Record, Shortfall};
use trail::model::{Scn, Thread};
use trail::{Error, Result};

use super::log_index::LogIndex;
use super::place::{LogName, Place, ThreadMark};

/// Why there is no record now.
#[derive(Clone, Debug)]
pub(super) enum Halt {
    NoLogs,
    /// It has not been archived yet.
    Awaits(LogName),
    /// It is missing, and a later one is there.
    Gap(LogName),
    Short(Shortfall),
}

struct Lane {
    mark: ThreadMark,
    /// What follows the batch.
    next: Place,
    /// With the SCN at which its log ends.
    reader: Option<(ReadAhead, Scn)>,
    batch: Batch,
    index: usize,
    /// No commit that is still to come lies below this.
    horizon: Scn,
    halt: Option<Halt>,
}

pub(super) struct Stream {
    lanes: Vec<Lane>,
    /// The threads that the dictionary lists. If it lists none, all that have logs are waited for.
    enabled: Vec<Thread>,
    current: usize,
}

impl Stream {
    pub fn new(marks: &[ThreadMark], enabled: &[u16]) -> Self {
        let (lanes, enabled) =
            (marks.iter().map(Lane::new).collect(), enabled.iter().copied().map(Thread).collect());
        Self { lanes, enabled, current: 0 }
    }

    /// Another stream from the same start. Call it before any record is read.
    pub fn fork(&self) -> Self {
        Self {
            lanes: self.lanes.iter().map(|lane| Lane::new(&lane.mark)).collect(),
            enabled: self.enabled.clone(),
            current: 0,
        }
    }

    /// Call it before any record is read.
    pub fn restart_at(&mut self, marks: &[ThreadMark]) {
        for lane in &mut self.lanes {
            if let Some(mark) = marks.iter().find(|mark| mark.thread == lane.mark.thread) {
                *lane = Lane::new(&ThreadMark { restart: mark.restart, ..lane.mark });
            }
        }
    }

    pub fn is_unstarted(&self) -> bool {
        self.lanes.is_empty()
    }

    /// Starts each new thread at its first log, and lets the others look again for what they lacked.
    pub fn take_up(&mut self, index: &LogIndex) {
        for log in index.first_logs() {
            let (thread, sequence) = (log.header.thread, log.header.sequence);
            match self.lanes.iter_mut().find(|lane| lane.mark.thread == thread) {
                Some(lane) if sequence < lane.mark.first_sequence => {
                    let (path, began) = (log.path.display(), lane.mark.first_sequence);
                    tracing::warn!("{path} is not mined: this trail began later, with log sequence {began}");
                    lane.mark.first_sequence = sequence;
                }
                Some(_) => {}
                None => {
                    let start = Place { sequence, block: LogReader::FIRST_BLOCK };
                    let (read_to, link) = (Place::default(), None);
                    self.lanes.push(Lane::new(&ThreadMark {
                        thread,
                        first_sequence: sequence,
                        restart: start,
                        read_to,
                        read_below: Scn(0),
                        link,
                    }));
                }
            }
        }
        self.lanes.iter_mut().for_each(|lane| lane.halt = None);
    }

    /// The next record, which stays the next until [`Stream::advance`].
    #[inline]
    pub fn peek(&mut self, index: &LogIndex) -> Result<Result<Record<'_>, Halt>> {
        let mut earliest: Option<((Scn, u16), usize)> = None;
        for (number, lane) in self.lanes.iter_mut().enumerate() {
            if lane.index == lane.batch.len() && lane.halt.is_none() {
                lane.fill(index)?;
            }
            let head = lane.batch.order(lane.index).map(|order| (order, number));
            earliest = if earliest.is_none() { head } else { earliest.min(head.or(earliest)) };
        }
        if let Some(halt) = self.obstacle(earliest.map(|((scn, _), _)| scn)) {
            return Ok(Err(halt));
        }
        self.current = earliest.map_or(0, |(_, index)| index);
        Ok(self.lanes.get(self.current).and_then(|lane| lane.batch.get(lane.index)).ok_or(Halt::NoLogs))
    }

    #[inline]
    pub fn advance(&mut self) {
        self.lanes[self.current].index += 1;
    }

    /// What keeps a record at `scn` from being given. With no record, the worst reason for that.
    #[inline]
    fn obstacle(&self, scn: Option<Scn>) -> Option<Halt> {
        let has_lane = |thread: &&Thread| self.lanes.iter().any(|lane| lane.mark.thread == **thread);
        if let Some(thread) = self.enabled.iter().find(|thread| !has_lane(thread) && !self.lanes.is_empty()) {
            return Some(Halt::Awaits(LogName { thread: *thread, sequence: None }));
        }
        let is_disabled = |lane: &Lane| {
            matches!(lane.halt, Some(Halt::Awaits(_)))
                && !self.enabled.is_empty()
                && !self.enabled.contains(&lane.mark.thread)
        };
        let holds_back = |lane: &&Lane| scn.is_none_or(|scn| lane.horizon <= scn && !is_disabled(lane));
        let halts = self.lanes.iter().filter(|lane| lane.halt.is_some()).filter(holds_back);
        halts.min_by_key(|lane| (matches!(lane.halt, Some(Halt::Awaits(_))), lane.horizon))?.halt.clone()
    }

    pub fn holds_records(&self) -> bool {
        self.lanes.iter().any(|lane| lane.index < lane.batch.len())
    }

    pub fn is_rereading(&self) -> bool {
        self.lanes.iter().any(|lane| lane.place() < lane.mark.read_to)
    }

    /// As if no transaction were open.
    pub fn marks(&self) -> impl Iterator<Item = ThreadMark> {
        self.lanes.iter().map(|lane| {
            let next = (lane.place(), lane.batch.order(lane.index).map_or(Scn(0), |(scn, _)| scn));
            let (read_to, read_below) = next.max((lane.mark.read_to, lane.mark.read_below));
            ThreadMark { restart: lane.place(), read_to, read_below, ..lane.mark }
        })
    }
}

impl Lane {
    fn new(mark: &ThreadMark) -> Self {
        let horizon = mark
            .link
            .filter(|(sequence, _)| *sequence <= mark.restart.sequence)
            .map_or(Scn(0), |(_, scn)| scn);
        Self {
            mark: *mark,
            next: mark.restart,
            reader: None,
            batch: Batch::default(),
            index: 0,
            horizon,
            halt: None,
        }
    }

    fn place(&self) -> Place {
        self.batch.get(self.index).map_or(self.next, |record| record.origin.into())
    }

    /// Gets records, or the reason why there are none.
    fn fill(&mut self, index: &LogIndex) -> Result<()> {
        while self.index == self.batch.len() && self.halt.is_none() {
            let Some((reader, next_scn)) = &mut self.reader else {
                self.open(index)?;
                continue;
            };
            self.index = 0;
            let progress = reader.read(&mut self.batch)?;
            self.next.block = reader.next_block();
            match progress {
                Progress::Read => continue,
                Progress::Short(shortfall) => self.halt = Some(Halt::Short(shortfall)),
                Progress::End => {
                    self.next = Place {
                        sequence: self.next.sequence.saturating_add(1),
                        block: LogReader::FIRST_BLOCK,
                    };
                    (self.horizon, self.mark.link) =
                        (*next_scn, self.mark.link.max(Some((self.next.sequence, *next_scn))));
                }
            }
            self.reader = None;
        }
        Ok(())
    }

    fn open(&mut self, index: &LogIndex) -> Result<()> {
        let (thread, sequence) = (self.mark.thread, self.next.sequence);
        let name = LogName { thread, sequence: Some(sequence) };
        let Some(log) = index.get(thread, sequence) else {
            if self.next < self.mark.read_to {
                return Err(Error::data(format!(
                    "{name} must be read again for transactions that were not complete, but it is gone"
                ))
                .hint("Put it back, with the logs that follow it, or name them among the inputs."));
            }
            self.halt =
                Some(if index.has_after(thread, sequence) { Halt::Gap(name) } else { Halt::Awaits(name) });
            return Ok(());
        };
        let mut reader = match LogReader::open_if_ready(&log.path)? {
            Ok(reader) => reader,
            Err(shortfall) => {
                self.halt = Some(Halt::Short(shortfall));
                return Ok(());
            }
        };
        let (path, first_scn) = (log.path.display(), log.header.first_scn);
        if *reader.header() != log.header {
            return Err(Error::data(format!(
                "{path} was replaced by another log while it was waiting to be read"
            ))
            .hint("Give archived logs, which do not change, and start again."));
        }
        // A RAC thread that was closed for a while goes on at a later SCN, with the next sequence.
        let is_linked =
            |scn: Scn| first_scn == scn || (first_scn > scn && index.first_logs().nth(1).is_some());
        if let Some((_, scn)) = self.mark.link.filter(|(linked, scn)| *linked == sequence && !is_linked(*scn))
        {
            return Err(Error::data(format!(
                "there is a gap: {path} begins at SCN {first_scn}, but the log before it ends at SCN {scn}"
            ))
            .hint("It is of a clone of the database, or of one that was restored. Give the right log."));
        }
        reader.seek(self.next.block);
        self.horizon = self.horizon.max(first_scn);
        self.reader = Some((ReadAhead::start(reader)?, log.header.next_scn));
        Ok(())
    }
}
