//! Three brokers, transactions that stay open, records that only a broker refuses, and two sites.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use testkit::{insert, services, wait_for, wait_until};

use super::Site;
use crate::broker::{Broker, unique};
use crate::delivery::{inserts, items, trail_from};

/// The leader of the topic's first partition, and how many replicas are in sync.
fn leadership(broker: &Broker, topic: &str) -> (i32, usize) {
    let client: BaseConsumer = broker.config().create().unwrap();
    wait_for("a leader", || {
        let metadata = client.fetch_metadata(Some(topic), Duration::from_secs(5)).ok()?;
        let partition =
            metadata.topics()[0].partitions().first().filter(|partition| partition.leader() > 0)?;
        Some((partition.leader(), partition.isr().len()))
    })
}

#[test]
fn a_rolling_restart_and_a_leader_that_dies_lose_and_repeat_nothing() {
    let cluster = Broker { settings: services("start cluster") };
    let site = Site::named(&cluster, &unique("t"), "");
    let (mut trail, mut written, progress) =
        (trail_from(&site, 0), 0, format!("redotrail-progress-{}", site.name));
    cluster.create_replicated(&site.name, 1, 3, &[("min.insync.replicas", "2")]);
    site.parameters("GROUPTRANSOPS 20");
    site.producer("transaction.timeout.ms=20000");
    let mut running = site.start();
    let mut under_load = |action: &(dyn Fn() + Sync)| {
        std::thread::scope(|scope| {
            let action = scope.spawn(action);
            wait_until("the brokers", || {
                trail.commit(&inserts(written + 1..=written + 25));
                written += 25;
                action.is_finished()
            });
        });
        let scn = 1000 + 10 * trail.last;
        wait_until("the delivery", || running.has_ended() || site.info()["delivered_scn"] == scn);
    };
    let mend = || {
        services("start cluster");
        wait_until("all replicas", || {
            [&site.name, &progress].iter().all(|topic| leadership(&cluster, topic).1 == 3)
        });
    };
    under_load(&|| ());
    assert_eq!(leadership(&cluster, &progress).1, 3);
    for node in 1..=3 {
        under_load(&|| drop(services(&format!("halt cluster shared {node} TERM"))));
        under_load(&mend);
    }
    for topic in [&site.name, &progress] {
        let (leader, _) = leadership(&cluster, topic);
        under_load(&|| drop(services(&format!("halt cluster shared {leader} KILL"))));
        under_load(&mend);
    }
    running.terminate().expect(0);
    assert_eq!(site.ids(), Vec::from_iter(1..=written));
    services("stop cluster");
}

#[test]
fn a_transaction_that_stays_open_on_a_topic_stops_the_group_before_it_sends() {
    let (site, mut trail) = Site::new("");
    site.broker.create(&site.name, 1, &[]);
    site.producer("transaction.timeout.ms=5000");
    let mut config = site.broker.config();
    let other: BaseProducer =
        config.set("transactional.id", &site.name).set("transaction.timeout.ms", "600000").create().unwrap();
    other.init_transactions(None).unwrap();
    other.begin_transaction().unwrap();
    other.send(BaseRecord::<str, _>::to(&site.name).payload("not committed")).unwrap();
    other.flush(Duration::from_secs(60)).unwrap();
    trail.commit(&inserts(1..=2));
    site.deliver().expect(1).says(&[
        "offset 0 of partition 0",
        "find-hanging",
        "A hanging Kafka transaction",
    ]);
    other.abort_transaction(None).unwrap();
    site.deliver().expect(0);
    assert_eq!(site.ids(), [1, 2]);
}

#[test]
fn a_record_that_only_the_broker_refuses_is_named_and_only_that_is_given_up() {
    let (site, mut trail) = Site::new("");
    // No client looks at the size of a segment.
    site.broker.create(&site.name, 1, &[("max.message.bytes", "5000000"), ("segment.bytes", "1048576")]);
    site.producer("max.request.size=5000000\ncompression.type=none");
    for id in (1..=198).step_by(3) {
        let mut changes = inserts(id..=id + 2);
        if id == 100 {
            changes[1] = insert(&items(), &format!("101|{}", "x".repeat(1_500_000)));
        }
        let transaction = trail.next_transaction();
        trail.write(&transaction, &changes);
    }
    trail.sync();
    let pos: trail::Position = site.dump("dirdat/or")[100]["pos"].as_str().unwrap().parse().unwrap();
    site.deliver().expect(1).says(&[&format!("APP.ITEMS at {pos}"), "transaction 1.1.34"]);
    assert_eq!(site.ids(), Vec::from_iter(1..=99));
    site.parameters("REPERROR (DEFAULT, DISCARD)");
    site.deliver().expect(0);
    assert_eq!(site.ids(), Vec::from_iter((1..=198).filter(|id| *id != 101)));
}

#[test]
fn a_second_site_is_refused_before_it_fences_the_first() {
    let (site, mut trail) = Site::new("");
    trail.commit(&inserts(1..=1));
    let running = site.start();
    wait_until("the delivery", || site.info()["delivered_scn"] == 1010);
    let second = Site::named(site.broker, &site.name, "");
    trail_from(&second, 0).commit(&inserts(101..=101));
    second.deliver().expect(1).says(&["another replicat of this name"]);
    let third = Site::named(site.broker, &site.name, "");
    trail_from(&third, 0).commit(&inserts(1..=1));
    let parameters = format!("dirprm/{}.prm", site.name);
    third.write(&parameters, third.read(&parameters).replace("TARGET *.*", "TARGET *.*, WHERE (id > 100)"));
    third.deliver().expect(1).says(&["another replicat of this name"]);
    trail.commit(&inserts(2..=2));
    wait_until("the delivery", || site.info()["delivered_scn"] == 1020);
    assert!(!running.terminate().expect(0).stderr.contains("warning"));
    assert_eq!(site.ids(), [1, 2]);
}
