//! The live source against a simulated database, and with `ORACLE_URL` against a real one.

mod behind_ddl;
mod doctor;
mod full_rows;
mod grammar;
mod outages;
mod redo_dictionary;
mod reload;
mod replay;
mod scenarios;
mod seeded;
mod strangers;
mod times;
mod workload;

use std::panic::{AssertUnwindSafe, catch_unwind};

use std::sync::Arc;

use extract::Job;
use extract::RunOptions;
use extract::group::Checkpoint;
use groups::{Home, Program, RunSpec};
use params::Params;
use trail::Result;

use super::{Connector, simulated};

impl Connector for &dyn Connector {
    fn connect(&self) -> Result<Box<dyn super::driver::Connection>> {
        (**self).connect()
    }

    fn describe(&self) -> String {
        (**self).describe()
    }
}

/// A home, and the parameters of its one extract.
pub(super) struct Site {
    folder: tempfile::TempDir,
    pub parameters: String,
    pub checkpoint: Checkpoint,
}

impl Site {
    pub fn new(parameters: &str) -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            parameters: parameters.to_owned(),
            checkpoint: Checkpoint::default(),
        }
    }

    pub fn home(&self) -> Home {
        Home::at(self.folder.path())
    }

    pub fn params(&self) -> Params {
        let text = format!(
            "EXTRACT ext\nUSERID cdc, PASSWORD secret\nLOGMINER BACKOFF 1ms\nEXTTRAIL dirdat/or, SIZE 32KB\n{}\n",
            self.parameters
        );
        let params =
            Params::parse(self.folder.path(), "ext.prm".as_ref(), &text, params::Program::Extract).unwrap();
        params.findings.check().unwrap();
        params
    }

    /// Runs to the present end of the redo. `None` if the simulation killed it.
    pub fn try_run(&self, database: &dyn Connector) -> Option<Result<()>> {
        let (params, options) = (self.params(), RunOptions { until_end: true, ..RunOptions::default() });
        let spec = RunSpec { program: Program::Extract, name: None, report_file: None };
        let work = |run: &groups::Run| {
            let job = &Job { run, params: &params, options: &options, checkpoint: self.checkpoint.clone() };
            extract::drive(job, super::plan(job, Arc::new(database))?)
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| groups::run(&self.home(), spec, work)));
        outcome.ok()
    }

    #[track_caller]
    pub fn run(&self, database: &dyn Connector) {
        self.try_run(database).expect("it panicked").unwrap();
    }

    #[track_caller]
    pub fn stops(&self, database: &dyn Connector, phrases: &[&str]) {
        let error = self.try_run(database).expect("it panicked").unwrap_err().to_string();
        assert!(phrases.iter().all(|phrase| error.contains(phrase)), "{error}");
    }

    pub fn replay(&self, trail: &str) -> replay::Replay {
        replay::Replay::of(&self.home().path(trail))
    }
}
