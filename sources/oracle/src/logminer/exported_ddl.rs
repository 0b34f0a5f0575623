//! The DDL of exports' open transactions, on any table that is captured or may come to be.
//!
//! Exports have no dictionary to ask later, so each statement must change the definitions at its commit, also
//! where no trail gets it.

use std::collections::BTreeMap;

use ddl::{Ddl, Statement};
use extract::Emitter;
use trail::Result;
use trail::model::TableName;

use crate::assembly::{Origin, TransactionId};
use crate::catalog::{Catalog, Commit, TableId};
use crate::publish::follow_unpublished;

/// By undo slot, which holds one transaction at a time. So one whose end is in no export does not stay for ever.
#[derive(Default)]
pub(super) struct OpenDdl(BTreeMap<TransactionId, DdlTransaction>);

pub(super) struct DdlTransaction {
    id: TransactionId,
    first: Origin,
    statements: Vec<ExportedDdl>,
}

pub(super) struct ExportedDdl {
    pub table: TableId,
    pub parsed: Result<Statement>,
    pub is_captured: bool,
}

impl OpenDdl {
    pub fn add(&mut self, id: TransactionId, origin: &Origin, statement: ExportedDdl) {
        let new = || DdlTransaction { id, first: *origin, statements: Vec::new() };
        let open = self.0.entry(id.any_in_slot()).or_insert_with(new);
        if open.id != id {
            *open = new();
        }
        open.statements.push(statement);
    }

    /// The first statement of each transaction.
    pub fn origins(&self) -> impl Iterator<Item = (TransactionId, Origin)> {
        self.0.values().map(|open| (open.id, open.first))
    }

    #[inline]
    pub fn end(&mut self, id: TransactionId) -> Option<DdlTransaction> {
        self.0.remove(&id.any_in_slot()).filter(|open| open.id == id || id == id.any_in_slot())
    }
}

impl DdlTransaction {
    /// Comes after the commit has been published, if it `is_wanted`.
    pub fn follow(
        self,
        catalog: &mut Catalog,
        out: &mut Emitter,
        commit: Commit,
        is_wanted: bool,
    ) -> Result<()> {
        for ddl in self.statements.iter().filter(|ddl| !(ddl.is_captured && is_wanted)) {
            if !ddl.names(catalog).any(|table| catalog.includes_ddl(&table, commit.0)) {
                follow_unpublished((catalog, out), (ddl.table, &ddl.parsed), commit.0, ddl.is_captured)?;
            }
        }
        catalog.store_ddl(out, self.first.scn, commit);
        Ok(())
    }
}

impl ExportedDdl {
    /// The table's name before the statement, and any new one.
    fn names(&self, catalog: &Catalog) -> impl Iterator<Item = TableName> {
        let name = catalog.name(self.table);
        let new = match &self.parsed {
            Ok(Statement { ddl: Ok(Ddl::Rename(to) | Ddl::Restore(Some(to))), .. }) => Some(to),
            _ => None,
        };
        [name.clone()].into_iter().chain(new.map(|to| TableName { name: to.clone(), ..name.clone() }))
    }
}
