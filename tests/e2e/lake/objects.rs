//! File handlers that write to S3, against SeaweedFS.

use std::collections::BTreeMap;

use serde_json::json;
use testkit::{Running, Sandbox, TestTrail, insert, services, table, wait_until};

use super::parquet::{changes_in, duckdb};
use super::{Server, s3_properties};
use crate::broker::unique;
use crate::file_targets::{add_replicat, assert_once_and_in_order, kill_under_load, set_handlers};
use crate::readers::PYTHON;

const PLAIN: &str = "format=delimitedtext format.release=21c fileNameMappingTemplate=t.csv";

struct Site {
    home: Sandbox,
    server: Server,
    /// In the bucket.
    folder: String,
}

impl Site {
    fn on(instance: &str) -> (Self, TestTrail) {
        let site = Self {
            home: Sandbox::default(),
            server: services(&format!("start s3 {instance}")),
            folder: unique("f"),
        };
        add_replicat(&site.home, &[]);
        let trail = TestTrail::open(site.home.path("dirdat/or"));
        (site, trail)
    }

    fn configure(&self, properties: &str) {
        let path = format!("pathMappingTemplate=s3://lake/{}", self.folder);
        set_handlers(
            &self.home,
            &[(
                "h",
                format!(
                    "type=filewriter {} {path} {}",
                    s3_properties(&self.server),
                    properties.replace("PATH", &path)
                ),
            )],
        );
    }

    /// Copies the objects to `copy`, and gives the sizes of those that are not hidden.
    fn download(&self) -> BTreeMap<String, u64> {
        let request = json!({"action": "download", "prefix": format!("{}/", self.folder), "folder": self.home.path("copy"), "s3": self.server});
        let mut sizes: BTreeMap<String, u64> = serde_json::from_value(PYTHON.ask(&request)).unwrap();
        sizes.retain(|name, _| !name.starts_with('.'));
        sizes
    }

    fn upload(&self, name: &str, content: &str) {
        PYTHON.ask(&json!({"action": "upload", "key": format!("{}/{name}", self.folder), "content": content, "s3": self.server}));
    }
}

#[test]
fn kills_and_an_outage_lose_and_repeat_nothing() {
    if !testkit::has_conda() {
        return;
    }
    services("stop s3 outage");
    let (site, mut trail) = Site::on("outage");
    site.configure("format=parquet_op mode=op maxFileSize=16k PATH/${tableName} fileNameMappingTemplate=${position}.parquet");
    kill_under_load(&site.home, &mut trail, 6, |kill| {
        if kill == 2 {
            services("kill s3 outage");
            let replicat = site.home.spawn("replicat run rep --until-end");
            wait_until("the outage to be reported", || replicat.stderr().contains("s3://lake/"));
            services("start s3 outage");
            replicat.wait().expect(0);
        }
    });
    site.download();
    assert_once_and_in_order(&site.home, &changes_in(&site.home, "copy/*/*.parquet"));
    services("stop s3 outage");
}

#[test]
fn no_object_is_overwritten_and_a_large_one_goes_in_parts() {
    if !testkit::has_conda() {
        return;
    }
    let ((site, mut trail), t) = (Site::on("shared"), table("APP.T(A CLOB)"));
    site.configure(PLAIN);
    site.upload("t.csv", "another's");
    trail.commit(&[insert(&t, "small")]);
    site.home.ok("replicat run rep --until-end");
    let large: String = (0..5_000_000).map(|number| format!("{number:x}")).collect();
    trail.commit(&[insert(&t, &large), insert(&t, &large)]);
    site.home.ok("replicat run rep --until-end");
    assert_eq!(site.download().into_keys().collect::<Vec<_>>(), ["t.csv", "t_000001.csv", "t_000002.csv"]);
    assert_eq!([site.home.read("copy/t.csv"), site.home.read("copy/t_000001.csv")], ["another's", "small\n"]);
    assert!(site.home.read("copy/t_000002.csv") == format!("{large}\n{large}\n"));
}

