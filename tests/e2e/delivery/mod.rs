//! The delivery loop and `replicat`'s commands, seen through the file handler.

mod beginning;
mod faults;
mod positions;
mod restores;
mod running;
mod typos;

use std::ops::{Deref, RangeInclusive};
use std::sync::Arc;

use testkit::{Output, Sandbox, TestChange, TestTrail, insert, json_lines, table};
use trail::model::TableDef;
use trail::{Seqno, TrailPath, WriterOptions};

pub fn items() -> Arc<TableDef> {
    table("APP.ITEMS(ID NUMBER(10) KEY, NOTE VARCHAR2(4000))")
}

pub fn inserts(ids: RangeInclusive<i64>) -> Vec<TestChange> {
    let items = items();
    ids.map(|id| insert(&items, &format!("{id}|note {id}"))).collect()
}

pub fn trail_from(home: &Sandbox, first: u32) -> TestTrail {
    let options = WriterOptions { first_seqno: Seqno(first), ..WriterOptions::default() };
    TestTrail::with(TrailPath::Series(home.path("dirdat/or")), options)
}

/// A home with the parameters of a group `rep`, whose handler `a` writes JSON Lines to the folder `a`.
struct Site(Sandbox);

impl Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Site {
    fn new() -> Self {
        let site = Self(Sandbox::default());
        site.parameters("");
        site.handlers(&["a"]);
        site
    }

    /// With files 41, 42 and 43 that hold the rows 1-4, 5-8 and 9-12, two to a transaction, and the group added.
    fn with_trail() -> (Self, TestTrail) {
        let site = Self::new();
        let mut trail = trail_from(&site, 41);
        for first in (1..12).step_by(2) {
            if first == 5 || first == 9 {
                trail.roll();
            }
            trail.commit(&inserts(first..=first + 1));
        }
        site.ok("replicat add rep --trail dirdat/or");
        (site, trail)
    }

    fn parameters(&self, lines: &str) {
        let target = "TARGETDB LIBFILE libggjava.so SET property=dirprm/rep.props";
        self.write("dirprm/rep.prm", format!("REPLICAT rep\n{target}\n{lines}\nMAP APP.*, TARGET APP.*;\n"));
    }

    fn handlers(&self, names: &[&str]) {
        self.write("dirprm/rep.props", format!("gg.handlerlist={}\n", names.join(",")));
        for name in names {
            let keys = ["type=filewriter", "format=json", &format!("pathMappingTemplate={name}")];
            keys.iter().for_each(|key| self.append("dirprm/rep.props", format!("gg.handler.{name}.{key}\n")));
        }
    }

    #[track_caller]
    fn deliver(&self, options: &str) -> Output {
        self.run(&format!("replicat run rep --until-end {options}"))
    }

    /// The ids in a handler's finished files, which are then removed.
    fn take(&self, folder: &str) -> Vec<i64> {
        let mut ids = Vec::new();
        for file in self.list(folder).iter().map(|name| format!("{folder}/{name}")) {
            ids.extend(
                json_lines(&self.read(&file)).iter().map(|record| record["after"]["ID"].as_i64().unwrap()),
            );
            std::fs::remove_file(self.path(&file)).unwrap();
        }
        ids
    }

    #[track_caller]
    fn delivers(&self, options: &str, ids: impl IntoIterator<Item = i64>) -> Output {
        let output = self.deliver(options).expect(0);
        assert_eq!(self.take("a"), Vec::from_iter(ids), "{}", output.stderr);
        output
    }

    fn info(&self) -> serde_json::Value {
        json_lines(&self.ok("replicat info rep --json").stdout).remove(0)
    }

    fn pos_of(&self, id: usize) -> String {
        self.dump("dirdat/or")[id - 1]["pos"].as_str().unwrap().to_owned()
    }
}

#[track_caller]
pub fn assert_holds(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no `{phrase}` in:\n{text}"));
}
