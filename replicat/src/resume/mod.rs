//! Decides where each handler goes on, from what its target reports, what the checkpoint holds and what the trail shows.
//!
//! A handler goes on at its bookmark, wherever that lies now. Only when it enters a new epoch does the operator's
//! origin count, and then never for a gap or a repeat that the operator has not asked for.

mod advice;
mod backlog;
mod entry;
mod finder;

use std::sync::Arc;

pub use advice::{another_trail, begins_too_late};
pub use finder::Finder;
use finder::Found;
use handlers::{Owner, Recovered, StoredPosition};
use params::{IdleStatements, Selection};
use trail::{Header, Position, Result};

use crate::checkpoint::{Consent, Mark, Placement};
use crate::origin::Gate;

/// One of the group's handlers, before it has started.
pub struct Claimant {
    pub name: String,
    pub owner: Arc<Owner>,
}

pub struct Resumer<'a> {
    pub finder: Finder<'a>,
    pub selection: &'a Selection,
    pub idle: &'a IdleStatements,
    /// The origin's position, or else the start of the oldest file.
    pub origin: Position,
}

impl Resumer<'_> {
    /// Fails if the position that a target holds is another site's. It comes before that site's instance is fenced.
    pub fn vet(&mut self, placement: &Placement, claimant: &Claimant, held: &StoredPosition) -> Result<()> {
        let mark = placement.mark(&claimant.name).filter(|_| placement.has_started());
        let is_added_alike = held.owner.as_ref().is_some_and(|owner| owner.added == claimant.owner.added);
        let is_copy = held.owner.as_ref().is_some_and(|owner| is_altered_copy(&claimant.owner, owner));
        // What a file handler shows here may be older than its state.
        let is_outdated = mark.is_some_and(|mark| mark.is_kept && mark.position.epoch > held.epoch);
        let is_known = is_added_alike || mark.is_some_and(|mark| mark.position.is_comparable(held));
        if is_outdated || is_known && !is_copy {
            return Ok(());
        }
        let (mut placement, recovered) = (placement.clone(), Recovered::At(held.clone()));
        adopt_epoch(&mut placement, [&recovered]);
        self.mark(&placement, claimant, recovered, true).map(drop)
    }

    /// Starts the epoch if it is new, and replaces the marks with one for each handler, in their order.
    pub fn settle(
        &mut self,
        placement: &mut Placement,
        claimants: &[Claimant],
        recovered: Vec<Recovered>,
    ) -> Result<()> {
        if adopt_epoch(placement, &recovered) {
            tracing::warn!(
                "the checkpoint is older than the group's last repositioning; the targets' positions count"
            );
        }
        let read_to = recovered.iter().zip(claimants).filter_map(|(recovered, claimant)| match recovered {
            Recovered::At(position) => Some(position.at.read_to()),
            _ => placement.mark(&claimant.name).map(|mark| mark.position.at.read_to()),
        });
        let (read_to, mut marks, mut has_moved) = (read_to.min(), Vec::new(), false);
        for (claimant, recovered) in claimants.iter().zip(recovered) {
            let (mark, is_elsewhere) = self.mark(placement, claimant, recovered, false)?;
            marks.push(mark);
            has_moved |= is_elsewhere;
        }
        if has_moved {
            // Targets compare positions within an epoch, and these no longer mean what they did.
            let unpassed =
                placement.gated.filter(|(span, _)| read_to < Some(span.last)).and_then(|(_, gate)| gate);
            let gate = placement.origin.gate.or(unpassed);
            *placement = Placement { marks: Vec::new(), ..placement.without_orders(placement.epoch.next()) };
            placement.origin.gate = gate;
            marks
                .iter_mut()
                .for_each(|mark| (mark.position.epoch, mark.has_entered) = (placement.epoch, true));
        } else if !placement.has_started() {
            (placement.trail_id, placement.origin.position) = (Some(self.finder.trail), Some(self.origin));
            placement.gate_from = marks.iter().map(|mark| mark.position.at.next).min().unwrap_or(self.origin);
        }
        let is_empty = marks.iter().all(|mark| mark.position.at.last().is_none());
        // `AFTERCSN` is how a load is followed. The others also serve to step over a fault.
        let is_load =
            |gate: Gate| is_empty || placement.consent.accepts_gap || matches!(gate, Gate::AfterScn(_));
        if placement.origin.gate.is_some_and(is_load) {
            placement.loaded_at = placement.origin.gate;
        }
        // A gate holds for what a mended statement has missed only if the operator knows that it skips.
        if placement.consent.accepts_gap || placement.consent.skips_from.is_some() {
            let catch_ups = marks.iter().flat_map(|mark| &mark.position.catching_up);
            placement.gate_from =
                catch_ups.fold(placement.gate_from, |from, catch_up| from.min(catch_up.from.next));
        }
        placement.marks = marks;
        Ok(())
    }

    /// Also says whether a position of this epoch has moved. With `is_trial` it reports nothing.
    fn mark(
        &mut self,
        placement: &Placement,
        claimant: &Claimant,
        recovered: Recovered,
        is_trial: bool,
    ) -> Result<(Mark, bool)> {
        let in_handler = |error: trail::Error| error.at(format_args!("handler {}", claimant.name));
        let (is_held, keeps_position) =
            (matches!(recovered, Recovered::At(_)), recovered != Recovered::NotKept);
        let known = match known_position(placement, &claimant.name, recovered) {
            Ok(known) => known,
            Err(cause) => {
                let cause = format!("the handler {} {cause}", claimant.name);
                return Err(advice::no_position(&self.finder.shared.group(), &cause, self.whole_from()?));
            }
        };
        let is_current = known.as_ref().is_some_and(|known| known.epoch == placement.epoch);
        let earlier_mark = placement.mark(&claimant.name).filter(|_| placement.has_started());
        let has_entered = earlier_mark.map_or(is_current, |mark| mark.has_entered || is_current && is_held);
        let consent = if has_entered || is_current { Consent::default() } else { placement.consent };
        let (mut position, has_moved) = match known {
            None => (self.afresh(placement)?, false),
            Some(known) => {
                self.check_owner(claimant, &known, consent).map_err(in_handler)?;
                let resumed = match has_entered || is_current {
                    true => self.go_on(known, is_current),
                    false => self.enter(placement, &claimant.name, known, is_trial),
                };
                let resumed = resumed.map_err(in_handler)?;
                if let Some(mark) = earlier_mark.filter(|_| has_entered && !is_current) {
                    self.check_restored(placement, mark, &resumed.0).map_err(in_handler)?;
                }
                resumed
            }
        };
        if !is_trial {
            if has_moved && has_entered {
                let (name, trail, at) = (&claimant.name, &self.finder.shared.trail, position.at.next);
                tracing::warn!(
                    "{trail} has been written anew since handler {name} read it; its place is now {at}"
                );
            }
            if has_moved {
                position.backlogs.firsts().for_each(|first| first.position = Position::default());
            }
            self.take_up_backlogs(&claimant.name, &mut position, consent).map_err(in_handler)?;
        }
        (position.epoch, position.owner) = (placement.epoch, Some(claimant.owner.clone()));
        let has_entered = has_entered || !keeps_position;
        Ok((
            Mark { handler: claimant.name.clone(), position, is_kept: is_held, has_entered },
            has_moved && is_current,
        ))
    }

    fn go_on(&mut self, known: StoredPosition, is_current: bool) -> Result<(StoredPosition, bool)> {
        let shared = self.finder.shared;
        if is_current && known.at.trail != self.finder.trail {
            return Err(another_trail(&shared.group(), known.at.trail, self.finder.trail));
        }
        let found = self.finder.locate(&known.at, true)?;
        let Found { bookmark, has_moved } =
            found.map_err(|missing| advice::missing(shared, &known.at, &missing))?;
        Ok((StoredPosition { at: bookmark, ..known }, has_moved))
    }

    /// For a target that is restored from before the epoch. What the epoch's gate passes over, it may need.
    fn check_restored(&self, placement: &Placement, mark: &Mark, restored: &StoredPosition) -> Result<()> {
        let next = restored.at.next;
        let gate = placement
            .origin
            .gate
            .or(placement.gated.filter(|(span, _)| span.last > next).and_then(|(_, gate)| gate));
        match gate.filter(|_| mark.position.at.next > next) {
            Some(gate) => Err(advice::gap(self.finder.shared, &restored.at, &gate)),
            None => Ok(()),
        }
    }

    /// A group that has lost its checkpoint and its host is known by what it delivers, and from which changes.
    fn check_owner(&mut self, claimant: &Claimant, known: &StoredPosition, consent: Consent) -> Result<()> {
        let Some(other) = known.owner.as_deref() else { return Ok(()) };
        let own = &*claimant.owner;
        if consent.takes_over
            || other.added == own.added && !is_altered_copy(own, other)
            || other.home == own.home
        {
            return Ok(());
        }
        let may_be_alike = other.purpose == own.purpose;
        let is_shown = known.at.trail == self.finder.trail
            || may_be_alike && known.at.last().is_some() && self.finder.locate(&known.at, false)?.is_ok();
        if may_be_alike && is_shown {
            Ok(())
        } else {
            Err(advice::another_site(&self.finder.shared.group(), other))
        }
    }

    /// The start of the trail, if its first file is there.
    fn whole_from(&self) -> Result<Option<Position>> {
        let (disk, trail) = (&**self.finder.shared.run.disk(), &self.finder.shared.trail);
        let Some((seqno, path)) = trail.list(disk)?.into_iter().next() else { return Ok(None) };
        Ok(Header::of_file(disk, &path)?.filter(Header::is_first).map(|_| Position::start_of(seqno)))
    }
}

