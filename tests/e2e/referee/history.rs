//! What applications and release scripts do. Each step picks its tables and rows by a seed of its own, so that any
//! part of a history is a history too.

use fastrand::Rng;

use super::source::{Source, Stops, Table, Type, Values};

const INTEGER: Type = Type::Number("(9)");
/// The tables that the user has made in each mirror, with a unique column and a foreign key.
pub const PARENTS: &str = "K_PARENTS";
pub const CHILDREN: &str = "K_CHILDREN";
/// It has no key, and rows that differ only in a LOB.
pub const MAILS: &str = "MAILS";

/// What a seed's site is like.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub logs_all_columns: bool,
    pub has_row_ids: bool,
    /// It delivers to topics, whose old messages no DDL can change. So it runs little of that.
    pub has_topics: bool,
    pub cascades: bool,
    /// `MAXTRANSOPS`
    pub max_operations: Option<u32>,
    pub handles_collisions: bool,
    /// Targets first see a table in a snapshot, when DDL may have changed it.
    pub loads_tables: bool,
    /// Each table whose name begins with `K_` always has a key.
    pub keeps_keys: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Commit,
    Insert,
    Update,
    Delete,
    Shift,
    Swap,
    Reinsert,
    HotRow,
    Savepoint,
    Mail,
    Family,
    Create,
    Drop,
    Flashback,
    Rename,
    SwapIn,
    Truncate,
    AddColumns,
    DropColumn,
    RenameColumn,
    Retype,
    Rekey,
    Unlogged,
}

#[derive(Clone, Debug)]
pub struct History {
    pub site: Site,
    pub steps: Vec<(Action, u64)>,
}

impl History {
    pub fn of(seed: u64) -> Self {
        use Action::*;
        let (mut random, has_topics) = (Rng::with_seed(seed), seed.is_multiple_of(3));
        let site = Site {
            logs_all_columns: has_topics || random.u8(..3) > 0,
            has_row_ids: random.u8(..5) > 0,
            has_topics,
            cascades: random.bool(),
            max_operations: random.bool().then(|| random.u32(1..6)),
            handles_collisions: random.u8(..5) == 0,
            loads_tables: false,
            keeps_keys: false,
        };
        let rows = [
            Commit, Commit, Commit, Insert, Insert, Update, Delete, Shift, Shift, Swap, Reinsert, HotRow,
            Savepoint, Mail, Family, Family,
        ];
        let all = [
            Create,
            Drop,
            Drop,
            Flashback,
            Flashback,
            Rename,
            SwapIn,
            Truncate,
            AddColumns,
            DropColumn,
            RenameColumn,
            Retype,
            Retype,
            Rekey,
        ];
        let schema: &[_] = if has_topics { &[Create, AddColumns] } else { &all };
        let mut actions: Vec<_> = (0..60)
            .map(|_| *if random.u8(..4) == 0 { random.choice(schema) } else { random.choice(&rows) }.unwrap())
            .collect();
        if random.u8(..3) == 0 {
            actions.push(if has_topics {
                *random.choice(&[Drop, Rename, SwapIn, Rekey, Unlogged]).unwrap()
            } else {
                Unlogged
            });
            actions.extend([Create, Shift, Insert]);
        }
        Self { site, steps: actions.into_iter().map(|action| (action, random.u64(..))).collect() }
    }

    /// Gives the script of the tables as they were at first, and the database after it all.
    pub fn run(&self) -> (String, Source) {
        let mut source = Source::default();
        (source.logs_all_columns, source.has_row_ids) = (self.site.logs_all_columns, self.site.has_row_ids);
        source.tables.extend(
            [
                ("K_ITEMS", usual_table(self.site, true)),
                ("K_STEPS", Table::new(&[("ID", INTEGER), ("N", INTEGER)], &["ID"])),
                ("HEAP", usual_table(self.site, false)),
                (MAILS, Table::new(&[("BOX", Type::Varchar(9)), ("BODY", Type::Clob)], &[])),
                (PARENTS, Table::new(&[("ID", INTEGER), ("CODE", INTEGER)], &["ID"])),
                (CHILDREN, Table::new(&[("ID", INTEGER), ("PARENT", INTEGER)], &["ID"])),
            ]
            .map(|(name, table)| (name.to_owned(), table)),
        );
        let script = source.tables.iter().map(|(name, table)| table.sql(name) + ";\n").collect();
        let mut actor = Actor { source, site: self.site, random: Rng::with_seed(0) };
        ["K_ITEMS", "K_STEPS", "HEAP"].into_iter().for_each(|table| (0..4).for_each(|_| actor.insert(table)));
        actor.source.commit();
        for (action, seed) in &self.steps {
            actor.random.seed(*seed);
            actor.act(*action);
        }
        actor.source.commit();
        (script, actor.source)
    }
}

