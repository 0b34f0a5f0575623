//! The steps of Pythian's GoldenGate 12.2 Kafka walk-through, judged by the bytes derived from it.

use std::fs::{read, read_to_string};

use jiff::tz::TimeZone;
use serde_json::Value;
use testkit::{
    Sandbox, TestChange, TestTrail, delete, insert, outside_data, repository, table, update, wait_until,
};
use trail::model::{Transaction, TransactionKind, UtcTime};
use trail::{TrailPath, WriterOptions};

use super::decode_avro;
use crate::broker::{Broker, unique};
use crate::delivery::trail_from;

const FILES: [&str; 4] = ["kafka.props", "custom_kafka_producer.properties", "irkafka.prm", "rkafka.prm"];

#[test]
fn the_samples_in_dirprm_follow_the_walkthrough() {
    topics_of_the_samples();
}

/// Of the changes and of the schemas.
pub fn topics_of_the_samples() -> [String; 2] {
    walk_through(|name| read_to_string(repository().join("dirprm").join(name)).unwrap()).1
}

#[test]
fn the_files_as_printed_follow_the_walkthrough() {
    let Some(path) = outside_data("background/goldengate-kafka-walkthrough.txt") else { return };
    let page = read_to_string(path).unwrap();
    let (report, _) = walk_through(|name| {
        let listing =
            page.split_once(&format!("cat dirprm/{name} ")).unwrap().1.split_once(" [oracle@").unwrap().0;
        // The page has lost its line breaks.
        let starts = "gg. #gg. goldengate. javawriter. acks compression. reconnect. value. key. # batch. linger. -- \
                      SPECIALRUN END EXTFILE TARGETDB REPORTCOUNT GROUPTRANSOPS MAP";
        let starts_line = |word: &str| starts.split(' ').any(|start| word.starts_with(start));
        listing
            .split(' ')
            .map(|word| format!("{}{word}", if starts_line(word) { '\n' } else { ' ' }))
            .collect()
    });
    assert_eq!(
        report.lines().filter(|line| line.contains("INFO") && line.contains("gg.classpath")).count(),
        1,
        "{report}"
    );
}

fn commit(trail: &mut TestTrail, kind: TransactionKind, time: &str, changes: &[TestChange]) {
    let commit_time = UtcTime::parse(time, &TimeZone::UTC).unwrap();
    let transaction = Transaction { kind, commit_time, ..trail.next_transaction() };
    trail.write(&transaction, changes);
    trail.sync();
}

/// The golden bytes of those records, with the `pos` and `current_ts` that were really sent.
fn expected(names: &[&str], sent: &mut impl Iterator<Item = Value>) -> Vec<u8> {
    let cases: Value = serde_json::from_slice(&golden("cases.json")).unwrap();
    let bytes = names.iter().zip(sent).flat_map(|(name, sent)| {
        let case = cases["records"].as_array().unwrap().iter().find(|case| case["name"] == *name).unwrap();
        let digits = |record: &Value, field: &str| hex::encode(record[field].as_str().unwrap());
        let inject =
            |text: String, field| text.replace(&digits(&case["record"], field), &digits(&sent, field));
        hex::decode(["pos", "current_ts"].into_iter().fold(case["hex"].as_str().unwrap().to_owned(), inject))
            .unwrap()
    });
    bytes.collect()
}

fn golden(name: &str) -> Vec<u8> {
    read(repository().join("tests/data/avro-op-12.2").join(name)).unwrap()
}

