//! What one statement does to one table definition, worked out once.

use std::sync::Arc;

use params::expression::{ColumnName, Expr, Mask, Slot};
use params::{Filter, Rule, Switch, is_near, suggestion};
use ring::hmac;
use trail::model::{Column, DataType, Dbms, Op, TableDef};
use trail::{Error, KeyFile, Result};

use crate::expression::types;

pub(super) struct Plan {
    pub rule: Arc<Rule>,
    pub target: Arc<TableDef>,
    /// Where each of the target's columns comes from.
    pub sources: Vec<ColumnSource>,
    /// The source column of each slot.
    pub bindings: Vec<Option<usize>>,
    /// The source columns that identify a row.
    pub source_key: Vec<usize>,
    /// Whether each of the target's columns identifies a row.
    pub is_key: Vec<bool>,
    pub hash_keys: Vec<(String, hmac::Key)>,
    /// The source columns by whose change an update may take a row into its filters, or out of them.
    pub filtered_columns: Vec<usize>,
    /// Whether images pass as they are.
    pub keeps_images: bool,
    /// The error for a name that a learnt definition lacks. It is raised at an insert, which names every column.
    pub doubt: Option<Error>,
}

pub(super) enum ColumnSource {
    Column(usize),
    /// Without trailing blanks.
    Trimmed(usize),
    /// With the source columns that it reads.
    Computed(Expr, Vec<usize>),
}

struct Planner<'a> {
    rule: &'a Rule,
    table: &'a TableDef,
    doubt: Option<Error>,
}

impl Plan {
    pub fn new(rule: &Arc<Rule>, table: &Arc<TableDef>) -> Result<Self> {
        let mut planner = Planner { rule, table, doubt: None };
        let masked: Vec<_> = rule.masked_slots().collect();
        let bind = |(slot, name)| {
            // A mask on a misspelt name would let the real column pass in the clear.
            if masked.contains(&Slot(slot)) { planner.require(name).map(Some) } else { planner.find(name) }
        };
        let bindings = rule.names.iter().enumerate().map(bind).collect::<Result<Vec<_>>>()?;
        let (mut columns, sources): (Vec<_>, Vec<_>) = planner.columns(&bindings)?.into_iter().unzip();
        // A row may be refused more than once.
        let is_log = rule.is_exception && rule.switches.is_on(Switch::InsertAll) && rule.key.is_none();
        let key = if is_log { Vec::new() } else { planner.key(&columns, &sources, &bindings)? };
        for column in &key {
            if let (ColumnSource::Computed(..), [input]) = (&sources[*column], sources[*column].inputs()) {
                columns[*column].nullable = table.columns[*input].nullable;
            }
        }
        let source_key = match rule.key {
            Some(_) => key.iter().flat_map(|column| sources[*column].inputs()).copied().collect(),
            None => table.identifying_columns(),
        };
        let target = TableDef { name: rule.target_of(&table.name), columns, key };
        let identifying = target.identifying_columns();
        let is_in_place = |(index, source): (usize, &ColumnSource)| matches!(source, ColumnSource::Column(from) if *from == index);
        Ok(Self {
            filtered_columns: filtered_columns(rule, &bindings, &source_key),
            keeps_images: sources.len() == table.columns.len()
                && sources.iter().enumerate().all(is_in_place)
                && rule.switches.keeps_rows(),
            is_key: (0..sources.len()).map(|column| identifying.contains(&column)).collect(),
            target: if target == **table { table.clone() } else { Arc::new(target) },
            rule: rule.clone(),
            hash_keys: Vec::new(),
            doubt: planner.doubt,
            sources,
            bindings,
            source_key,
        })
    }

    pub fn load_keys(&mut self, file: &KeyFile) -> Result<()> {
        for name in self.rule.key_names() {
            self.hash_keys
                .push((name.to_owned(), hmac::Key::new(hmac::HMAC_SHA256, file.key(name)?.expose())));
        }
        Ok(())
    }

    fn bound(&self, slots: impl Iterator<Item = Slot>) -> impl Iterator<Item = usize> {
        slots.filter_map(|Slot(slot)| self.bindings[slot])
    }

    /// The source columns that it masks.
    pub fn hidden(&self) -> Vec<usize> {
        self.bound(self.rule.masked_slots()).collect()
    }

    /// Whether it passes a source column's clear value on.
    pub fn reveals(&self, column: usize) -> bool {
        self.sources
            .iter()
            .any(|source| matches!(source, ColumnSource::Column(from) | ColumnSource::Trimmed(from) if *from == column))
            || self.bound(self.rule.outputs().flat_map(Expr::revealed)).any(|from| from == column)
    }

