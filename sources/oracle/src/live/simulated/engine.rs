//! Runs transactions and DDL on the simulated tables, and writes their redo as the reference describes it.

use std::collections::BTreeMap;

use super::redo::{Log, ONLINE_GROUPS, PLACEHOLDER, Record, TABLE};
use super::tables::{Contents, OWNER, Table, Type, Values, row_id};

/// A CLOB longer than this is written in pieces.
const INLINE_CHARACTERS: usize = 60;

#[derive(Default)]
pub struct Transaction {
    pub xid: (u16, u16, u32),
    pub start: u64,
    /// Records in its private strand, which are in no log yet. `None` once it writes to the log directly.
    strand: Option<Vec<Record>>,
    /// Each change's table, row, operation code and new state.
    pub changes: Vec<(usize, u32, u32, Option<Values>)>,
    pub savepoint: Option<usize>,
}

#[derive(Default)]
pub struct Engine {
    pub scn: u64,
    pub tables: Vec<Table>,
    /// By thread and sequence.
    pub logs: Vec<Vec<Log>>,
    /// By session. A session's thread is its number modulo the threads.
    pub open: BTreeMap<usize, Transaction>,
    /// What was run, for a real database to run too. DDL has no session.
    pub script: Vec<(Option<usize>, String)>,
    transactions: u32,
}

impl Engine {
    pub fn new(threads: usize) -> Self {
        Self {
            scn: 5000,
            logs: vec![vec![Log { first: 4000, ..Log::default() }]; threads],
            ..Self::default()
        }
    }

    pub fn table(&self, name: &str) -> usize {
        self.tables.iter().position(|table| table.name == name && !table.is_dropped).unwrap()
    }

    pub fn contents(&self) -> Contents {
        let tables = self
            .tables
            .iter()
            .filter(|table| !table.is_dropped)
            .map(|table| (table.name.clone(), table.rows_at(u64::MAX)));
        tables.filter(|(_, rows)| !rows.is_empty()).collect()
    }

    /// The row as the session sees it.
    pub fn row(&self, session: usize, table: usize, id: u32) -> Option<Values> {
        let own = self
            .open
            .get(&session)
            .and_then(|open| open.changes.iter().rfind(|change| (change.0, change.1) == (table, id)));
        own.map_or_else(|| self.tables[table].history.get(&id)?.last()?.1.clone(), |change| change.3.clone())
    }

    /// Whether a session other than `session` has changed the row, or with no `id` the table.
    pub fn is_locked(&self, session: Option<usize>, table: usize, id: Option<u32>) -> bool {
        let others = self.open.iter().filter(|(other, _)| Some(**other) != session);
        others.into_iter().any(|(_, open)| {
            id.is_none() || open.changes.iter().any(|change| change.0 == table && Some(change.1) == id)
        })
    }

    fn write(
        &mut self,
        session: usize,
        code: u32,
        table: Option<usize>,
        row_id: &str,
        sql: String,
    ) -> &mut Record {
        if !self.open.contains_key(&session) {
            self.transactions += 1;
            let (xid, strand) = (
                (1 + session as u16, (self.transactions % 2) as u16, self.transactions),
                (!self.transactions.is_multiple_of(3)).then(Vec::new),
            );
            self.scn += 1;
            self.open.insert(session, Transaction { xid, start: self.scn, strand, ..Transaction::default() });
            self.write(session, 6, None, PLACEHOLDER, "set transaction read write".into());
        }
        let (open, thread) = (self.open.get_mut(&session).unwrap(), session % self.logs.len());
        let changed = table.map(|index| &self.tables[index]).filter(|_| code != 5);
        let unnamed_sql = changed.filter(|_| code <= 3).map(|table| table.unnamed(&sql)).unwrap_or_default();
        let partition = changed.and_then(|table| table.partition);
        let table = table.map(|index| (index, self.tables[index].name.clone(), self.tables[index].version));
        let records = open.strand.as_mut().unwrap_or(&mut self.logs[thread].last_mut().unwrap().records);
        records.push(Record {
            scn: self.scn,
            xid: open.xid,
            code,
            is_undo: false,
            table,
            row_id: row_id.to_owned(),
            sql,
            unnamed_sql,
            partition,
        });
        records.last_mut().unwrap()
    }

    /// Its records reach the log late, with their old SCNs.
    fn flush_strand(&mut self, session: usize) {
        let (strand, thread) =
            (self.open.get_mut(&session).and_then(|open| open.strand.take()), session % self.logs.len());
        self.logs[thread].last_mut().unwrap().records.extend(strand.into_iter().flatten());
    }

