//! Finds out what a repositioning skips and what it reads again.

use std::time::{Duration, Instant};

use groups::GroupName;
use groups::text::plural;
use trail::{Event, Position, Reader, Result, Start, TrailPath, disk};

use crate::checkpoint::Placement;
use crate::origin::Origin;

/// An operator waits no longer than this for the counts.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub changes: u64,
    pub transactions: u64,
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} in {}", plural(self.changes, "change"), plural(self.transactions, "transaction"))
    }
}

#[derive(Default)]
pub struct Survey {
    pub skipped: Tally,
    repeated: Tally,
    ends_at_a_skip: bool,
}

/// What an `alter` does, in one line for each consequence.
pub struct Effects {
    pub text: String,
    /// Whether that says what is skipped from where the group was.
    pub is_counted: bool,
}

pub fn effects(
    name: &GroupName,
    old: &Placement,
    trail: &TrailPath,
    new: Origin,
    accepts_gap: bool,
) -> Result<Effects> {
    let is_same = match old.trail_id {
        Some(id) => trail.identify(&*disk::os())? == Some(id),
        None => old.trail().as_ref() == Some(trail),
    };
    let (mut text, mut is_counted) = (String::new(), false);
    if is_same {
        let was = Origin { position: old.reading(), ..old.origin };
        let start = was.position.min(new.position).map_or(Start::First, Start::At);
        let mut survey = Survey::default();
        let outcome = survey.count(Reader::new(disk::os(), trail.clone(), None, start), was, new);
        let least = if matches!(outcome, Ok(true)) { "" } else { "at least " };
        if survey.skipped.changes > 0 {
            text += &format!("That skips {least}{}, not yet delivered.\n", survey.skipped);
        }
        if survey.repeated.changes > 0 {
            let again = if old.has_started() { "again" } else { "more" };
            text += &format!("That reads {least}{} {again}.\n", survey.repeated);
        }
        is_counted = outcome.is_ok();
        match outcome {
            Ok(true) if text.is_empty() => text += "That neither skips nor repeats a change of the trail.\n",
            Ok(true) => {}
            Ok(false) => text += &format!("It was at {was}. Not all between the two could be counted.\n"),
            Err(error) => {
                text +=
                    &format!("It was at {was}, and what lies between cannot be read: {}.\n", error.message());
            }
        }
    } else {
        text += "This is another trail than the group has read so far.\n";
    }
    if let Some(scn) = old.delivered_scn() {
        text += &format!(
            "Duplicate suppression passes over what each handler has had, up to SCN {scn}. To deliver it \
             again, start with NOFILTERDUPTRANSACTIONS: replicat run {} --no-filter-duplicates\n",
            name.lower()
        );
    }
    if accepts_gap {
        text += "Whatever lies between a target's last change and that start is given up.\n";
    } else if !is_counted && !old.marks.is_empty() {
        text += "If the trail does not lead from a target's last change to that start, the group stops.\n";
    }
    Ok(Effects { text, is_counted })
}

impl Survey {
    /// One that only finds out whether anything is skipped, however long that takes.
    pub fn until_a_skip() -> Self {
        Self { ends_at_a_skip: true, ..Self::default() }
    }

    /// `reader` starts at the earlier of the two. Says whether the counts are complete.
    pub fn count(&mut self, reader: Reader, mut old: Origin, mut new: Origin) -> Result<bool> {
        let mut reader = reader.allowing_plain_changes(true);
        let (began, mut is_counted) = (Instant::now(), false);
        let is_past = |origin: Origin, at: Position| origin.gate.is_none() && origin.position <= Some(at);
        while if self.ends_at_a_skip { self.skipped.changes == 0 } else { began.elapsed() < PATIENCE } {
            let at = reader.position();
            if at.is_some_and(|at| is_past(old, at) && is_past(new, at)) {
                return Ok(true);
            }
            match reader.read()? {
                Event::Begin { transaction, .. } => {
                    is_counted = false;
                    for origin in [&mut old, &mut new].into_iter().filter(|origin| origin.position <= at) {
                        origin.gate.take_if(|gate| gate.admits(transaction));
                    }
                }
                Event::Change(entry) => {
                    let tally = match (is_past(old, entry.position), is_past(new, entry.position)) {
                        (true, true) => return Ok(true),
                        (true, false) => &mut self.skipped,
                        (false, true) => &mut self.repeated,
                        (false, false) => continue,
                    };
                    tally.changes += 1;
                    tally.transactions += u64::from(!std::mem::replace(&mut is_counted, true));
                }
                Event::Commit(_) => {}
                Event::Wait(trail::Wait::NoFiles { .. }) => return Ok(true),
                Event::Wait(wait) => return wait.into_end().map(|()| true),
            }
        }
        Ok(false)
    }
}