#[test]
fn a_name_that_is_taken_during_an_upload_in_parts_is_left_to_its_owner() {
    if !testkit::has_conda() {
        return;
    }
    let ((site, mut trail), t) = (Site::on("shared"), table("APP.T(A CLOB)"));
    let proxy = testkit::Proxy::start(testkit::Faults {
        delay: std::time::Duration::from_millis(300),
        ..Default::default()
    });
    proxy.lead_to(site.server["S3_ENDPOINT"].rsplit(':').next().unwrap().parse().ok());
    site.configure(&format!("{PLAIN} endpoint=http://127.0.0.1:{}", proxy.port));
    trail.commit(&[insert(&t, &"x".repeat(9 << 20))]);
    let replicat = site.home.spawn("replicat run rep --until-end");
    // The Python reader may be busy, and the upload's end is only two delays away.
    wait_until("the first part", || proxy.forwarded() > 1 << 20);
    let mut put = std::process::Command::new("curl");
    put.args([
        "--silent",
        "--fail",
        "--noproxy",
        "*",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "--request",
        "PUT",
        "--data",
        "another's",
    ]);
    put.args([
        "--header",
        "x-amz-content-sha256:UNSIGNED-PAYLOAD",
        "--header",
        "If-None-Match:*",
        "--user",
        "test-key:test-secret",
    ]);
    put.arg(format!("{}/lake/{}/t.csv", site.server["S3_ENDPOINT"], site.folder));
    let was_first = Running::start(put).wait().code == Some(0);
    replicat.wait().expect(0);
    let expected = [
        ("t.csv".to_owned(), 9),
        (if was_first { "t_000001.csv" } else { "t.csv" }.to_owned(), (9 << 20) + 1),
    ];
    assert_eq!(site.download(), expected.into());
}

#[test]
fn names_are_kept_letter_for_letter_and_the_environment_gives_the_keys() {
    if !testkit::has_conda() {
        return;
    }
    let (site, mut trail) = Site::on("shared");
    let path = format!("pathMappingTemplate=s3://lake/{}/${{tableName}}/v=${{columnValue[A]}}", site.folder);
    set_handlers(&site.home, &[("h", format!("type=filewriter {PLAIN} {path}"))]);
    trail.commit(&[insert(&table("APP.Größe$#(A VARCHAR2(20))"), "../a b?+&%")]);
    let run = |variables: &[(&str, &str)]| {
        let mut replicat = site.home.command("replicat run rep --until-end");
        // Should the guard fail, the metadata service that is asked is a closed port of ours.
        replicat
            .env_clear()
            .env("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1")
            .env("AWS_ENDPOINT_URL", &site.server["S3_ENDPOINT"])
            .envs(variables.iter().copied());
        Running::start(replicat).wait()
    };
    run(&[]).expect(2).says(&["no credentials for s3://lake", "gg.handler.h.instanceCredentials=true"]);
    let wrong = [("AWS_ACCESS_KEY_ID", "test-key"), ("AWS_SECRET_ACCESS_KEY", "wrong-secret")];
    assert!(!run(&wrong).expect(1).says(&["403", "Check the keys"]).stderr.contains("wrong-secret"));
    run(&[wrong[0], ("AWS_SECRET_ACCESS_KEY", "test-secret")]).expect(0);
    assert_eq!(site.download().into_keys().collect::<Vec<_>>(), ["Größe$#/v=%2E.%2Fa b?+&%25/t.csv"]);
}

#[test]
fn a_bucket_that_is_not_there_is_named_before_anything_is_taken() {
    if !testkit::has_conda() {
        return;
    }
    let (site, mut trail) = Site::on("shared");
    trail.commit(&[insert(&table("APP.T(A NUMBER)"), "1")]);
    site.configure(&format!("{PLAIN} pathMappingTemplate=s3://no-such-bucket/cdc"));
    site.home
        .run("replicat run rep --until-end")
        .expect(1)
        .says(&["s3://no-such-bucket", "Create the bucket"]);
    site.configure(&format!("{PLAIN} receiptDirectory=s3://other/cdc"));
    site.home.run("replicat run rep --until-end").expect(2).says(&["receiptDirectory", "one bucket"]);
    site.configure(PLAIN);
    let report = site.home.ok("replicat run rep --until-end").stderr + &site.home.read("dirrpt/REP.rpt");
    assert!(!report.contains("test-secret"), "{report}");
    assert_eq!(site.download().len(), 1);
}