    /// Inserts the row, updates the columns in which it differs, or with `None` deletes it.
    pub fn change(&mut self, session: usize, table: usize, id: u32, new: Option<Values>) {
        let (old, def, real) = (self.row(session, table, id), self.tables[table].clone(), row_id(table, id));
        let target = format!("{OWNER}.{}", def.name);
        let is_set = |name: &String| {
            new.as_ref().is_some_and(|new| old.as_ref().is_none_or(|old| old.get(name) != new.get(name)))
        };
        let set: Vec<_> = def
            .columns
            .iter()
            .filter(|(name, _)| is_set(name))
            .map(|(name, kind)| (name, *kind, new.as_ref().unwrap().get(name)))
            .collect();
        let assign = |(name, kind, value): &(&String, Type, Option<&String>)| {
            format!("\"{name}\" = {}", kind.literal(*value))
        };
        let is_large = |(_, kind, value): &&(&String, Type, Option<&String>)| {
            *kind == Type::Clob && value.is_some_and(|text| text.chars().count() > INLINE_CHARACTERS)
        };
        let (large, small): (Vec<_>, Vec<_>) = set.iter().partition(is_large);
        let located = new.as_ref().map(|new| def.where_clause(new, |_| false)).unwrap_or_default();
        let (code, statement) = match (&old, &new) {
            (Some(old), None) => {
                self.write(
                    session,
                    2,
                    Some(table),
                    &real,
                    format!("delete from {TABLE} where {}", def.where_clause(old, |_| true)),
                );
                (2, format!("delete from {target} where ID = {id}"))
            }
            (None, Some(_)) => {
                let names = set.iter().map(|(name, ..)| format!("\"{name}\"")).collect::<Vec<_>>().join(",");
                let values = |is_redo: bool| {
                    let literals = set.iter().map(|(_, kind, value)| {
                        if is_redo && *kind == Type::Clob {
                            "EMPTY_CLOB()".into()
                        } else {
                            kind.literal(*value)
                        }
                    });
                    literals.collect::<Vec<_>>().join(",")
                };
                let has_lobs = set.iter().any(|(_, kind, _)| *kind == Type::Clob);
                self.write(
                    session,
                    1,
                    Some(table),
                    if has_lobs { PLACEHOLDER } else { &real },
                    format!("insert into {TABLE}({names}) values ({})", values(true)),
                );
                large.iter().for_each(|(name, _, text)| {
                    self.write_lob(session, table, name, &located, text.unwrap(), false)
                });
                let inline: Vec<_> =
                    small.iter().filter(|(_, kind, _)| *kind == Type::Clob).map(&assign).collect();
                if !inline.is_empty() {
                    self.write(
                        session,
                        3,
                        Some(table),
                        &real,
                        format!("update {TABLE} set {} where {located}", inline.join(", ")),
                    );
                }
                (1, format!("insert into {target} ({names}) values ({})", values(false)))
            }
            (Some(old), Some(_)) if !set.is_empty() => {
                if !small.is_empty() {
                    let items = small.iter().map(&assign).collect::<Vec<_>>().join(", ");
                    let sql = format!("update {TABLE} set {items} where {}", def.where_clause(old, is_set));
                    self.write(
                        session,
                        3,
                        Some(table),
                        if large.is_empty() { &real } else { PLACEHOLDER },
                        sql,
                    );
                }
                large.iter().for_each(|(name, _, text)| {
                    self.write_lob(session, table, name, &located, text.unwrap(), true)
                });
                // Rolling such a write back makes its value unavailable, which no table can be compared with.
                if !large.is_empty() {
                    self.open.get_mut(&session).unwrap().savepoint = None;
                }
                (
                    3,
                    format!(
                        "update {target} set {} where ID = {id}",
                        set.iter().map(assign).collect::<Vec<_>>().join(", ")
                    ),
                )
            }
            _ => return,
        };
        self.open.get_mut(&session).unwrap().changes.push((table, id, code, new));
        self.script.push((Some(session), statement));
    }

    fn write_lob(
        &mut self,
        session: usize,
        table: usize,
        column: &str,
        located: &str,
        text: &str,
        trims: bool,
    ) {
        let block = |call: String| {
            format!(
                "DECLARE\n loc_c CLOB;\n buf_c VARCHAR2(6156);\nBEGIN\n select \"{column}\" into loc_c from {TABLE} where {located} for update;\n {call}\nEND;"
            )
        };
        let characters: Vec<char> = text.chars().collect();
        self.write(session, 9, Some(table), PLACEHOLDER, String::new());
        for (index, piece) in characters.chunks(INLINE_CHARACTERS).enumerate() {
            let (buffer, offset) =
                (Type::Text.literal(Some(&piece.iter().collect())), 1 + index * INLINE_CHARACTERS);
            self.write(
                session,
                10,
                Some(table),
                PLACEHOLDER,
                block(format!(
                    "buf_c := {buffer};\n dbms_lob.write(loc_c, {}, {offset}, buf_c);",
                    piece.len()
                )),
            );
        }
        if trims {
            self.write(
                session,
                11,
                Some(table),
                PLACEHOLDER,
                block(format!("dbms_lob.trim(loc_c, {});", characters.len())),
            );
        }
    }

