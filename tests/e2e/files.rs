//! The filewriter handler.

use std::process::Command;

use testkit::{Sandbox, TestTrail, insert, json_lines, table, wait_until};

use crate::file_targets::{
    add_replicat, assert_once_and_in_order, kill_under_load, ordered_json, output_of, set_handlers,
};

fn delivered(home: &Sandbox) -> Vec<serde_json::Value> {
    let mut files = Vec::new();
    for table in home.list("out") {
        files.extend(home.list(&format!("out/{table}")).iter().map(|name| format!("out/{table}/{name}")));
    }
    files.sort();
    if files.is_empty() {
        return Vec::new();
    }
    json_lines(&output_of(Command::new("gzip").arg("-dc").args(files).current_dir(home.path(""))))
}

#[test]
fn kills_under_load_lose_and_repeat_nothing() {
    let home = Sandbox::default();
    let mut trail = TestTrail::open(home.path("dirdat/or"));
    add_replicat(&home, &[("h", format!("type=filewriter {}", ordered_json("out")))]);
    let mut seen = 0;
    kill_under_load(&home, &mut trail, 12, |_| {
        // gzip fails on any visible file that is not whole.
        let now = delivered(&home).len();
        assert!(std::mem::replace(&mut seen, now) <= now);
    });
    assert_once_and_in_order(&home, &delivered(&home));
    assert_eq!(
        output_of(Command::new("find").arg(home.path("out")).args([
            "-name",
            ".*",
            "!",
            "-name",
            "*.receipt"
        ])),
        ""
    );
}

#[test]
fn a_running_replicat_rolls_by_time_and_a_rewind_never_overwrites() {
    let (home, table) = (Sandbox::default(), table("S.T(ID NUMBER KEY)"));
    let mut trail = TestTrail::open(home.path("dirdat/or"));
    let properties =
        "type=filewriter format.release=21c fileNameMappingTemplate=t.txt inactivityRollInterval=1ms";
    add_replicat(&home, &[("h", properties.into())]);
    trail.commit(&[insert(&table, "1")]);
    let replicat = home.spawn("replicat run rep");
    wait_until("a roll", || home.list("dirout") == ["t.txt"]);
    replicat.terminate().expect(0);

    trail.commit(&[insert(&table, "2")]);
    home.ok("replicat alter rep --extseqno 0");
    home.ok("replicat run rep --until-end --no-filter-duplicates");
    assert_eq!(home.list("dirout"), ["t.txt", "t_000001.txt"]);
    assert_eq!([home.read("dirout/t.txt"), home.read("dirout/t_000001.txt")], ["1\n", "1\n2\n"]);
}

#[test]
fn a_lost_state_file_stops_the_group_unless_its_receipt_is_there() {
    let home = Sandbox::default();
    TestTrail::open(home.path("dirdat/or")).commit(&[insert(&table("S.T(ID NUMBER KEY)"), "1")]);
    add_replicat(&home, &[("h", "type=filewriter stateFileDirectory=state".into())]);
    home.ok("replicat run rep --until-end");
    std::fs::remove_file(home.path("state/REP.h.files")).unwrap();
    home.ok("replicat run rep --until-end").says(&["dirout/.REP.h.receipt counts"]);
    assert_eq!(home.list("dirout").len(), 1);
    for path in ["state/REP.h.files", "dirout/.REP.h.receipt"] {
        std::fs::remove_file(home.path(path)).unwrap();
    }
    home.run("replicat run rep --until-end").expect(1).says(&["has lost the position"]);
}

#[test]
fn deleting_a_group_removes_its_state_unless_unfinished_files_depend_on_it() {
    let home = Sandbox::default();
    TestTrail::open(home.path("dirdat/or")).commit(&[insert(&table("S.T(ID NUMBER KEY)"), "1")]);
    let elsewhere = "type=filewriter stateFileDirectory=state pathMappingTemplate=other";
    add_replicat(&home, &[("h", "type=filewriter".into()), ("i", elsewhere.into())]);
    let replicat = home.spawn("replicat run rep");
    wait_until("the commit", || {
        home.ok("replicat info rep --json").stdout.contains(r#""delivered_scn":1010"#)
    });
    replicat.kill();
    let reply = home.ok("replicat delete rep").stdout;
    assert!(reply.contains("dirchk/REP.h.files stays"), "{reply}");

    home.ok("replicat add rep --trail dirdat/or");
    home.ok("replicat run rep --until-end");
    assert_eq!(home.ok("replicat delete rep").stdout, "Deleted REPLICAT REP.\n");
    assert_eq!(["dirchk", "state", "dirout", "other"].map(|folder| home.list(folder).len()), [0, 0, 1, 1]);
}

#[test]
fn one_handlers_properties_change_neither_the_layout_nor_the_schema_of_another() {
    let (home, table) = (Sandbox::default(), table("S.T(ID NUMBER(9) KEY)"));
    TestTrail::open(home.path("dirdat/or")).commit(&[insert(&table, "1")]);
    let avro = "type=filewriter format=avro_op_ocf";
    add_replicat(&home, &[("new", avro.into()), ("old", format!("{avro} fileSuffix=.avro"))]);
    home.ok("replicat run rep --until-end")
        .says(&["19c's layout; gg.handler.new.", "12.2's layout, since the handler has fileSuffix"]);
    let is_long = |path| home.read(path).contains(r#"[ "null", "long" ]"#);
    assert_eq!([is_long("dirdef/S.T.avsc"), is_long("dirdef/old/S.T.avsc")], [true, false]);
}

#[test]
fn a_path_that_is_a_url_is_refused_and_makes_no_folder() {
    let home = Sandbox::default();
    TestTrail::open(home.path("dirdat/or")).commit(&[insert(&table("S.T(ID NUMBER(9) KEY)"), "1")]);
    add_replicat(&home, &[("h", "type=filewriter".into())]);
    for key in [
        "pathMappingTemplate",
        "rootFilePath",
        "schemaFilePath",
        "stateFileDirectory",
        "format.schemaDirectory",
    ] {
        for url in ["s4://bucket/cdc", "abfss://lake@account/cdc", "file:/cdc", "hdfs:///cdc"] {
            set_handlers(&home, &[("h", format!("type=filewriter format=json {key}={url}"))]);
            home.run("replicat run rep --until-end").expect(2).says(&[key, "begins a URL"]);
        }
    }
    home.write("rows.jsonl", "");
    for lines in [
        "EXTTRAIL s3://bucket/or",
        "EXTTRAIL dirdat/o2\nDISCARDFILE gs://bucket/d",
        "SOURCEFILE s3://bucket/*.jsonl\nEXTTRAIL dirdat/o2",
    ] {
        home.write("e.prm", format!("EXTRACT e\nSOURCEFILE rows.jsonl\n{lines}\nTABLE s.*;"));
        home.run("extract paramfile e.prm --until-end").expect(2).says(&["begins a URL"]);
    }
    for command in [
        "extract mine rows.jsonl --trail s3://bucket/or",
        "extract mine s3://bucket/rows.jsonl --trail dirdat/o2",
        "replicat add r2 --trail s3://bucket/or",
        "trail init files s3://bucket",
    ] {
        home.run(command).expect(2).says(&["begins a URL"]);
    }
    assert!(!home.list("").iter().any(|name| name.contains(':')), "{:?}", home.list(""));
}
