//! One `TABLE` or `MAP` statement.

use trail::model::{Op, TableName};

use super::pattern::Name;
use super::{DdlFilter, FullRows, Switch, Switches};
use crate::expression::{ColumnName, Expr, Mask, Slot};
use crate::{Pattern, Place};

#[derive(Clone, Debug)]
pub struct Rule {
    pub place: Place,
    pub source: Pattern,
    pub switches: Switches,
    pub(super) target: Option<Name>,
    pub columns: Option<ColumnList>,
    pub key: Option<Vec<ColumnName>>,
    pub filters: Vec<Filter>,
    pub column_map: Option<ColumnMap>,
    pub tokens: Vec<(String, Expr)>,
    pub full_rows: Option<FullRows>,
    /// `UNPROTECTED`
    pub is_unprotected: bool,
    /// `IFEXISTS`
    pub may_name_nothing: bool,
    /// `EXCEPTIONSONLY`
    pub is_exception: bool,
    /// `MAPEXCEPTION`
    pub(crate) exception: Option<Box<Self>>,
    /// The name of each slot of the expressions.
    pub names: Vec<ColumnName>,
}

#[derive(Clone, Debug)]
pub struct ColumnList {
    /// `COLS`, and not `COLSEXCEPT`.
    pub keeps: bool,
    pub names: Vec<ColumnName>,
}

#[derive(Clone, Debug)]
pub struct Filter {
    /// Other operations pass untested.
    pub ops: Vec<Op>,
    pub condition: Expr,
}

#[derive(Clone, Debug, Default)]
pub struct ColumnMap {
    pub uses_defaults: bool,
    pub assignments: Vec<(ColumnName, Expr)>,
}

impl Rule {
    pub(crate) fn new(place: Place, source: Pattern, switches: Switches) -> Self {
        let (target, columns, key, filters, column_map, tokens, full_rows, names) = Default::default();
        let (is_unprotected, may_name_nothing) = (false, false);
        Self {
            place,
            source,
            switches,
            target,
            columns,
            key,
            filters,
            column_map,
            tokens,
            full_rows,
            is_unprotected,
            may_name_nothing,
            is_exception: false,
            exception: None,
            names,
        }
    }

    pub fn target_of(&self, table: &TableName) -> TableName {
        self.target.as_ref().map_or_else(|| table.clone(), |name| name.target_of(table))
    }

    /// The expressions whose values are passed on.
    pub fn outputs(&self) -> impl Iterator<Item = &Expr> {
        let assignments = self.column_map.iter().flat_map(|map| &map.assignments);
        assignments.map(|(_, expr)| expr).chain(self.tokens.iter().map(|(_, expr)| expr))
    }

    pub fn masked_slots(&self) -> impl Iterator<Item = Slot> {
        self.outputs().flat_map(Expr::masks).flat_map(|(_, slots)| slots)
    }

    pub fn has_masks(&self) -> bool {
        self.outputs().flat_map(Expr::masks).next().is_some()
    }

    /// Whether it keeps some column's values from the target.
    pub fn protects(&self) -> bool {
        self.columns.is_some() || self.has_masks()
    }

    /// A `COLMAP` without `USEDEFAULTS` leaves out the columns that it does not use, and a renaming keeps that too.
    pub fn withholds_any(&self) -> bool {
        self.protects() || self.lacks_defaults()
    }

    pub fn lists_what_it_keeps(&self) -> bool {
        self.lacks_defaults() || self.columns.as_ref().is_some_and(|list| list.keeps)
    }

    fn lacks_defaults(&self) -> bool {
        self.column_map.as_ref().is_some_and(|map| !map.uses_defaults)
    }

    /// Whether it masks a column of this name, or leaves it out.
    pub fn withholds(&self, column: &str) -> bool {
        let is_it = |Slot(slot): Slot| self.names[slot].is(column);
        self.masked_slots().any(is_it)
            || self.lacks_defaults() && !self.outputs().flat_map(Expr::revealed).any(is_it)
            || self
                .columns
                .as_ref()
                .is_some_and(|list| list.keeps != list.names.iter().any(|name| name.is(column)))
    }

    /// The columns that its protection names.
    pub fn protected_names(&self) -> impl Iterator<Item = &ColumnName> {
        let listed = self.columns.iter().flat_map(|list| &list.names);
        self.masked_slots().map(|Slot(slot)| &self.names[slot]).chain(listed)
    }

    pub fn protects_like(&self, other: &Self) -> bool {
        let keeps = |rule: &Self| rule.columns.as_ref().map(|list| list.keeps);
        keeps(self) == keeps(other) && self.protected_names().eq(other.protected_names())
    }

    /// Whether the two make the same of a table's rows.
    pub fn maps_like(&self, other: &Self) -> bool {
        let clauses = |Self { columns, key, filters, column_map, names, switches, .. }: &Self| {
            format!("{columns:?} {key:?} {filters:?} {column_map:?} {names:?} {}", switches.row_treatment())
        };
        clauses(self) == clauses(other)
    }

    pub fn key_names(&self) -> impl Iterator<Item = &str> {
        let conditions = self.filters.iter().map(|filter| &filter.condition);
        self.outputs().chain(conditions).flat_map(Expr::masks).filter_map(|(mask, _)| match mask {
            Mask::Hash { key } => Some(&**key),
            _ => None,
        })
    }

    /// Whether every change of rows passes, with its operation and its values.
    pub(super) fn passes_rows_unchanged(&self) -> bool {
        self.filters.is_empty()
            && self.columns.is_none()
            && self.column_map.as_ref().is_none_or(|map| map.uses_defaults && map.assignments.is_empty())
            && self.switches.keeps_rows()
            && self.switches.passes_all_rows()
    }

    pub(crate) fn withholds_changes(&self) -> bool {
        let may_fail = self.key.is_some() || !self.tokens.is_empty();
        !self.passes_rows_unchanged()
            || !self.switches.ddl.as_ref().is_none_or(DdlFilter::passes_all)
            || may_fail && self.switches.responses.discards_unmapped()
    }

    /// Whether `later` can never get a record, because this one takes them all to the same target.
    pub(crate) fn shadows(&self, later: &Self) -> bool {
        self.target == later.target
            && self.is_exception == later.is_exception
            && self.filters.is_empty()
            && self.switches.passes_all_rows()
            && !later.switches.is_on(Switch::DuplicateTargets)
            && self.source.to_string() == later.source.to_string()
    }
}
