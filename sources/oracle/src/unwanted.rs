//! The commits that come before the position at which a group was told to begin.

use bincode::{Decode, Encode};
use extract::Emitter;
use extract::group::Begin;
use trail::model::{Scn, UtcTime};
use trail::{Result, Stored};

const NOTE: &str = "began";

#[derive(Clone, Copy, Default)]
pub(crate) struct Unwanted {
    pub up_to_scn: Option<Scn>,
    pub before_time: Option<UtcTime>,
    /// The first commit that has reached that time. Clocks can step back, so later ones are wanted whatever they show.
    pub first_commit: Option<FirstCommit>,
}

#[derive(Clone, Copy, Encode, Decode)]
pub(crate) struct FirstCommit(Scn);

impl Stored for FirstCommit {
    const NAME: &'static str = "extract's first commit after a start by time";
    const TAG: [u8; 4] = *b"XFST";
    const VERSION: u16 = 1;
}

impl Unwanted {
    pub fn load(out: &Emitter, begin: Begin) -> Result<Self> {
        let unwanted = match begin {
            Begin::Scn(scn) => Self { up_to_scn: scn.0.checked_sub(1).map(Scn), ..Self::default() },
            Begin::Time(time) => Self::before(time),
            _ => Self::default(),
        };
        Ok(Self { first_commit: out.note(NOTE)?, ..unwanted })
    }

    pub fn up_to(scn: Scn) -> Self {
        Self { up_to_scn: Some(scn), ..Self::default() }
    }

    /// Commit times have whole seconds.
    pub fn before(time: UtcTime) -> Self {
        Self { before_time: Some(UtcTime(time.0 - time.0.rem_euclid(1_000_000))), ..Self::default() }
    }

    /// The lowest SCN that is wanted, if the start is one by SCN.
    pub fn start_scn(&self) -> Option<Scn> {
        self.up_to_scn.map(|skipped| Scn(skipped.0 + 1))
    }

    pub fn includes(&self, commit_scn: Scn, commit_time: UtcTime) -> bool {
        Some(commit_scn) <= self.up_to_scn
            || self.before_time.is_some_and(|time| commit_time < time)
                && self.first_commit.is_none_or(|FirstCommit(first)| commit_scn < first)
    }

    /// Takes each commit that is wanted, and says whether it is the first to reach the time.
    #[inline]
    pub fn admit(&mut self, commit_scn: Scn) -> bool {
        let is_first = self.before_time.is_some() && self.first_commit.is_none();
        if is_first {
            self.first_commit = Some(FirstCommit(commit_scn));
        }
        is_first
    }

    pub fn store(&self, out: &mut Emitter) {
        out.set_note(NOTE, self.first_commit.as_ref());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        testkit::assert_sample("extract-began-1", &[FirstCommit(Scn(1006))]);
    }
}
