//! Where an extract stands in a GoldenGate trail.

use bincode::{Decode, Encode};
use trail::model::{CommitMark, UtcTime};
use trail::{Error, IoContext, Position, Result, Stored};

use crate::files::Files;

pub const NOTE: &str = "goldengate";
/// How many finished files are watched.
const WATCHED_FILES: usize = 32;

/// Between two transactions.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Place {
    pub next: Position,
    /// Of that file.
    pub created: UtcTime,
    /// Where the last files before it ended.
    ends: Vec<Position>,
    /// The transactions before it.
    pub passed: CommitMark,
    pub newest_commit: UtcTime,
    /// Whether it has reached what the group was told to begin with.
    pub has_begun: bool,
    /// Whether GoldenGate has restarted or begun a file since the last new transaction.
    pub may_repeat: bool,
}

impl Stored for Place {
    const NAME: &'static str = "extract's place in a GoldenGate trail";
    const TAG: [u8; 4] = *b"XOGG";
    const VERSION: u16 = 1;
}

impl Place {
    pub fn note_end(&mut self, end: Position) {
        self.ends.push(end);
        self.ends.drain(..self.ends.len().saturating_sub(WATCHED_FILES));
    }

    /// Nothing marks a file's end, so one that was copied in part shows it only by growing.
    pub fn check_ends(&self, files: &Files) -> Result<()> {
        for (end, path) in self.ends.iter().filter_map(|end| Some((end.rba, files.path(end.seqno)?))) {
            if path.metadata().if_present("read", path)?.is_some_and(|facts| facts.len() > end.0) {
                let cause =
                    format!("{} has grown past RBA {end} after the next file was begun", path.display());
                return Err(Error::data(cause).hint(
                    "Those records are missing from what was written. Mine the whole files into a new trail, load \
                     the targets from that, and from now on copy the files in the order of their names.",
                ));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let (next, created) = ("7:1956".parse().unwrap(), UtcTime(1_446_749_118_173_484));
        let mut place = Place { next, created, has_begun: true, ..Place::default() };
        place.passed.advance(&testkit::transaction(3));
        place.note_end("6:5660".parse().unwrap());
        testkit::assert_sample("goldengate-place-1", &[place]);
    }
}
