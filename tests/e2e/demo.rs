//! The demos, which check their own results and fail if one is wrong.

use std::path::Path;
use std::process::Command;

use testkit::{Running, Sandbox, repository, services};

use crate::databases::Site;

#[test]
fn the_demo_rolls_delivers_and_rewinds_and_can_run_again() {
    let home = Sandbox::default();
    let kafka = &services("start kafka")["KAFKA_BOOTSTRAP"];
    let first = home.ok("trail demo --kafka=").stdout;
    assert!(first.contains("exactly the 1000 changes") && !first.contains("Kafka"), "{first}");
    assert!(home.list("demo/dirdat").contains(&"or000044".to_owned()));
    assert!(home.list("demo/dirout/avro").len() >= 3);

    assert!(home.ok(&format!("trail demo --kafka {kafka}")).stdout.contains("redotrail-demo.ORDERS"));
    assert!(home.read("demo/dirrpt/RTDEMO.rpt").contains("SHOP.ORDERS"));
}

#[test]
fn the_demo_leaves_a_folder_that_is_not_its_own() {
    let home = Sandbox::default();
    home.write("demo/notes.txt", "mine");
    home.run("trail demo").expect(2).says(&["holds files that no demo made", "--dir"]);
    assert_eq!(home.list("demo"), ["notes.txt"]);
}

#[test]
fn the_postgres_demo_shows_changes_and_ddl_at_the_target() {
    let (source, target) = (Site::postgres("source"), Site::postgres("shared"));
    let folders = [env!("CARGO_BIN_EXE_trail"), &source.server["PSQL"]]
        .map(|program| Path::new(program).parent().unwrap().display().to_string());
    let mut run = Command::new(repository().join("examples/live-postgres/run"));
    run.arg(source.home.path("demo"))
        .args([&source.url, &target.url].map(|url| url.replace(":test-secret", "")));
    run.env("PATH", format!("{}:{}", folders.join(":"), std::env::var("PATH").unwrap()))
        .env("PGPASSWORD", "test-secret");
    let printed = Running::start(run).wait().expect(0).stdout;
    assert!(printed.contains("holds back") && !printed.contains("test-secret"), "{printed}");
    assert_eq!(
        target.sql("SELECT product, tags, paid, (SELECT count(*) FROM visits) FROM orders"),
        ["lamp|{home,sale,last}|t|20000"]
    );
    let mut delete = source.home.command("extract --home demo delete extpg");
    assert!(delete.env("PGPASSWORD", "test-secret").output().unwrap().status.success());
}
