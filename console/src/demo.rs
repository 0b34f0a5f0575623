//! `trail demo`: a tour of the main job, by the real programs, on a generated shop.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::Args;
use groups::Home;
use groups::text::shortened;
use trail::{Error, IoContext, Result};
use workload::{Export, Workload, essence};

use crate::out::Out;

/// Marks a folder as the demo's own, which the next demo may empty.
const MARKER: &str = ".redotrail-demo";
const MINE: &str =
    "extract mine dirlog --tables dirdef/shop.sql --trail dirdat/or --first-seqno 41 --roll-size 32KiB";
const DELIVER: &str = "replicat run rfiles --until-end";
const REWIND: &str = "replicat alter rfiles --extseqno 43";

const FILE_PROPERTIES: &str = "\
gg.handlerlist=json,avro
gg.handler.json.type=filewriter
gg.handler.json.format=json
gg.handler.json.pathMappingTemplate=dirout/json
gg.handler.avro.type=filewriter
gg.handler.avro.format=avro_op_ocf
gg.handler.avro.pathMappingTemplate=dirout/avro
";

const KAFKA_PROPERTIES: &str = "\
gg.handlerlist=kafka
gg.handler.kafka.type=kafka
gg.handler.kafka.KafkaProducerConfigFile=producer.properties
gg.handler.kafka.format=avro_op
gg.handler.kafka.mode=op
gg.handler.kafka.topicMappingTemplate=redotrail-demo.${tableName}
gg.handler.kafka.schemaTopicName=redotrail-demo.schemas
";

#[derive(Args)]
pub struct Options {
    /// The home to make. One that an earlier demo made is emptied
    #[arg(long, value_name = "DIR", default_value = "demo")]
    dir: PathBuf,
    /// Also delivers to this Kafka broker, to topics named redotrail-demo.*
    #[arg(long, value_name = "HOST:PORT", env = "KAFKA_BOOTSTRAP")]
    kafka: Option<String>,
}

struct Tour<'a> {
    home: PathBuf,
    programs: PathBuf,
    out: &'a mut Out,
    steps: u32,
}

pub fn execute(options: &Options, home: &Home, out: &mut Out) -> Result<()> {
    let program = std::env::current_exe().doing("find", Path::new("this program"))?;
    let programs = program.parent().unwrap_or(Path::new(".")).to_owned();
    let mut tour = Tour { home: home.path(&options.dir), programs, out, steps: 0 };
    tour.make_home()?;
    let mut shop = Workload::shop(1);
    let (morning, afternoon) = (shop.export(600), shop.export(400));

    tour.step("A made-up shop takes orders. Its rows are exported as LogMiner would give them")?;
    tour.write("dirdef/shop.sql", &shop.create_tables())?;
    tour.export("dirlog/morning.jsonl", &morning)?;

    tour.step("Extract mines the committed changes into a trail")?;
    tour.show(MINE, 0)?;
    tour.show("trail verify dirdat/or", 2)?;
    tour.show("trail dump dirdat/or", 5)?;

    tour.step("A replicat delivers them to JSON and Avro files")?;
    tour.configure("rfiles", FILE_PROPERTIES)?;
    tour.show("replicat add rfiles --trail dirdat/or", 0)?;
    tour.deliver(DELIVER, 600)?;

    tour.step("The shop goes on. The same commands add only what is new")?;
    tour.export("dirlog/afternoon.jsonl", &afternoon)?;
    tour.show(MINE, 0)?;
    tour.deliver(DELIVER, 400)?;

    tour.step("Rewound to an earlier file, the replicat suppresses what it has delivered")?;
    tour.show(REWIND, 3)?;
    tour.deliver(DELIVER, 0)?;

    tour.step("Told not to, it delivers that part again")?;
    let again = tour.run("trail dump dirdat/or --json --from 43")?.lines().count();
    tour.show(REWIND, 0)?;
    tour.deliver(&format!("{DELIVER} --no-filter-duplicates"), again)?;
    tour.show("replicat info rfiles", 8)?;

    let kafka = options.kafka.as_deref().filter(|address| !address.is_empty());
    if let Some(address) = kafka {
        tour.step(&format!("A second replicat delivers the trail to Kafka at {address}, as avro_op"))?;
        tour.deliver_to_kafka(address)?;
    }
    tour.check(&[morning.expected(), afternoon.expected()].concat())?;
    tour.say_where_to_look(kafka.is_some())
}