#[test]
fn a_group_that_has_lost_its_host_goes_on_from_the_receipt() {
    if !testkit::has_conda() {
        return;
    }
    let ((site, mut trail), t) = (Site::on("shared"), table("APP.T(A NUMBER)"));
    site.configure(PLAIN);
    trail.commit(&[insert(&t, "1")]);
    site.home.ok("replicat run rep --until-end");
    std::fs::remove_dir_all(site.home.path("dirchk")).unwrap();
    trail.commit(&[insert(&t, "2")]);
    site.home.ok("replicat add rep --trail dirdat/or");
    site.home.ok("replicat run rep --until-end");
    assert_eq!(
        site.download().into_keys().map(|name| site.home.read(&format!("copy/{name}"))).collect::<Vec<_>>(),
        ["1\n", "2\n"]
    );
}

#[test]
fn goldengates_chain_of_avro_parquet_and_s3_leaves_only_the_objects() {
    if !testkit::has_conda() {
        return;
    }
    let (site, mut trail) = Site::on("shared");
    let (folder, endpoint) = (&site.folder, &site.server["S3_ENDPOINT"]);
    site.home.write(
        "dirprm/rep.props",
        format!(
            "gg.handlerlist=filewriter
gg.handler.filewriter.type=filewriter
gg.handler.filewriter.mode=op
gg.handler.filewriter.format=avro_row_ocf
gg.handler.filewriter.format.pkUpdateHandling=delete-insert
gg.handler.filewriter.pathMappingTemplate=./dirout
gg.handler.filewriter.stateFileDirectory=./dirsta
gg.handler.filewriter.fileNameMappingTemplate=${{fullyQualifiedTableName}}_${{currentTimestamp}}.avro
gg.handler.filewriter.fileRollInterval=7m
gg.handler.filewriter.fileWriteActiveSuffix=.tmp
gg.handler.filewriter.finalizeAction=delete
gg.handler.filewriter.eventHandler=parquet
gg.eventhandler.parquet.type=parquet
gg.eventhandler.parquet.pathMappingTemplate=./dirparquet
gg.eventhandler.parquet.fileNameMappingTemplate=${{tableName}}_${{groupName}}.parquet
gg.eventhandler.parquet.writeToHDFS=false
gg.eventhandler.parquet.finalizeAction=delete
gg.eventhandler.parquet.eventHandler=s3
gg.eventhandler.s3.type=s3
gg.eventhandler.s3.region=us-west-2
gg.eventhandler.s3.url={endpoint}
gg.eventhandler.s3.bucketMappingTemplate=lake
gg.eventhandler.s3.pathMappingTemplate=./{folder}//${{schemaName}}
gg.eventhandler.s3.finalizeAction=none
gg.classpath=/opt/parquet/*:/opt/aws-java-sdk/lib/*
javawriter.bootoptions=-Xmx512m -Daws.accessKeyId=test-key -Daws.secretKey=test-secret
"
        ),
    );
    trail.commit(&[insert(&table("APP.T(ID NUMBER(9) KEY)"), "7")]);
    let printed = site.home.ok("trail checkprm dirprm/rep.prm").stdout
        + &site.home.ok("replicat run rep --until-end").stderr;
    assert!(!(printed + &site.home.read("dirrpt/REP.rpt")).contains("test-secret"));
    assert_eq!(site.download().into_keys().collect::<Vec<_>>(), ["APP/T_REP.parquet"]);
    assert_eq!(duckdb(&site.home, "SELECT op_type, id FROM 'copy/APP/*.parquet'")[1..], ["I|7"]);
    assert!(site.home.list("dirout").is_empty() && site.home.list("dirparquet").is_empty());
}
