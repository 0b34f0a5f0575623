//! The jobs that make a table what DDL has made of the source's. No row is destroyed with its table: it is set aside.

use trail::model::{DataType, Fill, SchemaChange, Scn};
use trail::{Error, Result};

use super::field::{Field, Fields, KeyShape};
use super::jobs::{Edit, Job, asides, edited, has_rows};
use super::rows::Held;
use super::store::{Layout, Name};
use super::{Keyed, Pager};
use crate::Operation;
use crate::stale_values::{Question, stale_values};

/// Where the rows are that a statement brings under its table's name.
enum Forerunner {
    None,
    Table(Name),
    /// It was set aside under this name, and is not there.
    Lost(Name),
}

fn aside(table: &Name, why: &str, scn: Scn) -> String {
    format!("{}_{why}_{scn}", table.table)
}

impl Keyed {
    /// With what has not been committed yet.
    fn find_in_rows<T>(
        &mut self,
        table: &Name,
        find: impl Fn(&dyn Layout, &Fields) -> Option<T>,
    ) -> Result<Option<T>> {
        let (mut pager, mut after, layout) = (Pager::default(), None, &*self.layout);
        let mut found = self.rows.of_table(table).find_map(|fields| find(layout, fields));
        while found.is_none() {
            let mut page = self.store.scan(table, after.as_deref(), pager.rows)?;
            pager.adapt(page.len(), page.iter().map(|(_, fields)| super::field::size_of(fields)).sum());
            let mut unchanged =
                page.iter().filter(|(key, _)| !self.rows.knows(&(table.clone(), key.clone())));
            found = unchanged.find_map(|(_, fields)| find(layout, fields));
            let Some((key, _)) = page.pop() else { break };
            after = Some(key);
        }
        Ok(found)
    }

    fn has_row_with(&mut self, table: &Name, is_sought: impl Fn(&Fields) -> bool) -> Result<bool> {
        self.find_in_rows(table, |_, fields| is_sought(fields).then_some(())).map(|found| found.is_some())
    }

    /// A job is stored with the position, so no later setting could help one that fails on a row.
    fn try_out(&mut self, table: &Name, edits: &[Edit], shape: Option<&KeyShape>) -> Result<()> {
        let may_fail = |edit: &Edit| !matches!(edit, Edit::Remove(_));
        if shape.is_none() && !edits.iter().any(may_fail) {
            return Ok(());
        }
        let fault = |layout: &dyn Layout, fields: &Fields| {
            let rekeyed =
                |fields: Fields| shape.map_or(Ok(()), |shape| layout.check_row(&shape.key(&fields), &fields));
            edited(layout, "key", fields, edits).and_then(rekeyed).err()
        };
        self.find_in_rows(table, fault)?
            .map_or(Ok(()), |fault| Err(fault.at(format_args!("a row of {table}"))))
    }

    /// A row in this table of the handler's own says that a table had none when it was dropped.
    fn mark_of_empty(&self, table: &Name, scn: Scn) -> (Name, String) {
        (self.own_table("dropped"), format!("{}.{}", table.namespace, aside(table, "dropped", scn)))
    }

    fn forerunner(&mut self, ddl: &Operation<'_>) -> Result<Forerunner> {
        let (name, schema) = (&ddl.table.name, &ddl.change.schema);
        // The rows under the former name are then another statement's, or another table's.
        if schema
            .iter()
            .any(|change| matches!(change, SchemaChange::RowsChangedWithoutRedo { .. } | SchemaChange::Drop))
        {
            return Ok(Forerunner::None);
        }
        let is_possible = |table: &Name| self.layout.check_name(table).is_ok();
        Ok(match schema.first() {
            Some(SchemaChange::RenameTable { from, .. })
                if let from = Name::of(&from.beside(name))
                    && is_possible(&from) =>
            {
                Forerunner::Table(from)
            }
            Some(SchemaChange::Restore { from, dropped_at })
                if let from = Name::of(&from.beside(name))
                    && is_possible(&from) =>
            {
                let (marks, mark) = self.mark_of_empty(&from, *dropped_at);
                match asides(&mut *self.store, &from, &aside(&from, "dropped", *dropped_at))? {
                    (Some(table), _) => Forerunner::Table(table),
                    (None, missing) if self.store.read(&marks, &[&mark])?.is_empty() => {
                        Forerunner::Lost(missing)
                    }
                    (None, _) => Forerunner::None,
                }
            }
            _ => Forerunner::None,
        })
    }

    pub(super) fn stale_after(&mut self, ddl: &Operation<'_>) -> Result<Option<String>> {
        let (plan, has) = (&self.plans[ddl.table_id.0], |marker| ddl.change.schema.contains(&marker));
        let (name, is_log) = (plan.name.clone(), plan.is_log());
        if self.layout.check_name(&name).is_err() {
            return Ok(ddl.unseen_rows());
        }
        let stale = stale_values(ddl, |question| match question {
            Question::IsUnfilled(column) => {
                let is_filled = |row: &Fields| row.get(column).is_some_and(|field| *field != Field::Null);
                Ok(self.has_row_with(&name, |_| true)? && !self.has_row_with(&name, is_filled)?)
            }
            Question::HasWideText(column) => self.has_row_with(
                &name,
                |row| matches!(row.get(column), Some(Field::Text(text)) if !text.is_ascii()),
            ),
        })?;
        Ok(match self.forerunner(ddl)? {
            _ if stale.is_some() => stale,
            Forerunner::Lost(table) => {
                Some(format!("the table is back with its rows, and {table}, which would hold them, has none"))
            }
            Forerunner::Table(from)
                if from != name && !has(SchemaChange::Replace) && self.has_row_with(&name, |_| true)? =>
            {
                Some(format!(
                    "{name} has rows already, though the source has had no other table of that name"
                ))
            }
            _ if has(SchemaChange::Rekey)
                && ddl.table.key.is_empty()
                && !is_log
                && self.has_row_with(&name, |_| true)? =>
            {
                Some(format!(
                    "the table is left with no key, unless KEYCOLS names one, and {name} holds its rows by key"
                ))
            }
            _ => None,
        })
    }

