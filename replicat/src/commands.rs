//! `add`, `alter` and `delete`. Each returns the text to show, which begins with GGSCI's reply.

use groups::{GroupLock, GroupName, Home, Program, observe};
use handlers::Epoch;
use params::{Params, Properties};
use trail::model::UtcTime;
use trail::{Error, Kind, Result, TrailPath};

use crate::checkpoint::{self, Checkpoint, Consent, Input, Placement, load};
use crate::origin::{From, Origin};
use crate::survey::{self, Effects};

/// What is `None` stays as it is. Another trail alone is read from its first file.
#[derive(Clone, Debug, Default)]
pub struct Alteration {
    pub trail: Option<TrailPath>,
    pub from: Option<From>,
    pub overrides: Overrides,
}

/// What a group refuses to do unless it is told to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overrides {
    /// Start though changes are missing between a target's last one and the start.
    pub accepts_gap: bool,
    /// Take the place of another group of this name, whose position a target holds.
    pub takes_over: bool,
}

impl Overrides {
    fn consent(self) -> Consent {
        Consent { accepts_gap: self.accepts_gap, takes_over: self.takes_over, ..Consent::default() }
    }
}

pub fn add(
    home: &Home,
    name: &GroupName,
    trail: TrailPath,
    from: From,
    overrides: Overrides,
) -> Result<String> {
    let origin = Origin::new(from, &trail, None)?;
    let remark = check(&trail, origin)?;
    create(home, name, Input::of(&trail)?, origin, overrides)?;
    Ok(format!("REPLICAT added.\n{remark}"))
}

/// Adds a group whose parameter file names its input, and that keeps no position.
pub fn add_special(home: &Home, name: &GroupName) -> Result<String> {
    create(home, name, Input::SpecialRun, Origin::default(), Overrides::default())
        .map(|()| "REPLICAT added.\n".to_owned())
}

fn create(home: &Home, name: &GroupName, input: Input, origin: Origin, overrides: Overrides) -> Result<()> {
    home.ensure_unused(name)?;
    let lock = GroupLock::take(home, name)?;
    home.ensure_unused(name)?;
    groups::forget(home, name, &lock)?;
    let (epoch, consent) = (Epoch::default().next(), overrides.consent());
    let placement = Placement { input, epoch, origin, consent, ..Placement::default() };
    checkpoint::file(trail::disk::os(), home, name).store(&Checkpoint::new(UtcTime::now(), placement))
}

/// It also takes the place of a checkpoint that is lost or damaged.
pub fn alter(home: &Home, name: &GroupName, alteration: Alteration) -> Result<String> {
    if let Err(error) = load(home, name) {
        return replace_lost(home, name, alteration, error);
    }
    let (lock, checkpoint) = open(home, name)?;
    let old = &checkpoint.placement;
    let Some(old_trail) = old.trail() else {
        return Err(Error::usage(format!("REPLICAT {name} is a SPECIALRUN, which keeps no position"))
            .hint("Give BEGIN and END in its parameter file."));
    };
    let Alteration { trail, from, mut overrides } = alteration;
    // An override that no start has used yet still holds, so that two can be given one after the other.
    let unused = if old.has_started() { Consent::default() } else { old.consent };
    if trail.is_none() && from.is_none() {
        if overrides == Overrides::default() {
            return Err(
                Error::usage("there is nothing to alter").hint("Give a position, a time, an SCN or a trail.")
            );
        }
        overrides.accepts_gap |= unused.accepts_gap;
    }
    overrides.takes_over |= unused.takes_over;
    if trail.is_some() {
        groups::forget_heartbeats(home, name, &lock)?;
    }
    let (stays, trail) = (trail.is_none() && from.is_none(), trail.unwrap_or_else(|| old_trail.clone()));
    let origin = if stays {
        let here = Origin { position: old.reading(), ..old.origin };
        if here.check(&trail).is_ok() { here } else { Origin { position: None, ..here } }
    } else {
        let reading = old.reading().filter(|_| trail == old_trail).map(|position| position.seqno);
        Origin::new(from.unwrap_or(From::First), &trail, reading)?
    };
    reposition(home, name, checkpoint, &trail, origin, overrides)
}

fn replace_lost(home: &Home, name: &GroupName, alteration: Alteration, loss: Error) -> Result<String> {
    // A group that ran and was not deleted has left its status behind.
    let status = observe(home, Program::Replicat, name)?.status.filter(|status| !status.source.is_empty());
    let last_read = status.map(|status| home.path(status.source));
    let last_read =
        last_read.map(|path| if path.is_file() { TrailPath::Single(path) } else { TrailPath::Series(path) });
    let is_known = last_read.is_some() || home.parameter_file(name).exists();
    let is_lost = is_known && matches!(loss.kind(), Kind::Usage | Kind::Damaged);
    let from = alteration.from.or(alteration.trail.is_some().then_some(From::First));
    let Some((trail, from)) = alteration.trail.or(last_read).zip(from).filter(|_| is_lost) else {
        return Err(loss);
    };
    let origin = Origin::new(from, &trail, None)?;
    let remark = check(&trail, origin)?;
    if loss.kind() == Kind::Damaged {
        delete(home, name)?;
    }
    create(home, name, Input::of(&trail)?, origin, alteration.overrides)?;
    Ok(format!(
        "REPLICAT altered.\nIt had no checkpoint that could be read, and now starts at {origin} of {trail}.\n{remark}\
         Duplicate suppression goes by what its targets remember; one that keeps no position gets everything \
         from there on.\n"
    ))
}