impl Tour<'_> {
    fn make_home(&self) -> Result<()> {
        let is_used = fs::read_dir(&self.home)
            .if_present("list", &self.home)?
            .is_some_and(|mut all| all.next().is_some());
        if is_used && !self.home.join(MARKER).exists() {
            return Err(Error::usage(format!("{} holds files that no demo made", self.home.display()))
                .hint("Name another folder with --dir."));
        }
        if is_used {
            fs::remove_dir_all(&self.home).doing("remove", &self.home)?;
        }
        self.write(MARKER, "`trail demo` made this folder, and empties it when it runs again.\n")
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.home.join(name);
        let folder = trail::disk::folder_of(&path);
        fs::create_dir_all(folder).doing("create", folder)?;
        fs::write(&path, text).doing("write", &path)
    }

    fn step(&mut self, title: &str) -> Result<()> {
        self.steps += 1;
        self.out.line(format!("{}{}. {title}.", if self.steps > 1 { "\n" } else { "" }, self.steps))
    }

    fn export(&mut self, name: &str, export: &Export) -> Result<()> {
        self.write(name, &export.rows)?;
        let (rows, transactions) = (export.rows.lines().count(), export.committed.len());
        let undone = export.rows.matches(r#""ROLLBACK":1"#).count();
        self.out.line(format!(
            "   {name}: {rows} rows; {transactions} transactions commit, and {undone} changes are undone"
        ))
    }

    fn configure(&self, group: &str, properties: &str) -> Result<()> {
        let parameters = format!(
            "REPLICAT {group}\nTARGETDB LIBFILE libggjava.so SET property=dirprm/{group}.props\n\
             GROUPTRANSOPS 1000\nMAP SHOP.*, TARGET SHOP.*;\n"
        );
        self.write(&format!("dirprm/{group}.prm"), &parameters)?;
        self.write(&format!("dirprm/{group}.props"), properties)
    }

    /// Returns the standard output. Diagnostics are shown only if the command fails.
    fn run(&self, line: &str) -> Result<String> {
        let mut words = line.split(' ');
        let program = self.programs.join(words.next().unwrap_or_default());
        let output = Command::new(&program).args(words).current_dir(&self.home).stdin(Stdio::null()).output();
        let output = output.map_err(|cause| {
            Error::io("run", &program, &cause)
                .hint("The demo needs extract and replicat in the same folder as trail.")
        })?;
        if !output.status.success() {
            return Err(Error::data(format!(
                "`{line}` failed:\n{}",
                String::from_utf8_lossy(&output.stderr).trim_end()
            )));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Runs a command, and prints it with the first `lines` of its output.
    fn show(&mut self, line: &str, lines: usize) -> Result<()> {
        self.out.line(format!("   $ {line}"))?;
        let output = self.run(line)?;
        output
            .lines()
            .filter(|text| !text.is_empty())
            .take(lines)
            .try_for_each(|text| self.out.line(format!("     {}", shortened(text, 150))))
    }

    fn deliver(&mut self, line: &str, expected: usize) -> Result<()> {
        let before = self.delivered()?;
        self.show(line, 0)?;
        let added = self.delivered()? - before;
        if added != expected {
            return Err(Error::data(format!("dirout/json grew by {added} changes, not by {expected}")));
        }
        self.out.line(format!("     {added} changes arrived in dirout/json"))
    }

    fn delivered(&self) -> Result<usize> {
        let folder = self.home.join("dirout/json");
        let count =
            |entry: std::io::Result<fs::DirEntry>| Ok(fs::read_to_string(entry?.path())?.lines().count());
        let files = fs::read_dir(&folder).if_present("list", &folder)?;
        let is_hidden = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
        files
            .into_iter()
            .flatten()
            .filter(|entry| !entry.as_ref().is_ok_and(is_hidden))
            .map(count)
            .sum::<std::io::Result<usize>>()
            .doing("read", &folder)
    }

    fn deliver_to_kafka(&mut self, address: &str) -> Result<()> {
        // A replicat waits for its broker without end, which a demo should not.
        let reaches = |server: &str| {
            std::net::TcpStream::connect(server.trim().rsplit("://").next().unwrap_or("")).is_ok()
        };
        if !address.split(',').any(reaches) {
            return Err(Error::unreachable(format!("no Kafka broker answers at {address}"))
                .hint("Check KAFKA_BOOTSTRAP or --kafka. `make demo-kafka` starts a broker."));
        }
        self.configure("rtdemo", KAFKA_PROPERTIES)?;
        self.write("dirprm/producer.properties", &format!("bootstrap.servers={address}\n"))?;
        self.show("replicat add rtdemo --trail dirdat/or", 0)?;
        // The broker remembers what an earlier demo delivered.
        self.show("replicat run rtdemo --until-end --no-filter-duplicates", 0)?;
        self.show("replicat info rtdemo", 8)
    }

    fn check(&mut self, expected: &[serde_json::Value]) -> Result<()> {
        let dumped = self.run("trail dump dirdat/or --json")?;
        let found = dumped.lines().map(|line| serde_json::from_str(line).ok().map(|change| essence(&change)));
        if !found.eq(expected.iter().cloned().map(Some)) {
            return Err(Error::data("the trail does not hold the changes that the shop committed"));
        }
        self.out.line(format!(
            "\nChecked: the trail holds exactly the {} changes that the shop committed.",
            expected.len()
        ))
    }

    fn say_where_to_look(&mut self, has_kafka: bool) -> Result<()> {
        let (home, trail) = (self.home.display(), self.programs.join("trail"));
        let topics = if has_kafka {
            "  Kafka     the topics redotrail-demo.ORDERS, .CUSTOMERS, .PRODUCTS and .schemas\n"
        } else {
            ""
        };
        self.out.line(format!(
            "\nLook in {home}:\n  dirprm    the parameter and property files\n  dirdat    the trail\n  \
             dirout    what was delivered\n  dirrpt    each run's report\n{topics}\
             Then try: {} --home {home} shell",
            trail.display()
        ))
    }
}
