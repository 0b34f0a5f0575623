//! The hdfs handler against a real NameNode and DataNode, judged by Hadoop's own shell.

use testkit::{Sandbox, TestTrail, insert, json_lines, repository, services, table, wait_for, wait_until};

use crate::broker::Broker;
use crate::file_targets::{
    add_replicat, assert_once_and_in_order, kill_under_load, ordered_json, output_of, set_handlers,
};
use crate::flume::run_agent;
use crate::kafka::walkthrough::topics_of_the_samples;
use crate::lake::parquet::duckdb;

struct Cluster {
    url: String,
    conf: String,
}

impl Cluster {
    fn start() -> Self {
        // A run that was killed may have left its files.
        services("stop hdfs handler");
        let mut settings = services("start hdfs handler");
        let [url, conf] = ["HDFS_URL", "HADOOP_CONF_DIR"].map(|name| settings.remove(name).unwrap());
        Self { url, conf }
    }

    /// What `hadoop fs -text` prints.
    fn text(&self, paths: &[&str]) -> String {
        self.shell(&["-text"], paths)
    }

    fn shell(&self, command: &[&str], paths: &[&str]) -> String {
        let mut shell = testkit::jvm(&format!("{}:{}", self.conf, services("install hdfs")["CLASSPATH"]));
        output_of(shell.arg("org.apache.hadoop.fs.FsShell").args(command).args(paths))
    }
}

/// Ends the servers, also when the test fails.
impl Drop for Cluster {
    fn drop(&mut self) {
        services("stop hdfs handler");
    }
}

/// One test, since a cluster is slow to start and the last part kills it.
#[test]
fn hadoop_reads_what_is_delivered_through_kills_and_an_outage() {
    let cluster = Cluster::start();
    each_kind_of_file_goes_through_a_name_service(&cluster);
    the_sites_umask_replicas_and_block_size_hold(&cluster);
    parquet_arrives_from_the_handler_and_from_a_chain(&cluster);
    flume_takes_the_walkthroughs_topics_to_hdfs(&cluster);
    kills_and_an_outage_lose_and_repeat_nothing(&cluster);
}

/// With the walk-through's agent, in the words of today's Kafka source.
fn flume_takes_the_walkthroughs_topics_to_hdfs(cluster: &Cluster) {
    let (home, broker, topics) = (Sandbox::default(), Broker::shared(), topics_of_the_samples());
    let flow = |(number, topic): (usize, &String)| {
        let (source, sink, channel) =
            (format!("sources.ogg{number}"), format!("sinks.hdfs{number}"), format!("ch{number}"));
        format!(
            "{source}.type=org.apache.flume.source.kafka.KafkaSource {source}.kafka.bootstrap.servers={} \
             {source}.kafka.topics={topic} {source}.kafka.consumer.group.id={topic} {source}.channels={channel} \
             {source}.kafka.consumer.auto.offset.reset=earliest {source}.kafka.consumer.isolation.level=read_committed \
             channels.{channel}.type=memory channels.{channel}.capacity=1001 channels.{channel}.transactionCapacity=1000 \
             {sink}.type=hdfs {sink}.channel={channel} {sink}.hdfs.path={}/ggflume/{topic} {sink}.hdfs.rollSize=0 \
             {sink}.hdfs.rollCount=0 {sink}.hdfs.rollInterval=1 {sink}.hdfs.minBlockReplicas=1 ",
            broker.address(),
            cluster.url
        )
    };
    let flows: String = topics.iter().enumerate().map(flow).collect();
    let lines: String = flows.split_whitespace().map(|line| format!("agent.{line}\n")).collect();
    let names = "agent.sources=ogg0 ogg1\nagent.sinks=hdfs0 hdfs1\nagent.channels=ch0 ch1\n";
    let jars = format!("{}:{}", cluster.conf, services("install hdfs")["CLASSPATH"]);
    let agent = run_agent(&home, &format!("{names}{lines}"), &jars);
    for topic in &topics {
        let sent: Vec<_> =
            broker.messages(topic).into_iter().map(|message| hex::encode(message.value.unwrap())).collect();
        let is_closed = |line: &str| line.contains("Renaming") && line.contains(topic);
        wait_until("the sink to close a file", || agent.stderr().lines().any(is_closed));
        // Each line of a sequence file is a time and the event's bytes.
        let body = |line: &str| line.split_once('\t').unwrap().1.replace(' ', "");
        let stored = || Vec::from_iter(cluster.text(&[&format!("/ggflume/{topic}/*")]).lines().map(body));
        assert_eq!(wait_for("every message", || Some(stored()).filter(|all| all.len() >= sent.len())), sent);
    }
}

