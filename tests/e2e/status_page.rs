//! The manager's page in Chromium, and its metrics as Prometheus's own parser reads them.

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};
use testkit::{Running, TestTrail, insert, json_lines, repository, services, table, wait_for, wait_until};

use crate::sites::{Manager, Site, assert_has, commit_rows};

const AWKWARD_TABLE: &str = "APP.<img src=x>\"\\";

/// `GOOD` has delivered four rows, and `BROKEN` has abended.
fn site() -> (Site, Manager) {
    let site = Site::default();
    let mut trail = TestTrail::open(site.path("dirdat/or"));
    commit_rows(&mut trail, 0..3);
    let mut awkward = trail::model::TableDef::clone(&table("APP.X(ID NUMBER KEY)"));
    awkward.name.name = AWKWARD_TABLE["APP.".len()..].to_owned();
    trail.commit(&[insert(&awkward.into(), "1")]);
    site.file_replicat("good", "APP.*, TARGET BD.*");
    site.write("dirprm/broken.prm", "REPLICAT broken\n<img src=x>\n");
    site.ggsci("add replicat good exttrail dirdat/or\nadd replicat broken exttrail ./dirdat/or\nstart good");
    site.shell("start broken").expect(1);
    site.await_reply("send good status", "At EOF");
    let manager = site.manager("");
    (site, manager)
}

fn python() -> Command {
    Command::new(&services("install python")["PYTHON"])
}

#[test]
fn the_page_draws_the_pipeline_keeps_itself_fresh_and_needs_nothing_from_outside() {
    assert!(
        Command::new(repository().join("tests/support/prerequisites"))
            .arg("chromium")
            .status()
            .unwrap()
            .success()
    );
    let (site, manager) = site();
    let (input, mut wishes) = std::io::pipe().unwrap();
    let mut command = python();
    command
        .arg(repository().join("tests/support/status_page.py"))
        .arg(format!("http://127.0.0.1:{}/", manager.page))
        .stdin(input);
    let mut browser = Running::start(command);
    let mut look = |index: usize| {
        wait_for("the browser", || {
            assert!(!browser.has_ended(), "{}", browser.stderr());
            let printed = browser.stdout();
            printed.ends_with('\n').then(|| json_lines(&printed).get(index).cloned()).flatten()
        })
    };
    let text = |seen: &Value| seen["text"].as_str().unwrap().to_owned();

    let seen = look(0);
    assert_has(&text(&seen), &["REPLICAT BROKEN has abended", "broken.prm:2", "caught up", AWKWARD_TABLE]);
    assert_eq!(seen["nodes"].as_array().unwrap()[..3], ["dirdat/or", "BROKEN", "GOOD"]);
    assert_eq!((&seen["edges"], &seen["images"], &seen["overlaps"]), (&json!(3), &json!(0), &json!(false)));

    site.ggsci("stop good");
    writeln!(wishes, "replicat, stopped").unwrap();
    let seen = look(1);
    assert_has(&text(&seen), &["STOPPED", AWKWARD_TABLE]);
    assert!(
        seen["plots"].as_array().unwrap().iter().filter(|points| points.as_u64() > Some(0)).count() == 4,
        "{seen}"
    );
    assert_eq!(
        (&seen["outside"], &seen["errors"], &seen["overflows"]),
        (&json!([]), &json!([]), &json!(false))
    );

    manager.process.terminate().expect(0);
    writeln!(wishes, "The server does not answer").unwrap();
    assert_has(&text(&look(2)), &["out of date"]);
    drop(wishes);
    browser.wait().expect(0);
}

#[test]
fn metrics_json_and_health_agree_and_nothing_can_be_changed() {
    let (site, manager) = site();
    site.write("metrics", manager.get("/metrics").1);
    let parse = "import json, sys\nfrom prometheus_client.openmetrics.parser import text_string_to_metric_families as parse\n\
                 for family in parse(open(sys.argv[1]).read()):\n  for sample in family.samples: print(json.dumps(sample[:3]))";
    let mut command = python();
    command.args(["-c", parse]).arg(site.path("metrics"));
    let samples = json_lines(&Running::start(command).wait().expect(0).stdout);
    let value = |name: &str, labels: &[(&str, &str)]| {
        let is_it = |sample: &&Value| {
            sample[0] == format!("redotrail_{name}")
                && labels.iter().all(|(key, value)| sample[1][key] == *value)
        };
        samples.iter().find(is_it).and_then(|sample| sample[2].as_f64())
    };
    let good = [("group", "GOOD")];
    assert_eq!(
        value("operations_total", &[("table", "APP.T"), ("target", "BD.T"), ("op", "insert")]),
        Some(3.0)
    );
    assert_eq!(value("operations_total", &[("table", AWKWARD_TABLE), ("op", "insert")]), Some(1.0));
    assert_eq!(value("group_state", &[("group", "BROKEN"), ("state", "abended")]), Some(1.0));
    for name in [
        "lag_seconds",
        "checkpoint_seqno",
        "open_transactions",
        "spilled_bytes",
        "retries_total",
        "discards_total",
    ] {
        assert_eq!(value(name, &good), Some(0.0), "{name}");
    }

    let status: Value = serde_json::from_str(&manager.get("/status.json").1).unwrap();
    assert_eq!((&status["healthy"], &status["groups"][1]["operations"]), (&json!(false), &json!(4)));
    assert_eq!(status["groups"][1]["position"]["rba"].as_f64(), value("checkpoint_rba", &good));
    assert_eq!(manager.get("/health").0, 503);
    site.ggsci("delete broken");
    wait_until("the deleted group's metrics to go", || !manager.get("/metrics").1.contains("BROKEN"));

    assert_eq!(manager.request("POST / HTTP/1.0").0, 405);
    assert_eq!(manager.get("/dirprm/mgr.prm").0, 404);
    assert_eq!(manager.request("GET / HTTP/1.0\r\nHost: rebound.example").0, 421);
}
