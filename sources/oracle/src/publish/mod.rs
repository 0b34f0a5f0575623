//! Turns the items of a committed transaction into typed changes, and writes them.

mod convert;
mod images;
mod lob_pieces;
mod lob_value;
mod pretype;
mod schema_change;
mod typed;
mod undoubled;
mod unmarked_undo;
mod unnamed;
mod unpublished;
mod window;

use std::sync::Arc;

pub(crate) use convert::Converter;
use extract::Emitter;
use extract::{Losses, UNKNOWN};
use foldhash::HashSet;
use groups::Run;
use images::Images;
use jiff::tz::TimeZone;
use lob_pieces::Selected;
pub(crate) use lob_value::too_large as lob_too_large;
use params::{Loss, Spelling};
pub(crate) use pretype::{Pretyper, Typing};
use schema_change::Follower;
use trail::model::{Change, DataType, Op, Row, RowBuf, SchemaChange, TableDef, Transaction, Value};
use trail::{Error, Result};
use unmarked_undo::UndoWatch;
pub(crate) use unpublished::follow_unpublished;
use window::{PendingChange, Window};

use crate::assembly::{Body, DdlStatement, Item, Open, Pretyped};
use crate::catalog::{Catalog, Dictionary, Known, Table, TableId};
use crate::sql_redo::Parser;
use crate::sql_redo::lob::{Data, Edit};

/// How many LOBs back a rollback to a savepoint can reach.
const REMEMBERED_LOCATORS: usize = 1 << 20;

#[derive(Clone)]
pub(crate) struct Rules {
    pub captures_lobs: bool,
    pub max_lob_bytes: u64,
    pub discards_unsupported: bool,
    /// `UNLOGGEDROWS RELOAD`
    pub reloads: bool,
    pub gives_up_dates: bool,
    pub spelling: Spelling,
    /// The zone of statements' values WITH LOCAL TIME ZONE, if it is known.
    pub database_zone: Option<TimeZone>,
}

/// What is kept from one transaction to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    parser: Parser,
    images: Images,
    before: RowBuf,
    after: RowBuf,
    regions: Option<redo::value::Regions>,
    /// Columns that have had their warning.
    warned: HashSet<(TableId, usize)>,
}

impl Scratch {
    pub fn new(rules: &Rules) -> Self {
        let mut converter = Converter::new(rules.spelling.decimal_comma, rules.database_zone.clone());
        converter.gives_up_dates = rules.gives_up_dates;
        Self { parser: Parser::new(rules.spelling), images: Images::new(converter), ..Self::default() }
    }

    /// Whether the last statement failed because LogMiner could not name its columns.
    pub fn met_unnamed_columns(&self) -> bool {
        self.images.has_unnamed
    }

    /// Whether an update sets a column that is known to be no LOB.
    pub fn sets_plain_column(&mut self, sql: &str, known: &Known) -> bool {
        let is_plain = |column: usize| {
            known.table.def.columns.get(column).is_some_and(|column| !column.data_type.follows_its_row())
        };
        self.parser.parse(sql, &mut self.images.reader(known, true)).is_ok()
            && self.images.set_columns().any(is_plain)
    }
}

/// The writing of one transaction.
pub(crate) struct Publication<'a> {
    run: &'a Run,
    transaction: &'a Transaction,
    rules: &'a Rules,
    losses: &'a mut Losses,
    catalog: &'a mut Catalog,
    dictionary: &'a mut dyn Dictionary,
    out: &'a mut Emitter,
    scratch: &'a mut Scratch,
    statements: &'a [DdlStatement],
    has_lob_pieces: bool,
    undo_watch: Option<UndoWatch>,
    /// An exported `CREATE TABLE ... NOLOGGING AS SELECT` whose rows have not come.
    unlogged_table: Option<TableId>,
    last_changed: Option<TableId>,
    window: Window,
    /// The LOBs that locators have selected, the newest last.
    selected: Vec<Selected>,
}

