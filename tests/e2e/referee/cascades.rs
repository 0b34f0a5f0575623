//! Random foreign keys, the same in PostgreSQL and in its mirrors, so that each action runs on both sides.

use fastrand::Rng;
use regex::Regex;

use crate::databases::Site;
use crate::postgres_source::Pipeline;

const TABLES: usize = 3;
const KEYS: u32 = 12;
const ADVICE: &str = "NO ACTION DEFERRABLE INITIALLY DEFERRED";

/// Each table has the columns `id`, `code`, `a` and `b`. The last two refer to other tables.
struct Table {
    key: &'static str,
    /// For `a` and `b`: the parent's number and column, and the key's clauses.
    references: [(usize, &'static str, String); 2],
}

struct Schema(Vec<Table>);

fn one_of<T: Copy>(random: &mut Rng, all: &[T]) -> T {
    all[random.usize(..all.len())]
}

impl Schema {
    /// The first tables are parents. Of the last two, one may have a parent's key in its own, and one may have none.
    fn of(random: &mut Rng) -> Self {
        let on_update =
            one_of(random, &[&["NO ACTION"][..], &["NO ACTION", "CASCADE", "CASCADE", "SET NULL"]]);
        let keys =
            [["id"; TABLES].as_slice(), &[one_of(random, &["id", "a, id"]), one_of(random, &["id", ""])]]
                .concat();
        let table = |key: &'static str| {
            let reference = |column: &str| {
                let mut action = |all: &[&'static str]| match one_of(random, all) {
                    "SET NULL" if key.starts_with(column) => "CASCADE",
                    other => other,
                };
                let on_delete = action(&[
                    "CASCADE",
                    "CASCADE",
                    "CASCADE",
                    "SET NULL",
                    "SET NULL",
                    "NO ACTION",
                    "RESTRICT",
                ]);
                let clauses = format!("ON DELETE {on_delete} ON UPDATE {}", action(on_update));
                (
                    random.usize(..TABLES),
                    one_of(random, &["id", "id", "id", "code"]),
                    clauses + one_of(random, &["", " DEFERRABLE"]),
                )
            };
            Table { key, references: ["a", "b"].map(reference) }
        };
        Self(keys.into_iter().map(table).collect())
    }

    /// Whether an action may change the columns by which a row is found. A mirror may then stop.
    fn acts_on_identity(&self) -> bool {
        let sets = |(.., clauses): &(_, _, String)| {
            clauses.contains("SET NULL") || clauses.contains("UPDATE CASCADE")
        };
        self.0.iter().any(|table| match table.key {
            "" => table.references.iter().any(sets),
            key => key != "id" && sets(&table.references[0]),
        })
    }

    fn sql(&self, is_postgres: bool) -> String {
        let (mut tables, mut later) = (String::new(), String::new());
        for (number, Table { key, references }) in self.0.iter().enumerate() {
            let mut parts = vec!["id integer, code integer, a integer, b integer".to_owned()];
            parts.extend((!key.is_empty()).then(|| format!("PRIMARY KEY ({key})")));
            parts.extend((number < TABLES).then(|| "UNIQUE (code)".to_owned()));
            for (column, (parent, referred, clauses)) in ["a", "b"].iter().zip(references) {
                let link = format!(
                    "CONSTRAINT {column} FOREIGN KEY ({column}) REFERENCES t{parent} ({referred}) {clauses}"
                );
                match is_postgres {
                    true => {
                        later += &format!(
                            "ALTER TABLE t{number} DROP CONSTRAINT IF EXISTS {column}, ADD {link};\n"
                        )
                    }
                    false => parts.push(link),
                }
            }
            tables += &format!("CREATE TABLE IF NOT EXISTS t{number} ({});\n", parts.join(", "));
            if is_postgres && key.is_empty() {
                later += &format!("ALTER TABLE t{number} REPLICA IDENTITY FULL;\n");
            }
        }
        tables + &later
    }

    fn statement(&self, random: &mut Rng, inserts: u8) -> String {
        let number = random.usize(..self.0.len());
        let [a, b] = self.0[number].references.each_ref().map(|(parent, referred, _)| {
            format!(
                "(SELECT {referred} FROM t{parent} ORDER BY id >= {} DESC, id LIMIT 1)",
                random.u32(..KEYS)
            )
        });
        let [id, code, other] = [(); 3].map(|()| random.u32(..KEYS));
        let rows =
            one_of(random, &["id = #", "id = #", "id % 4 = # % 4", "id > #"]).replace('#', &id.to_string());
        match random.u8(..10 + inserts) {
            0..3 => format!("DELETE FROM t{number} WHERE {rows}"),
            3 | 4 => format!("UPDATE t{number} SET a = {a} WHERE {rows}"),
            5 => format!("UPDATE t{number} SET b = {} WHERE {rows}", one_of(random, &[&b, "NULL"])),
            6 => format!("UPDATE t{number} SET id = {other} WHERE id = {id}"),
            7 => format!("UPDATE t{number} SET code = {code} WHERE id = {id}"),
            8 => format!("UPDATE t{number} SET id = id - 1 WHERE {rows}"),
            _ => {
                format!("INSERT INTO t{number} VALUES ({id}, {code}, {a}, {})", one_of(random, &[&b, "NULL"]))
            }
        }
    }

    /// What the source refuses is left out.
    fn transaction(&self, random: &mut Rng, (length, inserts): (usize, u8)) -> String {
        let attempt = |_| {
            let statement = self.statement(random, inserts);
            format!("BEGIN {statement}; EXCEPTION WHEN integrity_constraint_violation THEN END;\n")
        };
        format!("BEGIN; DO $$ BEGIN {} END $$; COMMIT;\n", (0..length).map(attempt).collect::<String>())
    }

    fn rows(&self, site: &Site) -> Vec<String> {
        let all: Vec<_> =
            (0..self.0.len()).map(|number| format!("SELECT {number}, * FROM t{number}")).collect();
        let mut rows = site.sql(&all.join(" UNION ALL "));
        rows.sort();
        rows
    }

    fn follow_advice(&self, site: &Site) {
        let clauses = Regex::new(r"ON DELETE [A-Z ]+").unwrap();
        let advised = |sql: &str| clauses.replace_all(sql, format!("ON DELETE {ADVICE}")).into_owned();
        if site.is_postgres() {
            site.sql(&advised(&self.sql(true)));
            return;
        }
        for old in site.sql("SELECT sql FROM sqlite_master WHERE name GLOB 't?'") {
            site.sql(&format!(
                "PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = '{}' WHERE sql = '{old}'",
                advised(&old)
            ));
        }
    }
}

fn mirror(site: Site, schema: &Schema, has_trigger: bool, (pipeline, settings): (&Pipeline, &str)) -> Site {
    site.sql(&schema.sql(site.is_postgres()));
    if has_trigger {
        site.add_trigger("t0");
    }
    std::os::unix::fs::symlink(pipeline.home().path("dirdat"), site.home.path("dirdat")).unwrap();
    site.configure(settings, &["type=mirror"]);
    site
}

fn judge(seed: u64, _: usize) {
    let random = &mut Rng::with_seed(seed);
    let schema = Schema::of(random);
    let pipeline = Pipeline::on("cascades", &schema.sql(true));
    pipeline.configure("", "TABLE public.*;");
    pipeline.install_trigger();
    pipeline.capture(0);
    let settings = one_of(random, &["", "", "GROUPTRANSOPS 1\nMAXTRANSOPS 2"]);
    let sites = [
        (Site::sqlite(), false),
        (Site::sqlite(), true),
        (Site::postgres("shared"), false),
        (Site::postgres("shared"), true),
    ];
    let mirrors = sites
        .map(|(site, has_trigger)| (mirror(site, &schema, has_trigger, (&pipeline, settings)), has_trigger));
    for round in 0..4 {
        let shapes = match round {
            0 => vec![(80, 200)],
            _ => (0..random.usize(1..5)).map(|_| (random.usize(1..25), 12)).collect(),
        };
        pipeline
            .source
            .sql(&shapes.into_iter().map(|shape| schema.transaction(random, shape)).collect::<String>());
        pipeline.capture(0);
        let expected = schema.rows(&pipeline.source);
        for (site, has_trigger) in &mirrors {
            let place = format!(
                "seed {seed}, round {round}, {}, trigger {has_trigger}\n{}",
                site.url,
                schema.sql(true)
            );
            let ended = site.home.run("replicat run rep --until-end");
            if ended.code != Some(0) {
                let is_swap = site.is_postgres() && ended.stderr.contains("must be DEFERRABLE");
                assert!(
                    is_swap || ended.stderr.contains(ADVICE) && schema.acts_on_identity(),
                    "{place}{}",
                    ended.stderr
                );
                println!("seed {seed} stops with advice");
                schema.follow_advice(site);
                let ended = site.home.run("replicat run rep --until-end");
                assert_eq!(ended.code, Some(0), "after the advice: {place}{}", ended.stderr);
            }
            assert_eq!(schema.rows(site), expected, "{place}");
        }
    }
}

#[test]
fn mirrors_with_the_sources_foreign_keys_end_as_it_does() {
    testkit::for_each_seed(testkit::seeds(0..8), super::threads(1, 3), judge);
}

/// In this history a table with no key lets go of a unique value that its parent changes.
#[test]
fn a_foreign_key_that_is_checked_too_early_stops_with_advice() {
    judge(306, 0);
}