fn the_sites_umask_replicas_and_block_size_hold(cluster: &Cluster) {
    let home = Sandbox::default();
    TestTrail::open(home.path("dirdat/or")).commit(&[insert(&table("S.T(ID NUMBER KEY)"), "1")]);
    let property = |(name, value): (&str, &str)| {
        format!("<property><name>{name}</name><value>{value}</value></property>")
    };
    let site = |properties: &[(&str, &str)]| {
        format!(
            "<configuration>{}</configuration>",
            properties.iter().copied().map(property).collect::<String>()
        )
    };
    home.write(
        "conf/core-site.xml",
        site(&[("fs.defaultFS", &cluster.url), ("fs.permissions.umask-mode", "027")]),
    );
    home.write("conf/hdfs-site.xml", site(&[("dfs.replication", "2"), ("dfs.blocksize", "2m")]));
    add_replicat(
        &home,
        &[(
            "h",
            "type=hdfs hadoopConfDir=conf pathMappingTemplate=/closed/t fileNameMappingTemplate=f".into(),
        )],
    );
    home.ok("replicat run rep --until-end");
    let found = cluster.shell(&["-stat", "%a %r %o"], &["/closed", "/closed/t", "/closed/t/f"]);
    assert_eq!(found, "750 0 0\n750 0 0\n640 2 2097152\n");
}

fn parquet_arrives_from_the_handler_and_from_a_chain(cluster: &Cluster) {
    let home = Sandbox::default();
    TestTrail::open(home.path("dirdat/or")).commit(&[insert(&table("S.T(ID NUMBER(9) KEY)"), "7")]);
    let own = format!(
        "type=hdfs format=parquet pathMappingTemplate={}/parquet fileNameMappingTemplate=own",
        cluster.url
    );
    add_replicat(
        &home,
        &[
            ("own", own),
            ("h", "type=filewriter format=avro_row_ocf finalizeAction=delete eventHandler=p".into()),
        ],
    );
    let chain = [
        "p.type=parquet",
        "p.finalizeAction=delete",
        "p.eventHandler=up",
        "up.type=hdfs",
        "up.pathMappingTemplate=/parquet",
    ];
    home.append(
        "dirprm/rep.props",
        chain.map(|line| format!("gg.eventhandler.{line}\n")).concat()
            + &format!("gg.classpath={}", cluster.conf),
    );
    home.ok("replicat run rep --until-end");
    cluster.shell(&["-get"], &["/parquet", home.path("copy").to_str().unwrap()]);
    let found = duckdb(
        &home,
        "SELECT id FROM read_parquet(['copy/own', 'copy/S.T_*.parquet'], union_by_name = true)",
    );
    assert_eq!(found, ["ID", "7", "7"]);
}

fn kills_and_an_outage_lose_and_repeat_nothing(cluster: &Cluster) {
    let home = Sandbox::default();
    let mut trail = TestTrail::open(home.path("dirdat/or"));
    add_replicat(&home, &[("h", format!("type=hdfs {}", ordered_json(&format!("{}/kills", cluster.url))))]);
    let late = table("SHOP.LATE(ID NUMBER KEY)");
    kill_under_load(&home, &mut trail, 4, |_| {});

    let replicat = home.spawn("replicat run rep");
    wait_until("the start", || replicat.stderr().contains("format json"));
    services("kill hdfs handler");
    let (mut transaction, rows) =
        (trail.next_transaction(), (0..200).map(|id| insert(&late, &id.to_string())));
    transaction.commit_scn.0 = u64::MAX / 2;
    trail.write(&transaction, &rows.collect::<Vec<_>>());
    trail.sync();
    wait_until("word of the outage", || home.ok("replicat info rep").stdout.contains(&cluster.url));
    services("start hdfs handler");
    wait_until("the upload", || replicat.stderr().lines().any(is_late_file));
    replicat.terminate().expect(0);

    // Hadoop's globs match hidden names too, so this also shows that no half of a file is left.
    assert_once_and_in_order(&home, &json_lines(&cluster.text(&["/kills/*/*"])));
    assert_eq!(std::fs::read_dir(home.path("dirchk/REP.h.spool")).unwrap().count(), 0);
}

