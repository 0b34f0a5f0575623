//! `dirchk/NAME.shares`: the `@RANGE` shares that a group has run with.
//!
//! Groups that share a trail each have their own position. A row that a new share moves from a group that is behind
//! to one that is ahead would lose the changes between the two.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use params::{Params, PatternId};
use trail::disk::SharedDisk;
use trail::{CheckpointFile, Error, Result, Stored, disk};

use crate::{Folder, GroupLock, GroupName, Home, Program};

/// Empty for statements that take all rows.
type Ranges = BTreeSet<String>;

/// By the statements' source.
#[derive(Debug, Default, PartialEq, Encode, Decode)]
struct Shares(BTreeMap<PatternId, Ranges>);

impl Stored for Shares {
    const NAME: &'static str = "group's record of its shares";
    const TAG: [u8; 4] = *b"SHAR";
    const VERSION: u16 = 1;
}

impl Shares {
    fn of(params: &Params) -> Self {
        let selections = params.extract.outputs.iter().map(|output| &output.selection);
        let mut shares = Self::default();
        for rule in selections.chain([&params.replicat.selection]).flat_map(|selection| &*selection.rules) {
            shares.0.entry(rule.source.id()).or_default().extend(rule.shares());
        }
        shares
    }

    /// The old and the new ranges of some table. A statement that has gone may have been replaced by a new one.
    fn change_to<'a>(&'a self, new: &'a Self) -> Option<[&'a Ranges; 2]> {
        let kept = self.0.iter().filter_map(|(id, old)| Some([old, new.0.get(id)?]));
        let (gone, added) = (self.beyond(new), new.beyond(self));
        let replaced =
            gone.iter().flat_map(|old| added.iter().map(|new| [*old, *new])).filter(|_| gone != added);
        kept.chain(replaced).find(|[old, new]| old != new)
    }

    fn beyond(&self, other: &Self) -> BTreeSet<&Ranges> {
        self.0.iter().filter(|(id, _)| !other.0.contains_key(id)).map(|(_, ranges)| ranges).collect()
    }
}

fn file(disk: SharedDisk, home: &Home, name: &GroupName) -> CheckpointFile<Shares> {
    CheckpointFile::new(disk, home.group_file(Folder::Checkpoints, name, "shares"))
}

/// Fails if the group has run with other shares.
pub(crate) fn keep(
    disk: SharedDisk,
    home: &Home,
    (program, name): (Program, &GroupName),
    params: &Params,
) -> Result<()> {
    let (file, shares) = (file(disk, home, name), Shares::of(params));
    let alter = format!("{} alter {} --forget-shares", program.command(), name.lower());
    let stored = file.load().map_err(|error| match error.kind() {
        trail::Kind::Damaged => {
            error.hint(format!("If no @RANGE has changed since the group last ran: {alter}"))
        }
        _ => error,
    })?;
    if let Some([old, new]) = stored.as_ref().and_then(|stored| stored.change_to(&shares)) {
        let [old, new] = [old, new].map(|ranges| match ranges.is_empty() {
            true => "all rows".to_owned(),
            false => Vec::from_iter(ranges.iter().map(String::as_str)).join(" and "),
        });
        return Err(Error::usage(format!(
            "{program} {name} has run with {old}, and is now to take {new}: rows that change their group would lose \
             or repeat the changes between the two groups' positions"
        ))
        .hint(format!(
            "Put the earlier shares back. To change them, stop what writes to their source, and run every share, and \
             all that reads from it, until it has caught up. Then give each its new share, with: {alter}. Add any new \
             group at the position that `info` shows for the others."
        )));
    }
    if stored.as_ref() == Some(&shares) { Ok(()) } else { file.store(&shares) }
}

pub(crate) fn remove(home: &Home, name: &GroupName) -> Result<()> {
    file(disk::os(), home, name).remove()
}

/// Lets a stopped group start with other shares. Returns the text for the operator.
pub fn forget_shares(home: &Home, program: Program, name: &GroupName) -> Result<String> {
    if !home.checkpoint_file(program, name).exists() {
        return Err(Error::usage(format!("{program} {name} does not exist"))
            .hint("`trail shell -c 'info all'` lists the groups."));
    }
    let _stopped = GroupLock::take(home, name)?;
    remove(home, name)?;
    Ok(format!(
        "{program} altered.\nIts position stays, and its next start takes the shares that it is then given."
    ))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn shares(maps: &[&str]) -> Shares {
        let map = |map: &&str| match map.split_once(' ') {
            Some((table, range)) => format!("MAP {table}, TARGET dw.*, FILTER (@RANGE ({range}));\n"),
            None => format!("MAP {map}, TARGET dw.*;\n"),
        };
        let text = format!("REPLICAT r\n{}", maps.iter().map(map).collect::<String>());
        Shares::of(
            &Params::parse(Path::new(""), Path::new("r.prm"), &text, params::Program::Replicat).unwrap(),
        )
    }

    #[test]
    fn only_another_share_of_some_table_is_a_change() {
        for (old, new, is_change) in [
            (&["app.a 1, 2"][..], &["APP.A 1,2"][..], false),
            (&["app.a 1, 2"], &["app.a 1, 2", "app.b 1, 3", "app.c"], false),
            (&["app.a 1, 2", "app.b"], &["app.b"], false),
            (&["app.a 1, 2"], &["app.* 1, 2"], false),
            (&["app.a 1, 2", "app.b"], &["app.a* 1, 2", "app.b*"], false),
            (&["app.a 1, 2"], &["app.a 1, 3"], true),
            (&["app.a 1, 2"], &["app.a 2, 2"], true),
            (&["app.a 1, 2"], &["app.a 1, 2, id"], true),
            (&["app.a 1, 2"], &["app.a"], true),
            (&["app.a"], &["app.a 1, 2"], true),
            (&["app.a 1, 2"], &["app.* 1, 3"], true),
        ] {
            assert_eq!(shares(old).change_to(&shares(new)).is_some(), is_change, "{old:?} to {new:?}");
        }
    }

    #[test]
    fn the_record_of_version_1_is_read() {
        testkit::assert_sample("shares-1", &[shares(&["app.a 1, 2, id", "app.b"])]);
    }
}
