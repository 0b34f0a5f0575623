//! A run as a whole: it opens the handlers, and opens them again after whatever can be got over.

use std::sync::Arc;
use std::time::Instant;

use handlers::{Named, Owner, Recovered};
use trail::{IoContext, Position, Reader, Result, Start, TrailId};

use crate::board::Shared;
use crate::delivery::Delivery;
use crate::lane::{Lane, Refusals};
use crate::resume::{Claimant, Finder, Resumer};
use crate::session::Session;
use crate::step::Interruption;

/// A fault inside a transaction leaves the handlers with a part of it. So they are opened again, and a session that
/// halts at that transaction commits those before it.
pub fn deliver(delivery: &mut Delivery<'_>, build: &mut dyn FnMut() -> Result<Vec<Named>>) -> Result<()> {
    let (shared, mut halt, mut fault) = (delivery.shared.clone(), None, None);
    let outcome = loop {
        let ended = run_session(delivery, build()?, halt);
        shared.activity.forget_waits();
        match ended {
            Ok(None) => break Ok(()),
            Ok(Some(error)) => {
                fault = Some(error);
                break Ok(());
            }
            Err(Interruption::Culprit) => {}
            Err(Interruption::Unfinished(start, found)) => {
                if let Some(span) = found.as_ref().and_then(|found| found.span) {
                    shared.board().ledger.amend(|placement| placement.stuck = Some(span))?;
                }
                fault = found.map(|found| found.error).or(fault);
                if halt.is_some_and(|halt| halt <= start) {
                    break Ok(());
                }
                halt = Some(start);
            }
            Err(Interruption::Failed(error)) if fault.is_some() => break Err(error),
            Err(Interruption::Failed(error)) => match shared.board().backoff.wait(error) {
                Ok(true) => {}
                ended => break ended.map(drop),
            },
        }
    };
    let outcome = outcome.and(shared.board().ledger.store());
    let Some(fault) = fault else { return outcome };
    if let Err(error) = outcome {
        tracing::warn!("the transactions before the fault could not be committed: {}", error.message());
    }
    Err(fault)
}

/// Delivers until the run ends, or up to `halt`. See [`Session::deliver`].
fn run_session(
    delivery: &mut Delivery<'_>,
    handlers: Vec<Named>,
    halt: Option<Position>,
) -> Result<Option<trail::Error>, Interruption> {
    let Some((id, first)) = await_trail(delivery)? else { return Ok(None) };
    let lanes = open_lanes(delivery, handlers, id, first)?;
    let start = lanes.iter().map(|lane| lane.progress.reached.next()).min().unwrap_or(first);
    let Shared { run, trail, .. } = &*delivery.shared;
    let reader = Reader::new(run.disk().clone(), trail.clone(), Some(id), Start::At(start))
        .allowing_plain_changes(delivery.allows_plain_changes);
    let epoch = delivery.shared.board().ledger.placement().epoch;
    delivery.mapper.look_back(trail, start, epoch.0)?;
    delivery.tables.forget_addresses();
    Session::new(delivery, lanes, start, halt)?.deliver(reader)
}

/// The trail's identity and the position of the group's origin. `None` if the run ends before it has one.
fn await_trail(delivery: &mut Delivery<'_>) -> Result<Option<(TrailId, Position)>> {
    let placement = delivery.shared.board().ledger.placement().clone();
    if let Some(known) = placement.trail_id.zip(placement.origin.position.or(placement.reading())) {
        return delivery.check_identity().map(|()| Some(known));
    }
    let Shared { run, trail, .. } = &*delivery.shared;
    while !run.should_stop() {
        let looked = Instant::now();
        let mut reader = Reader::new(run.disk().clone(), trail.clone(), None, placement.origin.start());
        let Some(wait) = reader.seek()? else { return Ok(reader.trail_id().zip(reader.position())) };
        if delivery.ends_when_idle() {
            tracing::info!("nothing was delivered: {wait}");
            return wait.into_end().map(|()| None);
        }
        run.waiting(wait);
        delivery.watcher.wait(looked);
    }
    Ok(None)
}

fn open_lanes(
    delivery: &mut Delivery<'_>,
    mut handlers: Vec<Named>,
    id: TrailId,
    first: Position,
) -> Result<Vec<Lane>> {
    let (shared, selection) = (&delivery.shared, &delivery.settings.selection);
    let (mut placement, added) = {
        let board = shared.board();
        (board.ledger.placement().clone(), board.ledger.added())
    };
    let home = home_address(shared)?;
    let claimant = |Named { name, handler }: &Named| {
        let purpose = selection.checksum(&handler.destination());
        Claimant { name: name.clone(), owner: Arc::new(Owner { added, home: home.clone(), purpose }) }
    };
    let claimants: Vec<_> = handlers.iter().map(claimant).collect();
    let may_wait = !delivery.ends_when_idle();
    let finder = Finder::new(shared, &mut delivery.watcher, id, may_wait);
    let mut resumer = Resumer { finder, selection, idle: &delivery.idle, origin: first };
    for (Named { name, handler }, claimant) in
        handlers.iter_mut().zip(&claimants).filter(|_| !delivery.is_vetted)
    {
        if let Some(held) = handler.peek().map_err(|error| error.at(format!("handler {name}")))? {
            resumer.vet(&placement, claimant, &held)?;
        }
    }
    delivery.is_vetted = true;
    let recover = |Named { name, handler }: &mut Named| {
        handler.recover().map_err(|error| error.at(format!("handler {name}")))
    };
    let recovered = handlers.iter_mut().map(recover).collect::<Result<Vec<_>>>()?;
    let keep: Vec<_> = recovered.iter().map(|recovered| *recovered != Recovered::NotKept).collect();
    resumer.settle(&mut placement, &claimants, recovered)?;
    let marks = placement.marks.clone();
    let mut board = shared.board();
    board.ledger.amend(|stored| *stored = placement)?;
    board.begin_session(keep.len());
    drop(board);
    delivery.refusals.resize_with(keep.len(), Default::default);
    let lanes = handlers.into_iter().enumerate().zip(marks).map(|((index, mut named), mark)| {
        let Named { name, handler } = &mut named;
        handler.resume(&mark.position).map_err(|error| error.at(format!("handler {name}")))?;
        let Refusals { culprits, stretches, .. } = &delivery.refusals[index];
        if !culprits.is_empty() || !stretches.is_empty() {
            handler.expect_rejects(stretches);
        }
        tracing::info!("handler {name} starts at {} of {}", mark.position.next(), shared.trail);
        Ok(Lane::new(shared, delivery.settings, (index, named), mark.position, keep[index]))
    });
    lanes.collect()
}

/// `host:/folder`
fn home_address(shared: &Shared) -> Result<String> {
    let home = shared.run.home().path(".");
    let folder = home.canonicalize().or_else(|_| std::path::absolute(&home)).doing("find", &home)?;
    Ok(format!("{}:{}", params::host_name(), folder.display()))
}
