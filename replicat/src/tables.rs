//! Numbers each pair of source and target definition, so that per-row work needs no lookup by name.

use std::sync::Arc;

use foldhash::HashMap;
use groups::{Run, TableCounter};
use handlers::TableId;
use params::Selection;
use trail::model::TableDef;

type Pair = (Arc<TableDef>, Arc<TableDef>);

pub struct Table {
    pub source: Arc<TableDef>,
    pub target: Arc<TableDef>,
    pub counter: TableCounter,
    /// `HANDLECOLLISIONS`
    pub allows_collisions: bool,
    /// `REPERROR (DEFAULT, DISCARD)`
    pub discards_errors: bool,
    /// Whether its values must stay out of the discard file.
    pub is_protected: bool,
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

    pub fn id(&mut self, run: &Run, source: &Arc<TableDef>, target: &Arc<TableDef>) -> TableId {
        let Self { selection, all, by_value, by_address } = self;
        let entry = by_address.entry((Arc::as_ptr(source), Arc::as_ptr(target))).or_insert_with(|| {
            let pair = (Arc::clone(source), Arc::clone(target));
            let id = by_value.entry(pair.clone()).or_insert_with(|| {
                let (source, target) = pair.clone();
                all.push(Arc::new(Table {
                    counter: run.counter(&source.name, &target.name),
                    allows_collisions: selection.handles_collisions(&source.name),
                    discards_errors: selection.discards_errors(&source.name),
                    is_protected: selection.protects(&source.name),
                    source,
                    target,
                }));
                TableId(all.len() - 1)
            });
            (*id, pair)
        });
        entry.0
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
