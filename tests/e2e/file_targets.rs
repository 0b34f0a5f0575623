//! What the tests of files, HDFS and formats share.

use std::process::Command;
use std::time::Duration;

use serde_json::Value as Json;
use testkit::{Sandbox, TestTrail, wait_until};
use workload::Workload;

/// Adds replicat REP on `dirdat/or`. Each handler is a name and its properties, parted by blanks.
pub fn add_replicat(home: &Sandbox, handlers: &[(&str, String)]) {
    set_handlers(home, handlers);
    let library = "TARGETDB LIBFILE libggjava.so SET property=dirprm/rep.props";
    home.write(
        "dirprm/rep.prm",
        format!("REPLICAT rep\n{library}\nGROUPTRANSOPS 10\nGETTRUNCATES\nMAP *.*, TARGET *.*;\n"),
    );
    home.ok("replicat add rep --trail dirdat/or");
}

pub fn set_handlers(home: &Sandbox, handlers: &[(&str, String)]) {
    let names: Vec<_> = handlers.iter().map(|handler| handler.0).collect();
    let mut text = format!("gg.handlerlist={}\n", names.join(","));
    for (name, properties) in handlers {
        text.extend(properties.split_whitespace().map(|line| format!("gg.handler.{name}.{line}\n")));
    }
    home.write("dirprm/rep.props", text);
}

/// Runs someone else's program, which must succeed, and gives what it prints.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A handler whose files, in the order of their paths, hold each table's changes in order.
pub fn ordered_json(root: &str) -> String {
    format!(
        "format=json mode=op maxFileSize=8k compression=gzip pathMappingTemplate={root}/${{tableName}} \
         fileNameMappingTemplate=${{position}}.json"
    )
}

/// Kills REP, whose one handler is `h`, each time soon after it has begun to write, while the trail grows.
/// `between` is called with the number of each kill.
pub fn kill_under_load(
    home: &Sandbox,
    trail: &mut TestTrail,
    short_form: usize,
    mut between: impl FnMut(usize),
) {
    let kills = if testkit::is_long() { 100 } else { short_form };
    let (mut workload, mut random) = (Workload::shop(4), fastrand::Rng::with_seed(4));
    let state = || std::fs::read(home.path("dirchk/REP.h.files")).ok();
    for kill in 0..kills {
        for committed in workload.export(150).committed {
            committed.write_to(&mut trail.writer).unwrap();
        }
        trail.sync();
        let (before, mut replicat) = (state(), home.spawn("replicat run rep"));
        wait_until("the handler to act", || state() != before || replicat.has_ended());
        std::thread::sleep(Duration::from_millis(random.u64(..150)));
        assert_eq!(replicat.kill().code, None);
        between(kill);
    }
    home.ok("replicat run rep --until-end");
}

/// `delivered` must be the trail's changes, each once, by table and then in order.
#[track_caller]
pub fn assert_once_and_in_order(home: &Sandbox, delivered: &[Json]) {
    let identity = |change: &Json| {
        let table = change["table"].as_str().unwrap().rsplit('.').next().unwrap();
        (format!("{table}/"), change["pos"].as_str().unwrap().to_owned())
    };
    let mut expected: Vec<_> =
        home.dump("dirdat/or").iter().filter(|it| it["op"] != "ddl").map(identity).collect();
    expected.sort();
    assert!(expected.len() > 500);
    assert_eq!(delivered.iter().map(identity).collect::<Vec<_>>(), expected);
}