    /// The source columns without which an update or a delete may stop it.
    pub fn needed_columns(&self) -> Vec<usize> {
        let rule = &self.rule;
        let untested = |expr: &Expr| -> Vec<usize> {
            let tested: Vec<_> = expr.tested_slots().collect();
            self.bound(expr.slots().filter(|slot| !tested.contains(slot))).collect()
        };
        let tests_old_rows =
            |filter: &&Filter| filter.ops.iter().any(|op| matches!(op, Op::Update | Op::Delete));
        let mut needed: Vec<_> = rule
            .filters
            .iter()
            .filter(tests_old_rows)
            .flat_map(|filter| untested(&filter.condition))
            .collect();
        for source in &self.sources {
            if let ColumnSource::Computed(expr, inputs) = source
                && inputs.len() > 1
            {
                needed.extend(untested(expr));
            }
        }
        if rule.key.is_some() || rule.filters.iter().any(|filter| filter.condition.hashes_the_key()) {
            needed.extend(&self.source_key);
        }
        needed
    }
}

fn filtered_columns(rule: &Rule, bindings: &[Option<usize>], source_key: &[usize]) -> Vec<usize> {
    if !rule.switches.has_filter_moves() {
        return Vec::new();
    }
    let tested_in = |op: Op| {
        let mut columns = Vec::new();
        for Filter { condition, .. } in rule.filters.iter().filter(|filter| filter.ops.contains(&op)) {
            columns.extend(condition.slots().filter_map(|Slot(slot)| bindings[slot]));
            columns.extend(source_key.iter().filter(|_| condition.hashes_the_key()));
        }
        columns
    };
    let in_updates = tested_in(Op::Update);
    tested_in(Op::Insert).into_iter().filter(|column| in_updates.contains(column)).collect()
}

impl ColumnSource {
    pub fn inputs(&self) -> &[usize] {
        match self {
            Self::Column(column) | Self::Trimmed(column) => std::slice::from_ref(column),
            Self::Computed(_, inputs) => inputs,
        }
    }
}

