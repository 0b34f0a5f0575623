//! Applies a committed DDL statement to the catalog, and says what it has done to each table.

use std::sync::Arc;

use ddl::{Alteration, Bin, ColumnSpec, Ddl, Statement};
use trail::model::{DataType, Op, SchemaChange, Scn, TableDef, TableName, TableRef};
use trail::{Error, Result};

use crate::catalog::{Catalog, Dictionary, Restored, Table, TableId, UNHEARD};

const UNLOGGED: SchemaChange = SchemaChange::RowsChangedWithoutRedo { exchanged: None };

/// A record for consumers: the operation, the definition after it, and its changes.
pub(super) type Effect = (Op, Arc<TableDef>, Vec<SchemaChange>);

pub(super) struct Follower<'a> {
    pub catalog: &'a mut Catalog,
    pub dictionary: &'a mut dyn Dictionary,
    pub commit_scn: Scn,
    /// Whether the trails get its effects.
    pub is_published: bool,
}

impl Follower<'_> {
    pub fn apply(&mut self, statement: &Statement, id: TableId) -> Result<Vec<Effect>> {
        let (ddl, name) = (statement.ddl.as_ref().map_err(not_understood)?, self.catalog.name(id).clone());
        self.catalog.orders.follow(&name, statement, self.commit_scn);
        let changes = |table: &TableDef| statement.schema_changes(table);
        let (def, changes) = match ddl {
            Ddl::Create(elements) => {
                let elements =
                    elements.as_ref().map(|elements| self.with_types(elements, &name)).transpose()?;
                let table =
                    elements.as_ref().map(|elements| Table::empty(name.clone(), false).altered(elements));
                self.catalog.redefine(id, table.transpose().map_err(|error| not_understood(&error))?);
                let def = self.definition(id)?;
                let changes = changes(&def).into_iter().chain(self.replacement(&name, Scn(0))).collect();
                (def, changes)
            }
            Ddl::Alter(_)
                if !self.catalog.is_selected(id) && self.catalog.find(id, self.dictionary)?.is_none() =>
            {
                return Ok(Vec::new());
            }
            Ddl::Alter(alterations) => {
                let alterations = self.with_types(alterations, &name)?;
                self.alter(statement, &alterations, id)?
            }
            Ddl::Rename(to) => {
                let (def, more) = self.rename(id, &TableName { name: to.clone(), ..name })?;
                (def.clone(), [changes(&def), more].concat())
            }
            Ddl::Drop(bin) => {
                let def = self.last_definition(id)?;
                self.depart(id, bin)?;
                (def.clone(), changes(&def))
            }
            Ddl::Restore(to) => return self.restore(&name, to.as_deref()),
            Ddl::Truncate { cascades } => {
                let def = self.definition(id)?;
                let cascade = cascades.then(|| (Op::Ddl, def.clone(), changes(&def)));
                return Ok([(Op::Truncate, def, Vec::new())].into_iter().chain(cascade).collect());
            }
            Ddl::PartitionRows(other) => {
                let other = other.as_ref().map(|other| other.beside(&name));
                let mut effects = Vec::new();
                for table in [&name].into_iter().chain(&other) {
                    let id = self.id(table);
                    let exchanged =
                        other.as_ref().map(|other| [&name, other].map(|one| TableRef::to(one, table)));
                    if self.catalog.is_selected(id) {
                        let changes = vec![SchemaChange::RowsChangedWithoutRedo { exchanged }];
                        effects.push((Op::Ddl, self.definition(id)?, changes));
                    }
                }
                return Ok(effects);
            }
        };
        Ok(vec![(Op::Ddl, def, changes)])
    }

    /// Gives each foreign key that has no type that of its parent's column.
    fn with_types(&mut self, alterations: &[Alteration], table: &TableName) -> Result<Vec<Alteration>> {
        let mut typed = alterations.to_vec();
        for alteration in &mut typed {
            let Alteration::AddColumn(ColumnSpec { data_type, type_from: Some((parent, column)), .. }) =
                alteration
            else {
                continue;
            };
            let is_own = parent.beside(table) == *table;
            if let Some(own) = is_own.then(|| type_in(alterations, column.as_ref())).flatten() {
                *data_type = Some(own);
                continue;
            }
            let id = self.id(&parent.beside(table));
            let Some(parent) = self.catalog.find(id, self.dictionary)? else { continue };
            let def = &parent.table.def;
            let index = column.as_ref().map_or(def.key.first().copied(), |name| def.column_index(name));
            *data_type = index.map(|index| def.columns[index].data_type.clone());
        }
        Ok(typed)
    }

    fn alter(
        &mut self,
        statement: &Statement,
        alterations: &[Alteration],
        id: TableId,
    ) -> Result<(Arc<TableDef>, Vec<SchemaChange>)> {
        let table = &self.catalog.get(id, self.dictionary)?.table;
        let altered = table.altered(alterations).map_err(|error| {
            error.hint(
                "Give the table's definition as it was before the first row, with --tables or TABLEDEFS.",
            )
        })?;
        let (before, after) = (table.def.clone(), altered.def.clone());
        if !alterations.is_empty() {
            self.catalog.redefine(id, Some(altered));
        }
        let mut changes: Vec<_> = statement
            .schema_changes(&after)
            .into_iter()
            .flat_map(|change| refined(change, &before, &after))
            .collect();
        let is_rename = matches!(changes[..], [SchemaChange::RenameColumn { .. }]);
        if !is_rename && !key_names(&before).eq(key_names(&after)) {
            changes.push(SchemaChange::Rekey);
        }
        Ok((after, changes))
    }

    /// Gives the definition under which it is announced, and what follows from the renaming.
    fn rename(&mut self, from: TableId, name: &TableName) -> Result<(Arc<TableDef>, Vec<SchemaChange>)> {
        let (to, old) = (self.id(name), self.last_definition(from)?);
        let moved = self.depart(from, &Bin::Purged)?.map(|table| table.renamed(name.clone()));
        if self.catalog.follows(to) {
            self.catalog.redefine(to, moved);
        }
        if !self.catalog.is_selected(to) {
            return Ok((old, vec![SchemaChange::Drop]));
        }
        let unseen_rows = (!self.catalog.is_selected(from)).then_some(UNLOGGED);
        Ok((self.definition(to)?, self.replacement(name, Scn(0)).into_iter().chain(unseen_rows).collect()))
    }

    fn restore(&mut self, named: &TableName, to: Option<&str>) -> Result<Vec<Effect>> {
        let restored = self.catalog.departed.restore(named);
        let old = restored.as_ref().map_or(named, |restored| &restored.from.name).clone();
        let name = TableName { name: to.unwrap_or(&old.name).to_owned(), ..old.clone() };
        if name.name.starts_with("BIN$") {
            return Err(Error::data(
                "a table comes back from the recycle bin, and it is not known under which name",
            )
            .hint("Position the group after this SCN. If the table is a captured one, load it again."));
        }
        let id = self.id(&name);
        let (from, table) = restored.map(|Restored { from, table }| (from, table)).unzip();
        if let Some(table) = table.filter(|_| self.catalog.follows(id)) {
            self.catalog.redefine(id, table.map(|table| table.renamed(name.clone())));
        }
        if !self.catalog.is_selected(id) {
            return Ok(Vec::new());
        }
        // Targets can bring back only a table that they have seen go.
        let Some(from) = from.filter(|from| from.scn != UNHEARD || !self.is_published) else {
            return Ok(vec![(Op::Ddl, self.definition(id)?, vec![UNLOGGED])]);
        };
        let restore = SchemaChange::Restore { from: TableRef::to(&old, &name), dropped_at: from.scn };
        let replacement = self.replacement(&name, if name == old { Scn(from.scn.0 + 1) } else { Scn(0) });
        Ok(vec![(Op::Ddl, self.definition(id)?, [restore].into_iter().chain(replacement).collect())])
    }

    /// Takes the table out of the catalog.
    fn depart(&mut self, id: TableId, bin: &Bin) -> Result<Option<Table>> {
        let table = self.catalog.find(id, self.dictionary)?.map(|known| known.table.clone());
        let (name, is_selected) = (self.catalog.name(id).clone(), self.catalog.is_selected(id));
        // The script's table must be known to have left, or it would seem to stand in the way of a renaming.
        if is_selected || self.catalog.follows(id) && self.catalog.in_script(&name).is_some() {
            let scn = if is_selected && self.is_published { self.commit_scn } else { UNHEARD };
            self.catalog.departed.add(&name, scn, bin, table.clone());
        }
        self.catalog.redefine(id, None);
        Ok(table)
    }

    fn replacement(&self, name: &TableName, since: Scn) -> Option<SchemaChange> {
        self.catalog.departed.has_left(name, since).then_some(SchemaChange::Replace)
    }

    fn id(&mut self, name: &TableName) -> TableId {
        self.catalog.id(name.catalog.as_deref(), &name.owner, &name.name)
    }

    /// A selected table that has none is learnt from here on.
    fn definition(&mut self, id: TableId) -> Result<Arc<TableDef>> {
        if !self.catalog.is_selected(id) {
            return self.last_definition(id);
        }
        Ok(self.catalog.get(id, self.dictionary)?.table.def.clone())
    }

    /// With no columns if none is known.
    pub fn last_definition(&mut self, id: TableId) -> Result<Arc<TableDef>> {
        let known = self.catalog.find(id, self.dictionary)?.map(|known| known.table.def.clone());
        Ok(known.unwrap_or_else(|| Table::empty(self.catalog.name(id).clone(), true).def))
    }
}

