//! The files in `deploy`. No container engine is needed: their tools check them, and their entry points run in
//! namespaces, as process 1 of the image's user, with their mounts.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::Value as Json;
use testkit::{Running, Sandbox, TestTrail, json_lines, repository, services, wait_until};

use super::{Served, has_namespaces, signal};
use crate::broker::{Broker, unique};
use crate::databases::Site;
use crate::file_targets::{add_replicat, output_of};
use crate::kafka::python;

type Variables = BTreeMap<String, String>;

fn tool(name: &str) -> Command {
    let installed = services(if name == "promtool" { "install promtool" } else { "install deploy" });
    let mut tool = Command::new(Path::new(&installed["TOOLS"]).join(name));
    tool.current_dir(repository().join("deploy"));
    tool
}

fn words(list: &Json) -> Vec<String> {
    serde_json::from_value(list.clone()).unwrap()
}

/// The folder `volume` of the sandbox is its home, and `secrets` its secrets.
fn container(host: &Sandbox, command: &[String], variables: &Variables) -> Running {
    const START: &str = r#"mount -t tmpfs none /var/lib && mount -t tmpfs none /run && mkdir /var/lib/redotrail /run/secrets &&
        mount --bind volume /var/lib/redotrail && mkdir -p /var/lib/redotrail/dirprm && mount --bind -o ro secrets /run/secrets &&
        mount --bind -o ro dirprm /var/lib/redotrail/dirprm && cd /var/lib/redotrail &&
        exec unshare --map-user=65532 --map-group=65532 "$@""#;
    let dockerfile = fs::read_to_string(repository().join("deploy/Dockerfile")).unwrap();
    assert!(
        dockerfile.contains("USER 65532:65532\nWORKDIR /var/lib/redotrail\nENV REDOTRAIL_LOG_FORMAT=json\n")
    );
    let programs = Path::new(env!("CARGO_BIN_EXE_trail")).parent().unwrap().display();
    let mut unshare = Command::new("unshare");
    unshare
        .args(["-rmpf", "--kill-child", "--mount-proc", "sh", "-c", START, "sh"])
        .current_dir(host.path(""));
    // They share this host's network.
    unshare.args(command.iter().map(|word| word.replace("0.0.0.0:9809", "0"))).envs(variables);
    unshare
        .env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()))
        .env("REDOTRAIL_LOG_FORMAT", "json");
    Running::start(unshare)
}

/// SIGTERM, as an engine sends it to process 1.
fn stop(container: Running) {
    let id = container.id();
    signal(
        fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap().trim().parse().unwrap(),
        "TERM",
    );
    assert!(json_lines(&container.wait().expect(0).stderr).iter().all(|event| event["message"].is_string()));
}

