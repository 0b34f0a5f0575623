//! Captures from a running database: snapshots, and LogMiner. `docs/tasks/oracle.md` describes the method.
//!
//! Only `client` touches the `oracle` crate. All above it is tested against a simulated database.

mod begin;
#[cfg(feature = "oracle")]
mod client;
mod credentials;
mod database;
mod dictionary;
mod doctor;
#[cfg_attr(not(feature = "oracle"), allow(dead_code, reason = "no driver reads or makes its values"))]
mod driver;
mod errors;
mod logminer;
mod logs;
mod mining;
mod progress;
pub(crate) mod redo_dictionary;
mod session;
mod snapshot;
#[cfg(test)]
mod tests;
mod trandata;

pub use credentials::CredentialStore;
use database::Database;
use dictionary::Listed;
pub use doctor::{Diagnosis, doctor};
pub(crate) use driver::Connector;
use errors::Class;
use groups::{Backoff, Home};
use logminer::LogMiner;
use mining::Mining;
use params::{Credentials, Params, Selection, SourceSettings};
pub(crate) use progress::PROGRESS_NOTE;
use progress::{OBJECTS_NOTE, Progress};
pub use redo_dictionary::write_redo_dictionary;
use session::Session;
use trail::model::TableName;
use trail::{Error, Kind, Result};
pub use trandata::{DbLogin, LoggedColumns};

use crate::capture::{Capture, Unwanted};
use crate::catalog::TableId;
use crate::commit_clock::CommitClock;
use crate::group::{Begin, Source};
use crate::job::Job;
use crate::logminer::Miner;

/// How often in a row an error may be a race before it counts as lasting.
const MOST_RACES: u32 = 6;

/// The login that the parameters name. It also hands `SETENV`'s variables to Oracle's client library.
pub(crate) fn credentials(home: &Home, params: &Params) -> Result<Credentials> {
    let login = params.source.login.as_ref().ok_or_else(|| {
        Error::usage("the parameter file names no source")
            .hint("Add USERID or USERIDALIAS for a database, or SOURCEFILE for files.")
    })?;
    if !cfg!(feature = "oracle") {
        return Err(Error::not_built("oracle"));
    }
    for (name, value) in params
        .environment
        .assignments()
        .filter(|(name, value)| !name.contains(['=', '\0']) && !value.contains('\0'))
    {
        #[expect(
            unsafe_code,
            reason = "the client library reads ORACLE_SID and TNS_ADMIN from the environment alone"
        )]
        // SAFETY: Rust's own readers take the same lock, and no thread that calls into C has been started yet.
        unsafe {
            std::env::set_var(name, value);
        }
    }
    CredentialStore::of(home).resolve(login, &params.environment)
}

/// Two connections, since a mining session must stay in its container and is busy while it fetches.
struct Link {
    miner: LogMiner,
    catalog: Session,
    database: Database,
}

struct Live<'a> {
    capture: &'a mut Capture,
    params: &'a Params,
    settings: &'a SourceSettings,
    connector: &'a dyn Connector,
    miner: Miner,
    /// The database's DBTIMEZONE, once it is known.
    zone: Option<String>,
    begin: Begin,
    /// `SOURCEISTABLE`
    is_load_only: bool,
    until_end: bool,
}

pub(crate) fn run(job: &Job<'_>, connector: &dyn Connector) -> Result<()> {
    let params = job.params;
    job.capture(&connector.describe(), |capture, begin| {
        crate::job::check_source(&capture.outputs, PROGRESS_NOTE)?;
        let clock = CommitClock::new(params.extract.source_zone.clone(), true, &capture.outputs)?;
        let mut live = Live {
            capture,
            params,
            settings: &params.source,
            connector,
            miner: Miner::new("", clock),
            zone: None,
            begin,
            is_load_only: params.source.is_table || job.checkpoint.source == Source::Table,
            until_end: job.options.until_end,
        };
        let mut state = None;
        let outcome = live.keep_going(&mut state);
        let saved = state
            .filter(|_| !live.capture.outputs.has_failed())
            .map_or(Ok(()), |mut state| live.checkpoint(&mut state));
        outcome.and(saved)
    })
}

