//! `info`, in GGSCI's layout and as JSON.

use groups::text::{labelled, local_time_exact};
use groups::{Activity, Detail, GroupName, Home, Observed, Program, State, observe};
use serde_json::{Value, json};
use trail::model::{TransactionKind, UtcTime};
use trail::{Bookmark, Digits, Event, Position, Reader, Result, Start, TrailPath, disk};

use crate::checkpoint::{Placement, load};
use crate::origin::Gate;

pub fn info(home: &Home, name: &GroupName, detail: Detail) -> Result<String> {
    let observed = observe(home, Program::Replicat, name)?;
    let checkpoint = load(home, name)?;
    let placement = &checkpoint.placement;
    let mut text = observed.info_heading(checkpoint.added);
    text += &labelled("Log Read Checkpoint", &read_checkpoint(placement)?);
    text.extend(placement.origin.gate.map(|gate| labelled("Begins At", &gate.to_string())));
    text.extend(placement.held().map(|from| {
        labelled("Holds Trail From", &format!("{from}, for a statement that has selected nothing"))
    }));
    text += &observed.info_footer();
    match detail {
        Detail::Brief => {}
        Detail::Detail => {
            let targets = observed.status.iter().flat_map(|status| &status.targets);
            text += "\n";
            text.extend(targets.map(|target| labelled("Target", target)));
            let files = [
                ("Report file", home.report_file(name)),
                ("Parameter file", home.parameter_file(name)),
                ("Checkpoint file", home.checkpoint_file(Program::Replicat, name)),
                ("Error log", home.event_log()),
            ];
            text.extend(files.map(|(label, path)| labelled(label, &path.to_string_lossy())));
        }
        Detail::Checkpoints => {
            text += &checkpoints(placement, checkpoint.undo.as_ref());
            if may_be_behind(&observed) {
                text += "\n  The targets may be further than this. Once the group has been started and stopped, they are not.\n";
            }
        }
    }
    Ok(text)
}

fn read_checkpoint(placement: &Placement) -> Result<String> {
    let Some(trail) = placement.trail() else { return Ok("Not Available (SPECIALRUN)".to_owned()) };
    let position = reading(placement, &trail)?;
    let files = trail.list(&*disk::os())?;
    let existing = files.into_iter().find(|(seqno, _)| *seqno == position.seqno).map(|(_, path)| path);
    let file = existing.unwrap_or_else(|| trail.file(position.seqno, Digits::Six));
    let time = match (last_commit(placement), placement.origin.gate) {
        (Some(time), _) | (None, Some(Gate::Time(time))) => local_time_exact(time),
        _ => "First Record".to_owned(),
    };
    Ok(format!("File {}\n{time}  RBA {}", file.display(), position.rba))
}

fn reading(placement: &Placement, trail: &TrailPath) -> Result<Position> {
    let oldest = trail.list(&*disk::os())?.first().map(|(seqno, _)| Position::start_of(*seqno));
    Ok(placement.reading().or(oldest).unwrap_or_default())
}

fn last_commit(placement: &Placement) -> Option<UtcTime> {
    placement.slowest()?.last_commit.map(|(_, time)| time)
}

fn checkpoints(placement: &Placement, undo: Option<&Placement>) -> String {
    let mut text = "\nCurrent Checkpoint Detail:\n".to_owned();
    text += &format!("\n  Startup Checkpoint: {}\n  Epoch: {}\n", placement.origin, placement.epoch);
    text.extend(placement.trail_id.map(|id| format!("  Trail Identity: {id}\n")));
    for mark in placement.marks.iter().filter(|_| placement.has_started()) {
        let (Position { seqno, rba }, position) = (mark.position.next(), &mark.position);
        text += &format!("\n  Current Checkpoint (handler {}):\n", mark.handler);
        text += &format!("    Sequence #: {seqno}\n    RBA: {rba}\n");
        text.extend(
            position.last_commit.map(|(_, time)| format!("    Timestamp: {}\n", local_time_exact(time))),
        );
        text.extend(position.at.newest_scn().map(|scn| format!("    Latest CSN delivered: {scn}\n")));
        let unfinished = placement.trail().and_then(|trail| unfinished_commit(trail, &position.at));
        text.extend(unfinished.map(|next| format!("    Not yet delivered whole: {next}\n")));
    }
    let before = undo.and_then(|undo| undo.trail().zip(undo.reading()));
    text.extend(
        before.map(|(trail, position)| format!("\n  Before the last alter: {position} of {trail}\n")),
    );
    text
}

/// The checkpoint follows the targets by up to a second, and catches up when a run ends by itself.
fn may_be_behind(observed: &Observed) -> bool {
    observed.status.as_ref().is_some_and(|status| {
        status.state != State::Stopped || matches!(status.activity, Activity::Failed(_))
    })
}

/// The trail's next transaction, if it was begun or has the SCN of the last. A start after that SCN would lose it.
fn unfinished_commit(trail: TrailPath, at: &Bookmark) -> Option<String> {
    let mut reader = Reader::new(disk::os(), trail, Some(at.trail), Start::At(at.next));
    // A trail that cannot be read is for a run to report.
    let Ok(Event::Begin { transaction, next_index }) = reader.read() else { return None };
    let is_tied =
        transaction.kind == TransactionKind::Committed && Some(transaction.commit_scn) == at.newest_scn();
    (is_tied || next_index > 0).then(|| transaction.to_string())
}

pub fn info_json(home: &Home, name: &GroupName) -> Result<Value> {
    let mut object = observe(home, Program::Replicat, name)?.to_json();
    let placement = load(home, name)?.placement;
    let json = |at: Position| json!({"seqno": at.seqno.signed(), "rba": at.rba.0, "pos": at.pos()});
    let trail = placement.trail();
    object["position"] = trail.as_ref().map(|trail| reading(&placement, trail)).transpose()?.map(json).into();
    object["trail"] = trail.map(|trail| trail.to_string()).into();
    object["holds_trail_from"] = placement.held().map(json).into();
    object["epoch"] = placement.epoch.0.into();
    object["begins_at"] = placement.origin.gate.map(|gate| gate.to_string()).into();
    object["delivered_scn"] = placement.delivered_scn().map(|scn| scn.0).into();
    let marks = placement.marks.iter().filter(|_| placement.has_started());
    object["handlers"] =
        Value::Object(marks.map(|mark| (mark.handler.clone(), json(mark.position.next()))).collect());
    Ok(object)
}
