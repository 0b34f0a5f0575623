//! Topics, keys, headers, groups and compression.

use testkit::{Running, delete, insert, repository, services, table, update, wait_until};

use super::{Site, ids};
use crate::delivery::{inserts, items};

#[test]
fn a_key_lands_where_the_java_client_puts_it() {
    let (site, mut trail) = Site::new("keyMappingTemplate=${tableName}-${primaryKeys}");
    site.broker.create(&site.name, 6, &[]);
    trail.commit(&inserts(1..=120));
    site.deliver().expect(0);
    let messages = site.messages();
    let mut java = testkit::jvm(&services("install kafka")["CLASSPATH"]);
    java.arg(repository().join("tests/support/JavaPartition.java")).arg("6");
    java.args(messages.iter().map(|message| message.key_text().unwrap()));
    let expected: Vec<i32> =
        Running::start(java).wait().expect(0).stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(messages.iter().map(|message| message.partition).collect::<Vec<_>>(), expected);
    assert_eq!(expected.len(), 120);
}

#[test]
fn a_moved_row_leaves_a_delete_and_a_tombstone_under_its_old_key() {
    let keys = "keyMappingTemplate=${primaryKeys} tombstones=true keyUpdateHandling=delete-insert includeHeaders=true";
    let (site, mut trail) = Site::new(keys);
    let items = items();
    trail.commit(&[
        insert(&items, "1|a"),
        update(&items, "1|a", "1|b"),
        update(&items, "1|b", "2|b"),
        delete(&items, "2"),
    ]);
    site.deliver().expect(0);
    let messages = site.messages();
    let summary = messages.iter().map(|message| {
        let op = message.records().first().map_or("tombstone".into(), |record| record["op_type"].clone());
        format!("{} {}", message.key_text().unwrap(), op.as_str().unwrap())
    });
    assert_eq!(
        summary.collect::<Vec<_>>(),
        ["1 I", "1 U", "1 D", "1 tombstone", "2 I", "2 D", "2 tombstone"]
    );
    let pos = site.dump("dirdat/or")[1]["pos"].as_str().unwrap().to_owned();
    let headers = [("op", "U"), ("pos", &pos), ("schema", "APP"), ("scn", "1010"), ("table", "ITEMS")];
    assert_eq!(messages[1].headers, headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into());
}

#[test]
fn the_names_of_12_2_give_each_table_a_topic_keyed_by_its_name() {
    let (site, mut trail) = Site::new("topicPartitioning=table blockingSend=true");
    site.write(
        "dirprm/k.props",
        site.read("dirprm/k.props").replace("gg.handler.k.topicMappingTemplate", "#"),
    );
    let name = format!("APP.{}", site.name.to_uppercase());
    trail.commit(&[insert(&table(&format!("{name}(ID NUMBER KEY)")), "1")]);
    trail.commit(&[insert(&table("APP.A$B(ID NUMBER KEY)"), "1")]);
    site.deliver().expect(1).says(&[
        "`APP.A$B` cannot be the name of a topic",
        "transaction 1.1.2",
        "TARGET",
    ]);
    assert_eq!(
        site.broker.messages(&name).iter().map(|each| each.key_text().unwrap()).collect::<Vec<_>>(),
        [&name]
    );
}

#[test]
fn each_codec_is_used_and_read_back() {
    let (site, mut trail) = Site::new("delivery=at-least-once");
    let log =
        repository().join(format!("target/services/running/kafka-shared/data/{}-0/{:020}.log", site.name, 0));
    for (number, codec) in (1..).zip(["gzip", "snappy", "lz4", "zstd"]) {
        site.producer(&format!("compression.type={codec}"));
        trail.commit(&[insert(&items(), &format!("{number}|{}", "x".repeat(2000)))]);
        let start = std::fs::metadata(&log).map_or(0, |file| file.len() as usize);
        site.deliver().expect(0);
        // The low bits of a record batch's attributes name its codec.
        assert_eq!(std::fs::read(&log).unwrap()[start + 22] & 7, number, "{codec}");
    }
    assert_eq!(site.ids(), [1, 2, 3, 4]);
}

#[test]
fn a_group_waits_for_its_least_size_or_its_period_and_ends_at_its_greatest() {
    let (site, mut trail) = Site::new("mode=tx minGroupSize=3,1Mb maxGroupSize=4,1Mb groupPeriod=1h");
    site.producer("linger.ms=600000\ntransaction.timeout.ms=900000");
    let running = site.start();
    trail.commit(&inserts(1..=2));
    wait_until("the hold", || site.info()["reason"] == "handler k waits for a fuller group");
    assert!(site.info()["delivered_scn"].is_null());
    trail.commit(&inserts(3..=3));
    wait_until("the commit", || site.info()["delivered_scn"] == 1020);
    trail.commit(&inserts(4..=13));
    wait_until("the parts", || running.stderr().contains("in parts"));
    running.terminate().expect(0);
    let sizes: Vec<_> = site.messages().chunks(1).map(|message| ids(message).len()).collect();
    assert_eq!(sizes, [2, 1, 4, 4, 2]);

    site.set("minGroupSize=1Mb maxGroupSize=2Mb groupPeriod=100ms");
    let _running = site.start();
    trail.commit(&inserts(14..=14));
    wait_until("the period", || site.info()["delivered_scn"] == 1040);
}

#[test]
fn settings_that_cannot_work_are_all_refused_before_anything_is_sent() {
    let (site, _trail) =
        Site::new("mode=tx tombstones=true includeHeaders=true keyMappingTemplate=${primaryKeys}");
    site.set("schemaTopicName=a/b minGroupSize=9 maxGroupSize=8");
    site.producer("partitioner.class=com.example.Mine\ncompresion.type=gzip\nacks=2\nrequest.timeout.ms=x\ntopic.acks=0");
    site.deliver().expect(2).says(&[
        "tombstones",
        "includeHeaders",
        "keyMappingTemplate",
        "`a/b` cannot be",
        "above maxGroupSize",
        "p.props:2",
        "compression.type",
        "p.props:4",
        "p.props:5",
        "p.props:6",
    ]);
}
