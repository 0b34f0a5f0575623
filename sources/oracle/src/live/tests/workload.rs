//! A seeded workload: interleaved transactions, savepoints, LOBs, DDL and log switches.

use fastrand::Rng;

use super::replay::Values;
use super::simulated::engine::Engine;
use super::simulated::tables::{OWNER, Table, Type};

const SESSIONS: usize = 4;
const ROWS: u32 = 40;

pub struct Workload {
    pub random: Rng,
    names: u32,
    pub has_ddl: bool,
}

impl Workload {
    /// Creates the tables, and gives them some rows.
    pub fn start(seed: u64, engine: &mut Engine) -> Self {
        let mut workload = Self { random: Rng::with_seed(seed), names: 0, has_ddl: false };
        engine.create(Table::new(
            "ITEMS",
            &[("NAME", Type::Text), ("PRICE", Type::Number), ("SEEN", Type::Date)],
            &["ID"],
        ));
        engine.create(Table::new("PAIRS", &[("PART", Type::Text), ("NOTE", Type::Text)], &["PART", "ID"]));
        engine.create(Table::new(
            "DOCS",
            &[("TITLE", Type::Text), ("BODY", Type::Clob), ("MORE", Type::Clob)],
            &["ID"],
        ));
        engine.create(Table::new("EVENTS", &[("WHAT", Type::Text), ("BODY", Type::Clob)], &[]));
        (0..150).for_each(|_| workload.step(engine));
        workload.has_ddl = true;
        workload
    }

    pub fn finish(&mut self, engine: &mut Engine) {
        (0..SESSIONS).for_each(|session| engine.end(session, true));
    }

    pub fn step(&mut self, engine: &mut Engine) {
        let session = self.random.usize(..SESSIONS);
        let live: Vec<_> =
            (0..engine.tables.len()).filter(|table| !engine.tables[*table].is_dropped).collect();
        let table = live[self.random.usize(..live.len())];
        engine.scn += self.random.u64(..2);
        match self.random.u32(..200) {
            // Session 0 stays open for long.
            0..30 if session > 0 || self.random.u8(..8) == 0 => engine.end(session, true),
            30..35 => engine.end(session, false),
            35..47 => engine.set_savepoint(session),
            47..57 => engine.roll_back_to_savepoint(session),
            57..63 => engine.switch_log(self.random.usize(..engine.logs.len())),
            63..65 if self.has_ddl => self.ddl(engine, table, live.len()),
            _ => self.change(engine, session, table),
        }
    }

    fn change(&mut self, engine: &mut Engine, session: usize, table: usize) {
        let id = self.random.u32(1..=ROWS);
        if engine.is_locked(Some(session), table, Some(id)) || session == 0 && table % 2 == 1 {
            return;
        }
        let (old, def) = (engine.row(session, table, id), &engine.tables[table]);
        let mut row = old.clone().unwrap_or_else(|| Values::from([("ID".to_owned(), id.to_string())]));
        for (name, kind) in def.columns.iter().skip(1) {
            if def.is_key(name) {
                row.insert(name.clone(), format!("part {}", id % 3));
            } else if old.is_none() || self.random.bool() {
                row.remove(name);
                row.extend(self.value(*kind).map(|value| (name.clone(), value)));
            }
        }
        engine.change(session, table, id, (old.is_none() || self.random.u8(..4) > 0).then_some(row));
    }

    fn value(&mut self, kind: Type) -> Option<String> {
        let random = &mut self.random;
        let text = |random: &mut Rng, longest| {
            (0..random.usize(1..longest))
                .map(|_| random.choice(['a', 'z', '\'', ' ', ',', 'é', '\n', ')']).unwrap())
                .collect()
        };
        (random.u8(..6) > 0).then(|| match kind {
            Type::Number => (f64::from(random.i32(-400..400)) / 4.0 + 0.0).to_string(),
            Type::Date | Type::LocalTime => {
                format!("2024-02-{:02}T{:02}:00:59", random.u8(1..30), random.u8(..24))
            }
            Type::Text => text(random, 30),
            Type::Clob => text(random, 200),
        })
    }

    fn ddl(&mut self, engine: &mut Engine, table: usize, tables: usize) {
        // DDL waits for the transactions that have used its table.
        (usize::from(table % 2 == 1)..SESSIONS).for_each(|session| engine.end(session, true));
        self.names += 1;
        let (def, fresh) = (engine.tables[table].clone(), format!("N{}", self.names));
        let name = format!("{OWNER}.{}", def.name);
        let (last, _) = def.columns.last().unwrap().clone();
        let is_spare = def.columns.len() > 2 && !def.is_key(&last);
        let move_column = |table: &mut Table, to: Option<&String>| {
            let rows = table.history.values_mut().flatten().filter_map(|(_, row)| row.as_mut());
            rows.for_each(|row| {
                _ = row.remove(&last).zip(to).map(|(value, to)| row.insert(to.clone(), value))
            });
            let (_, kind) = table.columns.pop().unwrap();
            table.columns.extend(to.map(|to| (to.clone(), kind)));
            table.version += 1;
        };
        match self.random.u8(..8) {
            0 if is_spare => engine.ddl(table, format!("alter table {name} drop column {last}"), |table| {
                move_column(table, None)
            }),
            1 if is_spare => {
                engine.ddl(table, format!("alter table {name} rename column {last} to {fresh}"), |table| {
                    move_column(table, Some(&fresh))
                })
            }
            2 => engine.ddl(table, format!("truncate table {name}"), |table| table.history.clear()),
            3 => {
                engine.ddl(table, format!("alter table {name} rename to {fresh}"), |table| table.name = fresh)
            }
            4 if tables > 3 => {
                engine.ddl(table, format!("drop table {name} purge"), |table| table.is_dropped = true)
            }
            4 | 5 => _ = engine.create(Table::new(&fresh, &[("AMOUNT", Type::Number)], &["ID"])),
            _ => engine.ddl(table, format!("alter table {name} add ({fresh} number)"), |table| {
                table.columns.push((fresh, Type::Number));
                table.version += 1;
            }),
        }
    }
}