/// The parts that outlive a [`Publication`].
pub(crate) struct Parts<'a> {
    pub run: &'a Run,
    pub rules: &'a Rules,
    pub losses: &'a mut Losses,
    pub catalog: &'a mut Catalog,
    pub dictionary: &'a mut dyn Dictionary,
    pub out: &'a mut Emitter,
    pub scratch: &'a mut Scratch,
}

impl<'a> Publication<'a> {
    pub fn new(parts: Parts<'a>, transaction: &'a Transaction, open: &'a Open) -> Self {
        let Parts { run, rules, losses, catalog, dictionary, out, scratch } = parts;
        let (window, selected) = Default::default();
        Self {
            run,
            transaction,
            rules,
            losses,
            catalog,
            dictionary,
            out,
            scratch,
            statements: &open.statements,
            has_lob_pieces: open.has_lob_pieces,
            undo_watch: open.lacks_undo_marks.then(UndoWatch::default),
            unlogged_table: None,
            last_changed: None,
            window,
            selected,
        }
    }

    pub fn catalog(&self) -> &Catalog {
        self.catalog
    }

    pub fn item(&mut self, item: &Item<'_>) -> Result<()> {
        let known = self.catalog.find(item.table, self.dictionary)?;
        if known.is_some_and(|known| Some(self.transaction.commit_scn) <= known.table.loaded_at) {
            return Ok(());
        }
        if item.op.is_some() {
            self.last_changed = Some(item.table);
        }
        match item.body {
            Body::Sql(sql) => self.statement(item, sql)?,
            Body::Pretyped { sql, .. } if self.undo_watch.is_some() => self.statement(item, sql)?,
            Body::Pretyped { sql, images: Pretyped { revision, before, after } } => {
                let waits_for_lobs = self.has_lob_pieces || !self.window.is_empty();
                match known.filter(|known| known.revision == revision && !waits_for_lobs).zip(item.op) {
                    Some((known, op)) => {
                        let change =
                            Change { row_id: item.real_row_id(), before, after, ..Change::new(op, item.scn) };
                        self.out.change(&known.table.def, &change)?
                    }
                    None => self.statement(item, sql)?,
                }
            }
            Body::Images { before, after } => self.typed(item, before, after)?,
            Body::Lob(text) => self.lob_fragment(item, text)?,
            Body::BareXml(text) => self.edit_selected(item, Edit::Append(Data::Text(text)))?,
            Body::LobUndone(undo) => self.lob_undone(item, undo)?,
            Body::Ddl(index) => self.ddl(item, &self.statements[index])?,
            Body::Unnamed => {
                self.scratch.images.has_unnamed = true;
                return Err(unnamed_columns());
            }
            Body::StrayUndo => self.lose(Loss::Undo, stray_undo(), item)?,
            Body::Dropped => self.lose(Loss::Dropped, dropped_table(), item)?,
            Body::AmbiguousTime(column) => self.lose(Loss::Times, ambiguous_time(column), item)?,
            Body::Unsupported(info) => self.unsupported(item, info)?,
            Body::Fault { cause, hint } => return Err(Error::data(cause).hint(hint)),
        }
        if self.window.is_empty() { Ok(()) } else { self.release(false) }
    }

    pub fn finish(mut self) -> Result<()> {
        if let Some(table) = self.unlogged_table.filter(|table| self.last_changed != Some(*table)) {
            let name = self.catalog.name(table);
            let fault = Error::data(format!(
                "{name} was created from a query with NOLOGGING, and the redo has none of its rows"
            ))
            .hint("Run ALTER DATABASE FORCE LOGGING. Then load the table, and capture from a later SCN.");
            self.losses.meet(Loss::NoLogging, fault, Some(name), self.transaction)?;
        }
        self.release(true)
    }

    fn lose(&mut self, loss: Loss, fault: Error, item: &Item<'_>) -> Result<()> {
        let place = self.place_of(item);
        self.losses.meet(loss, fault, Some(self.catalog.name(item.table)), &place)
    }