/// Goes back to where the group was before its last `alter`. Undoing twice redoes it.
pub fn undo_alter(home: &Home, name: &GroupName) -> Result<String> {
    let (_lock, mut checkpoint) = open(home, name)?;
    let Some((earlier, trail)) =
        checkpoint.undo.take().and_then(|undo| undo.trail().map(|trail| (undo, trail)))
    else {
        return Err(Error::usage(format!(
            "REPLICAT {name} has not been altered, so there is nothing to undo"
        )));
    };
    let origin = Origin { position: earlier.reading(), ..earlier.origin };
    if checkpoint.placement.has_started() {
        // Targets have seen the newer epoch, so only a still newer one can override it.
        return reposition(home, name, checkpoint, &trail, origin, Overrides::default());
    }
    check(&trail, origin)?;
    checkpoint.undo = Some(std::mem::replace(&mut checkpoint.placement, earlier));
    checkpoint::file(trail::disk::os(), home, name).store(&checkpoint)?;
    Ok(format!("REPLICAT altered.\nIt is back at {origin} of {trail}, as if it had not been altered.\n"))
}

fn reposition(
    home: &Home,
    name: &GroupName,
    checkpoint: Checkpoint,
    trail: &TrailPath,
    origin: Origin,
    overrides: Overrides,
) -> Result<String> {
    let remark = check(trail, origin)?;
    let old = checkpoint.placement;
    let Effects { text: effects, is_counted } =
        survey::effects(name, &old, trail, origin, overrides.accepts_gap)?;
    // Before its first start a group does not know where its targets are.
    let skips_from = if old.has_started() { old.reading() } else { old.consent.skips_from };
    let consent =
        Consent { is_altered: true, skips_from: skips_from.filter(|_| is_counted), ..overrides.consent() };
    let placement = Placement {
        input: Input::of(trail)?,
        epoch: old.epoch.next(),
        origin,
        consent,
        loaded_at: old.loaded_at.filter(|_| origin.gate.is_none()),
        marks: old.marks.clone(),
        ..Placement::default()
    };
    checkpoint::file(trail::disk::os(), home, name).store(&Checkpoint {
        placement,
        undo: Some(old),
        ..checkpoint
    })?;
    let undo = format!("To take this back: replicat alter {} --undo", name.lower());
    Ok(format!("REPLICAT altered.\nIt starts at {origin} of {trail}.\n{remark}{effects}{undo}\n"))
}

/// Removes all that the home keeps for the group. What Kafka or a database remembers stays there.
pub fn delete(home: &Home, name: &GroupName) -> Result<String> {
    let lock = lock(home, name)?;
    let mut reply = format!("Deleted REPLICAT {name}.\n");
    if load(home, name).is_ok() {
        for state in handlers::forget_group(&home.path(""), name.as_str(), properties(home, name).as_ref())? {
            reply += &format!(
                "{} stays, since unfinished files may depend on it. To finish them, add the group again and run it.\n",
                state.display()
            );
        }
    } else {
        reply += "Its checkpoint could not be read, so the state of its file handlers stays: \
                  added again, it passes over what they have written.\n";
    }
    checkpoint::file(trail::disk::os(), home, name).remove()?;
    groups::forget(home, name, &lock)?;
    Ok(reply)
}

/// A group whose files are gone or faulty can still be deleted.
fn properties(home: &Home, name: &GroupName) -> Option<Properties> {
    let file = home.parameter_file(name);
    let text = params::read_text(&file).ok()?;
    let params = Params::parse(&home.path(""), &file, &text, params::Program::Replicat).ok()?;
    params.handler_properties().ok()
}

fn lock(home: &Home, name: &GroupName) -> Result<GroupLock> {
    if !home.checkpoint_file(Program::Replicat, name).exists() {
        return Err(checkpoint::missing(name));
    }
    GroupLock::take(home, name)
}

fn open(home: &Home, name: &GroupName) -> Result<(GroupLock, Checkpoint)> {
    Ok((lock(home, name)?, load(home, name)?))
}

/// Fails for a start that can never be reached. Gives a line to show, if the start is not a plain one.
fn check(trail: &TrailPath, origin: Origin) -> Result<String> {
    if matches!(trail, TrailPath::Series(prefix) if prefix.is_file() || prefix.is_dir()) {
        return Err(Error::usage(format!("{trail} is a file or folder, not the prefix of a trail"))
            .hint("Give dirdat/or for the files dirdat/or000041 and so on, or --file for a single file."));
    }
    origin.check(trail)
}
