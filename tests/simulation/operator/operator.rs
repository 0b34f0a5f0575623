//! What an operator does in one seed, and the checks after it.

use std::fs;
use std::path::{Path, PathBuf};

use replicat::{From, Overrides};
use tempfile::TempDir;
use trail::Position;
use trail::model::Scn;

use crate::advice::Advice;
use crate::site::Site;
use crate::targets::Targets;

const STEPS: usize = 16;
const RIGHT: [&[&str]; 2] = [&["APP.*"], &["APP.ITEMS", "APP.ORDERS"]];
const TYPOS: [&[&str]; 4] =
    [&["APX.*"], &["APP.ITEMS", "APP.ORDER"], &["APP.WARES", "APP.ORDERS"], &["APP.ITEM", "APP.ORDER"]];
/// No stop needs more pieces of advice, one after another.
const PATIENCE: usize = 6;

pub struct Operator {
    pub random: fastrand::Rng,
    pub root: TempDir,
    pub site: Site,
    pub targets: Targets,
    /// Whether the trail may be restored and made anew. It must then get the same tables each time, so `TABLE` has no typo.
    pub mines_again: bool,
    pub is_mined: bool,
    pub has_failed_over: bool,
    pub log: Vec<String>,
    pub followed: Vec<Advice>,
    /// Each folder, with a copy of it.
    backups: Vec<(PathBuf, PathBuf)>,
}

pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

impl Operator {
    pub fn new(seed: u64) -> Self {
        // No power is lost here, so syncs would only cost time.
        let (root, mut random) = (
            TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap(),
            fastrand::Rng::with_seed(seed),
        );
        let targets = Targets::under(root.path());
        let site = Site::new(&root.path().join("home"), 1, targets.properties());
        let (is_mined, has_failed_over, log, followed, backups) = Default::default();
        Self {
            mines_again: random.bool(),
            random,
            root,
            site,
            targets,
            is_mined,
            has_failed_over,
            log,
            followed,
            backups,
        }
    }

    pub fn work(&mut self) {
        self.site.maps = RIGHT[self.random.usize(..2)];
        self.commit();
        self.site.add(From::First);
        self.deliver();
        self.back_up();
        for _ in 0..STEPS {
            self.step();
        }
        self.mend_typos();
        self.commit();
        self.deliver();
    }

    fn step(&mut self) {
        match self.random.usize(..20) {
            0..4 => self.commit(),
            4..7 => self.deliver(),
            7 => self.back_up(),
            8..12 => self.restore(),
            12 => self.purge(),
            13 => self.add_again(),
            14 => self.rewind(),
            15 | 16 => self.site.maps = self.statements("MAP"),
            17 if self.mines_again => {
                if self.random.bool() {
                    self.fail_over()
                } else {
                    self.make_trail_anew()
                }
            }
            17 | 18 if !self.mines_again => self.site.tables = self.statements("TABLE"),
            _ => self.start_second_site(),
        }
    }

    fn commit(&mut self) {
        self.site.source.work(&mut self.random);
        self.mine();
    }

    pub fn mine(&mut self) {
        self.site.roll_size = self.random.u64(600..4000);
        self.log.push(format!("mines up to SCN {}", self.site.source.scn()));
        self.site.mine();
        self.is_mined = true;
    }

    /// Runs the replicat, and follows its advice until it has caught up.
    fn deliver(&mut self) {
        self.site.grouping = ["", "GROUPTRANSOPS 1", "MAXTRANSOPS 2"][self.random.usize(..3)];
        for _ in 0..PATIENCE {
            self.log.push(format!("delivers from {:?} on", self.site.files()[0].0));
            let Err(stop) = self.site.deliver(false) else { return self.check() };
            self.log.push(format!("  stops: {}\n  hint: {:?}", stop.message(), stop.next_step()));
            self.follow(&stop);
        }
        panic!("the advice goes round in a circle");
    }

    /// While a typo or a restored trail keeps changes back, a target has the first of each table's.
    fn check(&self) {
        let is_right = |patterns| RIGHT.contains(&patterns);
        let is_whole = self.is_mined && is_right(self.site.tables) && is_right(self.site.maps);
        for (name, held) in [("database", self.targets.in_database()), ("files", self.targets.in_files())] {
            for (held, truth) in held.iter().zip(self.site.source.rows()) {
                let is_exact = if is_whole { *held == truth } else { truth.starts_with(held) };
                assert!(is_exact, "the {name} hold {held:?}, and the source {truth:?}");
            }
        }
    }

