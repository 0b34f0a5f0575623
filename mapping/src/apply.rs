//! What a plan does to one record.

use bumpalo::collections::Vec as ArenaVec;
use params::expression::Side;
use params::{Filter, Switch};
use trail::Error;
use trail::model::{Change, DataType, Dbms, Op, RowBuf, Transaction, TransactionKind, Value};
use trail::sql::quoted;

use crate::expression::{Context, NoValue, Subject};
use crate::plan::{ColumnSource, Plan};

/// The images that a plan builds. They are reused from record to record.
#[derive(Default)]
pub(super) struct Buffers {
    before: RowBuf,
    after: RowBuf,
}

/// Which of the target's columns an image gets. The others are absent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    All,
    Key,
    KeyAndChanged,
}

/// The changes that a record becomes, in order.
pub(super) type Changes<'a> = [Option<Change<'a>>; 2];

impl Plan {
    /// Whether it can pass or drop a record without looking at its values.
    pub fn ignores_values(&self) -> bool {
        let rule = &self.rule;
        self.keeps_images && rule.filters.is_empty() && rule.tokens.is_empty() && rule.key.is_none()
    }

    fn bind<'a>(&'a self, context: Context<'a>, side: Side) -> Context<'a> {
        Context {
            side,
            bindings: &self.bindings,
            key: &self.source_key,
            hash_keys: &self.hash_keys,
            ..context
        }
    }

    /// Whether its switches let this kind of change, by this user, pass.
    pub fn lets_pass(&self, transaction: &Transaction, change: &Change<'_>) -> bool {
        let switches = &self.rule.switches;
        let is_wanted = match change.op {
            Op::Insert | Op::Read => !switches.is_off(Switch::Inserts),
            Op::Update => !switches.is_off(Switch::Updates),
            Op::Delete => !switches.is_off(Switch::Deletes),
            // A snapshot's own truncate clears the way for the rows that it loads.
            Op::Truncate if transaction.kind == TransactionKind::Snapshot && !switches.is_history() => {
                !switches.is_off(Switch::Inserts)
            }
            Op::Truncate => switches.passes_truncates(),
            Op::Ddl => true,
        };
        is_wanted && !switches.excludes_user(&transaction.user)
    }