fn usual_table(site: Site, has_key: bool) -> Table {
    let mut columns = vec![("ID", INTEGER), ("N", INTEGER), ("NOTE", Type::Varchar(9))];
    columns.extend(
        (!site.has_topics)
            .then_some([("CODE", Type::Char(2)), ("PRICE", Type::Number(""))])
            .into_iter()
            .flatten(),
    );
    Table::new(&columns, if has_key { &["ID"] } else { &[] })
}

fn number(row: &Values, column: &str) -> i64 {
    row[column].parse().unwrap()
}

fn set(row: &mut Values, column: &str, value: impl ToString) {
    row.insert(column.to_owned(), value.to_string());
}

struct Actor {
    source: Source,
    site: Site,
    random: Rng,
}

impl Actor {
    /// Any step that finds nothing to work on does nothing.
    fn act(&mut self, action: Action) -> Option<()> {
        let is_free = |name: &&String| ![PARENTS, CHILDREN, MAILS].contains(&name.as_str());
        let names: Vec<_> = self.source.tables.keys().filter(is_free).cloned().collect();
        let table = &self
            .random
            .choice(names)
            .or_else(|| matches!(action, Action::Create | Action::Flashback).then(String::new))?;
        match action {
            Action::Commit => self.source.commit(),
            Action::Insert => (0..self.random.u8(1..4)).for_each(|_| self.insert(table)),
            Action::Update => self.update(table, 1)?,
            Action::HotRow => self.update(table, 12)?,
            Action::Delete => {
                let row = self.any_row(table)?;
                self.source.set(table, row, None);
            }
            Action::Shift => self.shift(table, "ID")?,
            Action::Swap => {
                let key = self.source.tables[table].key.clone();
                self.rotate(table, &key);
            }
            Action::Reinsert => self.reinsert(table)?,
            Action::Savepoint if self.site.has_row_ids => {
                let savepoint = self.source.savepoint();
                for action in [Action::Insert, Action::Shift, Action::Delete, Action::Update] {
                    self.act(action);
                }
                self.source.roll_back_to(savepoint);
            }
            Action::Mail if self.site.has_row_ids => self.mail()?,
            Action::Savepoint | Action::Mail => {}
            Action::Family => self.family()?,
            Action::Create
            | Action::Drop
            | Action::Flashback
            | Action::Rename
            | Action::SwapIn
            | Action::Truncate => self.move_table(action, table)?,
            _ => self.alter(action, table)?,
        }
        Some(())
    }

    fn any_row(&mut self, table: &str) -> Option<u32> {
        self.random.choice(self.source.tables[table].rows.keys().copied().collect::<Vec<_>>())
    }

    /// From so few that equal rows are common.
    fn value(&mut self, kind: Type) -> Option<String> {
        let choice = self.random.usize(..3);
        Some(match kind {
            _ if self.random.u8(..5) == 0 => return None,
            Type::Number("") => ["0.5", "-12345678901234567890.25", "7"][choice].to_owned(),
            Type::Number(_) => choice.to_string(),
            Type::Varchar(_) | Type::Clob => ["00501", "1E5", "today"][choice].to_owned(),
            Type::Char(length) => format!("{:length$}", ["a", "bc", "7"][choice]),
            Type::Date => format!("2024-0{}-01 10:00:00", choice + 1),
        })
    }

    fn highest(&self, table: &str, column: &str) -> i64 {
        self.source.tables[table].rows.values().map(|row| number(row, column)).max().unwrap_or(0)
    }

    fn new_row(&mut self, table: &str) -> Values {
        let columns = self.source.tables[table].columns.clone();
        let mut row: Values =
            columns.into_iter().filter_map(|(name, kind)| Some((name, self.value(kind)?))).collect();
        set(&mut row, "ID", self.highest(table, "ID") + 1);
        set(&mut row, "N", self.random.u8(..2));
        row
    }

    fn insert(&mut self, table: &str) {
        let (mut row, key) = (self.new_row(table), self.source.tables[table].key.len());
        // Where the key allows it, a row repeats another's ID, or all of it.
        if let Some(other) = self.any_row(table).filter(|_| key != 1 && self.random.bool()) {
            row = self.source.tables[table].rows[&other].clone();
            if key == 2 {
                set(&mut row, "N", self.highest(table, "N") + 1);
            }
        }
        let row_id = self.source.next();
        self.source.set(table, row_id, Some(row));
    }

