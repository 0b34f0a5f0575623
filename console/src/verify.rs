//! `trail verify`

use std::path::PathBuf;

use clap::Args;
use groups::Home;
use groups::text::{plural, size};
use trail::{Result, Verified, disk};

use crate::cli::print_error;
use crate::out::Out;
use crate::progress::Progress;
use crate::trail_files::file_ranges;

#[derive(Args)]
pub struct Options {
    /// A trail's prefix, such as dirdat/or, or single files
    #[arg(required = true, value_name = "TRAIL")]
    trails: Vec<PathBuf>,
}

pub fn execute(options: &Options, home: &Home, out: &mut Out) -> Result<()> {
    let mut outcome = Ok(());
    for range in file_ranges(home, &options.trails)? {
        if range.sizes()?.is_empty() {
            trail::Wait::NoFiles { trail: range.trail.path().to_owned() }.into_end()?;
        }
        let mut progress = Progress::new(&range)?;
        let verified = trail::verify(&disk::os(), &range.trail, range.files.clone(), &mut |bytes| {
            progress.at_byte(bytes)
        });
        drop(progress);
        out.line(format!("{range}: {}", describe(&verified)))?;
        if let Some(damage) = verified.damage
            && let Err(earlier) = std::mem::replace(&mut outcome, Err(damage))
        {
            print_error(&earlier);
        }
    }
    outcome
}

fn describe(verified: &Verified) -> String {
    let (verdict, last) = match verified.damage {
        None => ("OK:", "last transaction"),
        Some(_) => ("DAMAGED after", "last good transaction"),
    };
    let mut text = format!(
        "{verdict} {}, {}, {}, {}\n",
        plural(verified.files, "file"),
        size(verified.bytes),
        plural(verified.transactions, "transaction"),
        plural(verified.changes, "change")
    );
    match &verified.last_good {
        Some((transaction, end)) => {
            text += &format!("  {last}: {transaction} of {}, ending at {end}\n", transaction.commit_time)
        }
        None => text += &format!("  {last}: none\n"),
    }
    if verified.damage.is_none() && verified.unmarked_bytes > 0 {
        let tail = size(verified.unmarked_bytes);
        text += &format!(
            "  the last {tail} are not marked as durable: a write or copy is under way, or a crash cut one off\n"
        );
    }
    text
}
