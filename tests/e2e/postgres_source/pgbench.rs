//! pgbench's concurrent sessions, with kills of both groups and crashes of the server.

use std::path::Path;
use std::process::Command;

use testkit::{Running, services, wait_until};

use super::{Pipeline, contents};
use crate::broker::{Broker, unique};

const INSTANCE: &str = "pgbench";

fn pgbench(pipeline: &Pipeline, arguments: &str) -> Running {
    let mut command = Command::new(Path::new(&pipeline.source.server["PSQL"]).with_file_name("pgbench"));
    command.args(arguments.split(' ')).arg(&pipeline.source.url);
    Running::start(command)
}

#[test]
fn pgbench_with_kills_and_crashes_leaves_a_mirror_and_a_topic_equal_to_the_source() {
    let (pipeline, topic) = (Pipeline::on(INSTANCE, "SELECT 1"), unique("t"));
    let home = pipeline.home();
    pgbench(&pipeline, "--initialize --partitions 3").wait().expect(0);
    pipeline.install_trigger();
    Broker::shared().create(&topic, 1, &[]);
    home.write("dirprm/producer.properties", format!("bootstrap.servers={}", Broker::shared().address()));
    let keys = format!(
        "type=kafka kafkaProducerConfigFile=producer.properties topicMappingTemplate={topic} format=debezium format.schemasEnable=false"
    );
    home.write(
        &format!("dirprm/{topic}.properties"),
        keys.split(' ')
            .fold("gg.handlerlist=h\n".to_owned(), |all, key| format!("{all}gg.handler.h.{key}\n")),
    );
    home.write(
        &format!("dirprm/{topic}.prm"),
        format!(
            "REPLICAT {topic}\nTARGETDB LIBFILE libggjava.so\nMAP public.pgbench_history, TARGET public.*;"
        ),
    );
    home.ok(&format!("replicat add {topic} --trail dirdat/or"));

    let kills = std::env::var("REDOTRAIL_KILLS").map_or(10, |kills| kills.parse().unwrap());
    let start = |which: usize| match which {
        0 => pipeline.follow(),
        1 => home.spawn("replicat run rep"),
        2 => home.spawn(&format!("replicat run {topic}")),
        _ => pgbench(&pipeline, "--no-vacuum --client 4 --time 3600 --rate 300"),
    };
    let (mut running, mut random) =
        ([0, 1, 2, 3].map(|which| Some(start(which))), fastrand::Rng::with_seed(1));
    let commits = || pipeline.source.sql("SELECT count(*) FROM pgbench_history")[0].parse::<u64>().unwrap();
    for round in 0..kills {
        let goal = commits() + random.u64(50..400);
        wait_until("more commits", || commits() >= goal);
        let victim = [0, 1, 0, 2, 3][round % 5];
        if victim == 3 {
            services(&format!("restart postgres {INSTANCE}"));
        }
        if round % 10 == 7 {
            pipeline.reload("public.pgbench_tellers");
        }
        let ended = running[victim].take().unwrap().kill();
        assert!(victim == 3 || ended.code.is_none(), "{}", ended.stderr);
        running[victim] = Some(start(victim));
    }
    for process in running.iter_mut().rev().filter_map(Option::take) {
        let ended = process.kill();
        assert!(ended.code.is_none(), "{}", ended.stderr);
    }
    wait_until("the sessions to end", || {
        pipeline.source.sql("SELECT 1 FROM pg_stat_activity WHERE application_name = 'pgbench'").is_empty()
    });
    pipeline.assert_mirrored();
    assert_eq!(contents(&pipeline.target).len(), 4);

    home.ok(&format!("replicat run {topic} --until-end"));
    let row = |message: &crate::broker::Message| {
        ["aid", "delta", "mtime"].map(|column| message.records()[0]["after"][column].to_string()).join("|")
    };
    let mut delivered: Vec<_> = Broker::shared().messages(&topic).iter().map(row).collect();
    let mut expected = pipeline
        .source
        .sql("SELECT aid, delta, (extract(epoch FROM mtime) * 1000000)::int8 FROM pgbench_history");
    delivered.sort();
    expected.sort();
    assert_eq!(delivered, expected);
    drop(pipeline);
    services(&format!("stop postgres {INSTANCE}"));
}
