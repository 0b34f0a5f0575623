//! What all of a handler's tables use.

use std::sync::Arc;

use trail::{Error, Result};

use super::catalog::{self, Catalog};
use super::index::Index;
use super::settings::Settings;
use super::warehouse::Warehouse;
use crate::Host;

pub struct Lake {
    pub settings: Arc<Settings>,
    pub host: Host,
    pub warehouse: Arc<Warehouse>,
    pub catalog: Box<dyn Catalog>,
    pub index: Index,
}

impl Lake {
    pub fn connect(settings: &Arc<Settings>, host: &Host) -> Result<Self> {
        let warehouse = Arc::new(Warehouse::new(&settings.access, host));
        Ok(Self {
            catalog: catalog::connect(settings, &warehouse)?,
            index: Index::open(settings.index_file(), &settings.index_folder, settings.index_cache_bytes)?,
            settings: settings.clone(),
            host: host.clone(),
            warehouse,
        })
    }

    /// Between the steps of work that takes as long as a table is large.
    pub fn refuse_if_stopping(&self) -> Result<()> {
        if self.host.should_stop() { Err(Error::unreachable("the group is stopping")) } else { Ok(()) }
    }
}