    pub(super) fn plan_jobs(&mut self, ddl: &Operation<'_>) -> Result<()> {
        let (table, scn) = (self.plans[ddl.table_id.0].name.clone(), ddl.transaction.commit_scn);
        let has = |marker| ddl.change.schema.contains(&marker);
        let set_aside = |why| Job::SetAside { table: table.clone(), name: aside(&table, why, scn) };
        if has(SchemaChange::Drop) {
            if self.rows.of_table(&table).next().is_none() && !has_rows(&mut *self.store, &table)? {
                let mark = self.mark_of_empty(&table, scn);
                self.rows.fetch(&mut *self.store, [mark.clone()].into_iter())?;
                let fields = [("rows".to_owned(), Field::Text("none".to_owned()))].into();
                self.rows.change(&mark, |holders| {
                    *holders = vec![Held { fields, row_id: None, arrival: None, came_whole: true }]
                });
            }
            self.progress.jobs.push_back(set_aside("dropped"));
            return Ok(());
        }
        let (forerunner, edits) = (self.forerunner(ddl)?, self.edits(ddl)?);
        let is_key =
            |name: &String| ddl.table.column_index(name).is_some_and(|index| ddl.table.key.contains(&index));
        let respells_key = |edit: &Edit| match edit {
            Edit::Retype(column) => is_key(&column.name),
            Edit::Pad { column, .. } => is_key(column),
            _ => false,
        };
        let (plan, rekeys) =
            (&self.plans[ddl.table_id.0], has(SchemaChange::Rekey) || edits.iter().any(respells_key));
        let (is_log, shape) = (plan.is_log(), plan.shape.clone().filter(|_| rekeys && !plan.is_log()));
        let from = if let Forerunner::Table(from) = forerunner { Some(from) } else { None };
        let is_in_place = from.as_ref() == Some(&table);
        let replaces = has(SchemaChange::Replace)
            && !is_in_place
            && (ddl.change.starts_anew() || !has(SchemaChange::Create));
        let rows = from.as_ref().or((!replaces).then_some(&table));
        let tried = rows.map_or(Ok(()), |rows| self.try_out(rows, &edits, shape.as_ref()));
        // That stale rows repeat a new key would show only in the middle of the job.
        let may_not_fit =
            shape.is_some() || tried.as_ref().is_err_and(|error| error.kind() == trail::Kind::Data);
        if ddl.awaits_reload() && rows == Some(&table) && may_not_fit && !is_log {
            tracing::warn!(
                "{table} is empty until it is loaded again, since its stale rows need not fit the new definition"
            );
            self.progress.jobs.push_back(Job::Empty(table));
            return Ok(());
        }
        tried?;

        let (scratch, jobs) = (self.own_table("rekeyed"), &mut self.progress.jobs);
        jobs.extend(replaces.then(|| set_aside("replaced")));
        jobs.extend(from.filter(|_| !is_in_place).map(|from| Job::Rename { from, to: table.clone() }));
        jobs.extend((!edits.is_empty()).then(|| Job::Edit(table.clone(), edits)));
        // In place, a new key could meet an old one that has still to change.
        if shape.is_some() {
            // Rows are left there if someone has removed the progress in the middle of such a job.
            jobs.push_back(Job::SetAside { table: scratch.clone(), name: aside(&scratch, "left", scn) });
            jobs.push_back(Job::Move { from: table.clone(), to: scratch.clone(), shape });
            jobs.push_back(Job::Move { from: scratch, to: table, shape: None });
        }
        Ok(())
    }

    fn edits(&self, ddl: &Operation<'_>) -> Result<Vec<Edit>> {
        // `MAP` may have left out a column that the statement names.
        let defined = |name: &str| ddl.table.columns.iter().find(|column| column.name == name);
        // A log's old rows say what the changes were, and another table's are not this statement's.
        let leaves_values = self.plans[ddl.table_id.0].is_log() || ddl.change.has_shared_target();
        let mut edits = Vec::new();
        for change in &ddl.change.schema {
            edits.extend(match change {
                SchemaChange::Unknown => {
                    return Err(Error::data("the statement cannot be parsed, so it may have done anything")
                        .hint("Do the same to the target by hand, and pass it over with DDL EXCLUDE or --skip-transaction."));
                }
                SchemaChange::RenameColumn { from, to } if defined(to).is_some() && !ddl.change.has_shared_target() => {
                    Some(Edit::Rename { from: from.clone(), to: to.clone() })
                }
                _ if leaves_values => None,
                SchemaChange::AddColumn { name, fill: Fill::Value(value) } if let Some(column) = defined(name) => {
                    self.layout.field(column, value.as_row().get(0))?.map(|field| Edit::Set(name.clone(), field))
                }
                SchemaChange::DropColumn(name) if defined(name).is_none() => Some(Edit::Remove(name.clone())),
                SchemaChange::Retype(name) => defined(name).cloned().map(Edit::Retype),
                SchemaChange::Pad { name, blanks } if let Some(DataType::Char { length, .. }) = defined(name).map(|column| &column.data_type) => {
                    Some(Edit::Pad { column: name.clone(), blanks: blanks.unwrap_or(*length), length: *length })
                }
                _ => None,
            });
        }
        Ok(edits)
    }
}