impl Planner<'_> {
    fn fault(&self, reason: impl std::fmt::Display) -> Error {
        Error::usage(format!("{}: {}: {reason}", self.rule.place, self.table.name))
    }

    /// Whether the definition was learnt from statements, so that it may lack columns.
    fn is_learnt(&self) -> bool {
        let columns = &self.table.columns;
        columns.is_empty() || columns.iter().any(|column| column.data_type == DataType::Unknown)
    }

    fn require(&self, name: &ColumnName) -> Result<usize> {
        let names = self.table.columns.iter().map(|column| &*column.name);
        let mut alike = names.clone().filter(|own| self.table.name.dbms == Dbms::Postgres && name.is(own));
        if let Some((one, other)) = alike.next().zip(alike.next()) {
            return Err(self
                .fault(format!("{} may stand for \"{one}\" or for \"{other}\"", name.text))
                .hint("Write each that you mean in double quotes."));
        }
        name.find(names.clone()).ok_or_else(|| {
            let hint = if self.is_learnt() {
                "Mend the name. If it is right, give the table's definition with TABLEDEFS or --tables."
            } else if name.is_quoted {
                "Double quotes enclose a name, with its case. Write text in single quotes, or put NOUSEANSISQLQUOTES in GLOBALS."
            } else {
                "Mend the name, or give this table a statement of its own."
            };
            self.fault(format!("there is no column {}{}", name.text, suggestion(&name.text, names))).hint(hint)
        })
    }

    fn find(&mut self, name: &ColumnName) -> Result<Option<usize>> {
        match self.require(name) {
            Err(error) if self.is_learnt() => {
                self.doubt.get_or_insert(error);
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    /// Whether `COLS` or `COLSEXCEPT` keeps each source column.
    fn kept(&mut self) -> Result<Vec<bool>> {
        let Some(list) = &self.rule.columns else { return Ok(vec![true; self.table.columns.len()]) };
        let mut kept = vec![!list.keeps; self.table.columns.len()];
        for name in &list.names {
            match self.require(name) {
                Ok(column) => kept[column] = list.keeps,
                // The tables of a wildcard do not all have the same columns, but a near miss is a typo or a renaming.
                Err(error) if !list.keeps && !self.rule.source.is_exact() => {
                    let is_unlisted = |column: &&str| !list.names.iter().any(|name| name.is(column));
                    let mut others =
                        self.table.columns.iter().map(|column| &*column.name).filter(is_unlisted);
                    if others.any(|other| is_near(other, &name.text)) {
                        return Err(error);
                    }
                }
                Err(_) => drop(self.find(name)?),
            }
        }
        match self.table.key.iter().find(|column| !kept[**column]).filter(|_| self.rule.key.is_none()) {
            Some(column) => Err(self
                .fault(format!(
                    "{} is part of the key, and cannot be left out",
                    self.table.columns[*column].name
                ))
                .hint("Keep the column, or name another key with KEYCOLS.")),
            None => Ok(kept),
        }
    }

    fn copy(&self, column: usize) -> ColumnSource {
        let trims = match self.table.columns[column].data_type {
            DataType::Char { .. } => self.rule.switches.is_on(Switch::TrimChars),
            DataType::Varchar { .. } => self.rule.switches.is_on(Switch::TrimVarchars),
            _ => false,
        };
        if trims { ColumnSource::Trimmed(column) } else { ColumnSource::Column(column) }
    }

    fn columns(&mut self, bindings: &[Option<usize>]) -> Result<Vec<(Column, ColumnSource)>> {
        let (kept, map, own) = (self.kept()?, self.rule.column_map.as_ref(), &self.table.columns);
        let mut columns = Vec::new();
        if map.is_none_or(|map| map.uses_defaults) {
            columns.extend(
                (0..own.len())
                    .filter(|index| kept[*index])
                    .map(|index| (own[index].clone(), self.copy(index))),
            );
        }
        for (name, expr) in map.iter().flat_map(|map| &map.assignments) {
            let namesake = name.find(own.iter().map(|column| &*column.name)).map(|index| &own[index]);
            let name = match namesake {
                Some(column) => column.name.clone(),
                None if name.is_quoted => name.text.clone(),
                None => self.table.name.dbms.fold(&name.text),
            };
            let column = match expr.as_column().and_then(|Slot(slot)| bindings[slot]) {
                Some(from) => (Column { name, ..own[from].clone() }, self.copy(from)),
                None => {
                    let data_type =
                        types::data_type(expr, &|Slot(slot)| Some(own[bindings[slot]?].data_type.clone()));
                    let data_type =
                        data_type.or(namesake.map(|column| column.data_type.clone())).unwrap_or(types::TEXT);
                    let mut inputs: Vec<_> = expr.slots().filter_map(|Slot(slot)| bindings[slot]).collect();
                    inputs.sort_unstable();
                    inputs.dedup();
                    (Column::new(name, data_type), ColumnSource::Computed(expr.clone(), inputs))
                }
            };
            match columns.iter_mut().find(|(default, _)| default.name == column.0.name) {
                Some(default) => *default = column,
                None => columns.push(column),
            }
        }
        // USEDEFAULTS does not carry a column that is masked under another name.
        let hidden: Vec<_> = self.rule.masked_slots().filter_map(|Slot(slot)| bindings[slot]).collect();
        columns.retain(|(_, source)| {
            matches!(source, ColumnSource::Computed(..)) || !hidden.contains(&source.inputs()[0])
        });
        Ok(columns)
    }

    /// Empty if a column of the source's key has no counterpart.
    fn key(
        &mut self,
        columns: &[Column],
        sources: &[ColumnSource],
        bindings: &[Option<usize>],
    ) -> Result<Vec<usize>> {
        let names = columns.iter().map(|column| &*column.name);
        let counterpart = |from: usize| {
            let is_masked = |expr: &Expr| {
                expr.masks().flat_map(|(_, slots)| slots).any(|Slot(slot)| bindings[slot] == Some(from))
            };
            let stands_for = |source: &ColumnSource| {
                source.inputs() == [from]
                    && !matches!(source, ColumnSource::Computed(expr, _) if !is_masked(expr))
            };
            let namesake = names.clone().position(|name| name == self.table.columns[from].name);
            namesake
                .filter(|index| sources[*index].inputs().contains(&from))
                .or_else(|| sources.iter().position(stands_for))
                .or(namesake)
        };
        let key: Option<Vec<usize>> = match &self.rule.key {
            None => self.table.key.iter().map(|from| counterpart(*from)).collect(),
            Some(listed) => {
                let find = |name: &ColumnName| match name.find(names.clone()) {
                    Some(index) => Ok(index),
                    None => counterpart(self.require(name)?).ok_or_else(|| {
                        self.fault(format!("{} is in KEYCOLS, but not among the target's columns", name.text))
                            .hint("Keep the column in COLS and COLMAP.")
                    }),
                };
                Some(listed.iter().map(find).collect::<Result<_>>()?)
            }
        };
        let collides = |index: &&usize| matches!(&sources[**index], ColumnSource::Computed(expr, _) if expr.masks().any(|(mask, _)| !matches!(mask, Mask::Hash { .. })));
        if let Some(index) = key.iter().flatten().find(collides) {
            return Err(self
                .fault(format!(
                    "{} is part of the key, so rows would collide under @MASK or @REDACT",
                    columns[*index].name
                ))
                .hint("Use @HASH for it."));
        }
        if key.is_none() {
            tracing::warn!(
                "{}",
                self.fault("COLMAP leaves out part of the key, so the target has none; KEYCOLS names one")
                    .message()
            );
        }
        Ok(key.unwrap_or_default())
    }
}

/// The first column that `rule` would withhold and one of the plans passes on, with that plan.
pub(crate) fn leak<'a>(
    rule: &Rule,
    table: &'a TableDef,
    plans: impl Iterator<Item = &'a Plan>,
) -> Option<(&'a str, &'a Plan)> {
    let columns = table.columns.iter().enumerate().filter(|(_, column)| rule.withholds(&column.name));
    let withheld: Vec<_> = columns.collect();
    plans.filter(|plan| !plan.rule.is_unprotected).find_map(|plan| {
        withheld.iter().find(|(index, _)| plan.reveals(*index)).map(|(_, column)| (&*column.name, plan))
    })
}

/// Whether `rule` could have been written for this table.
pub(crate) fn fits(rule: &Rule, table: &TableDef) -> bool {
    rule.protected_names().all(|name| table.columns.iter().any(|column| name.is(&column.name)))
}
