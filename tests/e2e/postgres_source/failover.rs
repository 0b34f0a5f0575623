//! A standby takes the primary's place.

use testkit::{services, wait_until};

use super::Pipeline;
use crate::databases::Site;

const ITEMS: &str = "CREATE TABLE items (id serial PRIMARY KEY)";
const INSERT: &str = "INSERT INTO items DEFAULT VALUES";

/// The extract names both hosts.
fn with_standby(instance: &str) -> (Pipeline, Site) {
    let (pipeline, url) = (
        Pipeline::on(instance, ITEMS),
        services(&format!("start standby {instance}"))["STANDBY_URL"].clone(),
    );
    let (login, database) = pipeline.source.url.rsplit_once('/').unwrap();
    let place = url.rsplit('@').next().unwrap().trim_end_matches("/postgres");
    pipeline.configure(
        &format!("SOURCEDB {login},{place}/{database}\nSNAPSHOT\nHEARTBEAT 1s"),
        "TABLE public.*;",
    );
    let standby = Site {
        url: format!("{}{database}", url.trim_end_matches("postgres")),
        server: pipeline.source.server.clone(),
        home: Default::default(),
    };
    (pipeline, standby)
}

fn stop(instance: &str) {
    ["standby", "postgres"].iter().for_each(|service| drop(services(&format!("stop {service} {instance}"))));
}

#[test]
fn a_failover_slot_goes_on_at_the_promoted_standby() {
    if !testkit::has_conda() {
        return;
    }
    let (mut pipeline, standby) = with_standby("v18_failover");
    pipeline.run(&["ALTER SYSTEM SET synchronized_standby_slots = 'standby'", "SELECT pg_reload_conf()"]);
    let mut extract = pipeline.follow();
    wait_until("the standby's copy of the slot", || {
        pipeline.run(&[INSERT, "SELECT pg_log_standby_snapshot()"]);
        !standby.sql("SELECT 1 FROM pg_replication_slots WHERE synced AND NOT temporary").is_empty()
    });
    pipeline.run(&[INSERT]);
    services("kill postgres v18_failover");
    standby.sql("SELECT pg_promote()");
    pipeline.source = standby;
    pipeline.run(&["DELETE FROM items WHERE id = 1"]);
    pipeline.await_change(&mut extract, "delete public.items");
    extract.terminate().expect(0);
    pipeline.assert_mirrored();
    stop("v18_failover");
}

#[test]
fn a_standby_that_lacks_commits_of_the_trail_stops_the_group() {
    let (mut pipeline, standby) = with_standby("forked");
    pipeline.capture(0);
    wait_until("the standby to have the publication", || {
        !standby.sql("SELECT 1 FROM pg_publication").is_empty()
    });
    standby.sql("SELECT pg_promote()");
    pipeline.run(&[INSERT]);
    pipeline.capture(0);
    services("kill postgres forked");
    pipeline.source = standby;
    pipeline.run(&["INSERT INTO items SELECT generate_series(100, 2000)"]);
    pipeline.capture(1).says(&["on timeline 2 has lost, as by a failover or a restore"]);
    pipeline.assert_it_begins_anew();
    stop("forked");
}