impl Live<'_> {
    fn keep_going(&mut self, state: &mut Option<Mining>) -> Result<()> {
        let (mut backoff, mut races, mut link) = (Backoff::new(&self.capture.run), 0, None);
        while !self.capture.run.should_stop() {
            match self.step(&mut link, state) {
                Ok(true) => break,
                Ok(false) => {
                    races = 0;
                    backoff.reset();
                }
                Err(error) => {
                    link = None;
                    races += u32::from(errors::class(&error) != Class::Connection);
                    if error.kind() == Kind::Unreachable && races > MOST_RACES {
                        let hint = error
                            .next_step()
                            .unwrap_or("It has not passed by itself. Look in the database's alert log.")
                            .to_owned();
                        return Err(error.into_kind(Kind::Service).hint(hint));
                    }
                    if error.kind() == Kind::Unreachable {
                        state.as_mut().map_or(Ok(()), |state| self.rewind(state))?;
                    }
                    backoff.wait(error)?;
                }
            }
        }
        Ok(())
    }

    /// Says whether the run is at its end.
    fn step(&mut self, link: &mut Option<Link>, state: &mut Option<Mining>) -> Result<bool> {
        // A new connection is the one sure way to free the memory that LogMiner gathers on the server.
        link.take_if(|link| link.miner.session.opened.elapsed() >= self.settings.mining.session_age);
        let link = match link {
            Some(link) => link,
            none => none.insert(self.connect()?),
        };
        let state = match state {
            Some(state) => state,
            none => none.insert(self.prepare(link)?),
        };
        if self.has_loads() {
            return self.load_tables(link).map(|()| false);
        }
        if self.is_load_only {
            tracing::info!("every table is loaded. To load them again, write to another file.");
            return Ok(true);
        }
        self.mine_window(link, state)
    }

    fn connect(&mut self) -> Result<Link> {
        let mut session = Session::open(self.connector)?;
        let database = Database::read(&mut session)?;
        self.pin_zone(&mut session)?;
        if let Some(progress) = self.capture.outputs.note::<Progress>(PROGRESS_NOTE)? {
            database.identity.check_is(&progress.identity)?;
        }
        if self.selections().iter().any(|selection| selection.fetches_rows()) {
            self.capture.outputs.fetch =
                Some(snapshot::fetcher(Session::open(self.connector)?, self.settings));
        }
        Ok(Link {
            miner: LogMiner::new(session, database.kind),
            catalog: Session::open(self.connector)?,
            database,
        })
    }

    fn prepare(&mut self, link: &mut Link) -> Result<Mining> {
        doctor::admit(&mut link.catalog, self.params, self.is_load_only)?;
        self.zone = link.database.zone(&mut link.catalog, &self.selections())?;
        self.pin_zone(&mut link.miner.session)?;
        let found = self.zone.as_deref().and_then(|zone| params::parse_time_zone(zone).ok());
        self.capture.rules.database_zone = self.params.extract.database_zone.clone().or(found);
        self.capture.reset()?;
        self.miner = Miner::new(&link.database.name, self.miner.clock.clone());
        self.miner.tables.objects = self.capture.outputs.note(OBJECTS_NOTE)?.unwrap_or_default();
        let progress = self.take_up_tables(link, self.capture.outputs.note(PROGRESS_NOTE)?)?;
        self.miner.tables.listed_at = Some(progress.listed_at);
        self.capture.unwanted = Unwanted { up_to_scn: progress.after_scn, before_time: progress.not_before };
        let mut state = Mining::new(progress, self.settings.mining.window.0);
        self.checkpoint(&mut state).map(|()| state)
    }

    /// LogMiner gives a value WITH LOCAL TIME ZONE in the session's zone or in the database's, so they are made one.
    fn pin_zone(&self, session: &mut Session) -> Result<()> {
        let given = self.params.extract.database_zone.as_ref().map(crate::commit_clock::zone_name);
        match given.or(self.zone.clone()).filter(|zone| !zone.is_empty()) {
            Some(zone) => {
                session.execute(&format!("ALTER SESSION SET TIME_ZONE = {}", session::literal(&zone)), &[])
            }
            None => Ok(()),
        }
    }

    fn selections(&self) -> Vec<&Selection> {
        selections(self.params)
    }

    fn list_tables(&self, link: &mut Link) -> Result<Vec<Listed>> {
        let containers = link.database.containers(&mut link.catalog, &self.selections())?;
        dictionary::list_tables(&mut link.catalog, &containers, &self.selections())
    }

    fn table_id(&mut self, name: &TableName) -> TableId {
        self.capture.table(name.catalog.as_deref(), &name.owner, &name.name)
    }
}

fn selections(params: &Params) -> Vec<&Selection> {
    params.extract.outputs.iter().map(|output| &output.selection).collect()
}
