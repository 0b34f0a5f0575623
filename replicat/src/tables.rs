//! Numbers each pair of source and target definition, so that per-row work needs no lookup by name.

use std::sync::Arc;

use foldhash::HashMap;
use groups::{CollisionOrder, Run, TableCounter};
use handlers::{TableId, TablePolicy};
use mapping::Planning;
use params::{Response, Responses, Selection, Switch};
use trail::model::TableDef;
use trail::{Collision, Error, Result};

type Pair = (Arc<TableDef>, Arc<TableDef>);

pub struct Table {
    pub source: Arc<TableDef>,
    pub target: Arc<TableDef>,
    pub counter: TableCounter,
    policy: TablePolicy,
    /// The `REPERROR` of each statement that maps the one to the other.
    responses: Vec<Responses>,
    /// Where its refused records can go. These ids are lower than its own.
    pub exceptions: Vec<TableId>,
    /// Whether its values must stay out of the discard file.
    pub is_protected: bool,
}

impl Table {
    /// The last of the operators' `orders` that names the table overrides its parameters.
    pub fn policy(&self, orders: &[CollisionOrder]) -> TablePolicy {
        let names_it = |order: &&CollisionOrder| {
            [&self.source, &self.target].iter().any(|table| order.tables.selects(&table.name))
        };
        let order = orders.iter().rfind(names_it).filter(|_| !self.policy.holds_exceptions);
        TablePolicy {
            handles_collisions: order.map_or(self.policy.handles_collisions, |order| order.are_handled),
            ..self.policy
        }
    }

    /// Of several statements, the one that gives up least counts.
    pub fn response_to(&self, error: &Error) -> Response {
        let each = self
            .responses
            .iter()
            .map(|responses| responses.to(error.collision(), !self.exceptions.is_empty()));
        each.min().unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Tables {
    selection: Selection,
    all: Vec<Arc<Table>>,
    by_value: HashMap<Pair, TableId>,
    /// Each entry keeps its pair alive, so that no address can come to mean another definition.
    by_address: HashMap<(*const TableDef, *const TableDef), (TableId, Pair)>,
}

impl Tables {
    pub fn new(selection: Selection) -> Self {
        Self { selection, ..Self::default() }
    }

    #[inline]
    pub fn id(&mut self, run: &Run, source: &Arc<TableDef>, target: &Arc<TableDef>) -> Result<TableId> {
        let address = (Arc::as_ptr(source), Arc::as_ptr(target));
        if let Some((id, _)) = self.by_address.get(&address) {
            return Ok(*id);
        }
        let pair = (Arc::clone(source), Arc::clone(target));
        let id = match self.by_value.get(&pair) {
            Some(id) => *id,
            None => self.add(run, &pair)?,
        };
        self.by_address.insert(address, (id, pair));
        Ok(id)
    }

    fn add(&mut self, run: &Run, pair @ (source, target): &Pair) -> Result<TableId> {
        let Self { selection, all, by_value, .. } = self;
        let mut add = |target: &Arc<TableDef>, policy, responses, exceptions| {
            let (counter, is_protected) =
                (run.counter(&source.name, &target.name), selection.protects(&source.name));
            let (source, target) = (source.clone(), target.clone());
            all.push(Arc::new(Table {
                source,
                target,
                counter,
                policy,
                responses,
                exceptions,
                is_protected,
            }));
            TableId(all.len() - 1)
        };
        let of_exceptions = TablePolicy { holds_exceptions: true, ..TablePolicy::default() };
        let exceptions = selection.exceptions_tables(source)?;
        let exceptions =
            exceptions.iter().map(|table| add(table, of_exceptions, Vec::new(), Vec::new())).collect();
        let responses = selection.responses(&source.name, &target.name);
        let goes_on = |responses: &Responses| {
            [None, Some(Collision::DuplicateRow)]
                .iter()
                .any(|kind| responses.to(*kind, true) != Response::Abend)
        };
        let is_on = |switch| selection.has_switch(&source.name, &target.name, switch);
        let policy = TablePolicy {
            handles_collisions: selection.handles_collisions(&source.name),
            gives_up_rows: responses.iter().any(goes_on),
            holds_exceptions: false,
            is_log: is_on(Switch::InsertAll),
            logs_old_rows: is_on(Switch::InsertAll) && is_on(Switch::UpdateBefores),
        };
        let id = add(target, policy, responses, exceptions);
        by_value.insert(pair.clone(), id);
        Ok(id)
    }

    /// In the order of their ids.
    pub fn all(&self) -> &[Arc<Table>] {
        &self.all
    }

    /// For when a new reader brings its own copies of the definitions.
    pub fn forget_addresses(&mut self) {
        self.by_address.clear();
    }
}
