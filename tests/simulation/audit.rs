//! What the processes have promised so far, and the checks that look at the disks from outside.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

use trail::{Position, Seqno, TrailPath, verify};

use crate::plan::TABLES;
use crate::world::{Host, World};

pub type Files = BTreeMap<PathBuf, Vec<u8>>;

/// It outlives every fault.
#[derive(Default)]
pub struct Record {
    /// How many transactions the writer has called durable.
    pub synced: usize,
    /// What the last whole recovery left of a torn tail.
    pub kept_aside: Option<Vec<u8>>,
    /// What the receiver has called durable.
    pub acknowledged: Option<Position>,
    /// What each handler has called durable.
    pub delivered: [Option<Position>; 2],
    /// What the database in memory has committed.
    pub database: Vec<(u32, u64)>,
    pub database_position: Option<handlers::StoredPosition>,
    /// The store that is like HDFS. What it has done, it keeps.
    pub remote: Files,
    /// Every finished file that a consumer could ever have read, and those that it took away.
    seen: Files,
    collected: Files,
}

fn is_finished(path: &std::path::Path) -> bool {
    path.starts_with("out") && !path.file_name().unwrap().to_string_lossy().starts_with('.')
}

fn finished_files(world: &World) -> Files {
    let mut files = match world.plan.is_remote {
        true => world.record.borrow().remote.clone(),
        false => world.disk(world.replicat_host()).files(),
    };
    files.retain(|path, _| is_finished(path));
    files
}

/// Each table's finished files are whole, never change, and hold its first changes once and in order.
/// Says whether they hold all of them.
pub fn output(world: &World, host: Host) -> bool {
    if host != world.replicat_host() {
        return true;
    }
    let files = finished_files(world);
    let record = &mut *world.record.borrow_mut();
    for (path, bytes) in files {
        world.ensure(!record.collected.contains_key(&path), || format!("{path:?} is delivered again"));
        let before = record.seen.entry(path.clone()).or_insert_with(|| bytes.clone());
        world.ensure(*before == bytes, || format!("{path:?} has changed"));
    }
    let is_complete = TABLES.each_ref().map(|table| {
        let mut text = String::new();
        let folder = format!("out/{}", table.name.name);
        for (path, bytes) in record.seen.iter().filter(|(path, _)| path.starts_with(&folder)) {
            let outcome = match world.plan.is_compressed {
                true => flate2::bufread::GzDecoder::new(&bytes[..]).read_to_string(&mut text),
                false => (&bytes[..]).read_to_string(&mut text),
            };
            world.ensure(outcome.is_ok(), || format!("{path:?} is not whole"));
        }
        let changes = world.script.iter().flatten().filter(|change| change.whole.table == *table);
        let expected: String = changes.flat_map(|change| [&change.line, "\n"]).collect();
        world.ensure(expected.starts_with(&text), || format!("{folder} holds {text:?}, not {expected:?}"));
        expected == text
    });
    is_complete == [true; 2]
}

/// Takes the finished files away, durably, as a consumer would.
pub fn collect(world: &World) {
    let host = world.replicat_host();
    output(world, host);
    for (path, bytes) in finished_files(world) {
        let (record, disk) = (&mut *world.record.borrow_mut(), world.disk(host).observer());
        if record.remote.remove(&path).is_none() {
            disk.remove(&path).and_then(|()| disk.sync_dir(path.parent().unwrap())).unwrap();
        }
        record.collected.insert(path, bytes);
    }
}

pub fn kept_aside(world: &World) -> Option<Vec<u8>> {
    world.disk(Host::Source).files().remove(&world.plan.trail.working_file("cut"))
}

pub fn after_power_loss(world: &World, host: Host) {
    output(world, host);
    let (disk, trail) = (world.disk(host).observer(), &world.plan.trail);
    // A single file counts as damaged until it is closed.
    if matches!(trail, TrailPath::Series(_)) && !trail.list(&*disk).unwrap().is_empty() {
        let damage = verify(&disk, trail, Seqno(0)..=Seqno::SINGLE, &mut |_| ()).damage;
        world.ensure(damage.is_none(), || format!("verify finds damage: {}", damage.unwrap().message()));
    }
    if let (Host::Source, Some(kept)) = (host, &world.record.borrow().kept_aside) {
        world
            .ensure(kept_aside(world).as_ref() == Some(kept), || "the torn tail that was cut is lost".into());
    }
}

/// After all has caught up and both hosts have lost power.
pub fn at_the_end(world: &World) {
    world.ensure(output(world, world.replicat_host()), || "some changes never arrive".into());
    let (finished, record) = (finished_files(world), world.record.borrow());
    let changes = (0..)
        .zip(&world.script)
        .flat_map(|(number, all)| (0..all.len() as u64).map(move |index| (number, index)));
    let is_whole = record.database.iter().copied().eq(changes.filter(|_| world.plan.has_database));
    world.ensure(is_whole, || format!("the database holds {:?}", record.database));
    for path in record.seen.keys() {
        let is_there = finished.contains_key(path) || record.collected.contains_key(path);
        world.ensure(is_there, || format!("{path:?} was taken back"));
    }
    let [source, target] = [Host::Source, Host::Target].map(|host| world.disk(host).files());
    for path in source.keys().chain(target.keys()).chain(record.remote.keys()) {
        world.ensure(path.extension().is_none_or(|it| it != "open"), || format!("{path:?} is left over"));
    }
    let copies = world.plan.trail.list(&*world.disk(Host::Target).observer()).unwrap();
    world.ensure(copies.is_empty() != world.plan.is_shipped, || "the copy has no file".into());
    for (_, path) in copies {
        let is_same = source.get(&path).is_none_or(|bytes| *bytes == target[&path]);
        world.ensure(is_same, || format!("the copy of {path:?} differs"));
    }
}
