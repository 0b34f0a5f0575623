//! Redo records, stored values and the dictionary, each without the layers around it.

use std::fs;
use std::sync::LazyLock;

use redo::value::{Charset, Codec, Regions};
use redo::{
    Batch, ByteOrder, Decoder, Dictionary, Event, Format, Layout, LogReader, ObjectId, Obstacle,
    OpenTransaction, Origin, Record, RowImages, Sink, Stray, Version,
};
use redo_writer::{Database, Options};
use trail::model::{DateTime, LogAddress, Thread};
use workload::Workload;

use super::{assert_readable, assert_storable};
use crate::{SEPARATOR, parts, scratch, test_data};

const VERSIONS: [Version; 4] = [Version::V11_2, Version::V12_1, Version::V19, Version::V23];

/// One of each type.
const VALUES: [&str; 10] = [
    "c3020d2e33",
    "3e5a3366",
    "787c0501010101",
    "787c0b03061f01075bcd158190",
    "787c05010b0101000000001378",
    "800000013e",
    "800000013e3f409dcd6500",
    "bff0000000000000",
    "61eda0bdedb880c3a9",
    "00540001010c00000001000000010000000a0b0c0012090000000000000200000000000100e9",
];

/// The bytes on each line, whether they are big-endian, and whether release 11.2 wrote them.
fn outside_lines(file: &str) -> Vec<(Vec<u8>, bool, bool)> {
    let Some(path) = testkit::outside_data(file) else { return Vec::new() };
    let lines = testkit::json_lines(&fs::read_to_string(path).unwrap());
    let bytes = |hex: &str| hex::decode(hex).unwrap();
    lines
        .iter()
        .map(|line| {
            (bytes(line["hex"].as_str().unwrap()), line["big_endian"] == true, line["version"] == "11.2")
        })
        .collect()
}

/// Each is a byte that gives the format, and then a few records.
pub fn records() -> Vec<Vec<u8>> {
    let input = |version: usize, is_big: bool, records: &[&[u8]]| {
        [&[&[version as u8 * 2 + u8::from(is_big)][..]], records].concat().join(SEPARATOR)
    };
    let mut seeds = Vec::new();
    for (version, big_endian) in [(0, true), (2, false), (3, false)] {
        let (folder, mut workload) = (scratch(), Workload::shop(version as u64));
        let options =
            Options { version: VERSIONS[version].0, big_endian, varied: true, ..Options::default() };
        let mut database = Database::of(&mut workload, folder.path(), options);
        workload.export(40);
        database.follow(&mut workload).unwrap();
        let xid = workload::Xid { usn: 9, slot: 9, sequence: 9 };
        database.ddl(xid, "SHOP", 74_001, &"TRUNCATE TABLE customers ".repeat(200));
        database.direct_load(xid, 74_001);
        database.commit(xid);
        let mut batch = Batch::default();
        LogReader::open(&database.switch().unwrap()[0]).unwrap().read(&mut batch).unwrap();
        let records: Vec<_> = batch.records().map(|record| record.bytes()).collect();
        seeds.extend(records.chunks(6).map(|records| input(version, big_endian, records)));
    }
    let real = outside_lines("data/redo/records.jsonl");
    seeds.extend(
        real.iter().map(|(record, is_big, is_old)| input(if *is_old { 0 } else { 2 }, *is_big, &[record])),
    );
    seeds
}

fn layouts(dictionary: &Dictionary) -> trail::Result<Vec<Layout>> {
    let encodings = dictionary.encodings()?;
    let plan =
        |table: &redo::dictionary::Table| Layout::plan(&table.definition(None), &table.storage(), &encodings);
    Ok(dictionary.tables.iter().map(plan).collect())
}

static SHOP: LazyLock<String> = LazyLock::new(|| {
    Database::of(&mut Workload::shop(1), scratch().path(), Options::default()).dictionary().to_string()
});
static LAYOUTS: LazyLock<Vec<Layout>> =
    LazyLock::new(|| layouts(&Dictionary::parse(SHOP.as_bytes()).unwrap()).unwrap());

/// Wants every object, and takes each for one of the shop's tables.
#[derive(Default)]
struct Typist {
    images: RowImages,
    met_obstacle: bool,
}

impl Sink for Typist {
    fn wants(&self, _: ObjectId) -> bool {
        true
    }

    fn event(&mut self, _: &OpenTransaction, _: &Record<'_>, event: Event<'_>) -> trail::Result<()> {
        self.met_obstacle |= matches!(event, Event::Undecodable { .. });
        if let Event::Change(change) = event {
            let layout = &LAYOUTS[change.object.number.wrapping_sub(74_001) as usize % LAYOUTS.len()];
            if let Ok((before, after)) = layout.decode(change, &mut self.images) {
                before.into_iter().chain(after).for_each(assert_readable);
            }
        }
        Ok(())
    }

    fn stray(&mut self, _: Stray, _: Obstacle, _: &Record<'_>) -> trail::Result<()> {
        self.met_obstacle = true;
        Ok(())
    }
}

pub fn decode_records(input: &[u8]) -> bool {
    let parts = parts(input);
    let choice = usize::from(parts[0].first().copied().unwrap_or(0));
    let order = [ByteOrder::Little, ByteOrder::Big][choice % 2];
    let format = Format { order, version: VERSIONS[choice / 2 % VERSIONS.len()] };
    let time = DateTime::parse("2024-05-01 10:00:00").unwrap();
    let origin = Origin { thread: Thread(1), address: LogAddress::default(), write_block: 2, time };
    let (mut decoder, mut typist) = (Decoder::new(std::env::temp_dir()), Typist::default());
    let decodes = |part: &&[u8]| {
        let len = part.len().max(4) as u32;
        let len = if order == ByteOrder::Big { len.to_be_bytes() } else { len.to_le_bytes() };
        let bytes = [&len, part.get(4..).unwrap_or_default()].concat();
        Record::parse(&bytes, format, origin).is_ok_and(|record| decoder.decode(&record, &mut typist).is_ok())
    };
    parts[1..].iter().all(decodes) && !typist.met_obstacle
}

pub fn values() -> Vec<Vec<u8>> {
    let real = outside_lines("data/redo/values.jsonl").into_iter().map(|(bytes, ..)| bytes);
    VALUES.iter().map(|digits| hex::decode(digits).unwrap()).chain(real).collect()
}

/// Any bytes are text in some character set, so only the other types count as accepting.
pub fn decode_value(input: &[u8]) -> bool {
    use Codec::*;
    static REGIONS: LazyLock<Regions> = LazyLock::new(|| Regions::with(&Default::default()).unwrap());
    let decodes =
        |codec: Codec| codec.decode(input, &REGIONS, &mut String::new()).map(assert_storable).is_ok();
    Charset::all().take(6).for_each(|charset| _ = decodes(Text(charset)));
    let lobs = [Blob, Clob(Charset::AL16UTF16)];
    let others =
        [Number, Float, Double, Date, Timestamp, TimestampTz, IntervalYm, IntervalDs, Boolean, RowId];
    others.into_iter().chain(lobs).filter(|codec| decodes(*codec)).count() > 0
}

pub fn dictionaries() -> Vec<Vec<u8>> {
    vec![fs::read(test_data("formats/redo-dictionary-v1.json")).unwrap(), SHOP.clone().into()]
}

pub fn read_dictionary(input: &[u8]) -> bool {
    Dictionary::parse(input).and_then(|dictionary| layouts(&dictionary)).is_ok()
}
