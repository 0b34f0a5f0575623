//! Removes files as soon as `trail purge` would, so that a checkpoint which leads its data does harm.

use extract::full_rows::totals_file;
use trail::Result;
use trail::disk::remove_oldest;
use trail::mirror::last_marked_file;

use crate::replicat_process::checkpoint_file;
use crate::world::{Host, Role, World};

pub fn run(world: &World) -> Result<()> {
    let host = if world.one_in(2) { Host::Source } else { world.replicat_host() };
    let (disk, trail) = (world.attach(Role::Purge, host), &world.plan.trail);
    let files = trail.list(&*disk)?;
    // `None` needs every file.
    let mut needed = last_marked_file(&*disk, trail)?;
    if let Some(totals) = totals_file(disk.clone(), trail).load()? {
        needed = needed.min(totals.position.map(|position| position.seqno));
    }
    let reader = match host == world.replicat_host() {
        true => checkpoint_file(disk.clone()).load()?.and_then(|checkpoint| checkpoint.lowest()),
        false => world.record.borrow().acknowledged,
    };
    needed = needed.min(reader.map(|position| position.seqno));
    for (_, path) in files.iter().filter(|(seqno, _)| Some(*seqno) < needed) {
        world.log(format_args!("{path:?} is purged on {host:?}"));
        remove_oldest(&*disk, path)?;
    }
    Ok(())
}
