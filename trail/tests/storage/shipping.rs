//! The two ends of shipping.

use testkit::{SimDisk, insert, transaction, write_transaction};
use trail::mirror::{Mirror, Original};
use trail::{Digits, Writer};

use crate::damage::file;
use crate::source::{options, series, tables};

/// Ships all that there is, on a new connection.
fn ship(from: &SimDisk, to: &SimDisk) {
    let Ok(mut source) = Original::open(from.shared(), series(), None).unwrap() else { panic!("no file") };
    let mut mirror = Mirror::open(to.shared(), series(), source.trail_id(), Digits::Six).unwrap();
    mirror.held().iter().for_each(|held| source.resume(held).unwrap());
    mirror.recover().unwrap();
    while let Ok(piece) = source.read().unwrap() {
        mirror.append(piece.at, &piece.bytes).unwrap();
    }
}

#[test]
fn a_sender_that_starts_before_the_writer_bears_a_shipped_mark_that_a_power_loss_took() {
    let write = |disk: &SimDisk, number| {
        let mut writer = Writer::open(disk.shared(), series(), options()).unwrap();
        for number in [number, number + 1] {
            write_transaction(&mut writer, &transaction(number), &[insert(&tables()[0], "1|a")]).unwrap();
            writer.sync().unwrap();
        }
    };
    for (lost, zeroed) in [(30, 0), (7, 0), (30, 30)] {
        let [source, copy] = [0, 1].map(SimDisk::new);
        write(&source, 1);
        ship(&source, &copy);
        let bytes = source.files()[&file(41)].clone();
        source.put(file(41), &[&bytes[..bytes.len() - lost], &vec![0; zeroed]].concat());
        ship(&source, &copy);
        write(&source, 3);
        ship(&source, &copy);
        assert_eq!(copy.files()[&file(41)], source.files()[&file(41)]);
    }
}