/// Gives the initial load's report, and the topics.
fn walk_through(file: impl Fn(&str) -> String) -> (String, [String; 2]) {
    let (broker, home) = (Broker::shared(), Sandbox::default());
    let (topic, schema_topic) = (unique("oggtopic"), unique("mySchemaTopic"));
    for name in FILES {
        let text =
            file(name).replace("sandbox:9092", broker.address()).replace("localhost:9092", broker.address());
        let text = text
            .replace("/u01/oggbd/", "")
            .replace("oggtopic", &topic)
            .replace("mySchemaTopic", &schema_topic);
        home.write(&format!("dirprm/{name}"), text);
    }
    let one = table(
        "GGTEST.TEST_TAB_1(PK_ID NUMBER KEY, RND_STR VARCHAR2(10), USE_DATE DATE, RND_STR_1 VARCHAR2(10), ACC_DATE DATE)",
    );
    let two = table("GGTEST.TEST_TAB_2(PK_ID NUMBER, RND_STR_1 VARCHAR2(10), ACC_DATE DATE)");

    let mut load = TestTrail::with(TrailPath::Single(home.path("dirdat/initld")), WriterOptions::default());
    let left = ["371O62FX|2014-01-24 19:09:20", "RXZT5VUN|2013-09-04 23:32:56"];
    let right = ["RJ68QYM5|2014-01-22 12:14:30", "HW82LI73|2014-05-11 05:23:23"];
    let rows = [0, 1, 2, 3]
        .map(|row| testkit::read(&one, &format!("{}|{}|{}", row + 1, left[row / 2], right[row % 2])));
    commit(&mut load, TransactionKind::Snapshot, "2016-02-16 19:17:40.746699", &rows);
    let row = testkit::read(&two, "7|IJWQRO7T|2013-07-07 08:13:52");
    commit(&mut load, TransactionKind::Snapshot, "2016-02-16 19:17:40.762899", &[row]);
    load.close();
    let output = home.ok("replicat paramfile dirprm/irkafka.prm reportfile dirrpt/irkafka.rpt");
    assert_eq!(output.stdout + &output.stderr, "");

    let mut trail = trail_from(&home, 41);
    for _ in 41..43 {
        commit(&mut trail, TransactionKind::Committed, "2016-03-14 17:00:00", &[insert(&two, "1|OLD|NULL")]);
        trail.roll();
    }
    home.ok("replicat add rkafka --trail dirdat/or --begin now");
    home.ok("replicat alter rkafka --extseqno 43");
    let running = home.spawn("replicat run rkafka");
    let (inserted, updated) = ("8|TEST_INS1|2016-03-24 12:17:26", "8|TEST_UPD1|2016-03-24 12:17:26");
    let live = [
        ("2016-03-24 16:17:29.000336", insert(&two, inserted)),
        ("2016-03-24 16:27:39.000356", update(&two, inserted, updated)),
        ("2016-03-24 16:35:00", delete(&two, updated)),
    ];
    for (time, change) in live {
        commit(&mut trail, TransactionKind::Committed, time, &[change]);
        wait_until("its delivery", || home.ok("replicat info rkafka").stdout.contains(time));
    }
    running.terminate().expect(0);
    home.ok("replicat alter rkafka --extseqno 43");
    home.ok("replicat run rkafka --until-end").says(&["duplicate suppression skipped 3 changes"]);
    home.ok("replicat alter rkafka --extseqno 43 --extrba 0");
    home.ok("replicat run rkafka --until-end --no-filter-duplicates");

    let values = broker.messages(&topic).into_iter().map(|message| (message.key, message.value.unwrap()));
    let (values, records) = (values.collect::<Vec<_>>(), decode_avro(broker, &topic, &schema_topic));
    let positions = home
        .dump("dirdat/initld")
        .into_iter()
        .chain(home.dump("dirdat/or000043"))
        .map(|each| each["pos"].clone());
    assert_eq!(
        records[..8].iter().map(|record| record["pos"].clone()).collect::<Vec<_>>(),
        positions.collect::<Vec<_>>()
    );
    let (live, mut sent) = (["insert", "update", "delete"], records.into_iter());
    let loads: [&[&str]; 2] = [&["load-1", "load-2", "load-3", "load-4"], &["load-5"]];
    let messages = loads.into_iter().chain(live.chunks(1)).chain(live.chunks(1));
    assert_eq!(values, messages.map(|names| (None, expected(names, &mut sent))).collect::<Vec<_>>());

    let altered = table(
        "GGTEST.TEST_TAB_2(PK_ID NUMBER, RND_STR_1 VARCHAR2(10), ACC_DATE DATE, TEST_COL VARCHAR2(10))",
    );
    trail.commit(&[insert(&two, inserted), insert(&two, inserted)]);
    trail.commit(&[testkit::ddl(&altered, "alter table test_tab_2 add test_col varchar2(10)")]);
    trail.commit(&[insert(&altered, &format!("{inserted}|TEST_ALTER"))]);
    home.ok("replicat run rkafka --until-end");
    let schemas =
        broker.messages(&schema_topic).into_iter().map(|each| (each.key.unwrap(), each.value.unwrap()));
    let published = ["1", "2", "2", "2", "2", "2.altered"].map(|name| {
        (format!("BDTEST.TEST_TAB_{}", &name[..1]).into_bytes(), golden(&format!("TEST_TAB_{name}.avsc")))
    });
    assert_eq!(schemas.collect::<Vec<_>>(), published);
    (home.read("dirrpt/irkafka.rpt"), [topic, schema_topic])
}