    fn place_of(&self, item: &Item<'_>) -> String {
        let row_id = item.real_row_id().map(|row_id| format!(", ROWID {row_id}")).unwrap_or_default();
        format!("SCN {}{row_id}, {}", item.scn, self.transaction)
    }

    fn statement(&mut self, item: &Item<'_>, sql: &str) -> Result<()> {
        let known = self.catalog.get(item.table, self.dictionary)?;
        let Scratch { parser, images, .. } = &mut *self.scratch;
        let op = match parser.parse(sql, &mut images.reader(known, self.rules.captures_lobs)) {
            Ok(head) => head.op,
            Err(error) if images.has_unnamed => self.read_unnamed(item, sql, error)?,
            Err(error) => undoubled::read(parser, images, (known, self.rules.captures_lobs), sql, error)?,
        };
        let Scratch { images, before, after, .. } = &mut *self.scratch;
        if Some(op) != item.op {
            return Err(Error::data(format!(
                "SQL_REDO is an {op}, but the row's OPERATION_CODE says otherwise"
            ))
            .hint("Check that the export's columns are in the order that its header gives."));
        }
        images.before(before);
        if op != Op::Delete {
            images.after(after);
        }
        let ambiguous = images.ambiguous_column.take();
        let may_be_undo =
            |watch: &mut UndoWatch| watch.may_be_undo(item, op, before.as_row(), after.as_row());
        if self.undo_watch.as_mut().is_some_and(may_be_undo) {
            self.lose(Loss::Undo, unmarked_undo::fault(), item)?;
        }
        if let Some(column) = ambiguous {
            self.lose(Loss::Times, ambiguous_time(&column), item)?;
        }
        self.learn(item.table)?;
        if op == Op::Update && !self.window.is_empty() && self.join_to_insert(item)? {
            return Ok(());
        }
        let known = self.catalog.get(item.table, self.dictionary)?;
        let Scratch { images, before, after, warned, .. } = &mut *self.scratch;
        images
            .unavailable
            .iter()
            .for_each(|column| warn_unavailable(warned, item.table, &known.table.def, *column));
        let (before, after) = ((op != Op::Insert).then_some(&*before), (op != Op::Delete).then_some(&*after));
        let Item { table, scn, row_id, .. } = *item;
        if self.has_lob_pieces || op == Op::Insert && known.has_lobs || !self.window.is_empty() {
            let (def, before, after) = (known.table.def.clone(), before.cloned(), after.cloned());
            self.window.push(PendingChange { table, def, op, scn, row_id, before, after, lobs: Vec::new() });
            return Ok(());
        }
        let (before, after) = (before.map(RowBuf::as_row), after.map(RowBuf::as_row));
        let change = Change { row_id: item.real_row_id(), before, after, ..Change::new(op, scn) };
        self.out.change(&known.table.def, &change)
    }

    /// Adds what the last statement showed of a table that is being learnt.
    fn learn(&mut self, id: TableId) -> Result<()> {
        if self.scratch.images.learnt.is_empty() {
            return Ok(());
        }
        let table = self.catalog.get(id, self.dictionary)?.table.clone();
        let mut def = TableDef::clone(&table.def);
        for (index, column) in self.scratch.images.learnt.drain(..) {
            match def.columns.get_mut(index) {
                Some(known) => *known = column,
                None => def.columns.push(column),
            }
        }
        self.catalog.set(id, Some(Table { def: Arc::new(def), ..table }));
        Ok(())
    }

    fn ddl(&mut self, item: &Item<'_>, DdlStatement { text, parsed }: &DdlStatement) -> Result<()> {
        self.release(true)?;
        let statement = parsed.as_ref().map_err(schema_change::not_understood)?;
        // The other sources see the load itself, or need force logging.
        if item.line.is_some() && statement.query.as_ref().is_some_and(|query| query.is_unlogged) {
            self.unlogged_table = Some(item.table);
        }
        let commit_scn = self.transaction.commit_scn;
        let mut follower =
            Follower { catalog: self.catalog, dictionary: self.dictionary, commit_scn, is_published: true };
        for (op, def, mut schema) in follower.apply(statement, item.table)? {
            if self.rules.reloads && self.catalog.reloads.follow(self.out, &def.name, &schema) {
                schema.push(SchemaChange::ReloadFollows);
            }
            self.out.change(&def, &Change { statement: Some(text), schema, ..Change::new(op, item.scn) })?;
        }
        Ok(())
    }