    pub fn set_savepoint(&mut self, session: usize) {
        if let Some(open) = self.open.get_mut(&session) {
            open.savepoint = Some(open.changes.len());
            self.script.push((Some(session), "savepoint here".into()));
        }
    }

    pub fn roll_back_to_savepoint(&mut self, session: usize) {
        if let Some(kept) = self.open.get(&session).and_then(|open| open.savepoint) {
            self.undo(session, kept);
            // An online log may show this as the end of whatever transaction the slot holds.
            self.write(session, 36, None, PLACEHOLDER, "rollback".into()).xid.2 = u32::MAX;
            self.script.push((Some(session), "rollback to here".into()));
        }
    }

    fn undo(&mut self, session: usize, kept: usize) {
        self.flush_strand(session);
        for (table, id, code, _) in
            self.open.get_mut(&session).unwrap().changes.split_off(kept).into_iter().rev()
        {
            let (code, sql) = match code {
                1 => (2, format!("delete from {TABLE}")),
                2 => (1, format!("insert into {TABLE}(\"ID\") values ('{id}')")),
                _ => (3, format!("update {TABLE} set \"ID\" = '{id}'")),
            };
            let record = self.write(session, code, Some(table), &row_id(table, id), sql);
            record.is_undo = true;
            record.xid.2 = if id % 2 == 0 { u32::MAX } else { record.xid.2 };
        }
    }

    pub fn end(&mut self, session: usize, commits: bool) {
        if !self.open.contains_key(&session) {
            return;
        }
        self.undo(session, if commits { self.open[&session].changes.len() } else { 0 });
        self.scn += 1;
        let word = if commits { "commit" } else { "rollback" };
        let end = self.write(session, if commits { 7 } else { 36 }, None, PLACEHOLDER, word.into());
        if !commits && end.scn.is_multiple_of(2) {
            end.xid.2 = u32::MAX;
        }
        for (table, id, _, state) in self.open.remove(&session).unwrap().changes {
            self.tables[table].history.entry(id).or_default().push((self.scn, state));
        }
        self.script.push((Some(session), word.into()));
    }

    /// `effect` is what the statement does to the table.
    pub fn ddl(&mut self, table: usize, sql: String, effect: impl FnOnce(&mut Table)) {
        const SESSION: usize = 99;
        self.write(SESSION, 5, Some(table), PLACEHOLDER, sql.clone());
        self.end(SESSION, true);
        *self.script.last_mut().unwrap() = (None, sql);
        self.tables[table].altered_at = self.scn;
        effect(&mut self.tables[table]);
    }

    pub fn create(&mut self, table: Table) -> usize {
        let sql = table.create_sql();
        self.tables.push(table);
        self.ddl(self.tables.len() - 1, sql, |_| ());
        self.tables.len() - 1
    }

    /// The archiver lags behind, but never so far that an online log is overwritten before it is copied.
    pub fn switch_log(&mut self, thread: usize) {
        let sessions: Vec<_> =
            self.open.keys().copied().filter(|session| session % self.logs.len() == thread).collect();
        sessions.into_iter().for_each(|session| self.flush_strand(session));
        self.scn += 1;
        let logs = &mut self.logs[thread];
        logs.last_mut().unwrap().next = Some(self.scn);
        logs.push(Log { first: self.scn, ..Log::default() });
        logs.iter_mut().rev().skip(ONLINE_GROUPS - 1).for_each(|log| log.is_archived = true);
    }

    /// Its instance shuts down, with no transaction open.
    pub fn close_thread(&mut self, thread: usize) {
        self.switch_log(thread);
        self.logs[thread].pop();
        self.logs[thread].iter_mut().for_each(|log| log.is_archived = true);
    }

    /// No log of the thread has the SCNs that have passed meanwhile.
    pub fn open_thread(&mut self, thread: usize) {
        self.scn += 1;
        self.logs[thread].push(Log { first: self.scn, ..Log::default() });
    }

    /// The two swap their names with no DDL in the redo, as `DBMS_REDEFINITION` may do it.
    pub fn redefine(&mut self, table: usize, interim: usize) {
        let [one, other] = self.tables.get_disjoint_mut([table, interim]).unwrap();
        std::mem::swap(&mut one.name, &mut other.name);
        self.scn += 1;
        (one.altered_at, other.altered_at) = (self.scn, self.scn);
    }

    pub fn archive_all(&mut self) {
        (0..self.logs.len()).for_each(|thread| self.switch_log(thread));
        self.logs.iter_mut().flatten().for_each(|log| log.is_archived = log.next.is_some());
    }

    pub fn build_dictionary(&mut self) {
        self.archive_all();
        self.logs[0].last_mut().unwrap().has_dictionary = true;
        self.archive_all();
    }
}
