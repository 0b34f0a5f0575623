//! The folder in which the programs run. It stays after the run, so that a stage can be profiled there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Result;

/// Shows that a folder is the benchmark's own, and so may be emptied.
const MARKER: &str = ".bench-home";

pub struct Home {
    folder: PathBuf,
    programs: PathBuf,
}

impl Home {
    pub fn create() -> Result<Self> {
        let named = |variable| std::env::var_os(variable).map(std::path::absolute).transpose();
        // Not in /tmp, which may be in memory.
        let folder = named("BENCH_HOME")?.unwrap_or_else(|| testkit::repository().join("target/bench"));
        let built = trail::disk::folder_of(Path::new(env!("CARGO_BIN_EXE_trail")));
        let programs = named("BENCH_PROGRAMS")?.unwrap_or_else(|| built.to_owned());
        if folder.join(MARKER).exists() {
            fs::remove_dir_all(&folder)?;
        } else if fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(
                format!("{} holds other files: give BENCH_HOME a new folder", folder.display()).into()
            );
        }
        let home = Self { folder, programs };
        home.write(MARKER, "")?;
        Ok(home)
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> Result {
        fs::create_dir_all(trail::disk::folder_of(&self.path(relative)))?;
        Ok(fs::write(self.path(relative), content)?)
    }

    pub fn read(&self, relative: &str) -> Result<String> {
        Ok(fs::read_to_string(self.path(relative))?)
    }

    /// The files of a folder in the order of their names, without hidden ones.
    pub fn files(&self, relative: &str) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(self.path(relative))? {
            let entry = entry?;
            files.extend((!entry.file_name().as_encoded_bytes().starts_with(b".")).then(|| entry.path()));
        }
        files.sort();
        Ok(files)
    }

    pub fn bytes_in(&self, relative: &str) -> Result<u64> {
        self.files(relative)?.iter().map(|file| Ok(file.metadata()?.len())).sum()
    }

    /// Leaves an empty folder, and no removal that the next sync would have to wait for.
    pub fn empty(&self, relative: &str) -> Result {
        let folder = self.path(relative);
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        Ok(fs::File::open(folder)?.sync_all()?)
    }

    /// Pages that are left for the kernel to write, as a broker's are, must not fall into the next run.
    pub fn settle(&self) -> Result {
        output_of(self.tool("sync").args(["--file-system", "."])).map(drop)
    }

    /// One of our programs, with its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = self.tool(self.programs.join(words.next().unwrap_or_default()));
        command.args(words);
        command
    }

    /// Any program, to be run here.
    pub fn tool(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("TZ", "UTC").stdin(Stdio::null());
        command
    }

    /// Adds a replicat whose one handler has these properties, and which reads the trail in `folder`.
    pub fn add_replicat(&self, group: &str, folder: &str, properties: &[&str]) -> Result {
        self.add_mapping_replicat(group, folder, properties, &format!("BENCH.*, TARGET {group}.*"))
    }

    pub fn add_mapping_replicat(&self, group: &str, folder: &str, properties: &[&str], map: &str) -> Result {
        let properties: String = properties.iter().map(|line| format!("gg.handler.out.{line}\n")).collect();
        self.write(&format!("dirprm/{group}.properties"), format!("gg.handlerlist=out\n{properties}"))?;
        let parameters = format!("REPLICAT {group}\nTARGETDB LIBFILE libggjava.so\nMAP {map};\n");
        self.write(&format!("dirprm/{group}.prm"), parameters)?;
        output_of(&mut self.command(&format!("replicat add {group} --trail {folder}/or"))).map(drop)
    }
}

/// What a command that must succeed prints.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|cause| format!("cannot run {command:?}: {cause}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if !output.status.success() {
        return Err(format!("{command:?} failed:\n{stdout}{stderr}").into());
    }
    Ok(stdout.into_owned())
}

/// A real server, which is stopped when this is dropped.
pub struct Server {
    service: &'static str,
    settings: std::collections::BTreeMap<String, String>,
}

impl Server {
    pub fn start(service: &'static str) -> Result<Self> {
        let mut start = Command::new(testkit::repository().join("tests/services"));
        let printed = output_of(start.args(["start", service, "bench"]).env("REDOTRAIL_FULL_JIT", "1"))?;
        let setting =
            |line: &str| line.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
        Ok(Self { service, settings: printed.lines().filter_map(setting).collect() })
    }

    pub fn get(&self, setting: &str) -> &str {
        &self.settings[setting]
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        testkit::services(&format!("stop {} bench", self.service));
    }
}
