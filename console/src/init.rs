//! `trail init`: lays out a home from the sample files of `dirprm/`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use groups::{Folder, Home};
use trail::{Error, IoContext, Result};
use workload::Workload;

use crate::out::Out;
use crate::version::has_feature;

const EXPORTS: &str = "dirlog";
const SAMPLE_CHANGES: usize = 200;

/// A file of the repository's `dirprm`, under the same name in the home.
macro_rules! sample {
    ($name:literal) => {
        NewFile::new(concat!("dirprm/", $name), include_str!(concat!("../../dirprm/", $name)))
    };
}

#[derive(Args)]
pub struct Options {
    /// Where the changes go
    target: TargetKind,
    /// The home to make. Files that it already has are kept
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Where the changes come from
    #[arg(long, default_value = "oracle")]
    source: SourceKind,
    /// Makes the source an export of a made-up shop, so that no database is needed
    #[arg(long, conflicts_with = "source")]
    sample: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum TargetKind {
    /// A topic of JSON messages for each table
    Kafka,
    /// JSON Lines and Avro files
    Files,
    /// Parquet files with a row for each change
    Parquet,
    /// Copies of the tables in Apache Iceberg, with no server
    Iceberg,
    /// Avro files in HDFS
    Hdfs,
    /// Copies of the tables in a SQLite file
    Sqlite,
    /// Copies of the tables in PostgreSQL
    Postgres,
    /// A row for each change, with subscriptions
    ChangeTables,
}

#[derive(Clone, Copy, ValueEnum)]
enum SourceKind {
    /// A running Oracle, through LogMiner
    Oracle,
    /// A running PostgreSQL, by logical replication
    Postgres,
    /// Exported rows of V$LOGMNR_CONTENTS
    Exports,
    /// Archived redo logs (experimental)
    RedoLogs,
}

struct NewFile {
    path: String,
    text: String,
}

impl NewFile {
    fn new(path: impl Into<String>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text.into() }
    }
}

/// One end of the pipeline.
struct Part {
    files: Vec<NewFile>,
    /// The user's next steps, as lines for a shell.
    steps: Vec<String>,
}

pub fn execute(options: &Options, home: &Home, out: &mut Out) -> Result<()> {
    let root = home.path(&options.dir);
    let home = Home::at(&root);
    let mut source = if options.sample { shop(&home)? } else { options.source.part()? };
    if matches!(options.target, TargetKind::Kafka | TargetKind::Parquet | TargetKind::ChangeTables) {
        ask_for_whole_rows(&mut source.files[0]);
    }
    let target = options.target.part(options.source.trail(), options.sample)?;
    fs::create_dir_all(&root).doing("create", &root)?;
    for folder in Folder::ALL {
        home.folder(folder)?;
    }
    if matches!(options.source, SourceKind::Exports) {
        fs::create_dir_all(home.path(EXPORTS)).doing("create", &home.path(EXPORTS))?;
    }
    for NewFile { path, text } in source.files.iter().chain(&target.files).chain([&sample!("mgr.prm")]) {
        let path = home.path(path);
        let outcome = if create(&path, text)? { "wrote" } else { "kept " };
        out.line(format!("{outcome} {}", path.display()))?;
    }
    let enter = (root != Path::new(".")).then(|| format!("cd {}", shell_word(&root.to_string_lossy())));
    let steps: Vec<_> = enter.into_iter().chain(source.steps).chain(target.steps).collect();
    out.line(format!("\nNext:\n  {}", steps.join("\n  ")))
}

impl SourceKind {
    /// The one that its sample names.
    fn trail(self) -> &'static str {
        if matches!(self, Self::Postgres) { "dirdat/pg" } else { "dirdat/or" }
    }

    fn part(self) -> Result<Part> {
        let (file, steps): (_, &[&str]) = match self {
            Self::Oracle if !has_feature("oracle") => return Err(Error::not_built("oracle")),
            Self::Oracle => (
                sample!("extora.prm"),
                &[
                    "# Name your tables in dirprm/extora.prm. The next command asks for the login's password.",
                    "trail shell -c 'alter credentialstore add user USER@//HOST:1521/SERVICE alias source'",
                    "extract doctor dirprm/extora.prm",
                    "extract add extora",
                    "trail shell -c 'start extora'",
                ],
            ),
            Self::Postgres if !has_feature("postgres") => return Err(Error::not_built("postgres")),
            Self::Postgres => (
                sample!("extpg.prm"),
                &[
                    "# Name your database and tables in dirprm/extpg.prm. The next command asks for the login's password.",
                    "trail shell -c 'alter credentialstore add user USER alias source'",
                    "extract doctor dirprm/extpg.prm",
                    "extract add extpg",
                    "trail shell -c 'start extpg'",
                ],
            ),
            Self::Exports => (
                sample!("extfiles.prm"),
                &[
                    "# Put the exports in dirlog and their CREATE TABLE statements in dirdef/tables.sql.",
                    "# Name your tables in dirprm/extfiles.prm.",
                    "extract paramfile dirprm/extfiles.prm --until-end",
                ],
            ),
            Self::RedoLogs => (
                sample!("extredo.prm"),
                &[
                    "# Name your tables and the folder of the archived logs in dirprm/extredo.prm.",
                    "trail shell -c 'alter credentialstore add user USER@//HOST:1521/SERVICE alias source'",
                    "extract dictionary dirprm/extredo.prm",
                    "extract paramfile dirprm/extredo.prm --until-end",
                ],
            ),
        };
        Ok(Part { files: vec![file], steps: steps.iter().map(ToString::to_string).collect() })
    }
}