    /// Whether its filters let the record pass.
    pub fn passes<'a>(&'a self, context: Context<'a>) -> Result<bool, Error> {
        let op = context.record.change.op;
        let context = self.bind(context, if op == Op::Delete { Side::Before } else { Side::After });
        for filter in &self.rule.filters {
            let passes = match op {
                Op::Truncate | Op::Ddl => subject_for(filter, op)
                    .map_or(Ok(true), |known| context.could_be(&filter.condition, true, known)),
                _ if filter.ops.contains(&op) => context.holds(&filter.condition),
                _ => continue,
            };
            if !passes.map_err(|stop| self.explain(stop, "the filter", &context))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn apply<'a>(&'a self, context: Context<'a>, buffers: &'a mut Buffers) -> Result<Changes<'a>, Error> {
        let change = context.record.change;
        let side = if change.op == Op::Delete { Side::Before } else { Side::After };
        let context = self.bind(context, side);
        let mut mapped = Change { tokens: self.tokens(context)?, schema: Vec::new(), ..*change };
        if self.rule.key.is_some() {
            let is_absent = |column: &&usize| context.images.get(side, **column) == Value::Absent;
            if let Some(column) = self.source_key.iter().find(is_absent) {
                return Err(self.explain(NoValue::Missing(Some(*column)), "KEYCOLS", &context));
            }
        }
        if self.keeps_images {
            return Ok([None, Some(mapped)]);
        }
        let switches = &self.rule.switches;
        let narrowed = |is_narrow, extent| if is_narrow { extent } else { Extent::All };
        let compressed = narrowed(switches.is_on(Switch::CompressUpdates), Extent::KeyAndChanged);
        let (before, after) = match (change.op, switches.op_for(change.op)) {
            (Op::Update, Op::Insert) => {
                let keeps_before = switches.is_on(Switch::InsertAll) && switches.is_on(Switch::UpdateBefores);
                (keeps_before.then_some((Side::Before, Extent::All)), Some((side, compressed)))
            }
            (Op::Update, _) => {
                let extent = if switches.is_off(Switch::UpdateBefores) { Extent::Key } else { compressed };
                (Some((Side::Before, extent)), Some((side, compressed)))
            }
            (Op::Delete, Op::Delete) => {
                (Some((side, narrowed(switches.is_on(Switch::CompressDeletes), Extent::Key))), None)
            }
            (_, Op::Update) => (Some((side, Extent::Key)), Some((side, Extent::All))),
            _ => (None, Some((side, Extent::All))),
        };
        let build = |image: Option<(Side, Extent)>, row: &'a mut RowBuf| match image {
            Some((side, extent)) => {
                self.build(&Context { side, ..context }, extent, row).map(|()| Some(row.as_row()))
            }
            None => Ok(None),
        };
        mapped.op = switches.op_for(change.op);
        (mapped.before, mapped.after) =
            (build(before, &mut buffers.before)?, build(after, &mut buffers.after)?);
        let is_insert = mapped.op == Op::Insert;
        let old_row =
            mapped.before.take_if(|_| is_insert).map(|row| Change { after: Some(row), ..mapped.clone() });
        Ok([old_row, Some(mapped)])
    }

    pub fn tokens<'a>(&'a self, context: Context<'a>) -> Result<Vec<(&'a str, &'a str)>, Error> {
        let is_delete = context.record.change.op == Op::Delete;
        let context = &self.bind(context, if is_delete { Side::Before } else { Side::After });
        let mut tokens = context.record.change.tokens.clone();
        for (name, expr) in &self.rule.tokens {
            tokens.retain(|(earlier, _)| !earlier.eq_ignore_ascii_case(name));
            match context.eval(expr) {
                Ok(Value::Absent | Value::Unavailable)
                | Err(NoValue::Missing(_) | NoValue::Unavailable(_)) => {}
                Ok(value) => tokens.push((name, context.text_of(value))),
                Err(stop) => return Err(self.explain(stop, &format!("the token {name}"), context)),
            }
        }
        Ok(tokens)
    }

    fn build<'a>(&'a self, context: &Context<'a>, extent: Extent, row: &mut RowBuf) -> Result<(), Error> {
        let images = context.images;
        row.clear();
        for ((source, column), is_key) in self.sources.iter().zip(&self.target.columns).zip(&self.is_key) {
            let has_changed = || source.inputs().iter().any(|input| images.has_changed(*input));
            let is_wanted = match extent {
                Extent::All => true,
                Extent::Key => *is_key,
                Extent::KeyAndChanged => *is_key || source.inputs().is_empty() || has_changed(),
            };
            row.push(match source {
                _ if !is_wanted => Value::Absent,
                ColumnSource::Column(from) => images.get(context.side, *from),
                ColumnSource::Trimmed(from) => trimmed(images.get(context.side, *from)),
                ColumnSource::Computed(expr, _) => match context.eval(expr) {
                    Ok(value) => conformed(value, &column.data_type, context),
                    Err(NoValue::Unavailable(_)) => Value::Unavailable,
                    // Absent means unchanged, which is true only if none of its inputs changed.
                    Err(NoValue::Missing(_))
                        if context.record.change.op != Op::Update
                            || context.side == Side::Before
                            || !has_changed() =>
                    {
                        Value::Absent
                    }
                    Err(stop) => {
                        return Err(self.explain(
                            stop,
                            &format!("the expression for {}", column.name),
                            context,
                        ));
                    }
                },
            });
        }
        Ok(())
    }

    fn explain(&self, stop: NoValue, what: &str, context: &Context<'_>) -> Error {
        let (table, op) = (context.record.table, context.record.change.op);
        let name_of = |column: Option<usize>| column.map_or("a column", |column| &table.columns[column].name);
        let error = |cause: String| {
            Error::data(format!("{}: {op} of {}: {what} {cause}", self.rule.place, table.name))
        };
        let discard = "REPERROR (DEFAULT, DISCARD) sets such records aside";
        match stop {
            NoValue::Invalid(cause) => error(format!("fails: {cause}"))
                .hint(format!("Guard the expression with @IF or @COLTEST; {discard}.")),
            NoValue::Unavailable(column) => {
                error(format!("needs {}, which the source could not decode", name_of(column)))
                    .hint(format!("Guard it with @COLTEST (column, INVALID); {discard}."))
            }
            NoValue::Missing(column) => {
                let name = name_of(column);
                let cure = match column.map(|column| &table.columns[column]) {
                    _ if matches!(op, Op::Insert | Op::Read) => {
                        "An insert has no old values: test only updates with FILTER (ON UPDATE, ...).".into()
                    }
                    Some(column) if !column.has_before_value() => {
                        format!("No logging gives a {} that did not change.", column.data_type)
                    }
                    _ if table.name.dbms == Dbms::Postgres => {
                        let (owner, table) = (quoted(&table.name.owner), quoted(&table.name.name));
                        format!(
                            "Have later changes log it: ALTER TABLE {owner}.{table} REPLICA IDENTITY FULL;"
                        )
                    }
                    _ => {
                        let (owner, table) = (quoted(&table.name.owner), quoted(&table.name.name));
                        let what = match column {
                            Some(_) => format!(
                                "GROUP {} ({}) ALWAYS",
                                quoted(&format!("{}_{name}_LOG", context.record.table.name.name)),
                                quoted(name)
                            ),
                            None => "DATA (ALL) COLUMNS".into(),
                        };
                        format!(
                            "Have later changes log it: ALTER TABLE {owner}.{table} ADD SUPPLEMENTAL LOG {what};"
                        )
                    }
                };
                error(format!("needs {name}, which the redo did not log")).hint(format!(
                    "{cure} For changes that lack it, say what to do with `= @PRESENT`, `= @ABSENT` or @COLTEST; {discard}."
                ))
            }
        }
    }
}

