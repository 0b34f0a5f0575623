//! A home folder on a disk that can be filled, and the programs that are kept running in it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Deref;
use std::process::{Command, Stdio};

use testkit::{Running, Sandbox};

pub struct Host {
    home: Sandbox,
    /// If not, a limit on the size of files stands for the full disk.
    is_mounted: bool,
    is_full: bool,
    has_complained: bool,
    programs: Vec<Program>,
}

struct Program {
    line: String,
    /// `None` only while it is being replaced.
    running: Option<Running>,
    has_met_full_disk: bool,
}

impl Deref for Host {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.home
    }
}

fn succeeds(command: &mut Command) -> bool {
    command.stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}

impl Host {
    /// `REDOTRAIL_NO_MOUNT=1` takes the way of a user who may not mount.
    pub fn new() -> Self {
        let home = Sandbox::default();
        let mount = ["-t", "tmpfs", "-o", "size=128m", "redotrail-soak"];
        let is_mounted = std::env::var_os("REDOTRAIL_NO_MOUNT").is_none()
            && succeeds(Command::new("mount").args(mount).arg(home.path("")));
        Self { home, is_mounted, is_full: false, has_complained: false, programs: Vec::new() }
    }

    pub fn way_of_filling(&self) -> &'static str {
        if self.is_mounted { "tmpfs" } else { "a limit on the size of files" }
    }

    pub fn programs(&self) -> usize {
        self.programs.len()
    }

    pub fn keep_running(&mut self, line: &str) {
        self.programs.push(Program { line: line.to_owned(), running: None, has_met_full_disk: false });
        self.start(self.programs.len() - 1);
    }

    pub fn printed_by(&self, program: usize) -> String {
        self.programs[program].running.as_ref().unwrap().stdout()
    }

    fn start(&mut self, program: usize) {
        let program = &mut self.programs[program];
        let command = if self.is_full && !self.is_mounted {
            self.home.command_on_full_disk(&program.line)
        } else {
            self.home.command(&program.line)
        };
        (program.running, program.has_met_full_disk) = (Some(Running::start(command)), self.is_full);
    }

    /// `kill -9`, and a new start. Says whether the signal found it alive.
    pub fn kill(&mut self, index: usize) -> bool {
        let program = &mut self.programs[index];
        let ended = program.running.take().unwrap().kill();
        if ended.code.is_some() {
            let complains = complains(&ended.stderr) && ended.stderr.contains("hint:");
            let is_excused = program.has_met_full_disk && complains && ended.code == Some(1);
            assert!(is_excused, "`{}` ended by itself: {ended:#?}", program.line);
            self.has_complained = true;
        }
        self.start(index);
        ended.code.is_none()
    }

    pub fn tend(&mut self) {
        for index in 0..self.programs.len() {
            if self.programs[index].running.as_mut().unwrap().has_ended() {
                self.kill(index);
            }
        }
    }

    pub fn fill(&mut self) {
        (self.is_full, self.has_complained) = (true, false);
        self.programs.iter_mut().for_each(|program| program.has_met_full_disk = true);
        if !self.is_mounted {
            return self.restart_all();
        }
        let mut ballast = File::create(self.path("ballast")).unwrap();
        let outcome = io::copy(&mut File::open("/dev/zero").unwrap(), &mut ballast);
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::StorageFull);
    }

    /// Whether a program has said that the disk is full. A receiver does so without ending.
    pub fn has_complained(&self) -> bool {
        let is_complaining = |program: &Program| complains(&program.running.as_ref().unwrap().stderr());
        self.has_complained || self.programs.iter().any(is_complaining)
    }

    pub fn make_room(&mut self) {
        self.is_full = false;
        if self.is_mounted { fs::remove_file(self.path("ballast")).unwrap() } else { self.restart_all() }
    }

    fn restart_all(&mut self) {
        for index in 0..self.programs.len() {
            self.kill(index);
        }
    }

    pub fn stop(&mut self) {
        for program in self.programs.drain(..) {
            program.running.unwrap().terminate().expect(0);
        }
    }
}

fn complains(printed: &str) -> bool {
    ["No space left", "File too large", "disk is full", "disk I/O error"]
        .iter()
        .any(|words| printed.contains(words))
}

impl Drop for Host {
    fn drop(&mut self) {
        self.programs.clear();
        if self.is_mounted && !succeeds(Command::new("umount").arg("--lazy").arg(self.path(""))) {
            eprintln!("{} is still mounted", self.path("").display());
        }
    }
}