fn is_late_file(line: &str) -> bool {
    line.contains("finished ") && line.contains("/LATE/")
}

fn each_kind_of_file_goes_through_a_name_service(cluster: &Cluster) {
    let home = Sandbox::default();
    let (mut trail, table) =
        (TestTrail::open(home.path("dirdat/or")), table("S.T(ID NUMBER(5) KEY, N CLOB)"));
    // The long value fills a block, so that another follows a sync mark.
    let long = "x".repeat(140_000);
    trail.commit(&[insert(&table, "1|a"), insert(&table, &format!("2|{long}"))]);
    trail.commit(&[insert(&table, "3|c")]);

    // The first NameNode of the pair is a listener of our own that hangs up.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let down = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let property = |(name, value): (&str, &str)| {
        format!("<property><name>{name}</name><value>{value}</value></property>")
    };
    let site = |settings: &[(&str, &str)]| {
        format!(
            "<configuration>{}</configuration>",
            settings.iter().copied().map(property).collect::<String>()
        )
    };
    home.write("conf/core-site.xml", site(&[("fs.defaultFS", "hdfs://pair")]));
    let pair = [
        ("dfs.ha.namenodes.pair", "a,b"),
        ("dfs.namenode.rpc-address.pair.a", &down),
        ("dfs.namenode.rpc-address.pair.b", cluster.url.trim_start_matches("hdfs://")),
    ];
    home.write("conf/hdfs-site.xml", site(&pair));

    let handler =
        |name, more: &str| (name, format!("type=hdfs rootFilePath=/{name} format.release=21c {more}"));
    let handlers = [
        handler("a", "format.fieldDelimiter=, fileSuffix=.txt"),
        handler("b", "format=avro_row_ocf compression=deflate"),
        handler("c", "format=sequencefile format.fieldDelimiter=, mode=tx"),
        handler("d", "format.fieldDelimiter=, fileType=SequenceFile mode=op compression=deflate"),
    ];
    add_replicat(&home, &handlers);
    home.append("dirprm/rep.props", "gg.classpath=lib/*:conf/:\n");
    home.ok("replicat run rep --until-end");

    for sample in ["dirprm/rhdfs.prm", "dirprm/hdfs.props"] {
        home.write(sample, std::fs::read(repository().join(sample)).unwrap());
    }
    home.ok("replicat add rhdfs --trail dirdat/or");
    output_of(home.command("replicat run rhdfs --until-end").env("HADOOP_CONF_DIR", &cluster.conf));

    let kinds = ["/a/s.t/s.t_*.txt", "/b/*/*.avro", "/c/*/*.seq", "/d/*/*.seq"];
    let text =
        cluster.text(&[&kinds[..], &["/cdc/S.T/day=2024-05-01/*.avro", "/cdc/schemas/S.T.avsc"]].concat());
    let unhex = |line: &str| match line.split_once('\t') {
        Some((_, bytes)) => {
            bytes.split(' ').map(|byte| char::from(u8::from_str_radix(byte, 16).unwrap())).collect()
        }
        None => line.to_owned(),
    };
    let records: Vec<String> = text.lines().map(|line| unhex(line).replace(&long, "b")).collect();
    let avro = |id: u8, text: &str| format!(r#"{{"ID":{{"long":{id}}},"N":{{"string":"{text}"}}}}"#);
    assert_eq!(records[..3], ["1,a", "2,b", "3,c"]);
    assert_eq!(records[3..6], [avro(1, "a"), avro(2, "b"), avro(3, "c")]);
    assert_eq!(records[6..11], ["1,a\n2,b\n", "3,c\n", "1,a\n", "2,b\n", "3,c\n"]);
    assert!(records[13].contains(r#""ID":{"long":3}"#) && records[16] == r#"  "name" : "T","#, "{records:?}");

    // A refusal stops the group before the change is taken, so the corrected properties apply to it.
    trail.commit(&[insert(&table, "4|d")]);
    set_handlers(&home, &[handler("a", "format.fieldDelimiter=, hadoopConfDir=conf user=guest")]);
    home.run("replicat run rep --until-end")
        .expect(1)
        .says(&["Permission denied: user=guest", "this user's permissions"]);
    set_handlers(&home, &[handler("a", "hadoopConfDir=conf fileSuffix=.mended")]);
    home.ok("replicat run rep --until-end").says(&[".mended (4 bytes)"]);
}
