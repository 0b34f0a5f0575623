//! What GoldenGate has really written.

use std::fs;

use serde_json::{Map, Value as Json, json};
use testkit::{OggColumn, OggFile, OggRecord, Sandbox, json_lines, outside_data};

use super::{Site, record};
use crate::broker::{Broker, Message, unique};
use crate::kafka;

/// An image of the expected files as `trail dump` spells it, over `base`.
fn respelt(base: &Json, image: &Json) -> Json {
    let Some(image) = image.as_object() else { return Json::Null };
    let respell = |text: &str| match text.split_at_checked(10) {
        Some((date, time)) if time.starts_with(':') => format!("{date}T{}", &time[1..9]),
        _ => text.strip_suffix(".00").unwrap_or(text).to_owned(),
    };
    let values = base.as_object().into_iter().flatten().chain(image);
    values
        .map(|(name, value)| (name.clone(), respell(value.as_str().unwrap()).into()))
        .collect::<Map<_, _>>()
        .into()
}

fn images(expected: &Json) -> [Json; 2] {
    [respelt(&Json::Null, &expected["before"]), respelt(&expected["before"], &expected["after"])]
}

#[test]
fn oracles_sample_gives_its_16_changes_and_reaches_a_broker() {
    let Some(folder) = outside_data("data/goldengate/oracle-12.2-sample") else { return };
    let expected = json_lines(&fs::read_to_string(folder.join("expected.jsonl")).unwrap());
    let site = kafka::Site::named(Broker::shared(), &unique("t"), "");
    site.write("copy.bin", fs::read(folder.join("tr000000000")).unwrap());
    site.ok("extract mine copy.bin --trail dirdat/or").says(&[
        "experimental",
        "5 transactions",
        "16 changes",
    ]);
    site.ok("extract mine copy.bin --trail dirdat/or").says(&["0 changes"]);
    let (theirs, ours) = (site.dump("copy.bin"), site.dump("dirdat/or"));
    assert_eq!([theirs.len(), ours.len(), expected.len()], [16; 3]);
    for ((theirs, ours), expected) in theirs.iter().zip(&ours).zip(&expected) {
        assert_eq!(theirs["pos"], format!("{:020}", expected["rba"].as_u64().unwrap()));
        for change in [theirs, ours] {
            assert_eq!([change["before"].clone(), change["after"].clone()], images(expected));
            let facts = ["table", "op", "xid"];
            assert_eq!(
                change["commit_time"],
                expected["commit_time"].as_str().unwrap().replace(".000000", "")
            );
            assert_eq!(facts.map(|key| &change[key]), facts.map(|key| &expected[key]));
            assert_eq!(
                (&change["row_id"], change["commit_scn"].to_string().into()),
                (&expected["rowid"], expected["csn"].clone())
            );
        }
    }
    site.deliver().expect(0);
    let sent: Vec<_> = site.messages().iter().flat_map(Message::records).collect();
    let kinds: String = sent.iter().map(|record| record["op_type"].as_str().unwrap()).collect();
    assert_eq!(kinds, "IIIIIIIIIIUUUUDD");
    assert_eq!(
        sent[13]["after"],
        json!({"CUST_CODE": "ANN", "NAME": "ANN'S BOATS", "CITY": "NEW YORK", "STATE": "NY"})
    );
    assert_eq!(sent[13]["op_ts"], "2015-11-05 18:45:39.000000");
    site.ok("trail dump copy.bin --pos 0:4300 --headers --hex").stdout.find("4300  47 01 01 1e").unwrap();
}

#[test]
fn the_sample_cut_at_any_record_goes_on_to_the_same_trail() {
    let Some(path) = outside_data("data/goldengate/oracle-12.2-sample/tr000000000") else { return };
    let (bytes, site) = (fs::read(&path).unwrap(), Site::new());
    site.select("TABLE QASOURCE.*;");
    for length in [1414, 1500, 1956, 2126, 2300, 2928, 3285, 3286, 4586, 5659, 5660] {
        site.write("gg/tr000000000", &bytes[..length]);
        site.mine(0);
    }
    let rows = |trail: &str| {
        Vec::from_iter(site.dump(trail).iter().map(|it| json!([it["xid"], it["before"], it["after"]])))
    };
    assert_eq!(rows("dirdat/or"), rows(&format!("'{}'", path.display())));
}

/// Their data is real. The frames and the definitions around it are ours, in Oracle's types.
#[test]
fn the_published_records_are_read_in_either_byte_order() {
    let Some(path) = outside_data("data/goldengate/logdump-listings/expected.jsonl") else { return };
    let listings = json_lines(&fs::read_to_string(path).unwrap());
    for (name, key, text) in [
        ("pg-update", "int", "varchar"),
        ("pg-delete", "int", "varchar"),
        ("oracle-format-3-update", "#0", "#1"),
    ] {
        let listing = listings.iter().find(|listing| listing["name"] == name).unwrap();
        let (key_name, site) = (format!("{key}*"), Site::new());
        let columns: [OggColumn<'_>; 2] = [(&key_name, 134, 3, 2, 20, 0), (text, 64, 0, 1, 50, 0)];
        let mut file = OggFile::with(0, 5, 0, listing["data_byte_order"] == "little");
        file.define(1, "APP.T", &columns);
        let data = hex::decode(listing["data_hex"].as_str().unwrap()).unwrap();
        file.push(&record(listing["io_type"].as_u64().unwrap() as u8, 9, data));
        site.put(0, &file);
        site.mine(0);
        let image = if listing["after"].is_null() { "before" } else { "after" };
        assert_eq!(site.dump("dirdat/or")[0][image], listing[image], "{name}");
    }
}

#[test]
fn a_real_defgen_file_describes_a_trail_that_has_no_definitions() {
    let Some(path) = outside_data("data/goldengate/defgen/lhclog.def") else { return };
    let (home, mut file) = (Sandbox::default(), OggFile::with(3, 3, 0, false));
    let stamp = Some(b"2015-05-07:17:00:01.123456789".into());
    let data = file.image(&[(0, Some(file.text("12"))), (1, stamp), (2, Some(file.text("-.5")))]);
    file.push(&OggRecord { table: (0, "LHCLOG.DATA_NUMERIC"), ..record(5, 9, data) });
    home.write("lh000003", &file.bytes);
    home.write("lhc.def", fs::read_to_string(path).unwrap().replace('\n', "\r\n"));
    home.run("extract mine lh --trail dirdat/or")
        .expect(2)
        .says(&["does not define LHCLOG.DATA_NUMERIC", "DEFGEN"]);
    home.ok("extract mine lh --trail dirdat/or --tables lhc.def");
    let row = json!({"VARIABLE_ID": "12", "UTC_STAMP": "2015-05-07T17:00:01.123456789", "VALUE": "-0.5"});
    assert_eq!(
        [&home.dump("dirdat/or")[0]["after"], &home.dump("lh --tables lhc.def")[0]["after"]],
        [&row; 2]
    );
    home.write("lhc.def", home.read("lhc.def").replace("Columns: 3", "Columns: 2"));
    home.run("trail dump lh --tables lhc.def").expect(2).says(&["lhc.def: line 36", "after 2 columns"]);
}
