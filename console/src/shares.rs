//! `alter NAME --forget-shares`, which is safe only while all shares of a trail stand at one position.

use groups::{GroupLock, Home, share_totals};
use trail::{Error, Position, Result};

use crate::group::Group;
use crate::purge::is_same_trail;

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
        if !home.checkpoint_file(group.program, &group.name).exists() {
            return Err(Error::usage(format!("{group} does not exist"))
                .hint("`trail shell -c 'info all'` lists the groups."));
        }
        let stopped = GroupLock::take(home, &group.name)?;
        let mut reply = format!(
            "{} altered.\nIts position stays, and its next start takes the shares that it is then given.",
            group.program
        );
        let siblings = siblings(home, group)?;
        match unevenness(home, group, &siblings)? {
            Some(cause) if self.force => reply += &format!("\n{cause}."),
            Some(cause) => {
                return Err(Error::usage(cause).hint(
                    "Stop the extract that reads the database, run each share with its earlier statements until it \
                     has caught up, and stop it. Add --force only if no row that was delivered changes its group, as \
                     when a misspelt column has stopped this one.",
                ));
            }
            None => {}
        }
        for Sibling { group, .. } in siblings {
            reply += &format!(
                "\n{group} still has its earlier share: alter it too, or delete it, before it starts."
            );
        }
        groups::forget_shares(home, &group.name, &stopped).map(|()| reply)
    }
}

/// A group of this home that has shared the same trail among as many, and where each of the two stands.
struct Sibling {
    group: Group,
    here: Option<Position>,
    there: Option<Position>,
}

fn siblings(home: &Home, group: &Group) -> Result<Vec<Sibling>> {
    let (Some(own), totals) = (group.facts(home)?.input, share_totals(home, &group.name)?) else {
        return Ok(Vec::new());
    };
    let mut siblings = Vec::new();
    for other in Group::all(home)?.into_iter().filter(|other| other != group) {
        if !share_totals(home, &other.name)?.is_disjoint(&totals)
            && let Some(input) = other.facts(home)?.input
            && is_same_trail(input.trail.path(), own.trail.path())
        {
            siblings.push(Sibling { group: other, here: own.needed_from, there: input.needed_from });
        }
    }
    Ok(siblings)
}

/// Names a sibling that runs or stands elsewhere.
fn unevenness(home: &Home, group: &Group, siblings: &[Sibling]) -> Result<Option<String>> {
    for Sibling { group: other, here, there } in siblings {
        let [here, there] =
            [here, there].map(|at| at.map_or("the first file".to_owned(), |at| at.to_string()));
        if groups::observe(home, other.program, &other.name)?.pid.is_some() {
            return Ok(Some(format!("{other} has another share of the same trail, and is running")));
        } else if here != there {
            return Ok(Some(format!(
                "{group} stands at {here}, and {other}, which has another share of the same trail, at {there}"
            )));
        }
    }
    Ok(None)
}
