//! Joins the two ends of shipping by a connection that splits, delays and is cut.

use std::collections::VecDeque;

use trail::mirror::{Mirror, Original};
use trail::{Digits, Position, Result, Wait};

use crate::world::{Host, Process, Role, Step, World};

/// A receiver takes a file's trailer anew on each connection.
const TRAILER_BYTES: usize = 22;

struct Connection {
    source: Original,
    mirror: Mirror,
    in_flight: VecDeque<(Position, Vec<u8>)>,
}

pub fn start(world: &World) -> Result<Option<Box<dyn Process>>> {
    if !world.plan.is_shipped {
        return Ok(None);
    }
    let trail = &world.plan.trail;
    let Ok(mut source) = Original::open(world.attach(Role::Shipping, Host::Source), trail.clone(), None)?
    else {
        return Ok(None);
    };
    let disk = world.attach(Role::Shipping, Host::Target);
    let mut mirror = Mirror::open(disk, trail.clone(), source.trail_id(), Digits::Six)?;
    let held = mirror.held();
    let end = held.map(|held| Position { rba: held.end.rba.plus(TRAILER_BYTES), ..held.end });
    let acknowledged = world.record.borrow().acknowledged;
    world.ensure(end >= acknowledged, || {
        format!("the receiver acknowledged {acknowledged:?}, and has {end:?}")
    });
    held.iter().try_for_each(|held| source.resume(held))?;
    mirror.recover()?;
    world.record.borrow_mut().acknowledged = held.map(|held| held.end);
    Ok(Some(Box::new(Connection { source, mirror, in_flight: VecDeque::new() })))
}

impl Process for Connection {
    fn step(&mut self, world: &World) -> Result<Step> {
        let mut wait = None;
        while wait.is_none() && (self.in_flight.is_empty() || world.one_in(2)) {
            match self.source.read()? {
                Ok(piece) => {
                    let (first, rest) = piece.bytes.split_at(world.below(piece.bytes.len()) + 1);
                    let rest_at = Position { rba: piece.at.rba.plus(first.len()), ..piece.at };
                    self.in_flight.push_back((piece.at, first.to_vec()));
                    self.in_flight.extend((!rest.is_empty()).then(|| (rest_at, rest.to_vec())));
                }
                Err(reason) => wait = Some(reason),
            }
        }
        let has_arrived = !self.in_flight.is_empty();
        while let Some((at, bytes)) = self.in_flight.pop_front() {
            self.mirror.append(at, &bytes)?;
            if world.mishap(6) {
                break;
            }
        }
        if has_arrived && !world.mishap(4) {
            let end = self.mirror.sync()?;
            world.record.borrow_mut().acknowledged = end;
        }
        let is_done = world.is_calm() && wait == Some(Wait::CaughtUp);
        if is_done || world.mishap(15) {
            self.mirror.sync_and_checkpoint()?;
            return Ok(if is_done { Step::Done } else { Step::Stopped });
        }
        Ok(Step::Busy)
    }
}
