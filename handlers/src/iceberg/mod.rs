//! `type=iceberg`: an Iceberg table for each source table, with updates and deletes applied.
//!
//! - `storage` knows Iceberg: data files, delete files, manifests and snapshots. `catalog` commits them.
//! - `table` knows rows: it finds each by an index on disk, and gathers new ones in memory.
//! - `handler` knows changes, and `progress` what each table has had of them.

mod apply;
mod catalog;
mod cells;
mod columns;
mod handler;
mod index;
mod knot;
mod lake;
mod moves;
mod partitions;
mod plan;
mod progress;
mod settings;
mod storage;
mod table;
mod tables;
mod takeover;
mod warehouse;

use params::{Findings, Scope};

use crate::{Context, Handler};

pub fn build(scope: &Scope<'_>, context: &Context<'_>, _: &mut Findings) -> Option<Box<dyn Handler>> {
    let settings = settings::Settings::read(scope, context)?;
    Some(Box::new(handler::Iceberg::new(settings, context.host)))
}
