//! Captures from a running database: snapshots, and LogMiner. `docs/tasks/oracle.md` describes the method.
//!
//! Only `client` touches a driver. All above it is tested against a simulated database.

mod begin;
#[cfg(feature = "oracle")]
mod client;
mod database;
mod dictionary;
mod doctor;
pub mod driver;
mod errors;
mod logminer;
mod logs;
mod mining;
mod progress;
pub(crate) mod redo_dictionary;
mod session;
#[cfg(any(test, feature = "simulation"))]
pub mod simulated;
mod snapshot;
mod stored_order;
mod strangers;
#[cfg(test)]
mod tests;
mod trandata;

use database::Database;
use dictionary::Listed;
pub use doctor::doctor;
use driver::Connector;
use errors::Class;
use groups::Home;
use logminer::LogMiner;
use mining::Mining;
use params::{Credentials, Environment, Login, Params, Selection, SourceSettings};
use progress::{PROGRESS_NOTE, Progress};
pub use redo_dictionary::write_redo_dictionary;
use session::Session;
pub use snapshot::reload::request_reload;
pub use snapshot::rows_at::{RowReceiver, rows_at};
use trail::model::TableName;
use trail::{Error, Kind, Result};
pub use trandata::{DbLogin, LoggedColumns};

use crate::capture::Capture;
use crate::catalog::{Script, TableId};
use crate::commit_clock::CommitClock;
use extract::group::{Begin, Input};
use extract::{Emitter, Job, Method, Plan, Poll, Source, Uncommitted, Unselected};
use std::sync::Arc;

use crate::logminer::Miner;

const METHOD: Method =
    Method { name: "logminer", words: "a database", relays: false, unselected: Unselected::Gone };
/// How often in a row an error may be a race before it counts as lasting.
const MOST_RACES: u32 = 6;

/// The login that the parameters name. It also hands `SETENV`'s variables to Oracle's client library.
pub(crate) fn credentials(home: &Home, params: &Params) -> Result<Credentials> {
    let login = params.source.login.as_ref().ok_or_else(|| {
        Error::usage("the parameter file names no source")
            .hint("Add USERID or USERIDALIAS for Oracle, SOURCEDB for PostgreSQL, or SOURCEFILE for files.")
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
    let credentials = resolve(home, login, &params.environment)?;
    #[cfg(feature = "oracle")]
    tracing::info!("it connects with {}", client::driver(&credentials));
    Ok(credentials)
}

fn resolve(home: &Home, login: &Login, environment: &Environment) -> Result<Credentials> {
    let credentials = params::CredentialStore::of(&home.path("")).resolve(login, environment)?;
    if credentials.is_for_postgres() {
        return Err(Error::usage(format!("the login {credentials} is PostgreSQL's, and this is for Oracle"))
            .hint("In a parameter file, write SOURCEDB before it. `extract doctor` does what DBLOGIN's commands would."));
    }
    if credentials.password.is_none() && !credentials.user.is_empty() {
        return Err(Error::usage(format!("the login {credentials} has no password"))
            .hint("Add PASSWORD, or for a wallet write USERID /@alias."));
    }
    Ok(credentials)
}

impl Connector for Credentials {
    #[cfg(feature = "oracle")]
    fn connect(&self) -> Result<Box<dyn driver::Connection>> {
        client::connect(self)
    }

    #[cfg(not(feature = "oracle"))]
    fn connect(&self) -> Result<Box<dyn driver::Connection>> {
        Err(Error::not_built("oracle"))
    }

    fn describe(&self) -> String {
        self.to_string()
    }
}

/// Two connections, since a mining session must stay in its container and is busy while it fetches.
struct Link {
    miner: LogMiner,
    catalog: Session,
    database: Database,
}

struct Live<'a> {
    capture: Capture,
    params: &'a Params,
    settings: &'a SourceSettings,
    connector: Arc<dyn Connector + 'a>,
    /// `None` while it is in use, and after an error.
    link: Option<Link>,
    miner: Miner,
    /// It means nothing until `is_prepared`.
    state: Mining,
    is_prepared: bool,
    strangers: Option<strangers::Strangers>,
    /// The errors in a row that may have been races.
    races: u32,
    /// The database's DBTIMEZONE, once it is known.
    zone: Option<String>,
    begin: Begin,
    /// `SOURCEISTABLE`
    is_load_only: bool,
    until_end: bool,
}

/// Takes a job whose source is the database that `connector` leads to.
pub fn plan<'a>(job: &'a Job<'a>, connector: Arc<dyn Connector + 'a>) -> Result<Plan<'a>> {
    let (params, description) = (job.params, connector.describe());
    let connector = Arc::new(driver::Limited(connector, params.source.mining.call_timeout));
    let script = Script::read(&params.extract.table_defs)?;
    let open = move |out: &mut Emitter, begin| -> Result<Box<dyn Source>> {
        let clock = CommitClock::new(params.extract.source_zone.clone(), true, out)?;
        Ok(Box::new(Live {
            capture: Capture::new(job, script, out, begin)?,
            params,
            settings: &params.source,
            connector,
            link: None,
            miner: Miner::new(None, clock),
            state: Mining::new(Progress::default(), 0),
            is_prepared: false,
            strangers: None,
            races: 0,
            zone: None,
            begin,
            is_load_only: params.source.is_table || job.checkpoint.input == Input::Table,
            until_end: job.options.until_end,
        }))
    };
    Ok(Plan { method: METHOD, description, open: Box::new(open) })
}

