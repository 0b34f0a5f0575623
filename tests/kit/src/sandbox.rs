//! A temporary home folder in which the real binaries run.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::{NamedTempFile, TempDir};
use trail::{CapturedFrom, Seqno, TrailPath};

use crate::{json_lines, poll};

/// Asking about a child costs little, and tests run thousands of short ones.
const CHILD_POLL: Duration = Duration::from_millis(4);

pub struct Sandbox {
    home: TempDir,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self { home: TempDir::new().expect("a temporary folder") }
    }
}

impl Sandbox {
    pub fn path(&self, relative: &str) -> PathBuf {
        self.home.path().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        fs::write(self.with_folder(relative), content).expect("writing a test file");
    }

    pub fn append(&self, relative: &str, content: impl AsRef<[u8]>) {
        let file = File::options().append(true).create(true).open(self.with_folder(relative));
        file.and_then(|mut file| file.write_all(content.as_ref())).expect("appending to a test file");
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_else(|cause| panic!("{relative}: {cause}"))
    }

    /// The sorted names in a folder, without hidden ones. Empty if there is no such folder.
    pub fn list(&self, relative: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(relative)).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        names
    }

    /// One of our binaries with its arguments, split at blanks outside single quotes.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split('\'').enumerate().flat_map(|(index, part)| {
            if index % 2 == 1 { vec![part] } else { part.split_whitespace().collect() }
        });
        let program = std::env::var_os(format!("CARGO_BIN_EXE_{}", words.next().expect("a program name")));
        let mut command = Command::new(program.expect("cargo names our binaries to end-to-end tests"));
        command.args(words).current_dir(self.home.path()).env("TZ", "UTC").stdin(Stdio::null());
        command
    }

    /// A limit on the size of files fails writes as a full disk does.
    pub fn command_on_full_disk(&self, line: &str) -> Command {
        let (plain, mut command) = (self.command(line), Command::new("sh"));
        command.args(["-c", "trap '' XFSZ; ulimit -f 8; exec \"$0\" \"$@\""]);
        command.arg(plain.get_program()).args(plain.get_args());
        command.current_dir(self.home.path()).env("TZ", "UTC").stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        self.spawn(line).wait()
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> Output {
        self.run(line).expect(0)
    }

    pub fn spawn(&self, line: &str) -> Running {
        Running::start(self.command(line))
    }

    /// What `trail dump --json` prints.
    #[track_caller]
    pub fn dump(&self, trail: &str) -> Vec<serde_json::Value> {
        json_lines(&self.ok(&format!("trail dump {trail} --json")).stdout)
    }

    /// The SCN that a trail, whose first file is number 0, reaches back to by its extract's word.
    pub fn captured_from(&self, trail: &str) -> Option<u64> {
        let found = CapturedFrom::at_first_commit(
            &*trail::disk::os(),
            &TrailPath::Series(self.path(trail)),
            Seqno(0),
        );
        found.expect("reading the trail").map(|CapturedFrom(scn)| scn.0)
    }

    fn with_folder(&self, relative: &str) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().expect("it lies in the home")).expect("making a test folder");
        path
    }
}

/// A process that is killed when this is dropped.
pub struct Running {
    child: Child,
    line: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        let handle = |file: &NamedTempFile| file.reopen().expect("a temporary file");
        let child = command.stdout(handle(&stdout)).stderr(handle(&stderr)).spawn();
        let line = format!("{command:?}");
        Self { child: child.unwrap_or_else(|cause| panic!("{line}: {cause}")), line, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().expect("our own child").is_some()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        read_lossy(self.stdout.path())
    }

    pub fn stderr(&self) -> String {
        read_lossy(self.stderr.path())
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        let status = poll(&self.line, CHILD_POLL, || self.child.try_wait().expect("our own child"));
        Output { line: self.line.clone(), code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Sends SIGTERM and waits for the end.
    #[track_caller]
    pub fn terminate(self) -> Output {
        let sent = Command::new("sh").args(["-c", &format!("kill -TERM {}", self.id())]).status();
        assert!(sent.is_ok_and(|status| status.success()), "{} had ended: {}", self.line, self.stderr());
        self.wait()
    }

    /// `kill -9`
    #[track_caller]
    pub fn kill(mut self) -> Output {
        self.child.kill().expect("our own child");
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if the process has already ended.
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("{} printed:\n{}", self.line, self.stderr());
        }
    }
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).expect("a temporary file")).into_owned()
}

#[derive(Debug)]
pub struct Output {
    line: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}{}", self.line, self.stdout, self.stderr);
        self
    }

    /// Asserts that standard error holds each of `phrases`.
    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "{} did not say `{phrase}`:\n{}", self.line, self.stderr);
        }
        self
    }
}
