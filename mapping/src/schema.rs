//! What a schema change means for a statement's target, whose name and columns may differ from the source's.

use std::sync::Arc;

use params::{Rule, Selection, Switch};
use trail::model::{Change, Fill, Op, SchemaChange, TableDef, TableName, TableRef, TransactionKind};
use trail::{Error, Record, Result};

use crate::apply::trimmed;
use crate::plan::{ColumnSource, Plan};

const UNLOGGED: SchemaChange = SchemaChange::RowsChangedWithoutRedo { exchanged: None };

/// The name that the table had before the statement, if its rows were known under that.
fn former_name(table: &TableName, change: &Change<'_>) -> Option<TableName> {
    let named = |schema_change: &SchemaChange| match schema_change {
        SchemaChange::RenameTable { from, .. } | SchemaChange::Restore { from, .. } => {
            Some(from.beside(table))
        }
        _ => None,
    };
    change.schema.iter().find_map(named).filter(|former| former != table)
}

/// Whether the rows that `old` has delivered are what `new` would have.
fn hands_over(old: &Arc<Rule>, new: &Arc<Rule>) -> bool {
    Arc::ptr_eq(old, new) || old.maps_like(new)
}

/// The plans of a renamed table's old name, its definition under that, and what they are told.
type LeftBehind<'a> = (Vec<Plan>, Arc<TableDef>, Change<'a>);

/// For the targets that none of `plans` takes over.
pub(super) fn left_behind<'a>(
    selection: &Selection,
    (table, plans): (&TableDef, &[Plan]),
    change: &Change<'a>,
) -> Result<Option<LeftBehind<'a>>> {
    let (Some(former), Some(SchemaChange::RenameTable { .. })) =
        (former_name(&table.name, change), change.schema.first())
    else {
        return Ok(None);
    };
    let (from, to) = (TableRef::to(&former, &former), TableRef::to(&table.name, &former));
    let old = Arc::new(TableDef { name: former, ..table.clone() });
    let mut rules = selection.rules_for(&old.name);
    rules.retain(|rule| !plans.iter().any(|plan| hands_over(rule, &plan.rule)));
    rules.dedup_by_key(|rule| rule.target_of(&old.name));
    let plans = rules.into_iter().map(|rule| Plan::new(rule, &old)).collect::<Result<_>>()?;
    let schema = vec![SchemaChange::RenameTable { from, to }, SchemaChange::Drop];
    Ok(Some((plans, old, Change { schema, ..change.clone() })))
}

/// For a table that is not selected. Its children may be.
pub(super) fn check_cascade(selection: &Selection, table: &TableName, change: &Change<'_>) -> Result<()> {
    let is_open = change.schema.contains(&SchemaChange::CascadingTruncate)
        && !change.schema.contains(&SchemaChange::KeepRows)
        && selection.rules.iter().any(|rule| {
            let takes_owner = rule.source.may_match_owner(table);
            takes_owner && rule.switches.passes_truncates() && !rule.switches.is_on(Switch::KeepRows)
        });
    if !is_open {
        return Ok(());
    }
    Err(Error::data(format!(
        "{table} was truncated with CASCADE, which empties the tables that refer to it with no record, and those may be selected"
    ))
    .hint(format!(
        "Select {table} too, so that each target can say what is to become of its rows. To go on with the rows \
         that the targets have, put UNLOGGEDROWS KEEP above the statements."
    )))
}

/// Leaves out what would touch the other tables' rows. With `is_for_trail`, a later program needs the renamings to
/// keep protected rows protected.
fn for_shared_target(schema: Vec<SchemaChange>, is_for_trail: bool) -> Vec<SchemaChange> {
    use SchemaChange::*;
    let (mut kept, mut withholds) = (Vec::new(), false);
    for change in schema {
        withholds |= !matches!(
            change,
            Create | AddColumn { fill: Fill::Null, .. } | Retype(_) | RowsMoved | CopyRows { .. }
        );
        match change {
            AddColumn { name, .. } => kept.push(AddColumn { name, fill: Fill::Null }),
            RenameTable { .. } if is_for_trail => kept.extend([change, UNLOGGED]),
            RenameTable { .. } | Replace | Restore { .. } => kept.push(UNLOGGED),
            Create | Drop | DropColumn(_) | RenameColumn { .. } | Pad { .. } | Rekey | ReloadFollows => {}
            other => kept.push(other),
        }
    }
    kept.push(SharedTarget { withholds });
    kept
}