impl Source for Live<'_> {
    /// Loads the tables that are to be loaded, or else mines one window of SCNs.
    fn poll(&mut self, out: &mut Emitter) -> Result<Poll> {
        let error = match self.step(out) {
            Ok(poll) => {
                self.races = 0;
                return Ok(poll);
            }
            Err(error) => error,
        };
        self.races += u32::from(errors::class(&error) != Class::Connection);
        // It may have been too much for the server's memory or for the time allowed.
        self.state.narrow(self.settings.mining.window.0);
        // Flashback refuses a table for some seconds after its DDL.
        let most = if errors::code(&error) == Some(1466) { MOST_RACES + 3 } else { MOST_RACES };
        match error.kind() {
            Kind::Unreachable if self.races > most => {
                let lasting = "It has not passed by itself. Look in the database's alert log.";
                let hint = error.next_step().unwrap_or(lasting).to_owned();
                Err(error.into_kind(Kind::Service).hint(hint))
            }
            Kind::Unreachable => self.rewind(out).and(Err(error)),
            _ => Err(error),
        }
    }

    fn has_started(&self) -> bool {
        self.is_prepared
    }

    fn save(&mut self, out: &mut Emitter, is_last: bool) {
        if is_last || !self.is_quiet(out) {
            self.store_position(out);
        }
    }

    fn wait(&mut self) {
        self.capture.run.stop().sleep(self.settings.mining.backoff);
    }

    fn uncommitted(&self) -> Option<&dyn Uncommitted> {
        Some(&self.capture.assembler)
    }

    fn finish(&mut self, _: &Emitter, _: bool) -> Result<()> {
        self.capture.losses.report();
        Ok(())
    }
}

impl Live<'_> {
    fn step(&mut self, out: &mut Emitter) -> Result<Poll> {
        // A new connection is the one sure way to free the memory that LogMiner gathers on the server.
        let is_young = |link: &Link| link.miner.session.opened.elapsed() < self.settings.mining.session_age;
        let link = self.link.take().filter(is_young);
        // A table may have been granted since the last login, or a container opened.
        self.miner.tables.has_met_stranger |= link.is_none();
        let mut link = link.map_or_else(|| self.connect(out), Ok)?;
        if !self.is_prepared {
            self.prepare(out, &mut link)?;
        }
        let poll = if snapshot::has_loads(out) {
            self.load_tables(out, &mut link).map(|()| Poll::More)?
        } else if self.is_load_only {
            tracing::info!("every table is loaded. To load them again, write to another file.");
            Poll::Ended
        } else {
            self.mine_window(out, &mut link)?
        };
        self.link = Some(link);
        Ok(poll)
    }

    fn connect(&self, out: &mut Emitter) -> Result<Link> {
        let mut session = Session::open(&*self.connector)?;
        let database = Database::read(&mut session)?;
        self.pin_zone(&mut session)?;
        if let Some(progress) = out.note::<Progress>(PROGRESS_NOTE)? {
            database.identity.check_is(&progress.identity)?;
        }
        if self.selections().iter().any(|selection| selection.fetches_rows()) {
            out.fetch_rows_with(snapshot::fetcher(Session::open(&*self.connector)?, self.settings));
        }
        Ok(Link {
            miner: LogMiner::new(session, database.kind),
            catalog: Session::open(&*self.connector)?,
            database,
        })
    }

    fn prepare(&mut self, out: &mut Emitter, link: &mut Link) -> Result<()> {
        doctor::admit(&mut link.catalog, self.params, self.is_load_only)?;
        self.zone = link.database.zone(&mut link.catalog, &self.selections())?;
        self.pin_zone(&mut link.miner.session)?;
        let found = self.zone.as_deref().and_then(|zone| trail::model::parse_time_zone(zone).ok());
        self.capture.rules.database_zone = self.params.extract.database_zone.clone().or(found);
        self.capture.reset(out)?;
        self.miner = Miner::new(Some(link.database.source_id()), self.miner.clock.clone());
        self.read_objects(out)?;
        let stored = out.note(PROGRESS_NOTE)?;
        let progress = self.take_up_tables(out, link, stored)?;
        self.miner.tables.listed_at = Some(progress.listed_at);
        (self.miner.tables.highest_listed, self.miner.tables.has_met_stranger) =
            (progress.highest_object, true);
        let unwanted = &mut self.capture.unwanted;
        (unwanted.up_to_scn, unwanted.before_time) = (progress.after_scn, progress.not_before);
        self.learn_stored_orders(out, link, false)?;
        self.capture.catalog.orders.has_gaps = true;
        (self.state, self.is_prepared) = (Mining::new(progress, self.settings.mining.window.0), true);
        self.checkpoint(out)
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
