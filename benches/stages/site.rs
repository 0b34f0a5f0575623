//! Workloads of other shapes than the main one.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter};

use redo_writer::Database;
use workload::{Options, Shape, Workload};

use crate::Result;
use crate::fingerprint::Fingerprint;
use crate::home::Home;
use crate::inputs::PHASE_ROWS;
use crate::measure::{self, Sample};

pub struct Site {
    pub workload: Workload,
    pub changes: usize,
    pub exact: Fingerprint,
}

impl Site {
    /// Writes `rows.jsonl`, `tables.sql`, `logs/` and `dictionary.json` into the folder `site`.
    pub fn generate(home: &Home, shape: Shape, changes: usize) -> Result<Self> {
        let mut workload = Workload::new(Options { seed: 1, shape, ..Options::default() });
        home.empty("site")?;
        home.empty("site/logs")?;
        home.write("site/tables.sql", workload.create_tables())?;
        let mut redo = Database::of(&mut workload, &home.path("site/logs"), redo_writer::Options::default());
        home.write("site/dictionary.json", redo.dictionary().to_string())?;
        let (mut export, mut exact) =
            (BufWriter::new(File::create(home.path("site/rows.jsonl"))?), Fingerprint::default());
        for done in (0..changes).step_by(PHASE_ROWS) {
            workload.run(PHASE_ROWS.min(changes - done), &mut export, &mut |committed| {
                exact.add_exactly(&committed)
            })?;
            redo.follow(&mut workload)?;
        }
        redo.switch()?;
        export.into_inner()?;
        home.settle().map(|()| Self { workload, changes, exact })
    }

    /// Delivers the trail in `mined` to JSON files, and counts their records.
    pub fn deliver_to_files(&self, home: &Home, group: &str) -> Result<Sample> {
        home.empty("files")?;
        home.add_replicat(group, "mined", &["type=filewriter", "format=json", "pathMappingTemplate=files"])?;
        let sample = measure::replicat(home, group)?;
        let lines = |file| Ok(BufReader::new(File::open(file)?).split(b'\n').count());
        match home.files("files")?.into_iter().map(lines).sum::<Result<usize>>()? {
            records if records == self.changes => Ok(sample),
            records => Err(format!("the files have {records} records, not {}", self.changes).into()),
        }
    }
}
