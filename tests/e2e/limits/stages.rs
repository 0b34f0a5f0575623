//! Takes a load through each stage with its default settings, checks what arrives, and measures each process.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use testkit::{Sandbox, services};

use super::load::Load;
use crate::broker::{Broker, unique};
use crate::databases::Site;
use crate::lake::parquet::duckdb;
use crate::sites::receiver;

#[derive(Debug)]
pub struct Usage {
    pub stage: &'static str,
    pub user_seconds: f64,
    pub system_seconds: f64,
    pub peak_mib: f64,
}

#[derive(Clone, Copy, Debug)]
pub enum Target {
    Files,
    Parquet,
    Iceberg,
    Sqlite,
    Postgres,
    ChangeTable,
    Kafka,
    Hdfs,
}

/// Runs a command that must succeed, for as long as it takes. Also gives what it printed.
pub fn measure(home: &Sandbox, stage: &'static str, line: &str) -> (Usage, String) {
    let (program, mut timed) = (home.command(line), Command::new("time"));
    timed.args(["--format=%U %S %M", "--output=usage"]).arg(program.get_program()).args(program.get_args());
    let output = timed.current_dir(home.path("")).output().expect("GNU time");
    assert!(output.status.success(), "{line}\n{}", String::from_utf8_lossy(&output.stderr));
    let figures: Vec<f64> = home.read("usage").split_whitespace().map(|text| text.parse().unwrap()).collect();
    let usage =
        Usage { stage, user_seconds: figures[0], system_seconds: figures[1], peak_mib: figures[2] / 1024.0 };
    (usage, String::from_utf8(output.stdout).unwrap())
}

/// Of a process that is still running.
fn usage_so_far(stage: &'static str, process: u32) -> Usage {
    let read = |name| fs::read_to_string(format!("/proc/{process}/{name}")).unwrap();
    let number = |text: &str| text.parse::<f64>().unwrap();
    let stat = read("stat");
    let seconds =
        |field| number(stat.rsplit(')').next().unwrap().split_whitespace().nth(field).unwrap()) / 100.0;
    let peak_kib = number(read("status").split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap());
    Usage { stage, user_seconds: seconds(11), system_seconds: seconds(12), peak_mib: peak_kib / 1024.0 }
}

fn verify(home: &Sandbox, trail: &str, load: &Load) -> Usage {
    let (usage, printed) = measure(home, "trail verify", &format!("trail verify {trail}"));
    assert!(printed.replace(',', "").contains(&format!(" {} changes", load.changes())), "{printed}");
    usage
}

fn extract(
    home: &Sandbox,
    stage: &'static str,
    load: &Load,
    source: &str,
    trail: &str,
    clauses: &str,
) -> Usage {
    let size = load.roll_bytes.map_or(String::new(), |bytes| format!(", SIZE {bytes}"));
    let tables = load.for_each_table(&format!("TABLE app.T#{clauses};"));
    home.write("extract.prm", format!("{source}\nEXTTRAIL {trail}{size}\n{tables}"));
    measure(home, stage, "extract paramfile extract.prm --until-end").0
}

pub fn mine_redo_logs(load: &Load) -> Usage {
    let home = Sandbox::default();
    load.log(&home);
    let usage = extract(
        &home,
        "extract, redo logs",
        load,
        "SOURCEFILE dirlog\nTABLEDEFS dictionary.json",
        "dirdat/or",
        "",
    );
    verify(&home, "dirdat/or", load);
    usage
}

pub fn pass_through(load: &Load, targets: &[Target]) -> Vec<Usage> {
    let (source, destination) = (Sandbox::default(), Sandbox::default());
    load.export(&source);
    let export = "SOURCEFILE rows.jsonl\nTABLEDEFS tables.sql";
    let mut usages = vec![
        extract(&source, "extract, exported rows", load, export, "dirdat/or", ""),
        extract(&source, "extract with FULLROWS", load, export, "complete/or", ", FULLROWS"),
    ];
    verify(&source, "complete/or", load);
    let (receiving, port) = receiver(&destination, "");
    usages.push(
        measure(&source, "trail ship", &format!("trail ship dirdat/or --to 127.0.0.1:{port} --until-end")).0,
    );
    usages.push(usage_so_far("trail receive", receiving.id()));
    drop((receiving, source));
    usages.push(verify(&destination, "dirdat/or", load));
    usages.extend(targets.iter().map(|target| deliver(&destination, load, *target)));
    usages
}

