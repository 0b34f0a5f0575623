//! The logs at hand, known by their headers and never by their names.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use redo::{Incarnation, LogHeader, Origin, Shortfall};
use trail::model::{Scn, Thread};
use trail::{Error, IoContext, Result};

use super::place::LogName;
use super::start_of;

/// A file's length and the time of its last change.
type Stamp = (u64, SystemTime);

enum Contents {
    Log(LogHeader),
    Headless(Shortfall),
    Unreadable(Error),
    Other,
}

pub(super) struct Log {
    pub path: PathBuf,
    pub header: LogHeader,
    bytes: u64,
}

pub(super) struct LogIndex {
    files: BTreeMap<PathBuf, (Stamp, Contents)>,
    logs: BTreeMap<(Thread, u32), Log>,
    /// With the log that showed it, unless an earlier run did.
    incarnation: Option<(Incarnation, Option<PathBuf>)>,
    dictionary_dbid: Option<u32>,
    last_change: Instant,
}

impl LogIndex {
    pub fn new(incarnation: Option<Incarnation>, dictionary_dbid: Option<u32>) -> Self {
        let (files, logs, incarnation) =
            (BTreeMap::new(), BTreeMap::new(), incarnation.map(|known| (known, None)));
        Self { files, logs, incarnation, dictionary_dbid, last_change: Instant::now() }
    }

    /// Reads the header of each file that is new or has changed.
    pub fn refresh(&mut self, listed: &[PathBuf]) -> Result<()> {
        let mut stamps = HashMap::new();
        for path in listed {
            let stamp = std::fs::metadata(path).and_then(|found| Ok((found.len(), found.modified()?)));
            stamps.extend(stamp.if_present("read", path)?.map(|stamp| (path, stamp)));
        }
        let known = self.files.len();
        self.files.retain(|path, (stamp, _)| stamps.get(path) == Some(stamp));
        if known == self.files.len() && known == stamps.len() {
            return Ok(());
        }
        for (path, stamp) in stamps {
            if !self.files.contains_key(path) {
                self.files.insert(path.clone(), (stamp, examine(path)?));
                self.last_change = Instant::now();
            }
        }
        self.logs.clear();
        let logs = self.files.iter().filter_map(|(path, (stamp, contents))| match contents {
            Contents::Log(header) => Some(Log { path: path.clone(), header: header.clone(), bytes: stamp.0 }),
            _ => None,
        });
        logs.collect::<Vec<_>>().into_iter().try_for_each(|log| self.admit(log))
    }

    fn admit(&mut self, log: Log) -> Result<()> {
        let (path, found) = (log.path.display(), log.header.incarnation);
        if let Some(dbid) = self.dictionary_dbid.filter(|dbid| *dbid != found.dbid) {
            return Err(Error::data(format!(
                "{path} is of another database (DBID {}) than the dictionary (DBID {dbid})",
                found.dbid
            ))
            .hint("Give one database's logs, with its own dictionary."));
        }
        let (expected, witness) = self.incarnation.get_or_insert_with(|| (found, Some(log.path.clone())));
        if found != *expected {
            let kind = if found.dbid == expected.dbid { "incarnation" } else { "database" };
            let other =
                witness.as_ref().map_or("what the trail holds".into(), |path| path.display().to_string());
            return Err(Error::data(format!("{path} is of another {kind} ({found}) than {other} ({expected})")).hint(
                "Move the other logs away. If the database was opened with RESETLOGS, changes that were delivered \
                 may be undone: load the tables again, and capture into a new trail.",
            ));
        }
        let key = (log.header.thread, log.header.sequence);
        match self.logs.get(&key) {
            Some(copy)
                if (copy.header.first_scn, copy.header.next_scn)
                    != (log.header.first_scn, log.header.next_scn) =>
            {
                let name = LogName { thread: key.0, sequence: Some(key.1) };
                return Err(Error::data(format!(
                    "{path} and {} are both {name}, with different SCNs",
                    copy.path.display()
                ))
                .hint("One is of a clone of the database. Move it away."));
            }
            Some(copy) if copy.bytes >= log.bytes => {}
            _ => drop(self.logs.insert(key, log)),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.logs.is_empty()
    }

    pub fn get(&self, thread: Thread, sequence: u32) -> Option<&Log> {
        self.logs.get(&(thread, sequence))
    }

    pub fn has_after(&self, thread: Thread, sequence: u32) -> bool {
        self.logs.range((thread, sequence)..=(thread, u32::MAX)).next().is_some()
    }

    /// Where the last log ends, in the thread that ends first.
    pub fn end_scn(&self) -> Option<Scn> {
        let ends: BTreeMap<_, _> =
            self.logs.values().map(|log| (log.header.thread, log.header.next_scn)).collect();
        ends.into_values().min()
    }

    /// The first log of each thread.
    pub fn first_logs(&self) -> impl Iterator<Item = &Log> {
        let after =
            |log: &&Log| Some(self.logs.range((Thread(log.header.thread.0.checked_add(1)?), 0)..).next()?.1);
        std::iter::successors(self.logs.values().next(), after)
    }

    /// From here on, every thread's redo is at hand.
    pub fn first_scn(&self) -> Option<Scn> {
        self.first_logs().map(|log| log.header.first_scn).max()
    }

    pub fn path_of(&self, origin: Origin) -> &Path {
        self.get(origin.thread, origin.address.sequence)
            .map_or(Path::new("a log that is gone"), |log| &log.path)
    }

    pub fn incarnation(&self) -> Option<Incarnation> {
        self.incarnation.as_ref().map(|(incarnation, _)| *incarnation)
    }

    pub fn first_header(&self) -> Option<&LogHeader> {
        self.logs.values().next().map(|log| &log.header)
    }

    /// How long no file has come or grown.
    pub fn still_for(&self) -> Duration {
        self.last_change.elapsed()
    }

    pub fn headless(&self) -> Option<Shortfall> {
        self.files.values().find_map(|(_, contents)| match contents {
            Contents::Headless(shortfall) => Some(shortfall.clone()),
            _ => None,
        })
    }

    /// Of a file whose header does not say which log it is.
    pub fn first_fault(&self) -> Option<Error> {
        self.files.values().find_map(|(_, contents)| match contents {
            Contents::Headless(shortfall) => Some(shortfall.clone().into()),
            Contents::Unreadable(error) => Some(error.clone()),
            _ => None,
        })
    }

    pub fn explain(&self, missing: LogName) -> Error {
        let gap = format!("there is a gap: {missing} is missing");
        match self.first_fault() {
            Some(fault) => fault.at(gap),
            None => Error::data(gap).hint(
                "Restore it, for instance with RMAN's RESTORE ARCHIVELOG, and start again. All before it is \
                 mined. If it is lost, load the tables again and capture from a later SCN.",
            ),
        }
    }
}

fn examine(path: &Path) -> Result<Contents> {
    let start = start_of(path)?;
    if start.len() >= 4 && start.iter().any(|byte| *byte != 0) && !redo::is_redo_log(&start) {
        tracing::warn!("{} is passed over, since it is not a redo log as Oracle wrote it", path.display());
        return Ok(Contents::Other);
    }
    Ok(match LogHeader::read(path) {
        Ok(Ok(header)) => Contents::Log(header),
        Ok(Err(shortfall)) => Contents::Headless(shortfall),
        Err(error) => Contents::Unreadable(error),
    })
}