    fn statements(&mut self, keyword: &str) -> &'static [&'static str] {
        let patterns =
            *self.random.choice(RIGHT.iter().chain(&RIGHT).chain(&TYPOS).collect::<Vec<_>>()).unwrap();
        self.log.push(format!("writes {keyword} {patterns:?}"));
        self.is_mined &= keyword == "MAP";
        patterns
    }

    pub fn mend_typos(&mut self) {
        self.log.push("mends all typos".into());
        (self.site.tables, self.site.maps) = (RIGHT[self.random.usize(..2)], RIGHT[self.random.usize(..2)]);
        self.is_mined = false;
    }

    fn back_up(&mut self) {
        self.log.push(format!("makes backups from number {} on", self.backups.len()));
        let trail = self.mines_again.then(|| self.site.home.path("dirdat"));
        let Targets { database, files } = &self.targets;
        for folder in
            [self.site.home.path("dirchk"), database.clone(), files.clone()].into_iter().chain(trail)
        {
            let backup = self.root.path().join(format!("backup-{}-{}", self.log.len(), self.backups.len()));
            copy(&folder, &backup);
            self.backups.push((folder, backup));
        }
    }

    fn restore(&mut self) {
        let number = self.random.usize(..self.backups.len());
        let (folder, backup) = &self.backups[number];
        self.log.push(format!("restores {:?} from backup {number}", folder.file_name().unwrap()));
        fs::remove_dir_all(folder).unwrap();
        copy(backup, folder);
        self.is_mined &= !folder.ends_with("dirdat");
    }

    fn purge(&mut self) {
        self.site.purge(&self.root.path().join("archive"));
        self.log.push(format!("purges up to {:?}", self.site.files()[0].0));
    }

    fn any_file(&mut self) -> From {
        From::Position(Position::start_of(self.random.choice(self.site.files()).unwrap().0))
    }

    fn add_again(&mut self) {
        if self.random.bool() {
            self.log.push("deletes the group".into());
            self.site.delete();
        } else {
            self.log.push("loses dirchk".into());
            fs::remove_dir_all(self.site.home.path("dirchk")).unwrap();
        }
        if self.random.bool() {
            self.purge();
        }
        let from = match self.random.usize(..4) {
            0 => self.any_file(),
            // One that lies beyond the trail would be an order to skip what is still to come.
            1 if self.is_mined && RIGHT.contains(&self.site.tables) => {
                From::AtScn(Scn(self.random.u64(1000..=self.site.source.scn())))
            }
            _ => From::First,
        };
        self.log.push(format!("adds it at {from:?}"));
        self.site.add(from);
        self.deliver();
    }

    fn rewind(&mut self) {
        self.log.push("alters the group to the first file".into());
        self.site.alter(From::First, Overrides::default()).unwrap();
    }

    pub fn make_trail_anew(&mut self) {
        self.log.push("removes the trail".into());
        fs::remove_dir_all(self.site.home.path("dirdat")).unwrap();
        self.mine();
    }

    fn fail_over(&mut self) {
        self.site.source.fail_over(&mut self.random);
        self.log.push(format!("fails over to SCN {}", self.site.source.scn()));
        self.has_failed_over = true;
        self.backups.retain(|(folder, _)| !folder.ends_with("dirdat"));
        self.site.source.work(&mut self.random);
        self.make_trail_anew();
    }

    /// It has its own source, and this site's name, statements and targets.
    fn start_second_site(&mut self) {
        self.log.push("starts a second site".into());
        let folder = self.root.path().join(format!("second-{}", self.log.len()));
        let mut second = Site::new(&folder, 1_000_000, self.targets.properties());
        second.maps = self.site.maps;
        second.source.work(&mut self.random);
        second.mine();
        second.add(From::First);
        let before = (self.targets.in_database(), self.targets.in_files());
        let refusal = second.deliver(false).expect_err("the second site is refused");
        assert!(refusal.message().contains("another replicat of this name"), "{refusal}");
        assert_eq!((self.targets.in_database(), self.targets.in_files()), before);
    }
}
