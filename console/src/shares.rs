//! `alter NAME --forget-shares`, which is safe only while all shares of a trail stand at one position.

use groups::{GroupLock, Home, share_totals};
use trail::{Error, Result};

use crate::group::{Group, Input};
use crate::purge::is_same_trail;

const HOW_TO_LEVEL: &str = "Stop the extract that reads the database, run each share with its earlier statements until \
    it has caught up, and stop it. Add --force only if no row that was delivered changes its group, as when a misspelt \
    column has stopped this one.";

#[derive(Debug, clap::Args)]
pub struct ForgetShares {
    /// Lets it start with other @RANGE shares, once all that share its source stand at one position
    #[arg(long, conflicts_with_all = ["Input", "Place", "undo"])]
    pub forget_shares: bool,
    /// Does so although they stand apart: the rows that change their group lose or repeat what lies between
    #[arg(long, requires = "forget_shares")]
    force: bool,
}

impl ForgetShares {
    /// Returns the text for the operator.
    pub fn execute(&self, home: &Home, group: &Group) -> Result<String> {
        let stopped = GroupLock::take(home, &group.name)?;
        let mut reply = format!(
            "{} altered.\nIts position stays, and its next start takes the shares that it is then given.",
            group.program
        );
        if let Some(own) = group.facts(home)?.input {
            let siblings = siblings(home, group, &own)?;
            match unevenness(home, group, &own, &siblings)? {
                Some(cause) if self.force => reply += &format!("\n{cause}."),
                Some(cause) => return Err(Error::usage(cause).hint(HOW_TO_LEVEL)),
                None => {}
            }
            for (other, _) in siblings {
                reply += &format!(
                    "\n{other} still has its earlier share: alter it too, or delete it, before it starts."
                );
            }
        }
        groups::forget_shares(home, &group.name, &stopped).map(|()| reply)
    }
}

/// The other groups of this home that have shared the same trail among as many.
fn siblings(home: &Home, group: &Group, own: &Input) -> Result<Vec<(Group, Input)>> {
    let (totals, mut siblings) = (share_totals(home, &group.name)?, Vec::new());
    for other in Group::all(home)?.into_iter().filter(|other| other != group) {
        if !share_totals(home, &other.name)?.is_disjoint(&totals)
            && let Some(input) = other.facts(home)?.input
            && is_same_trail(input.trail.path(), own.trail.path())
        {
            siblings.push((other, input));
        }
    }
    Ok(siblings)
}

/// Names a sibling that runs or stands elsewhere.
fn unevenness(
    home: &Home,
    group: &Group,
    own: &Input,
    siblings: &[(Group, Input)],
) -> Result<Option<String>> {
    for (other, input) in siblings {
        if groups::observe(home, other.program, &other.name)?.pid.is_some() {
            return Ok(Some(format!("{other} has another share of the same trail, and is running")));
        } else if own.needed_from != input.needed_from {
            let [here, there] = [own, input]
                .map(|it| it.needed_from.map_or("the first file".to_owned(), |at| at.to_string()));
            return Ok(Some(format!(
                "{group} stands at {here}, and {other}, which has another share of the same trail, at {there}"
            )));
        }
    }
    Ok(None)
}
