//! `alter`, and taking it back.

use bincode::{Decode, Encode};
use groups::{GroupName, Home, Program};
use trail::model::{Scn, UtcTime};
use trail::{Error, Result};

use super::{Begin, Checkpoint, Input, change, mirrors};

#[derive(Clone, Debug, Default)]
pub struct Alteration {
    pub source: Option<Input>,
    pub begin: Option<Begin>,
    /// `ETROLLOVER`
    pub rollover: bool,
}

/// Where a group stood before an `alter`.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(super) struct Undo {
    source: Input,
    /// Where it would have gone on.
    next: Begin,
    epochs: Vec<UtcTime>,
}

pub fn alter(home: &Home, name: &GroupName, alteration: Alteration) -> Result<String> {
    let Alteration { source, begin, rollover } = alteration;
    if source.is_none() && begin.is_none() && !rollover {
        return Err(
            Error::usage("nothing is to be altered").hint("Give a position, a source trail, or ETROLLOVER.")
        );
    }
    let reads_files = || {
        let params = home.read_parameters(Program::Extract, &home.parameter_file(name));
        params.is_ok_and(|params| !params.extract.source_files.is_empty())
    };
    if matches!(begin, Some(Begin::Now(_))) && reads_files() {
        return Err(Error::usage(format!(
            "EXTRACT {name} reads files, which have no present moment to begin at"
        ))
        .hint("Give a time with --begin, or an SCN with --after-scn."));
    }
    change(home, name, |checkpoint, stopped| {
        let source = source.filter(|source| *source != checkpoint.input);
        if source.is_none() && is_mirror(home, name, checkpoint)? {
            return Err(Error::usage(format!(
                "EXTRACT {name} mirrors its source, so it goes on from what its receiver has"
            ))
            .hint("Reposition the replicat that reads the copy, or roll the source's extract."));
        }
        let mut reply = "EXTRACT altered.".to_owned();
        if source.is_some() || begin.is_some() {
            let before = standing(home, name, checkpoint)?;
            let is_trail = |input: &Input| matches!(input, Input::Trail(_));
            let is_moved =
                begin.is_none() && source.as_ref().is_some_and(is_trail) && is_trail(&checkpoint.input);
            if let Some(source) = source {
                checkpoint.input = source;
                checkpoint.begin_epoch(Begin::Resume);
            }
            checkpoint.position(begin.unwrap_or_default())?;
            checkpoint.check_source(home)?;
            if is_moved {
                groups::forget_heartbeats(home, name, stopped)?;
                checkpoint.restored.clone_from(&before.epochs);
                reply += "\nIt goes on after the last transaction that it has read, and stops if that trail lacks it.";
            } else {
                reply += &effects(&before, checkpoint);
            }
            reply += &format!("\nTo take this back: extract alter {} --undo", name.lower());
            checkpoint.undo = Some(before);
            groups::forget_position(home, name, stopped)?;
        }
        if rollover {
            checkpoint.rollover = UtcTime::now();
            reply += "\nAt its next start it begins a new trail file. Readers follow by themselves.";
        }
        Ok(reply)
    })
}

/// Undoing twice redoes it.
pub fn undo_alter(home: &Home, name: &GroupName) -> Result<String> {
    change(home, name, |checkpoint, stopped| {
        let Undo { source, next, epochs } = checkpoint.undo.take().ok_or_else(|| {
            Error::usage(format!("EXTRACT {name} has not been repositioned, so there is nothing to undo"))
        })?;
        checkpoint.undo = Some(standing(home, name, checkpoint)?);
        checkpoint.input = source;
        checkpoint.begin_epoch(next);
        checkpoint.restored = epochs;
        checkpoint.check_source(home)?;
        groups::forget_position(home, name, stopped)?;
        Ok(format!(
            "EXTRACT altered.\nIt is back at {next}. What it has written since the alter stays in its trail."
        ))
    })
}

fn is_mirror(home: &Home, name: &GroupName, checkpoint: &Checkpoint) -> Result<bool> {
    let Some(source) = checkpoint.input.trail_in(home) else { return Ok(false) };
    Ok(mirrors(home, name.as_str(), &source)?.iter().any(|hold| hold.acknowledged.is_some()))
}

fn standing(home: &Home, name: &GroupName, checkpoint: &Checkpoint) -> Result<Undo> {
    let reached = groups::observe(home, Program::Extract, name)?.status.unwrap_or_default().checkpoint;
    let next = match checkpoint.input.trail() {
        Some(_) => reached.position.max(checkpoint.reached).map(Begin::Position),
        None => reached.scn.map(|scn| Begin::Scn(Scn(scn.0.saturating_add(1)))),
    };
    let epochs = [&checkpoint.restored[..], &[checkpoint.epoch]].concat();
    Ok(Undo { source: checkpoint.input.clone(), next: next.unwrap_or(checkpoint.begin), epochs })
}

fn effects(before: &Undo, after: &Checkpoint) -> String {
    let begin = after.begin;
    let start = match (begin, after.input.trail()) {
        (Begin::Resume, Some(trail)) => format!("the first file of {trail}"),
        _ => begin.to_string(),
    };
    let (stood, order) = match (before.next, begin) {
        (Begin::Scn(next), Begin::Scn(scn)) => {
            (format!("SCN {}", next.0.saturating_sub(1)), Some(scn.cmp(&next)))
        }
        (Begin::Scn(next), _) => (format!("SCN {}", next.0.saturating_sub(1)), None),
        (Begin::Position(next), Begin::Position(position)) => (next.to_string(), Some(position.cmp(&next))),
        (next, _) => (next.to_string(), None),
    };
    let effect = match order.filter(|_| before.source == after.input) {
        Some(std::cmp::Ordering::Less) => "The commits between the two are written again.",
        Some(std::cmp::Ordering::Equal) if matches!(begin, Begin::Scn(_)) => {
            "Nothing is skipped or repeated, but for further commits at that very SCN."
        }
        Some(std::cmp::Ordering::Equal) => "Nothing is skipped or repeated.",
        Some(std::cmp::Ordering::Greater) => "The commits between the two are skipped.",
        None => {
            "Commits before the new start are skipped; those after it are written even if the trail has them."
        }
    };
    format!("\nIt had reached {stood}, and at its next start it begins at {start}. {effect}")
}
