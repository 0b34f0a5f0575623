//! Properties that are edited, and homes that are copied or moved, between two runs.

use std::fs;
use std::process::Command;

use testkit::{Sandbox, TestTrail, insert, read, table, truncate, wait_until};

use super::Site;
use super::parquet::duckdb;
use crate::file_targets::{add_replicat, output_of, set_handlers};

const T: &str = "APP.T(ID NUMBER(9) KEY)";
/// Nothing listens there.
const BUCKET: &str = "endpoint=http://127.0.0.1:1 accessKeyId=a secretKey=b";

/// Kills the replicat when one row is durable in a file that has not ended.
fn leave_a_file_open(home: &Sandbox) {
    TestTrail::open(home.path("dirdat/or")).commit(&[insert(&table(T), "1")]);
    let replicat = home.spawn("replicat run rep");
    wait_until("the row's commit", || {
        home.ok("replicat info rep --json").stdout.contains(r#""delivered_scn":1010"#)
    });
    replicat.kill();
}

#[test]
fn an_unfinished_file_goes_to_no_other_store_and_outlives_its_empty_folder() {
    let (home, local) = (Sandbox::default(), "type=filewriter format=parquet pathMappingTemplate=out/day");
    add_replicat(&home, &[("h", local.to_owned())]);
    leave_a_file_open(&home);
    set_handlers(&home, &[("h", format!("{local} pathMappingTemplate=s3://lake/new {BUCKET}"))]);
    home.run("replicat run rep --until-end").expect(2).says(&[
        "out/day/APP.T_",
        "now writes to s3://lake/",
        "Put the properties back",
    ]);
    fs::remove_dir_all(home.path("out")).unwrap();
    // With no finalizeAction, this key chooses no store.
    set_handlers(&home, &[("h", format!("{local} movePathMappingTemplate=s3://lake/done"))]);
    home.ok("replicat run rep --until-end");
    assert_eq!(duckdb(&home, "SELECT id FROM 'out/day/*.parquet'")[1..], ["1"]);
}

#[test]
fn a_step_that_leaves_the_chain_first_finishes_its_files() {
    let home = Sandbox::default();
    add_replicat(&home, &[("h", "type=filewriter format=avro_row_ocf".to_owned())]);
    let plain = home.read("dirprm/rep.props");
    let chained = format!(
        "{plain}gg.handler.h.finalizeAction=delete\ngg.handler.h.eventHandler=p\ngg.eventhandler.p.type=parquet"
    );
    home.write("dirprm/rep.props", &chained);
    leave_a_file_open(&home);
    home.write("dirprm/rep.props", plain);
    home.run("replicat run rep --until-end").expect(2).says(&["REP.h.p.files lists the unfinished"]);
    home.write("dirprm/rep.props", chained);
    home.ok("replicat run rep --until-end");
    assert_eq!(duckdb(&home, "SELECT id FROM 'dirout/*.parquet'")[1..], ["1"]);
}

#[test]
fn settings_that_could_not_work_are_refused_by_name() {
    let home = Sandbox::default();
    add_replicat(&home, &[]);
    TestTrail::open(home.path("dirdat/or")).commit(&[insert(&table(T), "1")]);
    let files = format!("type=filewriter format=json pathMappingTemplate=s3://lake/a {BUCKET}");
    for (properties, cause) in [
        (format!("{files} SSEAlgorithm=AES256 AWSKmsKeyId=k"), "only SSEAlgorithm=aws:kms uses a key"),
        (format!("{files} sessionToken=hunter2\\r2"), "AWS_SESSION_TOKEN has a control character"),
        (format!("{files} proxyPassword=hunter2"), "it needs proxyServer"),
        (
            "type=iceberg catalogUri=http://127.0.0.1:1 catalogToken=hunter2\\n2".to_owned(),
            "a token has only",
        ),
        ("type=iceberg catalogUri=http://127.0.0.1:1/?token=hunter2".to_owned(), "catalogUri"),
    ] {
        set_handlers(&home, &[("h", properties)]);
        let refusal = home.run("replicat run rep --until-end").expect(2).stderr;
        assert!(refusal.contains(cause) && !refusal.contains("hunter2"), "{refusal}");
    }
}

#[test]
fn a_copy_of_the_home_leaves_the_originals_warehouse_alone() {
    let (site, copy) = (Site::local("", ""), Sandbox::default());
    site.trail().commit(&[insert(&table(T), "1")]);
    site.deliver(0);
    output_of(Command::new("cp").arg("-a").arg(site.home.path(".")).arg(copy.path("")));
    let (files, lake) = (site.home.list("lake/redotrail/rep_h/metadata"), site.home.path("lake"));
    copy.run("replicat run rep --until-end")
        .expect(2)
        .says(&[&format!("has its tables in file://{},", lake.display())]);
    assert_eq!(site.home.list("lake/redotrail/rep_h/metadata"), files);

    fs::remove_dir_all(&lake).unwrap();
    copy.run("replicat run rep --until-end").expect(2).says(&["link its old path to it"]);
    std::os::unix::fs::symlink(copy.path("lake"), &lake).unwrap();
    TestTrail::open(copy.path("dirdat/or")).commit(&[insert(&table(T), "2")]);
    copy.ok("replicat run rep --until-end");
    assert_eq!(site.lake.read("t")[1..], ["1", "2"]);
}

#[test]
fn another_namespace_gets_no_table_with_only_the_later_rows() {
    let (mut site, t) = (Site::local("", ""), table(T));
    let mut trail = site.trail();
    trail.commit(&[insert(&t, "1")]);
    site.deliver(0);
    site.configure("", "namespace=dw");
    trail.commit(&[insert(&t, "2")]);
    site.deliver(1).says(&["a new table dw.t", "its earlier rows are in app.t"]);
    trail.snapshot(&[truncate(&t), read(&t, "1"), read(&t, "2")]);
    "dw".clone_into(&mut site.lake.namespace);
    assert_eq!(site.delivered()[1..], ["1", "2"]);
}

#[test]
fn a_group_that_takes_over_from_the_trails_start_repeats_no_row() {
    let (site, t) = (Site::local("", "takesOverFrom=rep"), table("APP.T(N NUMBER(9))"));
    let mut trail = site.trail();
    for row in ["1", "2"] {
        trail.commit(&[insert(&t, row)]);
        site.deliver(0);
    }
    trail.commit(&[insert(&t, "3")]);
    site.home.write("dirprm/two.prm", site.home.read("dirprm/rep.prm").replacen("rep", "two", 1));
    site.home.ok("replicat add two --trail dirdat/or");
    site.home.ok("replicat run two --until-end");
    assert_eq!(site.lake.read("t")[1..], ["1", "2", "3"]);
}
