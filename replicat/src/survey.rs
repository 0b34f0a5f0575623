//! Finds out what a repositioning skips and what it reads again.

use std::time::{Duration, Instant};

use groups::GroupName;
use groups::text::plural;
use trail::{Event, Position, Reader, Result, Start, TrailPath, disk};

use crate::checkpoint::Placement;
use crate::origin::{Origin, identify};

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
struct Survey {
    skipped: Tally,
    repeated: Tally,
}

/// One line for each consequence.
pub fn effects(name: &GroupName, old: &Placement, trail: &TrailPath, new: Origin) -> Result<String> {
    let is_same = match old.trail_id {
        Some(id) => identify(&*disk::os(), trail)? == Some(id),
        None => old.trail().as_ref() == Some(trail),
    };
    let mut text = String::new();
    if is_same {
        let was = Origin { position: old.lowest(), ..old.origin };
        let mut survey = Survey::default();
        let outcome = survey.count(trail, was, new);
        let least = if matches!(outcome, Ok(true)) { "" } else { "at least " };
        if survey.skipped.changes > 0 {
            text += &format!("That skips {least}{}, not yet delivered.\n", survey.skipped);
        }
        if survey.repeated.changes > 0 {
            let again = if old.has_started() { "again" } else { "more" };
            text += &format!("That reads {least}{} {again}.\n", survey.repeated);
        }
        match outcome {
            Ok(true) if text.is_empty() => text += "That neither skips nor repeats a change.\n",
            Ok(true) => {}
            Ok(false) => text += &format!("It was at {was}. Not all between the two could be counted.\n"),
            Err(error) => {
                let cause = error.message();
                text += &format!("It was at {was}. What cannot be read from there on is skipped: {cause}.\n");
            }
        }
    } else {
        text += "This is another trail than the group has read so far.\n";
    }
    if let Some(scn) = old.delivered_scn() {
        text += &format!(
            "Duplicate suppression passes over commits up to SCN {scn}, the last one delivered. To deliver \
             them again, start with NOFILTERDUPTRANSACTIONS: replicat run {} --no-filter-duplicates\n",
            name.lower()
        );
    }
    Ok(text)
}

impl Survey {
    /// Says whether the counts are complete.
    fn count(&mut self, trail: &TrailPath, mut old: Origin, mut new: Origin) -> Result<bool> {
        let start = old.position.min(new.position).map_or(Start::First, Start::At);
        let mut reader = Reader::new(disk::os(), trail.clone(), None, start).allowing_plain_changes(true);
        let (began, mut is_counted) = (Instant::now(), false);
        let is_past = |origin: Origin, at: Position| origin.gate.is_none() && origin.position <= Some(at);
        while began.elapsed() < PATIENCE {
            let at = reader.position();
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