impl Plan {
    /// A truncate or DDL, as its target must take it.
    pub fn adapt<'a>(&self, selection: &Selection, record: Record<'a>) -> Change<'a> {
        let Record { transaction, table, change, .. } = record;
        let (switches, is_merged) = (&self.rule.switches, selection.merges(&self.rule, &table.name));
        let mut change = change.clone();
        if change.op == Op::Truncate {
            // It would take the other tables' rows too, and nobody asks for that by loading one again.
            if !is_merged
                || switches.is_on(Switch::Truncates) && transaction.kind != TransactionKind::Snapshot
            {
                return change;
            }
            (change.op, change.schema) = (Op::Ddl, vec![UNLOGGED]);
        }
        let former = former_name(&table.name, &change);
        let mut schema = std::mem::take(&mut change.schema);
        if let Some(former) = former {
            self.follow_name(selection, &former, &mut schema);
        }
        let mut schema: Vec<_> =
            schema.into_iter().flat_map(|change| self.in_columns(table, change)).collect();
        if is_merged && !schema.is_empty() {
            schema = for_shared_target(schema, selection.is_one_trail);
        } else if switches.is_history() && !selection.is_one_trail {
            schema.retain(|change| match change {
                _ if change.gives_or_takes_name() => switches.history_follows_table,
                SchemaChange::DropColumn(_) => false,
                _ => true,
            });
        }
        if !switches.passes_truncates() && schema.contains(&SchemaChange::Create) {
            schema.retain(|change| *change != SchemaChange::Replace);
        }
        if switches.is_off(Switch::Inserts) {
            schema.retain(|change| *change != SchemaChange::ReloadFollows);
        }
        // Who leaves truncates out has said that the target need not lose rows with the source.
        let is_kept = |change: &SchemaChange| {
            !switches.passes_truncates()
                && (*change == UNLOGGED || *change == SchemaChange::CascadingTruncate)
        };
        let is_marker = |change: &SchemaChange| matches!(change, SchemaChange::SharedTarget { .. });
        let only_loses_rows =
            schema.iter().any(is_kept) && schema.iter().all(|change| is_kept(change) || is_marker(change));
        if (switches.is_on(Switch::KeepRows) || switches.is_history() || only_loses_rows)
            && !schema.is_empty()
        {
            schema.push(SchemaChange::KeepRows);
        }
        Change { schema, ..change }
    }

    /// Gives the table's former name as the target knew it.
    fn follow_name(&self, selection: &Selection, former: &TableName, schema: &mut Vec<SchemaChange>) {
        let target = &self.target.name;
        let olds = selection.rules_for(former).into_iter().filter(|old| hands_over(old, &self.rule));
        let olds = olds.map(|old| (old, old.target_of(former)));
        match olds.min_by_key(|(old, name)| (name != target, !Arc::ptr_eq(old, &self.rule))) {
            Some((_, old)) if old == *target && matches!(schema[0], SchemaChange::RenameTable { .. }) => {
                schema.retain(|change| {
                    !matches!(change, SchemaChange::RenameTable { .. } | SchemaChange::Replace)
                });
            }
            Some((rule, old)) if !selection.merges(rule, former) => match &mut schema[0] {
                SchemaChange::RenameTable { from, to } => {
                    (*from, *to) = (TableRef::to(&old, target), TableRef::to(target, target));
                }
                SchemaChange::Restore { from, .. } => *from = TableRef::to(&old, target),
                _ => {}
            },
            _ if schema.contains(&UNLOGGED) => {}
            _ => schema.push(UNLOGGED),
        }
    }

    /// A change of a column's type or values holds for each of the target's columns that is made of it.
    fn in_columns(&self, table: &TableDef, change: SchemaChange) -> Vec<SchemaChange> {
        use SchemaChange::{AddColumn, DropColumn, Pad, RenameColumn, Retype};
        // A column that the target still has is made of something else.
        let stays =
            |name: &str| self.target.column_index(name).is_some() && table.column_index(name).is_none();
        match &change {
            DropColumn(name) if stays(name) => return Vec::new(),
            RenameColumn { from, to } if stays(from) => {
                let is_new = self.target.column_index(to).is_some();
                return Vec::from_iter(is_new.then(|| AddColumn { name: to.clone(), fill: Fill::Unknown }));
            }
            _ => {}
        }
        let (AddColumn { name, .. } | Retype(name) | Pad { name, .. }) = &change else { return vec![change] };
        let Some(index) = table.column_index(name) else { return vec![change] };
        let made_of_it = self
            .sources
            .iter()
            .zip(&self.target.columns)
            .filter(|(source, _)| source.inputs().contains(&index));
        let adapted = made_of_it.filter_map(|(source, column)| {
            let name = column.name.clone();
            Some(match (&change, source) {
                (AddColumn { fill: Fill::Value(cell), .. }, ColumnSource::Trimmed(_)) => AddColumn {
                    name,
                    fill: Fill::Value([trimmed(cell.as_row().get(0))].into_iter().collect()),
                },
                (AddColumn { fill: Fill::Value(_), .. }, ColumnSource::Computed(..)) => {
                    AddColumn { name, fill: Fill::Unknown }
                }
                (AddColumn { fill, .. }, _) => AddColumn { name, fill: fill.clone() },
                (Pad { blanks, .. }, ColumnSource::Column(_)) => Pad { name, blanks: *blanks },
                (Pad { .. }, ColumnSource::Trimmed(_)) => return None,
                (Pad { .. }, ColumnSource::Computed(..)) => UNLOGGED,
                _ => Retype(name),
            })
        });
        adapted.collect()
    }
}
