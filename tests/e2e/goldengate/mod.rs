//! GoldenGate's own trails as a source: Oracle's sample, published records, and files that the tests write.

mod records;
mod restarts;
mod samples;

use std::ops::Deref;

use serde_json::Value as Json;
use testkit::{OggColumn, OggFile, OggRecord, Output, Sandbox};

const ITEMS: [OggColumn<'_>; 2] = [("ID*", 134, 3, 2, 11, 0), ("NOTE", 64, 0, 1, 20, 0)];

/// A home whose extract `ogg` reads `gg/tr`.
struct Site(Sandbox);

impl Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Site {
    fn new() -> Self {
        let site = Self(Sandbox::default());
        site.select("TABLE APP.*;");
        site.ok("extract add ogg");
        site
    }

    fn select(&self, statements: &str) {
        self.write(
            "dirprm/ogg.prm",
            format!("EXTRACT ogg\nSOURCEFILE gg/tr\nEXTTRAIL dirdat/or\n{statements}\n"),
        );
    }

    fn put(&self, seqno: u32, file: &OggFile) {
        self.write(&format!("gg/tr{seqno:09}"), &file.bytes);
    }

    #[track_caller]
    fn mine(&self, status: i32) -> Output {
        self.run("extract run ogg --until-end").expect(status)
    }

    /// Of the inserts in its trail.
    fn ids(&self) -> Vec<i64> {
        self.dump("dirdat/or")
            .iter()
            .map(|change| change["after"]["ID"].as_str().unwrap().parse().unwrap())
            .collect()
    }

    /// Each change as its operation and its images.
    fn changes(&self) -> Vec<Json> {
        let brief = |change: &Json| ["op", "before", "after"].map(|key| change[key].clone()).to_vec().into();
        self.dump("dirdat/or").iter().map(brief).collect()
    }
}

/// One that defines `APP.ITEMS`.
fn items_file(seqno: u32) -> OggFile {
    let mut file = OggFile::new(seqno);
    file.define(1, "APP.ITEMS", &ITEMS);
    file
}

fn scaled(number: i64) -> Option<Vec<u8>> {
    Some(number.to_be_bytes().into())
}

fn record(io_type: u8, scn: u64, data: Vec<u8>) -> OggRecord {
    OggRecord {
        io_type,
        trans_ind: 3,
        is_before: io_type == 3,
        table: (1, ""),
        data,
        scn,
        ..OggRecord::default()
    }
}

/// Adds an insert, and gives its RBA.
fn insert(file: &mut OggFile, scn: u64, trans_ind: u8, id: i64) -> usize {
    file.push(&OggRecord { trans_ind, ..record(5, scn, file.image(&[(0, scaled(id)), (1, None)])) })
}
