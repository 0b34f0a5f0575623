//! Damaged trails and checkpoints, met by the real programs: the right rows or a clear stop.

use std::fs;

use testkit::TestTrail;

use crate::delivery::{inserts, trail_from};
use crate::sites::{Site, assert_has, ids};

/// Files 41 to 43, with two transactions of two rows in each, and a replicat `r1` that has not run.
fn site() -> (Site, TestTrail) {
    let site = Site::default();
    let mut trail = trail_from(&site, 41);
    for first in (1..12).step_by(2) {
        if first == 5 || first == 9 {
            trail.roll();
        }
        trail.commit(&inserts(first..=first + 1));
    }
    site.file_replicat("r1", "*.*, TARGET *.*");
    site.ok("replicat add r1 --trail dirdat/or");
    (site, trail)
}

fn read(site: &Site, path: &str) -> Vec<u8> {
    fs::read(site.path(path)).unwrap()
}

const RUN: &str = "replicat run r1 --until-end";

#[test]
fn skip_damage_names_what_is_lost_and_the_replicat_goes_on_with_the_rest() {
    let (site, mut trail) = site();
    assert_has(&site.ok("trail skip-damage dirdat/or").stdout, &["no damage"]);
    let mut bytes = read(&site, "dirdat/or000042");
    let value = bytes.windows(6).position(|window| window == b"note 6").unwrap();
    bytes[value] ^= 1;
    site.write("dirdat/or000042", bytes);

    let lost = "lost: transaction 1.1.3 (commit SCN 1030)";
    let tried = site.ok("trail skip-damage dirdat/or --dry-run").stdout;
    assert_has(&tried, &["or000042 is damaged from RBA", lost, "would lose 1 transaction."]);
    site.run(RUN).expect(1).says(&["or000042 is damaged", "trail skip-damage"]);
    assert_eq!(ids(&site.delivered("r1")), [1, 2, 3, 4]);

    site.run("trail skip-damage dirdat/or000042").expect(2).says(&["by its prefix: dirdat/or"]);
    assert_has(&site.ok("trail skip-damage dirdat/or").stdout, &[lost, "gave up 1 transaction;"]);
    assert_has(&site.read("dirrpt/skip-damage.dsc"), &[lost]);
    trail.commit(&inserts(13..=13));
    site.ok(RUN).says(&["passing over dirdat/or from sequence 42"]);
    assert_eq!(ids(&site.delivered("r1")), [1, 2, 3, 4, 7, 8, 9, 10, 11, 12, 13]);
}

#[test]
fn a_file_that_is_missing_foreign_or_newer_stops_the_replicat_where_it_begins() {
    let ((site, _trail), (other, _other_trail)) = (site(), site());
    let (path, good) = ("dirdat/or000042", read(&site, "dirdat/or000042"));
    let mut newer = good.clone();
    newer[8] = 3;
    reseal(&mut newer[..52]);
    for (bytes, cause) in [(read(&other, path), "trail"), (newer, "format version 3")] {
        site.write(path, bytes);
        site.run(RUN).expect(1).says(&[cause, "dirdat/or", "hint:"]);
        assert_eq!(ids(&site.delivered("r1")), [1, 2, 3, 4]);
    }
    site.run("trail skip-damage dirdat/or").expect(1).says(&["format version 3"]);

    fs::remove_file(site.path(path)).unwrap();
    site.run(RUN).expect(1).says(&["or000042, which is missing"]);
    let between = "between transaction 1.1.2 (commit SCN 1020) and transaction 1.1.5 (commit SCN 1050)";
    assert_has(&site.ok("trail skip-damage dirdat/or").stdout, &["or000042 is missing", between]);
    site.ok(RUN);
    assert_eq!(ids(&site.delivered("r1")), [1, 2, 3, 4, 9, 10, 11, 12]);
}

/// Puts the checksum of all the other bytes into the last four.
fn reseal(bytes: &mut [u8]) {
    let (content, checksum) = bytes.split_last_chunk_mut().unwrap();
    let mut crc = flate2::Crc::new();
    crc.update(content);
    *checksum = crc.sum().to_le_bytes();
}

#[test]
fn no_harm_to_a_checkpoint_makes_a_replicat_repeat_or_skip() {
    let ((site, mut trail), (other, _other_trail)) = (site(), site());
    site.ok(RUN);
    other.ok(RUN);
    trail.commit(&inserts(13..=13));
    // Each start takes a process, so the short form tries every 16th byte.
    let stride = if testkit::is_long() { 1 } else { 16 };
    // With it, the handler would get over a state that is foreign or gone.
    fs::remove_file(site.path("out/r1/.R1.files.receipt")).unwrap();
    let paths = ["dirchk/R1.cpr", "dirchk/R1.files.files"];
    let originals = paths.map(|path| read(&site, path));
    for (path, good) in paths.into_iter().zip(&originals) {
        let stops = |bytes: &[u8], phrases: &[&str]| {
            site.write(path, bytes);
            site.run(RUN).expect(1).says(phrases).says(&["hint:"]);
        };
        for at in (0..good.len()).step_by(stride) {
            let mut flipped = good.clone();
            flipped[at] ^= 1 << (at % 7);
            stops(&flipped, &[path, "is damaged"]);
            stops(&good[..at], &[path, "is damaged"]);
        }
        let mut newer = good.clone();
        newer[8] = 99;
        reseal(&mut newer);
        stops(&newer, &[path, "format version 99"]);
        stops(
            &read(&other, path),
            &[if path.ends_with("cpr") { "another trail" } else { "receipt is gone" }],
        );
        fs::remove_file(site.path(path)).unwrap();
        assert_ne!(site.run(RUN).says(&["hint:"]).code, Some(0));
        paths.into_iter().zip(&originals).for_each(|(path, bytes)| site.write(path, bytes));
    }
    assert_eq!(ids(&site.delivered("r1")), Vec::from_iter(1..=12));
    site.ok(RUN);
    assert_eq!(ids(&site.delivered("r1")), Vec::from_iter(1..=13));
}
