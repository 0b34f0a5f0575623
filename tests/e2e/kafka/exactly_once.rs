//! Kills, outages, second instances and lost checkpoints.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use testkit::{TestTrail, insert, services, wait_until};

use super::{Site, ids};
use crate::broker::{Broker, unique};
use crate::delivery::{inserts, items, trail_from};

/// A broker that a test may kill.
struct Own(Broker);

impl Drop for Own {
    fn drop(&mut self) {
        services("stop kafka restarts");
    }
}

/// Ids count up, and the note gives each row one of 20 keys.
fn add_load(trail: &mut TestTrail, random: &mut fastrand::Rng, last: &mut i64) {
    let items = items();
    for _ in 0..30 {
        let ids = *last + 1..=*last + random.i64(1..80);
        *last = *ids.end();
        let (transaction, rows) =
            (trail.next_transaction(), ids.map(|id| insert(&items, &format!("{id}|k{}", id % 20))));
        trail.write(&transaction, &rows.collect::<Vec<_>>());
    }
    trail.sync();
}

/// `REDOTRAIL_LONG=1` makes it 100 kills and four restarts.
#[test]
fn kills_and_a_broker_restart_leave_each_change_once_and_in_order_for_its_key() {
    let kills = if testkit::is_long() { 100 } else { 8 };
    let own = Own(Broker { settings: services("start kafka restarts") });
    let site = Site::named(&own.0, &unique("t"), "keyMappingTemplate=${columnValue[NOTE]}");
    site.broker.create(&site.name, 3, &[]);
    site.parameters("GROUPTRANSOPS 100\nMAXTRANSOPS 50");
    site.producer("acks=1\nreconnect.backoff.max.ms=500");
    let (mut trail, mut random, mut last) = (trail_from(&site, 0), fastrand::Rng::with_seed(4), 0);
    for round in 0..kills {
        add_load(&mut trail, &mut random, &mut last);
        let running = site.start();
        wait_until("the start", || running.stderr().contains("handler k starts"));
        std::thread::sleep(Duration::from_millis(random.u64(20..250)));
        if round % 25 == 4 {
            services("kill kafka restarts");
            add_load(&mut trail, &mut random, &mut last);
            wait_until("the outage to show", || {
                site.info()["reason"].as_str().unwrap().contains("from Kafka at")
            });
            services("start kafka restarts");
            wait_until("the outage to end", || site.info()["reason"] == "caught up");
            add_load(&mut trail, &mut random, &mut last);
            std::thread::sleep(Duration::from_millis(random.u64(20..250)));
        }
        assert_eq!(running.kill().code, None);
    }
    site.deliver().expect(0).says(&["exactly once", "read_committed", "raised to `all`"]);
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    site.ids().into_iter().for_each(|id| by_key.entry(id % 20).or_default().push(id));
    for key in 0..20 {
        assert_eq!(by_key[&key], Vec::from_iter((1..=last).filter(|id| id % 20 == key)));
    }
}

#[test]
fn a_second_instance_fences_the_first_and_goes_on_from_its_position() {
    let (first, mut trail) = Site::new("");
    let running = first.start();
    trail.commit(&inserts(1..=2));
    wait_until("the first commit", || first.info()["delivered_scn"] == 1010);
    let second = Site::named(first.broker, &first.name, "");
    std::os::unix::fs::symlink(first.path("dirdat"), second.path("dirdat")).unwrap();
    second.deliver().expect(0);
    trail.commit(&inserts(3..=3));
    running.wait().expect(1).says(&["fenced", "another instance"]);
    second.deliver().expect(0);
    assert_eq!(second.ids(), [1, 2, 3]);
}

#[test]
fn alter_works_with_and_without_transactions_and_with_the_checkpoint_lost() {
    let modes = [("exactly-once", "exactly once", vec![]), ("at-least-once", "at least once", vec![1, 2])];
    for (delivery, said, after_loss) in modes {
        let (site, mut trail) = Site::new(&format!("delivery={delivery}"));
        trail.commit(&inserts(1..=2));
        site.deliver().expect(0).says(&[said]);
        site.replicat("alter", "--extseqno 0").expect(0);
        site.deliver().expect(0).says(&["skipped 2 changes"]);
        site.replicat("alter", "--extseqno 0").expect(0);
        site.replicat("run", "--until-end --no-filter-duplicates").expect(0);
        std::fs::remove_dir_all(site.path("dirchk")).unwrap();
        site.replicat("alter", "--extseqno 0").expect(0);
        trail.commit(&inserts(3..=3));
        site.deliver().expect(0);
        assert_eq!(site.ids(), [vec![1, 2, 1, 2], after_loss, vec![3]].concat());
    }
}

#[test]
fn a_progress_topic_that_has_lost_the_position_or_would_lose_it_stops_the_group() {
    let (site, mut trail) = Site::new("");
    trail.commit(&inserts(1..=2));
    site.deliver().expect(0);
    site.set(&format!("progressTopic={}", site.name));
    site.deliver().expect(1).says(&["cleanup.policy=delete", "compact"]);
    site.set(&format!("progressTopic={}", unique("progress")));
    site.deliver().expect(1).says(&["has lost the position", "replicat alter"]);
    assert_eq!(ids(&site.messages()), [1, 2]);
}

#[test]
fn an_open_transaction_on_the_progress_topic_is_named_and_waited_out() {
    let progress = unique("progress");
    let (site, mut trail) = Site::new(&format!("progressTopic={progress}"));
    trail.commit(&inserts(1..=2));
    site.deliver().expect(0);
    let mut config = site.broker.config();
    config.set("transactional.id", &progress);
    let other: BaseProducer = config.set("transaction.timeout.ms", "600000").create().unwrap();
    other.init_transactions(None).unwrap();
    other.begin_transaction().unwrap();
    other.send(BaseRecord::to(&progress).key("another group").payload("")).unwrap();
    other.flush(Duration::from_secs(60)).unwrap();

    trail.commit(&inserts(3..=3));
    let running = site.start();
    wait_until("the cause", || running.stderr().contains("has outlasted transaction.timeout.ms"));
    other.abort_transaction(None).unwrap();
    wait_until("the delivery", || site.info()["delivered_scn"] == 1020);
    running.terminate().expect(0);
    assert_eq!(site.ids(), [1, 2, 3]);
}

#[test]
fn a_broker_that_is_down_at_the_start_is_named_and_a_stop_still_works() {
    let (site, _trail) = Site::new("");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    site.producer(&format!("bootstrap.servers={address}"));
    let running = site.start();
    wait_until("the reason", || site.info()["reason"].as_str().unwrap().contains(&address));
    running.terminate().expect(0);
}