    fn unsupported(&mut self, item: &Item<'_>, info: &str) -> Result<()> {
        let name = self.catalog.name(item.table);
        let (change, remedy) = match name.name == UNKNOWN {
            true => (
                "a change with no table name",
                "Export SEG_OWNER and TABLE_NAME, and mine with a dictionary that has the table.",
            ),
            false => (
                "a change",
                "It cannot mine tables with some types, such as BOOLEAN, JSON and VECTOR, or with names of over \
                 30 characters. Exclude the table.",
            ),
        };
        let cause = format!(
            "LogMiner gives {change} as UNSUPPORTED{}{info}",
            if info.is_empty() { "" } else { ": " }
        );
        if !self.rules.discards_unsupported {
            return Err(Error::data(cause).hint(format!(
                "{remedy} To go on without such changes, add --discard-unsupported (UNSUPPORTEDROWS DISCARD)."
            )));
        }
        extract::discard(self.run, name.clone(), &self.place_of(item), &cause)
    }

    fn release(&mut self, all: bool) -> Result<()> {
        let in_use = self.selected.last().map(|selected| selected.change);
        self.window.release(all, in_use, |held, change| {
            let values = change.after.into_iter().flat_map(Row::cells).enumerate();
            for (column, _) in
                values.filter(|(_, cell)| self.rules.captures_lobs && cell.value() == Value::Unavailable)
            {
                warn_unavailable(&mut self.scratch.warned, held.table, &held.def, column);
            }
            self.out.change(&held.def, change)
        })
    }
}

fn warn_unavailable(warned: &mut HashSet<(TableId, usize)>, table: TableId, def: &TableDef, index: usize) {
    if let Some(column) = def.columns.get(index).filter(|_| warned.insert((table, index))) {
        let cause = match column.data_type.is_lob() {
            true => "the redo holds only a part of a value",
            false if matches!(column.data_type, DataType::Date | DataType::Timestamp { .. }) => {
                "it has a date that no calendar has"
            }
            false => "LogMiner cannot decode its values",
        };
        tracing::warn!(
            "{}.{} ({}): {cause}. Such values arrive as unavailable.",
            def.name,
            column.name,
            column.data_type
        );
    }
}

fn stray_undo() -> Error {
    Error::data("an undo matches none of its transaction's changes, so nothing shows what was rolled back").hint(
        "If the source is an export, export every row of the transaction, with ROW_ID and no ORDER BY. Otherwise \
         position the group after this transaction, and load the table again.",
    )
}

fn dropped_table() -> Error {
    Error::data("the row is of a dropped table whose name is lost, and which may have been a captured one")
        .hint("Mine these logs again with DICT_FROM_REDO_LOGS and DDL_DICT_TRACKING, or begin after this transaction.")
}

fn ambiguous_time(column: &str) -> Error {
    Error::data(format!("column {column}: its time lies in the hour that clocks repeat, and nothing shows in which pass")).hint(
        "Export a value WITH TIME ZONE with TZH:TZM in NLS_TIMESTAMP_TZ_FORMAT. One WITH LOCAL TIME ZONE is exact only \
         in a snapshot, or where DBTIMEZONE is an offset.",
    )
}

fn unnamed_columns() -> Error {
    Error::data(
        "LogMiner could not name the columns: the table was altered or dropped before this row was mined",
    )
    .hint(
        "Mine these logs again with DICT_FROM_REDO_LOGS and DDL_DICT_TRACKING, or load the table again \
         and go on after its DDL.",
    )
}
