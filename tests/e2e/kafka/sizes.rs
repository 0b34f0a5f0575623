//! Transactions and records that are too large for one message.

use testkit::{TestChange, insert};

use super::{Site, ids};
use crate::broker::unique;
use crate::delivery::{inserts, items};

const SMALL: &[(&str, &str)] = &[("max.message.bytes", "2000")];

/// A row that no codec shrinks much.
fn large(id: i64) -> TestChange {
    let mut random = fastrand::Rng::with_seed(1);
    insert(&items(), &format!("{id}|{}", (0..4000).map(|_| random.alphanumeric()).collect::<String>()))
}

#[test]
fn a_transaction_is_split_between_operations_and_its_parts_are_marked_and_stay_together() {
    let (site, mut trail) = Site::new("mode=tx");
    site.broker.create(&site.name, 3, SMALL);
    trail.commit(&inserts(1..=100));
    site.deliver().expect(0);
    let parts = site.messages();
    assert_eq!(ids(&parts), Vec::from_iter(1..=100));
    assert!(
        parts
            .iter()
            .all(|part| part.partition == parts[0].partition && part.headers["redotrail.xid"] == "1.1.1")
    );
    let marks: Vec<_> = parts.iter().map(|part| &*part.headers["redotrail.part"]).collect();
    assert_eq!(marks, [vec!["first"], vec!["middle"; parts.len() - 2], vec!["last"]].concat());
}

#[test]
fn a_record_above_the_limit_stops_the_group_unless_it_may_be_left_out() {
    let (site, mut trail) = Site::new("keyMappingTemplate=${primaryKeys}");
    site.broker.create(&site.name, 1, SMALL);
    trail.commit(&inserts(1..=50));
    trail.commit(&[inserts(51..=51), vec![large(900)]].concat());
    let limit = format!("max.message.bytes of the topic {} (2000)", site.name);
    site.deliver().expect(1).says(&["APP.ITEMS at sequence 0", "the row ID=900", &limit, "deadLetterTopic"]);
    assert_eq!(site.ids(), Vec::from_iter(1..=50));

    let (properties, dead) = (site.read("dirprm/k.props"), unique("dead"));
    site.broker.create(&dead, 1, SMALL);
    site.set(&format!("deadLetterTopic={dead}"));
    site.deliver().expect(0);
    let pieces = site.broker.messages(&dead);
    assert_eq!(
        pieces.iter().map(|piece| &*piece.headers["redotrail.piece"]).collect::<Vec<_>>(),
        ["1/3", "2/3", "3/3"]
    );
    let whole: Vec<_> = pieces.iter().flat_map(|piece| piece.value.clone().unwrap()).collect();
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&whole).unwrap()["after"]["ID"], 900);

    site.write("dirprm/k.props", properties);
    site.set("oversizedRecords=discard");
    site.producer("max.request.size=1000");
    trail.commit(&[vec![large(901)], inserts(52..=52)].concat());
    site.deliver().expect(0);
    assert_eq!(site.ids(), Vec::from_iter(1..=52));
    let discards = site.read(&format!("dirrpt/{}.dsc", site.name.to_uppercase()));
    crate::delivery::assert_holds(
        &discards,
        &["after: ID=900", "after: ID=901", "max.request.size in dirprm/p.props (1000)"],
    );
}

#[test]
fn with_compression_the_broker_judges_and_reperror_takes_what_it_refuses() {
    let (site, mut trail) = Site::new("mode=tx");
    site.broker.create(&site.name, 1, SMALL);
    site.producer("compression.type=gzip");
    trail.commit(&[insert(&items(), &format!("1|{}", "x".repeat(4000)))]);
    trail.commit(&[inserts(2..=2), vec![large(900)], inserts(3..=3)].concat());
    site.deliver().expect(1).says(&["the row ID=900", "max.message.bytes"]);
    assert_eq!(site.ids(), [1]);
    site.parameters("REPERROR (DEFAULT, DISCARD)");
    site.deliver().expect(0);
    assert_eq!((site.ids(), &site.info()["discards"]), (vec![1, 2, 3], &1.into()));
}

/// `REDOTRAIL_LONG=1` makes it ten million rows.
#[test]
fn a_transaction_that_outlasts_kafkas_timeout_is_committed_in_parts() {
    let is_long = testkit::is_long();
    // How many rows outlast the timeout depends on the machine.
    let sizes: &[usize] = if is_long { &[10_000_000] } else { &[5000, 25_000, 125_000] };
    assert!(sizes.iter().any(|rows| is_delivered_in_parts(*rows, is_long)));
}

fn is_delivered_in_parts(rows: usize, is_long: bool) -> bool {
    let (site, mut trail) = Site::new("format=delimitedtext");
    if !is_long {
        site.set("blockingSend=true");
        site.producer("transaction.timeout.ms=4000");
    }
    let (transaction, change) = (trail.next_transaction(), insert(&items(), "1|a"));
    trail.writer.begin(&transaction).unwrap();
    (0..rows).for_each(|_| trail.writer.change(&change.table, &change.at(transaction.commit_scn)).unwrap());
    trail.writer.commit().unwrap();
    trail.sync();
    let output = site.command(&format!("replicat run {} --until-end", site.name)).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
    let (mut count, mut last) = (0, Vec::new());
    site.broker.consume(&site.name, |message| {
        let pos = message.value.unwrap().split(|byte| *byte == 1).nth(4).unwrap().to_vec();
        assert!(pos > last);
        (count, last) = (count + 1, pos);
    });
    assert_eq!(count, rows);
    said.contains("in parts")
}