    fn update(&mut self, table: &str, times: usize) -> Option<()> {
        let (row_id, Table { columns, key, .. }) = (self.any_row(table)?, self.source.tables[table].clone());
        let columns: Vec<_> =
            columns.into_iter().filter(|(name, _)| name != "ID" && !key.contains(name)).collect();
        for _ in 0..times {
            let (column, kind) = self.random.choice(&columns)?.clone();
            let value = self.value(kind).or((column == "N").then(|| "3".to_owned()));
            self.source.update(table, row_id, |row| match value {
                Some(value) => set(row, &column, value),
                None => _ = row.remove(&column),
            });
        }
        Some(())
    }

    /// `SET column = column + n WHERE column >= x`, or its mirror image, in any order of rows.
    fn shift(&mut self, table: &str, column: &str) -> Option<()> {
        let row = self.any_row(table)?;
        let (rows, by) = (&self.source.tables[table].rows, self.random.choice([1, 1, 2, -1])?);
        let from = number(&rows[&row], column);
        let mut shifted: Vec<_> = rows
            .iter()
            .map(|(id, row)| (number(row, column), *id))
            .filter(|(value, _)| (value - from) * by >= 0)
            .collect();
        shifted.sort_unstable();
        match self.random.u8(..3) {
            0 => self.random.shuffle(&mut shifted),
            1 => shifted.reverse(),
            _ => {}
        }
        shifted
            .iter()
            .for_each(|(value, id)| self.source.update(table, *id, |row| set(row, column, value + by)));
        if table == PARENTS && column == "ID" {
            let children = self.source.tables[CHILDREN].rows.clone().into_iter();
            for (id, child) in children.filter(|(_, child)| (number(child, "PARENT") - from) * by >= 0) {
                self.source.update(CHILDREN, id, |row| set(row, "PARENT", number(&child, "PARENT") + by));
            }
        }
        Some(())
    }

    /// One statement hands two or three rows' values round.
    fn rotate(&mut self, table: &str, columns: &[String]) {
        let mut rows: Vec<_> = self.source.tables[table].rows.clone().into_iter().collect();
        self.random.shuffle(&mut rows);
        rows.truncate(self.random.usize(2..4));
        for (at, (id, _)) in rows.iter().enumerate() {
            let next = &rows[(at + 1) % rows.len()].1;
            self.source
                .update(table, *id, |row| columns.iter().for_each(|column| set(row, column, &next[column])));
        }
    }

    /// A deferred key lets the new row come before the old one goes.
    fn reinsert(&mut self, table: &str) -> Option<()> {
        let (old, mut row, id) = (self.any_row(table)?, self.new_row(table), self.source.next());
        let Table { key, rows, .. } = &self.source.tables[table];
        set(&mut row, "N", 100 + id);
        key.iter().for_each(|column| set(&mut row, column, &rows[&old][column]));
        let mut changes = [(old, None), (id, Some(row))];
        if key.len() == 1 && !self.site.handles_collisions && self.random.bool() {
            changes.reverse();
        }
        changes.into_iter().for_each(|(id, row)| self.source.set(table, id, row));
        Some(())
    }

    fn mail(&mut self) -> Option<()> {
        let (id, choice) = (self.source.next(), self.random.u8(..5));
        let row = if choice < 3 { id } else { self.any_row(MAILS)? };
        match choice {
            ..3 => self.source.set(
                MAILS,
                id,
                Some(Values::from([("BOX".into(), "in".into()), ("BODY".into(), format!("mail {id}"))])),
            ),
            3 => self.source.update(MAILS, row, |row| set(row, "BOX", ["in", "out"][id as usize % 2])),
            _ => self.source.set(MAILS, row, None),
        }
        Some(())
    }

