//! A home with an extract, a trail and a replicat, and the commands that an operator has for them.

use std::fs;
use std::path::{Path, PathBuf};

use extract::Job;
use groups::{GroupName, Home, Program, Run, RunSpec, Stop};
use handlers::{Host, Named};
use params::{Params, Properties};
use replicat::{Alteration, From, Overrides, RunOptions};
use trail::{Result, Seqno, TrailPath, disk};

use crate::source::Source;

pub struct Site {
    pub source: Source,
    pub home: Home,
    pub trail: TrailPath,
    /// The patterns of the `TABLE` and of the `MAP` statements.
    pub tables: &'static [&'static str],
    pub maps: &'static [&'static str],
    pub roll_size: u64,
    /// Such as `MAXTRANSOPS`
    pub grouping: &'static str,
    handlers: Handlers,
}

struct Handlers(String);

impl replicat::Targets for Handlers {
    fn handlers(&mut self, host: &Host) -> Result<Vec<Named>> {
        let (handlers, findings) = handlers::build(&Properties::parse(Path::new("rep.props"), &self.0), host);
        findings.check().map(|()| handlers)
    }
}

fn name() -> GroupName {
    "REP".parse().unwrap()
}

impl Site {
    pub fn new(folder: &Path, first_id: u64, properties: String) -> Self {
        let source = Source::new(folder.join("dirlog"), first_id);
        fs::write(folder.join("tables.sql"), Source::script()).unwrap();
        let (home, trail) = (Home::at(folder), TrailPath::Series(folder.join("dirdat/or")));
        let (tables, maps) = (&["APP.*"], &["APP.*"]);
        Self {
            source,
            home,
            trail,
            tables,
            maps,
            roll_size: 1000,
            grouping: "",
            handlers: Handlers(properties),
        }
    }

    fn run(&self, program: Program, name: Option<&GroupName>) -> Run {
        Run::unreported(
            &self.home,
            &RunSpec { program, name, report_file: None },
            Stop::default(),
            disk::os(),
        )
    }

    fn parse(&self, program: params::Program, text: &str) -> Params {
        Params::parse(&self.home.path(""), Path::new("site.prm"), text, program).unwrap()
    }

    pub fn mine(&self) {
        let tables: String = self.tables.iter().map(|pattern| format!("TABLE {pattern};\n")).collect();
        let text = format!(
            "EXTRACT e\nSOURCEFILE dirlog/*.jsonl\nTABLEDEFS tables.sql\nEXTTRAIL dirdat/or\n{tables}"
        );
        let mut params = self.parse(params::Program::Extract, &text);
        params.extract.outputs[0].roll_size = Some(self.roll_size);
        let options = &extract::RunOptions { until_end: true, ..Default::default() };
        let job = Job {
            run: &self.run(Program::Extract, None),
            params: &params,
            options,
            checkpoint: Default::default(),
        };
        extract::drive(&job, oracle_source::plan(&job).unwrap().unwrap()).unwrap();
    }

    pub fn deliver(&mut self, no_filter_duplicates: bool) -> Result<()> {
        let maps: String = self.maps.iter().map(|pattern| format!("MAP {pattern}, TARGET *.*;\n")).collect();
        let text =
            format!("REPLICAT rep\nTARGETDB LIBFILE libggjava.so SET property=p\n{}\n{maps}", self.grouping);
        let options = RunOptions { until_end: true, no_filter_duplicates, ..RunOptions::default() };
        let (run, params) =
            (self.run(Program::Replicat, Some(&name())), self.parse(params::Program::Replicat, &text));
        replicat::deliver_to(&run, &params, &options, &mut self.handlers)
    }

    pub fn add(&self, from: From) {
        replicat::add(&self.home, &name(), self.trail.clone(), from, Overrides::default()).unwrap();
    }

    pub fn alter(&self, from: From, overrides: Overrides) -> Result<String> {
        replicat::alter(
            &self.home,
            &name(),
            Alteration { trail: Some(self.trail.clone()), from: Some(from), overrides },
        )
    }

    pub fn delete(&self) {
        replicat::delete(&self.home, &name()).unwrap();
    }

    pub fn files(&self) -> Vec<(Seqno, PathBuf)> {
        self.trail.list(&*disk::os()).unwrap()
    }

    /// Moves away what the group does not need, or all but the last file if there is no group.
    pub fn purge(&self, archive: &Path) {
        let mut files = self.files();
        let last = files.pop().map(|(seqno, _)| seqno);
        let needed =
            replicat::load(&self.home, &name()).map_or(last, |group| group.lowest().map(|at| at.seqno));
        fs::create_dir_all(archive).unwrap();
        for (_, path) in files.into_iter().filter(|(seqno, _)| Some(*seqno) < needed) {
            fs::rename(&path, archive.join(path.file_name().unwrap())).unwrap();
        }
    }
}