fn deliver(home: &Sandbox, load: &Load, target: Target) -> Usage {
    let replicat = |stage, keys: &str| {
        let group = format!("{target:?}").to_lowercase();
        let keys: String = keys.split(' ').map(|key| format!("gg.handler.out.{key}\n")).collect();
        home.write(&format!("dirprm/{group}.properties"), format!("gg.handlerlist=out\n{keys}"));
        let maps = load.for_each_table("MAP app.T#, TARGET app.T#;");
        home.write(
            &format!("dirprm/{group}.prm"),
            format!("REPLICAT {group}\nTARGETDB LIBFILE libggjava.so\n{maps}"),
        );
        home.ok(&format!("replicat add {group} --trail dirdat/or"));
        measure(home, stage, &format!("replicat run {group} --until-end")).0
    };
    let database = |stage, site: Site, kind: &str, table: &str, quarters: u64| {
        let url = site.url.replace("sqlite:", &format!("sqlite:{}", site.home.path("").display()));
        let usage = replicat(stage, &format!("type={kind} url={url}"));
        let rows = load.changes() / u64::from(load.tables) / 4 * quarters;
        assert_eq!(site.sql(&format!("SELECT count(*) FROM {table}")), [rows.to_string()]);
        usage
    };
    let postgres = || Site::postgres("shared");
    let (usage, records) = match target {
        Target::Sqlite => return database("replicat, SQLite mirror", Site::sqlite(), "mirror", "t0", 3),
        Target::Postgres => {
            return database("replicat, PostgreSQL mirror", postgres(), "mirror", "app.t0", 3);
        }
        Target::ChangeTable => {
            return database("replicat, PostgreSQL change table", postgres(), "changetable", "t0_ct", 5);
        }
        Target::Iceberg => {
            let usage = replicat("replicat, Iceberg", "type=iceberg warehouseLocation=lake");
            let count =
                format!("SELECT count(*) FROM iceberg_scan('{}')", home.path("lake/app/t0").display());
            assert_eq!(
                duckdb(home, &count)[1],
                (load.changes() / u64::from(load.tables) / 4 * 3).to_string()
            );
            return usage;
        }
        Target::Parquet => {
            let keys = "type=filewriter format=parquet_op pathMappingTemplate=parquet";
            (
                replicat("replicat, Parquet", keys),
                duckdb(home, "SELECT count(*) FROM 'parquet/*.parquet'")[1].parse().unwrap(),
            )
        }
        Target::Files => {
            let usage = replicat("replicat, files", "type=filewriter format=json pathMappingTemplate=out");
            let files =
                home.list("out").into_iter().map(|name| File::open(home.path("out").join(name)).unwrap());
            let records = files.map(lines).sum();
            fs::remove_dir_all(home.path("out")).unwrap();
            (usage, records)
        }
        Target::Kafka => {
            let (broker, topic, mut records) = (Broker::shared(), unique("limits"), 0);
            home.write("dirprm/producer.properties", format!("bootstrap.servers={}\n", broker.address()));
            let keys = format!(
                "type=kafka kafkaProducerConfigFile=producer.properties topicName={topic} mode=op format=json"
            );
            let usage = replicat("replicat, Kafka", &keys);
            broker.consume(&topic, |_| records += 1);
            (usage, records)
        }
        Target::Hdfs => {
            let cluster = services("start hdfs limits");
            let folder = format!("{}/{}", cluster["HDFS_URL"], unique("limits"));
            let usage =
                replicat("replicat, HDFS", &format!("type=hdfs format=json pathMappingTemplate={folder}"));
            let mut shell = testkit::jvm(&format!(
                "{}:{}",
                cluster["HADOOP_CONF_DIR"],
                services("install hdfs")["CLASSPATH"]
            ));
            // Hadoop's `*` would match the hidden receipt too.
            shell.args(["org.apache.hadoop.fs.FsShell", "-cat", &format!("{folder}/[^.]*")]);
            let mut shell = shell.stdout(Stdio::piped()).spawn().unwrap();
            let records = lines(shell.stdout.take().unwrap());
            assert!(shell.wait().unwrap().success());
            services("stop hdfs limits");
            (usage, records)
        }
    };
    assert_eq!(records, load.changes(), "{target:?}");
    usage
}

fn lines(text: impl Read) -> u64 {
    let mut text = BufReader::with_capacity(1 << 20, text);
    std::iter::repeat_with(|| text.skip_until(b'\n').unwrap()).take_while(|len| *len > 0).count() as u64
}