    fn family(&mut self) -> Option<()> {
        match self.random.u8(..9) {
            ..3 => {
                let (parent, code, id) =
                    (self.highest(PARENTS, "ID") + 1, self.highest(PARENTS, "CODE") + 1, self.source.next());
                self.source.set(
                    PARENTS,
                    id,
                    Some(Values::from([
                        ("ID".into(), parent.to_string()),
                        ("CODE".into(), code.to_string()),
                    ])),
                );
                for _ in 0..self.random.u8(..3) {
                    let id = self.source.next();
                    self.source.set(
                        CHILDREN,
                        id,
                        Some(Values::from([
                            ("ID".into(), id.to_string()),
                            ("PARENT".into(), parent.to_string()),
                        ])),
                    );
                }
            }
            3 => {
                let row = self.any_row(PARENTS)?;
                let parent = self.source.tables[PARENTS].rows[&row]["ID"].clone();
                let children = self.source.tables[CHILDREN].rows.clone().into_iter();
                children
                    .filter(|(_, child)| child["PARENT"] == parent)
                    .for_each(|(id, _)| self.source.set(CHILDREN, id, None));
                self.source.set(PARENTS, row, None);
            }
            4 => {
                let (child, parent) = (self.any_row(CHILDREN)?, self.any_row(PARENTS)?);
                let parent = self.source.tables[PARENTS].rows[&parent]["ID"].clone();
                self.source.update(CHILDREN, child, |row| set(row, "PARENT", parent));
            }
            5 => self.shift(PARENTS, "ID")?,
            6 => self.shift(PARENTS, "CODE")?,
            choice => self.rotate(PARENTS, &[if choice == 7 { "ID" } else { "CODE" }.to_owned()]),
        }
        Some(())
    }

    fn free_name(&mut self) -> Option<String> {
        let names = ["K_ITEMS", "K_STEPS", "K_NEW", "K_OLD"]
            .into_iter()
            .filter(|name| !self.source.tables.contains_key(*name));
        self.random.choice(names.collect::<Vec<_>>()).map(str::to_owned)
    }

    fn create(&mut self, name: &str) {
        let table = usual_table(self.site, true);
        let is_reused =
            self.source.script.iter().any(|line| line.starts_with(&format!("drop table {name} ")));
        self.source.ddl(name, &table.sql(name), if is_reused { Stops::Topics } else { Stops::Nobody });
        self.source.tables.insert(name.to_owned(), table);
        (0..self.random.u8(..4)).for_each(|_| self.insert(name));
    }

    fn rename(&mut self, from: &str, to: &str) {
        let sql = if self.random.bool() {
            format!("rename {from} to {to}")
        } else {
            format!("alter table app.{from} rename to {to}")
        };
        self.source.ddl(from, &sql, Stops::Topics);
        let table = self.source.tables.remove(from).unwrap();
        self.source.tables.insert(to.to_owned(), table);
    }

    fn move_table(&mut self, action: Action, table: &str) -> Option<()> {
        // Topics are not given a table with no key, whatever its name.
        let is_movable = !self.site.has_topics && !self.site.keeps_keys || table != "HEAP";
        match action {
            Action::Create => self.free_name().map(|name| self.create(&name))?,
            Action::Drop => {
                let (in_bin, is_purged) =
                    (format!("BIN${}==$0", self.source.next()), self.random.u8(..4) == 0);
                let sql = format!(
                    "drop table {table} {}",
                    if is_purged { "purge".to_owned() } else { format!("AS \"{in_bin}\"") }
                );
                self.source.ddl(table, &sql, Stops::Nobody);
                let dropped = self.source.tables.remove(table)?;
                self.source.recycle_bin.extend((!is_purged).then(|| (table.to_owned(), in_bin, dropped)));
            }
            Action::Flashback => {
                let (name, in_bin, _) = self.source.recycle_bin.last()?.clone();
                let new =
                    if self.source.tables.contains_key(&name) { self.free_name()? } else { name.clone() };
                let named = if self.random.bool() { name.clone() } else { format!("\"{in_bin}\"") };
                let renaming = if new == name { String::new() } else { format!(" rename to {new}") };
                self.source.ddl(
                    &new,
                    &format!("flashback table {named} to before drop{renaming}"),
                    Stops::Topics,
                );
                self.source.tables.insert(new, self.source.recycle_bin.pop()?.2);
            }
            Action::Rename if is_movable => self.free_name().map(|name| self.rename(table, &name))?,
            Action::SwapIn if is_movable => {
                let [new, old] = ["NEW", "OLD"].map(|word| format!("K_{word}{}", self.source.next()));
                self.create(&new);
                self.rename(table, &old);
                self.rename(&new, table);
            }
            Action::Truncate => {
                self.source.ddl(table, &format!("truncate table {table}"), Stops::Topics);
                self.source.tables.get_mut(table)?.rows.clear();
            }
            _ => {}
        }
        Some(())
    }