/// A home that was copied and then given other statements. The host says nothing, as a container's is new each time.
fn is_altered_copy(own: &Owner, other: &Owner) -> bool {
    let folder = |owner: &'_ Owner| owner.home.split_once(':').map(|(_, folder)| folder.to_owned());
    own.purpose != other.purpose && folder(own) != folder(other)
}

/// Says whether the checkpoint was older than a repositioning that the targets have seen.
fn adopt_epoch<'a>(placement: &mut Placement, recovered: impl IntoIterator<Item = &'a Recovered>) -> bool {
    let epochs = recovered.into_iter().filter_map(|recovered| match recovered {
        Recovered::At(position) => Some(position.epoch),
        _ => None,
    });
    match epochs.max() {
        // An operator's fresh order wins, even on a host whose clock is behind.
        Some(newest) if !placement.has_started() && newest >= placement.epoch => {
            placement.epoch = newest.next()
        }
        Some(newest) if newest > placement.epoch => {
            *placement = placement.without_orders(newest);
            placement.marks.iter_mut().for_each(|mark| mark.has_entered = true);
            return true;
        }
        _ => {}
    }
    false
}

/// The better of the target's position and the checkpoint's, or why neither can be trusted.
fn known_position(
    placement: &Placement,
    handler: &str,
    recovered: Recovered,
) -> Result<Option<StoredPosition>, &'static str> {
    let has_started = placement.has_started();
    let is_at_origin = |Mark { position, .. }: &Mark| {
        position.at.last().is_none() && Some(position.next()) == placement.origin.position
    };
    match (recovered, placement.mark(handler)) {
        (Recovered::At(held), Some(mark))
            if !mark.is_kept && is_ahead(&mark.position, &held) && mark.has_entered =>
        {
            Ok(Some(mark.position.clone()))
        }
        (Recovered::At(held), None) if has_started && held.epoch < placement.epoch => {
            Err("was not listed when the group was last positioned")
        }
        (Recovered::At(held), mark) => {
            let is_later =
                |mark: &Mark| mark.position.is_comparable(&held) && is_ahead(&mark.position, &held);
            if mark.is_some_and(|mark| has_started && is_later(mark)) {
                tracing::warn!(
                    "the target of {handler} is behind the checkpoint, so it gets the difference again"
                );
            }
            Ok(Some(held))
        }
        (Recovered::Nothing, Some(mark)) if mark.is_kept && has_started && !is_at_origin(mark) => {
            Err("has lost the position that its target held, or now delivers to another target")
        }
        (Recovered::Nothing, Some(mark)) if mark.is_kept && !has_started => Ok(None),
        (_, Some(mark)) => Ok(Some(mark.position.clone())),
        (_, None) if has_started => Err("is new to the group, so it has no position"),
        (_, None) => Ok(None),
    }
}

fn is_ahead(one: &StoredPosition, other: &StoredPosition) -> bool {
    (one.epoch, one.at.next) > (other.epoch, other.at.next)
}