/// Runs these groups from PostgreSQL to Kafka, `copies` of each. Gives the host, whose containers have ended.
fn deliver_through(groups: &[(Vec<String>, Variables)], copies: usize) -> Sandbox {
    let (source, host, broker, name) =
        (Site::postgres("source"), Sandbox::default(), Broker::shared(), unique("c"));
    source.sql(&fs::read_to_string(repository().join("deploy/shop.sql")).unwrap());
    for file in fs::read_dir(repository().join("deploy/dirprm")).unwrap().map(Result::unwrap) {
        host.write(&format!("dirprm/{}", file.file_name().display()), fs::read(file.path()).unwrap());
    }
    host.write("volume/.keep", "");
    host.write("secrets/password", "test-secret\n");
    fs::set_permissions(host.path("secrets/password"), fs::Permissions::from_mode(0o440)).unwrap();
    let start = |(command, variables): &(Vec<String>, Variables)| {
        let (url, group) =
            (source.url.replace("redotrail:test-secret@", ""), format!("{name}{}", variables["GROUP"]));
        let addresses = [
            ("SOURCE_URL", &*url),
            ("SOURCE_USER", "redotrail"),
            ("KAFKA_BOOTSTRAP", broker.address()),
            ("TOPIC_PREFIX", &name),
            ("GROUP", &group),
        ];
        let mut variables = variables.clone();
        addresses.iter().for_each(|(key, value)| {
            variables.get_mut(*key).into_iter().for_each(|own| *own = (*value).to_owned())
        });
        container(&host, command, &variables)
    };
    let topic = format!("{name}.public.orders");
    broker.create(&topic, 3, &[]);
    let started: Vec<_> =
        groups.iter().flat_map(|group| (0..copies).map(move |_| group)).map(start).collect();
    let mut running: Vec<_> = started.into_iter().map(Served::of).collect();
    let await_rows = |count: i64| {
        let id = |message: &crate::broker::Message| {
            message.records()[0]["payload"]["after"]["id"].as_i64().unwrap()
        };
        wait_until("the rows", || broker.messages(&topic).len() as i64 >= count);
        let mut ids: Vec<_> = broker.messages(&topic).iter().map(id).collect();
        ids.sort_unstable();
        assert_eq!(ids, Vec::from_iter(1..=count));
    };
    await_rows(20);
    running.iter().for_each(|served| served.await_health(200, "ok"));
    if copies > 1 {
        let is_active = |served: &mut Served| served.process.stderr().contains(r#""group":"#);
        let active: Vec<_> = running.extract_if(.., is_active).collect();
        assert_eq!(active.len(), groups.len());
        active.into_iter().for_each(|served| stop(served.process));
    }
    source.sql("INSERT INTO orders SELECT n, 'more' FROM generate_series(21, 40) AS n");
    await_rows(40);
    running.into_iter().for_each(|served| stop(served.process));
    source.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database() AND NOT active");
    host
}

#[test]
fn the_compose_files_groups_deliver_from_postgresql_to_kafka() {
    if !testkit::has_conda() || !has_namespaces() {
        return;
    }
    let file: Json =
        serde_json::from_str(&output_of(tool("docker-compose").args(["config", "--format", "json"])))
            .unwrap();
    let group = |name: &str| {
        let service = &file["services"][name];
        assert_eq!(
            (&service["volumes"][1]["target"], &service["volumes"][1]["read_only"]),
            (&"/var/lib/redotrail/dirprm".into(), &true.into())
        );
        (words(&service["command"]), serde_json::from_value(service["environment"].clone()).unwrap())
    };
    deliver_through(&["extract", "replicat"].map(group), 1);
}

#[test]
fn the_manifests_are_valid_and_their_groups_share_a_trail_and_hand_over() {
    if !testkit::has_conda() || !has_namespaces() {
        return;
    }
    let scratch = Sandbox::default();
    scratch.write("all.yaml", output_of(tool("kustomize").arg("build")));
    let checked =
        output_of(python("read_manifests.py").stdin(fs::File::open(scratch.path("all.yaml")).unwrap()));
    let manifests: Vec<Json> = serde_json::from_str(&checked).unwrap();
    let of_kind = |kind: &'static str| manifests.iter().filter(move |manifest| manifest["kind"] == kind);
    let group = |deployment: &Json| {
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(
            (&deployment["spec"]["replicas"], container["image"].as_str()),
            (&2.into(), Some("registry.example.com/redotrail:0.1.0"))
        );
        let shared = of_kind("ConfigMap")
            .find(|map| map["metadata"]["name"] == container["envFrom"][0]["configMapRef"]["name"]);
        let mut variables: Variables = serde_json::from_value(shared.unwrap()["data"].clone()).unwrap();
        let own = container["env"].as_array().unwrap().iter();
        variables.extend(
            own.map(|pair| ["name", "value"].map(|key| pair[key].as_str().unwrap().to_owned()).into()),
        );
        (words(&container["command"]), variables)
    };
    let host = deliver_through(&of_kind("Deployment").map(group).collect::<Vec<_>>(), 2);
    let purge = of_kind("CronJob")
        .next()
        .unwrap()
        .pointer("/spec/jobTemplate/spec/template/spec/containers/0/command");
    container(&host, &words(purge.unwrap()), &Variables::new()).wait().expect(0);
}

#[test]
fn promtool_passes_the_alerts_and_the_dashboard_asks_only_for_what_is_served() {
    output_of(tool("promtool").args(["test", "rules", "../tests/support/alerts.test.yml"]));
    let read = |name: &str| fs::read_to_string(repository().join("deploy/monitoring").join(name)).unwrap();
    let (home, dashboard): (_, Json) =
        (Sandbox::default(), serde_json::from_str(&read("dashboard.json")).unwrap());
    let rule = |panel: &Json| serde_json::json!({"record": "panel", "expr": panel["targets"][0]["expr"], "labels": {"id": panel["id"].to_string()}});
    let rules: Vec<_> = dashboard["panels"].as_array().unwrap().iter().map(rule).collect();
    home.write("panels.yml", serde_json::json!({"groups": [{"name": "panels", "rules": rules}]}).to_string());
    output_of(tool("promtool").args(["check", "rules"]).arg(home.path("panels.yml")));

    let mut trail = TestTrail::open(home.path("dirdat/or"));
    crate::sites::commit_rows(&mut trail, 0..1);
    trail.heartbeat();
    add_replicat(&home, &[("h", "type=filewriter".to_owned())]);
    let served = Served::start(&home, "replicat run rep");
    // Its heartbeat is years old.
    served.await_health(503, "behind the source: nothing new arrives in dirdat/or");
    let metrics = served.get("/metrics").1;
    served.process.terminate().expect(0);
    home.ok("replicat alter rep --begin now");
    let served = Served::start(&home, "replicat run rep");
    served.await_health(503, "behind the source: nothing new");
    let asked = read("alerts.yml") + &read("dashboard.json");
    for name in asked
        .split(|c: char| !c.is_ascii_alphabetic() && c != '_')
        .filter(|word| word.starts_with("redotrail_"))
    {
        assert!(metrics.contains(&format!("\n{name}{{")), "{name} is not in:\n{metrics}");
    }
}