/// Gives the extract's last statement, which is its `TABLE`, the clause `FULLROWS`.
fn ask_for_whole_rows(parameters: &mut NewFile) {
    const WHY: &str = "-- FULLROWS fills in the columns that an update did not log, from a copy of the rows in dirdat.\n\
        -- Remove it if the database logs all columns and the tables have no LOBs.";
    let (head, table) = parameters.text.trim_end().rsplit_once('\n').expect("each sample has several lines");
    parameters.text = format!("{head}\n{WHY}\n{}, FULLROWS (LOBS);\n", table.trim_end_matches(';'));
}

/// The made-up source. Its rows must never join a user's own.
fn shop(home: &Home) -> Result<Part> {
    let mut shop = Workload::shop(1);
    let parameters = sample!("extfiles.prm");
    let files = vec![
        NewFile { text: parameters.text.replace("TABLE APP.*", "TABLE SHOP.*"), ..parameters },
        NewFile::new("dirdef/tables.sql", shop.create_tables()),
        NewFile::new(format!("{EXPORTS}/rows.jsonl"), shop.export(SAMPLE_CHANGES).rows),
    ];
    let is_there =
        |file: &NewFile| fs::read(home.path(&file.path)).is_ok_and(|found| found == file.text.as_bytes());
    let has_files = |folder: &&str| fs::read_dir(home.path(folder)).is_ok_and(|mut all| all.next().is_some());
    let in_use = [EXPORTS, "dirprm", "dirdef", "dirdat"].into_iter().find(has_files);
    if let Some(folder) = in_use.filter(|_| !is_there(&files[2])) {
        return Err(Error::usage(format!(
            "{} has files, and made-up rows must not mix with real ones",
            home.path(folder).display()
        ))
        .hint("Give --sample a new folder."));
    }
    Ok(Part { files, steps: vec!["extract paramfile dirprm/extfiles.prm --until-end".to_owned()] })
}

impl TargetKind {
    fn part(self, trail: &str, is_sample: bool) -> Result<Part> {
        let (group, feature, mut files, advice) = match self {
            Self::Kafka => (
                "rkafka",
                Some("kafka"),
                vec![sample!("topics.props"), sample!("custom_kafka_producer.properties")],
                "Name your brokers in dirprm/custom_kafka_producer.properties.",
            ),
            Self::Files => ("rfiles", None, vec![sample!("files.props")], "The files will be in dirout."),
            Self::Parquet => (
                "rparquet",
                Some("parquet"),
                vec![sample!("parquet.props")],
                "The files will be in dirout/parquet.",
            ),
            Self::Iceberg => (
                "riceberg",
                Some("iceberg"),
                vec![sample!("iceberg.props")],
                "The tables and their catalog will be in lake.",
            ),
            Self::Hdfs => (
                "rhdfs",
                Some("hdfs"),
                vec![sample!("hdfs.props")],
                "Set HADOOP_CONF_DIR to the folder of core-site.xml.",
            ),
            Self::Sqlite => {
                ("rsqlite", None, vec![sample!("sqlite.props")], "The tables will be in dirout/mirror.db.")
            }
            Self::Postgres => (
                "rpostgres",
                Some("postgres"),
                vec![sample!("postgres.props")],
                "Name your database in dirprm/postgres.props.",
            ),
            Self::ChangeTables => (
                "rchanges",
                None,
                vec![sample!("changes.props")],
                "The change tables will be in dirout/changes.db.",
            ),
        };
        if let Some(feature) = feature.filter(|feature| !has_feature(feature)) {
            return Err(Error::not_built(feature));
        }
        let parameters =
            sample!("rfiles.prm").text.replace("rfiles", group).replace("dirprm/files.props", &files[0].path);
        let parameters = parameters.replace("dirdat/or", trail);
        files.insert(0, NewFile::new(format!("dirprm/{group}.prm"), parameters));
        let steps = vec![
            format!("# {advice}"),
            format!("replicat add {group} --trail {trail}"),
            format!("replicat run {group}{}", if is_sample { " --until-end" } else { "" }),
        ];
        Ok(Part { files, steps })
    }
}

/// Gives `false`, and writes nothing, if the file exists.
fn create(path: &Path, text: &str) -> Result<bool> {
    let folder = trail::disk::folder_of(path);
    fs::create_dir_all(folder).doing("create", folder)?;
    // Property files are where passwords go.
    let is_for_secrets =
        path.extension().is_some_and(|extension| extension == "props" || extension == "properties");
    let mode = if is_for_secrets { 0o600 } else { 0o666 };
    match File::options().write(true).create_new(true).mode(mode).open(path) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => file.and_then(|mut file| file.write_all(text.as_bytes())).doing("write", path).map(|()| true),
    }
}

fn shell_word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.to_owned(), Into::into)
}
