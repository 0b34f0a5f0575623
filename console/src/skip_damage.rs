//! `trail skip-damage`

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use groups::text::{local_time, plural};
use groups::{Folder, Home};
use trail::model::UtcTime;
use trail::{Error, Finding, IoContext, KeyFile, Loss, Result, disk};

use crate::out::Out;
use crate::trail_files::{WHOLE, file_range};

const DISCARD_FILE: &str = "skip-damage.dsc";

#[derive(Args)]
pub struct Options {
    /// A trail's prefix, such as dirdat/or, or a single file that is no part of a series
    #[arg(value_name = "TRAIL")]
    trail: PathBuf,
    /// Say what would be lost, and change nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
}

#[derive(Default)]
struct Losses {
    damages: u64,
    named: u64,
    unnamed: u64,
}

pub fn execute(options: &Options, home: &Home, out: &mut Out) -> Result<()> {
    let range = file_range(&home.path(&options.trail))?;
    let (trail, disk) = (&range.trail, disk::os());
    if range.files != WHOLE {
        return Err(Error::usage(format!("{} is one file of a series", options.trail.display()))
            .hint(format!("Transactions span files, so name the trail by its prefix: {trail}")));
    }
    let (mut tally, mut discards) = (Losses::default(), None);
    let skips = trail::skip_damage(&disk, trail, &KeyFile::default(), &mut |finding| {
        let line = tally.describe(&finding);
        if !options.dry_run {
            match &mut discards {
                Some(discards) => discards,
                None => discards.insert(Discards::open(home)?),
            }
            .write(&line)?;
        }
        out.line(line)
    })?;
    let listed_in = discards.map(Discards::finish).transpose()?;
    if !options.dry_run {
        skips.put_in_force(&disk, trail)?;
    }
    if tally.damages == 0 {
        return out.line(format!("{trail}: no damage lies before its last mark, so nothing is skipped"));
    }
    let places = plural(tally.unnamed, "place");
    let unnamed = if tally.unnamed > 0 { format!(", and perhaps others in {places}") } else { String::new() };
    let loss = format!("{}{unnamed}", plural(tally.named, "transaction"));
    out.line(match listed_in {
        None => format!(
            "{trail}: going on would lose {loss}. Nothing was changed; run without --dry-run to do so."
        ),
        Some(file) => format!(
            "{trail}: gave up {loss}; the list is in {}. Readers that start from now on pass over them.",
            file.display()
        ),
    })
}

impl Losses {
    fn describe(&mut self, finding: &Finding<'_>) -> String {
        match finding {
            Finding::Damage(error) => {
                self.damages += 1;
                error.message().to_owned()
            }
            Finding::Lost(Loss::Named(transaction)) => {
                self.named += 1;
                format!("  lost: {transaction} of {}", transaction.commit_time)
            }
            Finding::Lost(Loss::Unnamed { after, before }) => {
                self.unnamed += 1;
                let after = after.map_or("the start of the trail".to_owned(), ToString::to_string);
                let before = before.map_or("the last mark".to_owned(), ToString::to_string);
                format!("  lost with its name: whatever was committed between {after} and {before}")
            }
        }
    }
}

/// What was given up, run after run.
struct Discards {
    path: PathBuf,
    file: BufWriter<File>,
    time: String,
}

impl Discards {
    fn open(home: &Home) -> Result<Self> {
        let path = home.folder(Folder::Reports)?.join(DISCARD_FILE);
        let file = File::options().append(true).create(true).open(&path).doing("open", &path)?;
        Ok(Self { path, file: BufWriter::new(file), time: local_time(UtcTime::now()).to_string() })
    }

    fn write(&mut self, line: &str) -> Result<()> {
        writeln!(self.file, "{}  {line}", self.time).doing("write", &self.path)
    }

    /// The list is durable before any reader may act on it.
    fn finish(mut self) -> Result<PathBuf> {
        self.file.flush().and_then(|()| self.file.get_ref().sync_data()).doing("write", &self.path)?;
        let folder: &Path = disk::folder_of(&self.path);
        disk::os().sync_dir(folder).doing("sync", folder)?;
        Ok(self.path)
    }
}