/// How much of a filter can judge a truncate or a DDL statement, which have no row.
fn subject_for(filter: &Filter, op: Op) -> Option<Subject> {
    let tests = |ops: &[Op]| ops.iter().all(|op| filter.ops.contains(op));
    // A truncate deletes rows. DDL is no operation on rows, and a target needs it whichever of them it takes.
    match op {
        Op::Truncate => tests(&[Op::Delete]).then_some(Subject::Operation),
        _ => tests(&[Op::Insert, Op::Update, Op::Delete]).then_some(Subject::Transaction),
    }
}

pub(super) fn trimmed(value: Value<'_>) -> Value<'_> {
    match value {
        // One blank stays of a value that has nothing else, since empty text would be NULL.
        Value::Text(text) => Value::Text(&text[..text.trim_end_matches(' ').len().max(text.len().min(1))]),
        _ => value,
    }
}

/// The branches of a choice may differ in type. Its column is then text.
fn conformed<'a>(value: Value<'a>, data_type: &DataType, context: &Context<'a>) -> Value<'a> {
    match (value, data_type) {
        (Value::Absent | Value::Null | Value::Unavailable, _) => value,
        (_, DataType::Varchar { .. } | DataType::Clob { .. }) => Value::Text(context.text_of(value)),
        _ => value,
    }
}

/// One value for each column, or none if the record has no such image.
pub(super) fn decode<'a>(
    row: Option<trail::model::Row<'a>>,
    width: usize,
    arena: &'a bumpalo::Bump,
) -> &'a [Value<'a>] {
    let mut values = ArenaVec::with_capacity_in(width, arena);
    if let Some(row) = row {
        values.extend(row.values().take(width));
    }
    values.into_bump_slice()
}