    fn alter(&mut self, action: Action, name: &str) -> Option<()> {
        let mut table = self.source.tables[name].clone();
        let is_unused = |column: &&str| table.columns.iter().all(|(own, _)| own != column);
        let mut unused: Vec<_> =
            ["NOTE", "CODE", "XMIN", "ZONE", "SEEN"].into_iter().filter(is_unused).collect();
        self.random.shuffle(&mut unused);
        let place = (table.columns.len() > 2).then(|| self.random.usize(2..table.columns.len()));
        let (mut stops, mut clauses) = (Stops::Nobody, Vec::new());
        match action {
            Action::AddColumns => {
                for column in unused.into_iter().take(2) {
                    let defaults = [
                        (INTEGER, "", None),
                        (INTEGER, " default (1)", Some("1")),
                        (Type::Varchar(9), " default 007", Some("7")),
                        (Type::Varchar(9), " default 'a' || q'[,]'", Some("a,")),
                        (Type::Number("(5,1)"), " default -1.25", Some("-1.3")),
                        (Type::Char(3), " default 'x'", Some("x  ")),
                        (Type::Date, " default date '2020-02-29'", Some("2020-02-29 00:00:00")),
                    ];
                    let (kind, default, value) =
                        *self.random.choice(&defaults[..if self.site.has_topics { 4 } else { 7 }])?;
                    clauses.push(format!("add ({column} {}{default})", kind.sql()));
                    table.columns.push((column.to_owned(), kind));
                    table.defaults.insert(column.to_owned(), value.map(str::to_owned));
                    table
                        .rows
                        .values_mut()
                        .for_each(|row| value.into_iter().for_each(|value| set(row, column, value)));
                }
            }
            Action::DropColumn => {
                for (column, _) in table.columns.drain(place?..).collect::<Vec<_>>() {
                    clauses.push(format!(
                        "{} ({column})",
                        if self.random.bool() { "drop" } else { "set unused" }
                    ));
                    table.rows.values_mut().for_each(|row| _ = row.remove(&column));
                }
            }
            Action::RenameColumn => {
                let (new, column) = (unused.pop()?, &mut table.columns[place?].0);
                clauses.push(format!("rename column {column} to {new}"));
                table
                    .rows
                    .values_mut()
                    .for_each(|row| row.remove(&*column).into_iter().for_each(|value| set(row, new, value)));
                *column = new.to_owned();
            }
            Action::Retype => {
                let (column, old) = table.columns[place?].clone();
                let kind = match old {
                    Type::Char(length) => Type::Char(length + 2),
                    Type::Number("(9)") if self.random.bool() => Type::Number("(30,2)"),
                    Type::Varchar(length) if self.random.bool() => Type::Char(length),
                    // Oracle changes the kind of a column only while it is empty.
                    other => {
                        table
                            .rows
                            .keys()
                            .for_each(|id| self.source.update(name, *id, |row| _ = row.remove(&column)));
                        table = self.source.tables[name].clone();
                        if matches!(other, Type::Varchar(_)) { Type::Number("") } else { Type::Varchar(9) }
                    }
                };
                clauses.push(format!("modify ({column} {})", kind.sql()));
                table.columns[place?].1 = kind;
                if let Type::Char(length) = kind {
                    table
                        .rows
                        .values_mut()
                        .filter_map(|row| row.get_mut(&column))
                        .for_each(|value| *value = format!("{value:length$}"));
                }
            }
            Action::Rekey => {
                let wanted: &[&str] = self.random.choice([&["ID"][..], &["ID", "N"], &[]])?;
                let keys: std::collections::BTreeSet<Vec<_>> = table
                    .rows
                    .values()
                    .map(|row| wanted.iter().map(|column| &row[*column]).collect())
                    .collect();
                let is_possible =
                    if wanted.is_empty() { !self.site.keeps_keys } else { keys.len() == table.rows.len() };
                (wanted != table.key && is_possible).then_some(())?;
                clauses.extend((!table.key.is_empty()).then(|| "drop primary key".to_owned()));
                clauses
                    .extend((!wanted.is_empty()).then(|| format!("add primary key ({})", wanted.join(", "))));
                (table.key, table.was_rekeyed, stops) =
                    (wanted.iter().map(|column| (*column).to_owned()).collect(), true, Stops::Topics);
            }
            _ => {
                stops = Stops::Everybody;
                if self.random.bool() {
                    clauses.push("truncate partition p1".to_owned());
                    table.rows.retain(|id, _| id % 2 == 0);
                } else {
                    clauses.push("add (LUCK number(9) default dbms_random.value(1, 9))".to_owned());
                    table.columns.push(("LUCK".to_owned(), INTEGER));
                    table.rows.values_mut().for_each(|row| set(row, "LUCK", 4));
                }
            }
        }
        (!clauses.is_empty())
            .then(|| self.source.ddl(name, &format!("alter table {name} {}", clauses.join(" ")), stops))?;
        self.source.tables.insert(name.to_owned(), table).map(drop)
    }
}