/// Puts right what the statement's text alone leaves open.
fn refined(change: SchemaChange, before: &TableDef, after: &TableDef) -> Vec<SchemaChange> {
    use DataType::{Char, Date, Timestamp, TimestampLocalTz};
    let types = |name: &str| {
        [before, after]
            .map(|table| table.column_index(name).map(|index| table.columns[index].data_type.clone()))
    };
    match &change {
        // Only the catalog knows which of a table's constraints is its key.
        SchemaChange::Rekey => Vec::new(),
        SchemaChange::Pad { name, .. }
            if let [Some(Char { length: old, .. }), Some(Char { length: new, .. })] = types(name) =>
        {
            let blanks = new.checked_sub(old).filter(|blanks| *blanks > 0);
            blanks.iter().map(|_| SchemaChange::Pad { name: name.clone(), blanks }).collect()
        }
        // Oracle converts these in place, cutting the fraction or applying a zone.
        SchemaChange::Retype(name)
            if let [Some(Timestamp { .. } | TimestampLocalTz { .. }), Some(Date)]
            | [Some(Date), Some(TimestampLocalTz { .. })] = types(name) =>
        {
            vec![change, UNLOGGED]
        }
        _ => vec![change],
    }
}

fn key_names(table: &TableDef) -> impl Iterator<Item = &str> {
    table.key.iter().map(|index| &*table.columns[*index].name)
}

pub(super) fn not_understood(error: &Error) -> Error {
    error.clone().at("a DDL statement cannot be understood").hint(
        "Rows after it might be read wrongly. Exclude the table, or position the group after this SCN \
         and load the table again.",
    )
}

/// Of a column that the statement itself adds, or with no name of the primary key that it adds.
fn type_in(alterations: &[Alteration], column: Option<&String>) -> Option<trail::model::DataType> {
    let key = alterations.iter().find_map(|alteration| match alteration {
        Alteration::AddKey(key) if key.primary => key.columns.first(),
        _ => None,
    });
    alterations.iter().find_map(|alteration| match alteration {
        Alteration::AddColumn(spec) if Some(&spec.name) == column.or(key) => spec.data_type.clone(),
        _ => None,
    })
}
