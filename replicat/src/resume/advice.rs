//! The stops of a start, each with a way on that loses nothing.

use groups::text::local_time;
use handlers::Owner;
use trail::model::{Scn, Transaction};
use trail::{Bookmark, Error, Missing, Position, TrailId};

use crate::board::Shared;
use crate::origin::Gate;

pub fn missing(shared: &Shared, bookmark: &Bookmark, missing: &Missing) -> Error {
    let (group, trail) = (shared.group(), &shared.trail);
    let reload = format!(
        "load the group's targets afresh, and go on from the load's SCN: replicat alter {group} --after-scn SCN --accept-gap"
    );
    let unfiltered = format!("{reload}, then replicat run {group} --no-filter-duplicates");
    let hint = match missing {
        Missing::NotReached => format!(
            "If the trail was restored or made anew, let it be mined up to there, and start again. If the source \
             itself has gone back, as after a failover, {unfiltered}"
        ),
        Missing::Unmarked => {
            "Start the extract or receiver that writes it, which mends that. Then start again.".to_owned()
        }
        Missing::BeginsAfter(_) => format!(
            "Restore the trail's earlier files, or mine the changes again into another trail and move the group with \
             `replicat alter {group} --trail`. If they are gone, {reload}"
        ),
        Missing::Differs(..) if bookmark.last().is_some_and(|last| last.refilled.is_some()) => format!(
            "That transaction was filled in for a mended TABLE, which no other mining repeats. Put the earlier trail \
             back. If it is lost, {unfiltered}"
        ),
        Missing::Differs(..) => format!(
            "If the files are not this group's trail, put the right ones back. If the source has taken another \
             course, as after a failover, the target holds changes that it has lost: {unfiltered}"
        ),
        Missing::OtherDatabase(_) => format!(
            "If the files are not this group's trail, put the right ones back. If the target is to take this \
             database's changes on top of what it holds: replicat alter {group} --accept-gap"
        ),
    };
    Error::data(format!("its target has got to {bookmark}, and {trail} does not lead there: {missing}"))
        .hint(hint)
}

/// The target is at `bookmark`, and the group was told to start later.
pub fn gap(shared: &Shared, bookmark: &Bookmark, start: &dyn std::fmt::Display) -> Error {
    let (group, pos) = (shared.group(), bookmark.next.pos());
    Error::data(format!(
        "its target has got to {bookmark}, and a start at {start} would leave out the changes between the two"
    ))
    .hint(format!(
        "To deliver them: replicat alter {group} --pos {pos}. If the target does not need them: \
         replicat alter {group} --accept-gap"
    ))
}

/// The targets are empty, or loaded as of the gate, and `first` is the earliest that the trail has.
pub fn begins_too_late(shared: &Shared, gate: Gate, first: &Transaction) -> Error {
    let (group, trail, scn) = (shared.group(), &shared.trail, first.commit_scn);
    Error::data(format!("the group begins at {gate}, but {trail} begins only at SCN {scn}, so changes between the two may be missing"))
        .hint(format!(
            "Mine input that reaches back to {gate} into another trail, with the extract's --after-scn and no \
             pump that rewrites it. Or load the targets as of an SCN from {scn} on, and begin after that one. If the \
             source had no changes for them in between: replicat alter {group} --accept-gap"
        ))
}

pub fn backlog_gone(shared: &Shared, tables: &str, from: Scn, at: &Bookmark) -> Error {
    let (group, trail) = (shared.group(), &shared.trail);
    Error::data(format!("a mended statement has missed {tables} from SCN {from} on, and {trail} does not have all of that"))
        .hint(format!(
            "Restore the trail's earlier files, or mine the changes again into another trail and move the group with \
             `replicat alter {group} --trail`. Else {}", load_tables(&group, at)
        ))
}

pub fn backlog_incomplete(group: &str, at: &Bookmark) -> Error {
    Error::data("a mended statement may have missed tables beyond the many that were remembered")
        .hint(format!("To go on, {}", load_tables(group, at)))
}

/// The group goes on where it is, so a later load would get some changes twice.
fn load_tables(group: &str, at: &Bookmark) -> String {
    let scn = at.newest_scn().or(at.last().map(|last| last.scn)).unwrap_or_default();
    format!("load the statement's tables as of SCN {scn}, and then: replicat alter {group} --accept-gap")
}

pub fn another_site(group: &str, Owner { added, home, .. }: &Owner) -> Error {
    Error::data(format!(
        "its target holds the position of another replicat of this name, which was added on {} in {home}",
        local_time(*added)
    ))
    .hint(format!(
        "Give this group a name of its own. If it replaces that one, stop that one, and then: \
         replicat alter {group} --take-over"
    ))
}

/// `whole_from` is the start of the trail, if its first file is still there.
pub fn no_position(group: &str, cause: &str, whole_from: Option<Position>) -> Error {
    let replay = whole_from.map(|Position { seqno, .. }| {
        format!(
            "For an empty target, the whole trail is still there: replicat alter {group} --extseqno {seqno}. "
        )
    });
    Error::data(cause).hint(format!(
        "{}For one that is loaded as of an SCN which all other handlers have passed: replicat alter {group} \
         --after-scn SCN. The others get nothing twice.",
        replay.unwrap_or_default()
    ))
}

pub fn another_trail(group: &str, expected: TrailId, found: TrailId) -> Error {
    Error::data(format!(
        "the position is in trail {expected}, but the files belong to another trail, {found}"
    ))
    .hint(format!(
        "If the trail was made anew: replicat alter {group} --trail dirdat/PREFIX. Each handler then goes on \
             after the last transaction that it delivered. If not, put the right files back."
    ))
}
